package flow

import (
	"context"
	"sync"
	"sync/atomic"

	"qflow/internal/await"
	"qflow/internal/observe"
	"qflow/internal/timeline"
	"qflow/node"
	"qflow/xqueue"
)

// traffic counts the messages in an engine, so that a stop can wait for them.
type traffic struct {
	count  atomic.Int64
	closed atomic.Bool
	idle   await.Signal
}

// arrive counts a message, and reports whether the engine still takes any.
func (t *traffic) arrive() bool {
	t.count.Add(1)
	return !t.closed.Load()
}

func (t *traffic) leave() {
	if t.count.Add(-1) == 0 && t.closed.Load() {
		t.idle.Raise()
	}
}

// drain closes the door, and reports whether all had left before the context ended.
func (t *traffic) drain(ctx context.Context) bool {
	t.closed.Store(true)
	for t.count.Load() > 0 {
		select {
		case <-t.idle:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// A visit stands between a message's source and the flow. It sees the message
// leave, whether it ends or is cancelled.
type visit struct {
	engine      *Engine
	observation *observe.Observation
	timeline    *timeline.Timeline
	source      xqueue.Source
	inner       xqueue.Delivery
	left        atomic.Bool
}

// begin sends in a message that has arrived, or refuses it if the engine was not open.
func (v *visit) begin(open bool, link *xqueue.Link, send func(*xqueue.Link, *xqueue.Delivery)) {
	v.inner.Source = v
	v.observe(link.Name)
	if open {
		send(link, &v.inner)
		return
	}
	v.inner.Via = link
	refuse(&v.inner, xqueue.ErrStopping)
}

// refuse fails a message at the door, where there is no failure link.
func refuse(d *xqueue.Delivery, cause error) {
	result := d.Failed(d.Via.RCField, xqueue.LocalCode, cause)
	result.Unhandled = true
	d.End(result)
}

func (v *visit) Ended(r xqueue.Result) {
	if !v.left.Swap(true) {
		v.source.Ended(r)
		v.observeEnd(&r)
		v.engine.traffic.leave()
	}
}

func (v *visit) Identity() (string, int) { return v.source.Identity() }

func (v *visit) Release(uint64) {
	if !v.left.Swap(true) {
		v.inner.Cancel()
		v.observeEnd(&Result{})
		v.engine.traffic.leave()
	}
}

// An intake is where one receiver's messages enter.
type intake struct {
	engine *Engine
	link   *xqueue.Link
	room   int
}

func (e *Engine) intake(link *xqueue.Link) *intake {
	const roomWithoutNode = 1024
	in := &intake{e, link, roomWithoutNode}
	if spec := e.consumers[link.Name].node; spec != nil {
		in.room = spec.Capacity
	}
	return in
}

func (d *door) Room() int { return d.into.Load().room }

func (d *door) Put(delivery *xqueue.Delivery) { d.admit(delivery, enter) }

func (d *door) Reject(delivery *xqueue.Delivery, cause error) {
	d.admit(delivery, func(link *xqueue.Link, d *xqueue.Delivery) {
		d.Via = link
		if n, ok := link.Consumer.(*node.Node); ok {
			n.Reject(d, cause)
		} else {
			refuse(d, cause)
		}
	})
}

func (d *door) admit(delivery *xqueue.Delivery, send func(*xqueue.Link, *xqueue.Delivery)) {
	d.received.Add(1)
	for {
		in := d.into.Load()
		if open := in.engine.traffic.arrive(); open || d.into.Load() == in {
			in.admit(open, delivery, send)
			return
		}
		in.engine.traffic.leave() // it has just been replaced
	}
}

func (in *intake) admit(open bool, d *xqueue.Delivery, send func(*xqueue.Link, *xqueue.Delivery)) {
	v := &visit{engine: in.engine, source: d.Source}
	v.inner.Message, v.inner.Durable, d.Via = d.Message, d.Durable, in.link
	v.inner.Receipt, v.inner.Submission = true, d.Submission
	v.begin(open, in.link, send)
	if !d.Hold(v, 0) {
		v.Release(0)
	}
}

// A call is a message from this program, and the wait for its result.
type call struct {
	visit  visit
	result Result

	mu    sync.Mutex
	ended bool
	done  chan struct{} // made only if the result does not come at once
}

func newCall(m Message) *call {
	c := new(call)
	c.visit.source, c.visit.inner.Message = c, m
	return c
}

func (e *Engine) send(link *xqueue.Link, c *call) {
	c.visit.engine = e
	c.visit.begin(e.traffic.arrive(), link, enter)
}

func (c *call) Identity() (string, int) { return "", 1 }

func (c *call) Ended(r xqueue.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.result, c.ended = r, true
	if c.done != nil {
		close(c.done)
	}
}

// pending is closed when the result comes. It is nil if the result is there.
func (c *call) pending() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return nil
	}
	if c.done == nil {
		c.done = make(chan struct{})
	}
	return c.done
}

func (c *call) wait(ctx context.Context) (Result, error) {
	if done := c.pending(); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			c.visit.Release(0)
			return Result{}, ctx.Err()
		}
	}
	return c.result, nil
}

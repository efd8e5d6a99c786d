package workerpool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"qflow/internal/workwire"
	"qflow/xqueue"
)

const (
	mostFailovers = 5
	// A task that was on aloneAfter workers as they died runs alone from then on.
	// Only a death while it runs counts after that, which spares its neighbours.
	aloneAfter = 3
)

// A place is where a task is.
type place uint8

const (
	inTransfer place = iota // on its way into the bucket
	inBacklog
	inQueue // or at a worker that has not yet said so
	atWorker
	ended
)

type task struct {
	workwire.Task
	pool     *pool
	delivery *xqueue.Delivery
	place    place
	size     int // of its record, at most
	// ticket is new for each hand-over, and round is the last probe before that.
	ticket, round uint64
	worker        *member
	failovers     int
	started       bool // known only for a task that runs alone
	// stopTransfer is set while the task or its result is on its way through the bucket.
	stopTransfer context.CancelFunc
}

// Consume takes a task. It waits for as long as the pool has no worker.
func (p *pool) Consume(d *xqueue.Delivery) {
	t := &task{pool: p, delivery: d}
	t.Message = d.Message
	if t.ID, t.Attempt = d.Source.Identity(); t.ID == "" {
		t.ID = workwire.NewID()
	}
	t.size = t.Size() + len(t.ID) + workwire.Overhead
	p.mu.Lock()
	defer p.unlock()
	if !d.Hold(t, 0) {
		return
	}
	if d.Patience > 0 {
		p.impatient[t] = time.Now().Add(d.Patience)
	}
	switch {
	case p.closed:
		p.fail(t, xqueue.ErrStopping)
	case len(t.ID)+workwire.Overhead > p.room:
		p.fail(t, fmt.Errorf("%w: a task id of %d bytes does not fit a message of %d", xqueue.ErrTooLarge, len(t.ID), p.room))
	case t.size > p.room:
		p.upload(t)
	default:
		p.enqueue(t, false)
	}
}

// Release cancels the task, wherever it is.
func (t *task) Release(uint64) {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.place != ended {
		p.cancelTask(t)
	}
}

func (p *pool) timeOut(now time.Time) {
	for t, deadline := range p.impatient {
		if now.After(deadline) {
			cause := fmt.Errorf("%w: no worker of pool %s answered within %v", xqueue.ErrTimeout, p.name, t.delivery.Patience)
			p.endings = append(p.endings, ending{delivery: t.delivery, cause: cause})
			p.cancelTask(t)
		}
	}
}

func (p *pool) cancelTask(t *task) {
	switch t.place {
	case inBacklog:
		defer p.backlog.cancelled()
	case inQueue:
		p.queue.revoke(t)
	case atWorker:
		t.worker.outbox.Say(p.room, workwire.Drop, t.ticket)
	}
	p.retire(t)
	p.send.Raise()
}

// enqueue puts a task in the backlog. One that was out before goes ahead, and
// so does one that a worker has already.
func (p *pool) enqueue(t *task, again bool) {
	p.takeBack(t)
	t.place, t.started, t.Mode = inBacklog, false, workwire.Normal
	if t.failovers >= aloneAfter {
		t.Mode = workwire.Alone
	}
	p.backlog.add(t, again || p.orphans[t.ID] != nil)
	p.send.Raise()
}

// takeBack strikes a task off the books of the worker or the queue that had it.
func (p *pool) takeBack(t *task) {
	switch t.place {
	case inQueue:
		delete(p.queue.unclaimed, t.ticket)
		p.out--
	case atWorker:
		delete(t.worker.tasks, t.ticket)
		t.worker.bytes -= t.size
		t.worker = nil
		p.out--
	}
}

// retire ends a task in the books.
func (p *pool) retire(t *task) {
	p.takeBack(t)
	if t.stopTransfer != nil {
		t.stopTransfer()
	}
	p.discard(t.Object)
	delete(p.impatient, t)
	t.place, t.Content, t.delivery = ended, workwire.Content{}, nil
}

// failOver deals with a task whose worker died.
func (p *pool) failOver(t *task, worker string) {
	switch {
	case t.Mode == workwire.Alone && !t.started:
		p.enqueue(t, true)
	case !p.failover:
		p.fail(t, fmt.Errorf("%s of pool %s died holding the task, and Failover is false", worker, p.name))
	case t.failovers == mostFailovers:
		p.fail(t, fmt.Errorf("%s of pool %s died running the task, which has used up its %d failovers", worker, p.name, mostFailovers))
	default:
		t.failovers++
		p.enqueue(t, true)
	}
}

// An ending is a worker's result, or the cause of a failure.
type ending struct {
	delivery *xqueue.Delivery
	result   workwire.Result
	worker   string
	cause    error
}

func (p *pool) fail(t *task, cause error) {
	p.endings = append(p.endings, ending{delivery: t.delivery, cause: cause})
	p.retire(t)
}

func (p *pool) answer(t *task, result workwire.Result, worker string) {
	if err := xqueue.CheckBodySize(len(result.Body)); err != nil {
		p.fail(t, err)
		return
	}
	if stderr, ok := result.Properties.Lookup(workwire.StderrProperty); ok {
		result.Properties = result.Properties.Without(func(name string) bool { return name == workwire.StderrProperty })
		if p.env.Local {
			cause := fmt.Errorf("%s: %s", result.Properties.Get(xqueue.ErrorProperty), stderr)
			result.Message = result.Failed(t.delivery.Via.RCField, result.Code, cause).Message
		}
	}
	p.endings = append(p.endings, ending{delivery: t.delivery, result: result, worker: worker})
	p.retire(t)
}

func (e *ending) end() {
	d, reply := e.delivery, e.result.Message
	if e.cause != nil {
		d.Fail(xqueue.LocalCode, e.cause)
		return
	}
	// A worker that succeeds may still report a code of its own, as any responder may.
	rcField := d.Via.RCField
	code := cmp.Or(e.result.Code, reply.Properties.Get(rcField), "0")
	reply.Properties = slices.DeleteFunc(reply.Properties, func(p xqueue.Property) bool { return p.Name == rcField || p.Name == WorkerProperty })
	reply.Properties = append(reply.Properties, xqueue.Property{Name: rcField, Value: code}, xqueue.Property{Name: WorkerProperty, Value: e.worker})
	d.Answer(reply)
}

// A backlog holds the tasks that wait to be handed over, in order.
type backlog struct {
	ahead, behind []*task
	// dead counts the cancelled tasks that are still in the lists.
	dead int
}

func (b *backlog) len() int { return len(b.ahead) + len(b.behind) - b.dead }

func (b *backlog) add(t *task, ahead bool) {
	if ahead {
		b.ahead = append(b.ahead, t)
	} else {
		b.behind = append(b.behind, t)
	}
}

// first returns the next task, or nil.
func (b *backlog) first() *task {
	for b.len() > 0 {
		if t := (*b.front())[0]; t.place == inBacklog {
			return t
		}
		b.pop()
		b.dead--
	}
	return nil
}

func (b *backlog) front() *[]*task {
	if len(b.ahead) > 0 {
		return &b.ahead
	}
	return &b.behind
}

func (b *backlog) pop() {
	list := b.front()
	(*list)[0], *list = nil, (*list)[1:]
}

func (b *backlog) cancelled() {
	if b.dead++; b.dead > b.len() {
		dead := func(t *task) bool { return t.place != inBacklog }
		*b = backlog{ahead: slices.DeleteFunc(b.ahead, dead), behind: slices.DeleteFunc(b.behind, dead)}
	}
}

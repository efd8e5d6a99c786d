// Package pool runs blocking work for a link, a bounded amount at a time.
package pool

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"qflow/xqueue"
)

// A Pool is a consumer that gives each delivery to a function that may block.
// Deliveries beyond its concurrency wait in order; the sender bounds their number.
type Pool struct {
	handle      func(context.Context, *xqueue.Delivery)
	concurrency int
	workers     sync.WaitGroup
	// Idle workers wait on handoff until closing, since growing a new one's stack
	// takes a good part of a short task.
	handoff   chan *task
	closing   chan struct{}
	closeOnce sync.Once
	idle      atomic.Int32

	mu      sync.Mutex
	running int
	waiting list.List // of *task
}

type task struct {
	pool     *Pool
	delivery *xqueue.Delivery
	ctx      context.Context
	cancel   context.CancelFunc
	place    *list.Element // while it waits
}

// New returns a pool. Handle must end the delivery, and should return soon
// after its context ends, which means that the delivery was cancelled. If it
// panics, the delivery fails.
func New(concurrency int, handle func(context.Context, *xqueue.Delivery)) *Pool {
	return &Pool{handle: handle, concurrency: concurrency, handoff: make(chan *task), closing: make(chan struct{})}
}

// Consume starts or queues the work for a delivery.
func (p *Pool) Consume(d *xqueue.Delivery) {
	t := &task{pool: p, delivery: d}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !d.Hold(t, 0):
		t.cancel()
	case p.running == p.concurrency:
		t.place = p.waiting.PushBack(t)
	default:
		p.running++
		select {
		case p.handoff <- t:
		default:
			p.workers.Go(func() { p.work(t) })
		}
	}
}

// Close waits for the work in progress.
func (p *Pool) Close() error {
	p.closeOnce.Do(func() { close(p.closing) })
	p.workers.Wait()
	return nil
}

func (p *Pool) work(t *task) {
	for t != nil {
		Call(t.ctx, t.delivery, p.handle)
		t.cancel()
		if t = p.next(); t == nil {
			t = p.await()
		}
	}
}

// await returns nil once the pool closes, or at once if enough workers are idle.
func (p *Pool) await() *task {
	const mostIdle = 16
	defer p.idle.Add(-1)
	if p.idle.Add(1) > mostIdle {
		return nil
	}
	select {
	case t := <-p.handoff:
		return t
	case <-p.closing:
		return nil
	}
}

// Call runs handle, and fails the delivery if it panics.
func Call(ctx context.Context, d *xqueue.Delivery, handle func(context.Context, *xqueue.Delivery)) {
	defer func() {
		if cause := recover(); cause != nil {
			d.Fail(xqueue.LocalCode, fmt.Errorf("panic: %v", cause))
		}
	}()
	handle(ctx, d)
}

func (p *Pool) next() *task {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.waiting.Front()
	if first == nil {
		p.running--
		return nil
	}
	return p.waiting.Remove(first).(*task)
}

// Release stops the task, or takes it out of the queue.
func (t *task) Release(uint64) {
	t.cancel()
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	if t.place != nil {
		t.pool.waiting.Remove(t.place)
	}
}

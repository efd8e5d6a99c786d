package workerpool

import (
	"context"
	"fmt"
	"time"

	"qflow/internal/workwire"
	"qflow/xqueue"
)

const (
	mostFailovers = 5
	// After a task's first failover, only a death while it runs counts. After
	// aloneAfter it runs alone, which spares its neighbours.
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
	parcel        *parcel // while it is in the queue
	worker        *member
	failovers     int
	started       bool // known only after a failover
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
func (t *task) Release(uint64) { t.letGo(workwire.Drop) }

// Keep is Release, but a task that has started goes on, for whoever next sends its id.
func (t *task) Keep(uint64) { t.letGo(workwire.Keep) }

func (t *task) letGo(verb workwire.Verb) {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.place != ended {
		p.withdraw(t, verb)
	}
}

func (p *pool) timeOut(now time.Time) {
	for t, deadline := range p.impatient {
		if now.After(deadline) {
			cause := fmt.Errorf("%w: no worker of pool %s answered within %v", xqueue.ErrTimeout, p.name, t.delivery.Patience)
			p.endings = append(p.endings, ending{delivery: t.delivery, cause: cause})
			p.withdraw(t, workwire.Drop)
		}
	}
}

// withdraw ends a task without a result. The verb tells its worker what to do with it.
func (p *pool) withdraw(t *task, verb workwire.Verb) {
	switch t.place {
	case inBacklog:
		defer p.backlog.cancelled()
	case inQueue:
		p.queue.revoke(t, verb)
	case atWorker:
		t.worker.outbox.Say(verb, t.ticket)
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
	} else if t.failovers > 0 {
		t.Mode = workwire.Watched
	}
	p.backlog.add(t, again || p.orphans[t.ID] != nil)
	p.send.Raise()
}

// takeBack strikes a task off the books of the worker or the queue that had it.
func (p *pool) takeBack(t *task) {
	switch t.place {
	case inQueue:
		delete(p.queue.tasks, t.ticket)
		p.queue.bytes -= t.size
		t.parcel = nil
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
	case t.Mode.Announced() && !t.started:
		p.enqueue(t, true)
	case !p.failover:
		p.fail(t, fmt.Errorf("%s of pool %s died holding the task, and Failover is false", worker, p.name))
	case t.failovers == mostFailovers:
		p.fail(t, fmt.Errorf("%s of pool %s died running the task, which has used up its %d failovers: it may be what kills them", worker, p.name, mostFailovers))
	default:
		t.failovers++
		p.enqueue(t, true)
	}
}

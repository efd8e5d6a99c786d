package workerpool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"qflow/internal/blob"
	"qflow/internal/workwire"
)

// transfer moves a task's large value outside the lock, and then calls done
// under it. Done must see whether the task has ended meanwhile, or the pool has
// closed: that leaves the task to the next daemon, and must not fail it.
func (p *pool) transfer(t *task, move func(context.Context) error, done func(error)) {
	ctx, cancel := context.WithCancel(p.ctx)
	t.stopTransfer = cancel
	p.transfers.Go(func() {
		defer cancel()
		var err error
		select {
		case p.transferSlots <- struct{}{}:
			err = move(ctx)
			<-p.transferSlots
		case <-ctx.Done():
			err = ctx.Err()
		}
		p.mu.Lock()
		defer p.unlock()
		t.stopTransfer = nil
		done(err)
		p.send.Raise()
	})
}

// upload puts a task that is too large for one message into the bucket.
func (p *pool) upload(t *task) {
	message, room, object := t.Message, p.room, ""
	p.transfer(t, func(ctx context.Context) (err error) {
		object, err = workwire.Store(ctx, p.bucket, message, room)
		return err
	}, func(err error) {
		switch {
		case t.place == ended, p.closed:
			p.discard(object)
		case err != nil:
			p.fail(t, fmt.Errorf("the task: %w", err))
		default:
			t.Content, t.size = workwire.Content{Object: object}, len(t.ID)+workwire.Overhead
			p.objects[object] = true
			p.enqueue(t, false)
		}
	})
}

// download answers a task with a result from the bucket.
func (p *pool) download(t *task, from *member, result workwire.Result) {
	ticket := t.ticket
	p.transfer(t, func(ctx context.Context) (err error) {
		result.Message, err = workwire.Fetch(ctx, p.bucket, result.Object)
		return err
	}, func(err error) {
		if p.closed {
			return
		}
		p.discard(result.Object) // its worker may not live to do so
		from.outbox.Say(workwire.Drop, ticket)
		switch {
		case t.place == ended:
		case errors.Is(err, blob.ErrNotFound) && (t.Mode == workwire.Adopt || from.status.Leaving):
			p.enqueue(t, true) // the last daemon deleted it, or the worker did as it left
		case err != nil:
			p.fail(t, fmt.Errorf("the result of worker %s: %w", from.id, err))
		default:
			p.answer(t, result, from.id)
		}
	})
}

func (p *pool) discard(object string) {
	if object == "" {
		return
	}
	delete(p.objects, object)
	p.transfers.Go(func() {
		// It outlives Close a little, so that a daemon which stops leaves nothing.
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(p.ctx, func() { time.AfterFunc(2*time.Second, cancel) })()
		if err := p.bucket.Delete(ctx, object); err != nil {
			p.log.Warn("a large value stays in the bucket until it expires", "cause", err)
		}
	})
}

package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"qflow/internal/await"
	"qflow/internal/blob"
	"qflow/internal/journal"
	"qflow/xqueue"
)

const (
	// Heartbeat is the longest that an owner goes without appending.
	Heartbeat = 2 * time.Second
	// LeaseTime is the silence after which any daemon may claim a job.
	LeaseTime = 10 * time.Second
	// mostTakeovers keeps a job that crashes its daemon from doing so for ever.
	mostTakeovers = 10
)

// errReleased ends a lease that its owner gave up.
var errReleased = errors.New("the job has been released")

// A Lease is the right to append to a job's journal, and is the
// [journal.Journal] of one run. It lasts until somebody else appends.
type Lease struct {
	*index
	found Head // the last before the claim
	log   *slog.Logger
	ctx   context.Context
	end   context.CancelCauseFunc
	// InFlight gives the number of tasks that are out. Set it before Claim.
	InFlight func() int

	// turn is a lock that a context can stop waiting for. It guards head.
	turn chan struct{}
	head Head

	queue       queue
	inlineLimit int
	loops       sync.WaitGroup
}

// NewLease prepares to claim a job whose last entry has this head. The lease
// ends with the context, and must be closed.
func (s *Store) NewLease(ctx context.Context, head Head, log *slog.Logger) *Lease {
	l := &Lease{index: newIndex(s, head.ID), found: head, log: log, head: head, turn: make(chan struct{}, 1)}
	l.InFlight, l.inlineLimit = func() int { return 0 }, s.inlineLimit()
	l.queue.init()
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
}

// Claim makes the job this owner's, or returns [ErrOvertaken].
func (l *Lease) Claim(o *Owner) error {
	err := l.change(nothing, nil, func(h *Head) {
		if h.Started.IsZero() {
			h.Started = now()
		}
		if h.Owner != "" && h.Owner != o.ID {
			h.Takeovers++
		}
		h.State, h.Owner, h.Daemon, h.RetryAt, h.InFlight = Running, o.ID, o.daemon, time.Time{}, 0
	})
	if err == nil {
		o.hold(l)
		l.loops.Go(l.serve)
	}
	return err
}

// Submission reads what the job was submitted with. It needs no claim.
func (l *Lease) Submission() (s Submission, err error) {
	err = l.insist(func() error {
		s, err = l.store.Submission(l.ctx, l.found)
		return err
	})
	return s, err
}

// Load reads what earlier owners stored. They can append nothing after the claim.
// It refuses a job that has lost too many of them.
func (l *Lease) Load() error {
	if l.found.Takeovers >= mostTakeovers {
		return fmt.Errorf("%d takeovers in a row have stored no task: the job may be what kills its daemons", mostTakeovers)
	}
	if l.found.Entry == 1 { // only the submission
		return nil
	}
	return l.insist(func() error { return l.catchUp(l.ctx, l.found) })
}

// Lost is closed when the lease has ended.
func (l *Lease) Lost() <-chan struct{} { return l.ctx.Done() }

// Err says why the lease has ended.
func (l *Lease) Err() error { return context.Cause(l.ctx) }

// Close ends the lease without a word, and waits for its goroutines.
func (l *Lease) Close() {
	l.end(errReleased)
	l.loops.Wait()
}

// insist tries for as long as the lease lasts: a job outlives any outage, and a full stream.
func (l *Lease) insist(try func() error) error {
	for complained := false; ; complained = true {
		err := try()
		if err == nil || lasting(err) || l.ctx.Err() != nil {
			if complained && err == nil {
				l.log.Info("the job store works again")
			}
			return err
		}
		if !complained {
			l.log.Error("the job waits for its store", "cause", err)
		}
		if err := await.Sleep(l.ctx, time.Second); err != nil {
			return err
		}
	}
}

// lasting reports whether an error would outlast any outage.
func lasting(err error) bool {
	return final(err) || errors.Is(err, blob.ErrNotFound) || errors.Is(err, xqueue.ErrTooLarge)
}

func (l *Lease) takeTurn() error {
	select {
	case l.turn <- struct{}{}:
		return nil
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	}
}

// change appends an entry. If that fails, or the entry gives the job up, the lease is over.
func (l *Lease) change(holds content, body []byte, edit func(*Head)) error {
	if err := l.takeTurn(); err != nil {
		return err
	}
	defer func() { <-l.turn }()
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	head := l.plannedHead().next(holds)
	edit(&head)
	stored := body
	if holds == someTasks {
		stored = packTasks(body)
	}
	err := l.insist(func() error { return l.store.append(l.ctx, &head, stored) })
	if err == nil && holds == someTasks {
		err = l.apply(&head, body)
	}
	if err != nil {
		l.end(err)
		return err
	}
	if l.head = head; head.Owner == "" {
		l.end(errReleased)
	}
	return nil
}

// plannedHead is the last head, with the size of the first level if that has become known.
func (l *Lease) plannedHead() Head {
	head := l.head
	if roots, known := l.queue.roots(); known && head.Roots != roots {
		head.Roots, head.Total = roots, roots
	}
	return head
}

// Confirm appends a heartbeat, and so finds out whether the job is still this owner's.
func (l *Lease) Confirm() error {
	inFlight := l.InFlight()
	return l.change(nothing, nil, func(h *Head) { h.InFlight = inFlight })
}

// Release lets any daemon claim the job, with so many tasks still out.
func (l *Lease) Release(left int) error {
	return l.change(nothing, nil, func(h *Head) { h.Owner, h.InFlight, h.Takeovers = "", left, 0 })
}

// Requeue ends a run that failed. The job keeps its place in the line.
func (l *Lease) Requeue(wait time.Duration, cause string) error {
	return l.change(nothing, nil, func(h *Head) {
		h.requeue(now().Add(wait))
		h.Retries, h.RetryAt, h.Error = h.Retries+1, h.Since, cause
	})
}

// Abort ends as failed a job that cannot be run.
func (l *Lease) Abort(cause error) error {
	err := l.change(nothing, nil, func(h *Head) { h.finish(Failed, fmt.Sprintf("ruleset %s: %.900s", h.Ruleset, cause)) })
	if err == nil {
		l.store.CancelTasks(l.found)
	}
	return err
}

// Finish stores the job's result.
func (l *Lease) Finish(result xqueue.Result) error {
	message, err := l.put(result.Message)
	if err != nil {
		return err
	}
	body := appendNumber(appendNumber(appendText(nil, result.Link), int(result.Outcome)), int(result.Status))
	return l.change(aResult, appendValue(body, message), func(h *Head) {
		if result.Outcome == xqueue.Failure {
			h.finish(Failed, result.Properties.Get(xqueue.ErrorProperty))
		} else {
			h.finish(Done, "")
		}
	})
}

func (l *Lease) put(m xqueue.Message) (v value, err error) {
	err = l.insist(func() error {
		v, err = l.store.put(l.ctx, l.found.Key, m)
		return err
	})
	return v, err
}

// Read returns the whole record of a task.
func (l *Lease) Read(p journal.Place) (r journal.Record, err error) {
	err = l.insist(func() error {
		t, err := l.entry(l.ctx, p)
		if r = t.Record; err == nil {
			r.Reply, err = l.store.get(l.ctx, t.value)
		}
		return err
	})
	if err != nil {
		return r, fmt.Errorf("cannot read the stored result of task %s: %w", p, err)
	}
	return r, nil
}

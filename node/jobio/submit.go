package jobio

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"qflow/internal/job"
	"qflow/node"
	"qflow/ruleset"
	"qflow/xqueue"
)

const (
	// mostSubmissions may wait to be stored, each for at most submitTime.
	mostSubmissions = 16384
	submitTime      = 30 * time.Second
	submissionCost  = 512
)

// A submission is a message on its way into the store, and then perhaps waiting for its job.
type submission struct {
	*coordinator
	node     *node.Node
	rule     *ruleset.Rule
	delivery *xqueue.Delivery
	id, key  string
	bytes    int
	deadline time.Time
	// settled is set by whichever comes first, its ending or its cancellation.
	settled atomic.Bool
}

func (c *coordinator) Submit(n *node.Node, rule *ruleset.Rule, d *xqueue.Delivery) {
	s := &submission{coordinator: c, node: n, rule: rule, delivery: d, id: idOf(d), bytes: submissionCost + d.Size(), deadline: time.Now().Add(submitTime)}
	if !d.Hold(s, 0) {
		return
	}
	if err := s.enqueue(); err != nil {
		s.fail(err)
	}
}

// idOf gives a message that comes again the id that it had, so that it is one job.
func idOf(d *xqueue.Delivery) string {
	identity, _ := d.Source.Identity()
	switch {
	case d.Submission:
		return identity
	case identity == "":
		return job.NewID()
	}
	return job.IDFor(identity)
}

func (s *submission) enqueue() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return xqueue.ErrStopping
	} else if len(s.submissions) == mostSubmissions {
		return fmt.Errorf("%w: %d submissions wait to be stored", xqueue.ErrOverload, mostSubmissions)
	} else if err := s.env.Budget.Take(s.bytes); err != nil {
		return err
	}
	s.submissions <- s
	return nil
}

// storeSubmissions takes one at a time, so that jobs are in the order of their messages.
func (c *coordinator) storeSubmissions() {
	for s := range c.submissions {
		if !s.settled.Load() {
			s.submit()
		}
		c.env.Budget.Give(s.bytes)
	}
}

func (s *submission) submit() {
	unanswered := fmt.Errorf("%w: JetStream has not confirmed it within %v; if it is submitted again with that id, it runs once", xqueue.ErrOverload, submitTime)
	ctx, cancel := context.WithDeadlineCause(s.ctx, s.deadline, unanswered)
	defer cancel()
	d := s.delivery
	head, err := s.store.Submit(ctx, s.id, s.env.Flow, s.node.Name(), s.node.RCField(), s.rule, d.Message)
	if _, attempt := d.Source.Identity(); err == nil && !d.Receipt && attempt > 1 && head.State == job.Failed {
		head, err = s.retry(ctx)
	}
	switch {
	case err != nil && s.ctx.Err() != nil:
		s.fail(xqueue.ErrStopping)
	case err != nil:
		s.fail(err)
	case d.Receipt:
		body, _ := json.Marshal(struct{ ID string }{s.id}) // a string always encodes
		props := d.Properties.With(xqueue.Props(xqueue.JobProperty, s.id, s.node.RCField(), "0")...)
		s.end(xqueue.Result{Message: xqueue.Message{Properties: props, Body: body}, Link: d.Via.Name, Outcome: xqueue.Done})
	default:
		s.await(head)
	}
}

// retry is for a sub-request that is tried again. It would else only hear the same failure.
func (s *submission) retry(ctx context.Context) (job.Head, error) {
	_, err := s.store.Retry(ctx, s.id)
	if _, alreadyRetried := errors.AsType[*job.StateError](err); err != nil && !alreadyRetried {
		return job.Head{}, err
	}
	return s.store.Get(ctx, s.id)
}

func (s *submission) fail(cause error) {
	if !s.settled.Swap(true) {
		s.node.Reject(s.delivery, fmt.Errorf("ruleset %s: cannot store job %.130s: %w", s.rule.Name, s.id, cause))
	}
}

// end answers the source itself. The job's result goes to the node's links, from whichever daemon runs it.
func (s *submission) end(result xqueue.Result) {
	if !s.settled.Swap(true) {
		s.delivery.Source.Ended(result)
	}
}

// Release stops the wait. A job that is stored goes on.
func (s *submission) Release(uint64) {
	s.settled.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters[s.key] = slices.DeleteFunc(s.waiters[s.key], func(other *submission) bool { return other == s }); len(s.waiters[s.key]) == 0 {
		delete(s.waiters, s.key)
	}
}

func (s *submission) await(head job.Head) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.settled.Load() {
		return
	}
	s.key = head.Key
	s.waiters[s.key] = append(s.waiters[s.key], s)
	if k := s.board.byID[s.id]; k != nil && k.Key == head.Key && k.Sequence > head.Sequence {
		head = k.Head
	}
	if !head.State.Open() {
		s.answerWaiters(head)
	}
}

// answerWaiters needs the lock. The job has finished, or is gone.
func (c *coordinator) answerWaiters(head job.Head) {
	waiters := c.waiters[head.Key]
	if waiters == nil {
		return
	}
	delete(c.waiters, head.Key)
	c.loops.Go(func() {
		result, err := c.store.Result(c.ctx, head.ID)
		for _, s := range waiters {
			if err != nil {
				s.dismiss(err)
			} else {
				s.end(result)
			}
		}
	})
}

func (c *coordinator) dismissWaiters() {
	c.mu.Lock()
	all := c.waiters
	c.waiters = map[string][]*submission{}
	c.mu.Unlock()
	for _, waiters := range all {
		for _, s := range waiters {
			s.dismiss(xqueue.ErrStopping)
		}
	}
}

// dismiss ends a wait without the result.
func (s *submission) dismiss(cause error) {
	m := s.delivery.Message
	m.Properties = m.Properties.With(xqueue.Property{Name: xqueue.JobProperty, Value: s.id})
	result := m.Failed(s.node.RCField(), xqueue.LocalCode, fmt.Errorf("ruleset %s: job %s was stored, but its result did not come: %w", s.rule.Name, s.id, cause))
	result.Link = s.delivery.Via.Name
	s.end(result)
}

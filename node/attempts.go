package node

import (
	"errors"
	"fmt"

	"qflow/ruleset"
	"qflow/xqueue"
)

// open starts tasks that the shell has made.
func (c *core) open(tasks []task) {
	for i := range tasks {
		t := &tasks[i]
		g := t.gather
		if t.next = g.open; t.next != nil {
			t.next.previous = t
		}
		g.open = t
		g.unstarted++
		if t.recalled == nil {
			c.try(c.newAttempt(t, &t.firstAttempt, 0), nil)
			continue
		}
		round := g.round.Load()
		if c.settle(t, t.recalled); g.round.Load() != round {
			return
		}
	}
}

// newAttempt readies a as the task's current attempt (0) or as its hedge (1).
func (c *core) newAttempt(t *task, a *attempt, which int) *attempt {
	a.task, a.number = t, t.earlier+t.retries+1
	a.entry.owner, a.entry.turn = a, c.nextTurn()
	t.attempts[which] = a
	return a
}

// send leaves an attempt, which has its room, for the driver to put on its link.
func (c *core) send(a *attempt) {
	t := a.task
	g := t.gather
	a.state, a.sentAt, a.round = outgoing, c.now, g.round.Load()
	a.delivery.Message, a.delivery.Source = t.Message, a
	a.delivery.Deadline = g.deadline.at
	a.delivery.Broadcast = g.rule.Broadcast && t.role == leaf
	c.links[t.Link].counters.Sent++
	c.observeSend(a)
	if g.callerHasFinished() { // it keeps its room until the cancellation arrives
		return
	}
	c.setTimer(a)
	g.sends.add(a)
	c.claim(g)
}

// callerHasFinished reports whether a nested message is about to be cancelled.
// A caller cancels its sub-requests one by one, and the room that one frees
// must not start the next.
func (g *gather) callerHasFinished() bool {
	a, nested := g.delivery.Source.(*attempt)
	return nested && (a.round != a.task.gather.round.Load() || a.task.gather.callerHasFinished())
}

// setTimer waits for the attempt's hedge or its timeout, whichever is first.
func (c *core) setTimer(a *attempt) {
	r, wait := a.task.gather.rule, never
	if r.RequestTimeout > 0 {
		wait = r.RequestTimeout
	}
	if r.HedgeAfter > 0 && !a.task.hedged {
		wait = min(wait, r.HedgeAfter)
	}
	if wait != never {
		c.timers.add(&a.entry, a.sentAt+wait)
	}
}

// wake is for the end of a RetryInterval, a RequestTimeout or a HedgeAfter.
func (a *attempt) wake(c *core, e *entry) {
	t := a.task
	g := t.gather
	timeout := g.rule.RequestTimeout
	switch {
	case a.state == delayed:
		e.turn = c.nextTurn()
		c.try(a, nil)
	case timeout > 0 && e.at >= a.sentAt+timeout:
		c.closeAttempt(a, false)
		if !a.delivery.Broadcast {
			cause := fmt.Errorf("%w: no reply within %v (RequestTimeout)", xqueue.ErrTimeout, timeout)
			c.attemptFailed(t, g.failure(t, localFault(cause), nil))
		}
	default:
		t.hedged = true
		c.links[t.Link].counters.Hedged++
		c.setTimer(a)
		c.try(c.newAttempt(t, new(attempt), 1), nil)
	}
}

// reply takes what the shell made of the reply to an attempt.
func (c *core) reply(a *attempt, j *judgement) {
	t := a.task
	link := &c.links[t.Link]
	if a.state != sent {
		link.counters.Late++
		return
	}
	c.observeReply(a, j)
	if t.gather.rule.Broadcast && t.role == leaf {
		c.broadcastReply(t, j)
		return
	}
	c.closeAttempt(a, true)
	// A Split link that lists no items has answered: asking again would not mend that.
	if j.fault != nil && !errors.Is(j.fault.cause, ruleset.ErrNoItems) {
		c.attemptFailed(t, *j)
	} else {
		c.settle(t, j)
	}
}

// attemptFailed waits for the task's other attempt, or retries, or gives up.
func (c *core) attemptFailed(t *task, j judgement) {
	g, counters := t.gather, &c.links[t.Link].counters
	counters.Failed++
	g.lastFault = j.fault
	for _, other := range t.attempts {
		if other != nil && other.state != closed {
			return
		}
	}
	if int(t.retries) >= g.rule.MaxRetry {
		c.settle(t, &j)
		return
	}
	counters.Retried++
	t.retries++
	t.hedged = false
	retry := c.newAttempt(t, new(attempt), 0)
	if g.rule.RetryInterval > 0 {
		c.timers.add(&retry.entry, c.now+g.rule.RetryInterval)
	} else {
		c.try(retry, nil)
	}
}

// closeAttempt frees what an attempt holds, and cancels it if it is still out.
func (c *core) closeAttempt(a *attempt, answered bool) {
	a.entry.leave()
	c.leaveLane(a)
	if a.state == outgoing || a.state == sent {
		c.release(&c.links[a.task.Link].room)
		if !answered {
			c.observeSilence(a)
		}
	}
	if g := a.task.gather; a.state == sent && !answered {
		a.nextCancel, g.cancels = g.cancels, a
		c.claim(g)
	}
	a.state = closed
}

func (c *core) closeAttempts(t *task) {
	for _, a := range t.attempts {
		if a != nil && a.state != closed {
			c.closeAttempt(a, false)
		}
	}
}

// closeTask frees what a task holds, but for its bytes, which it returns.
func (c *core) closeTask(t *task) (cost int) {
	g := t.gather
	c.closeAttempts(t)
	if t.started {
		c.release(&g.inFlight)
	} else {
		g.unstarted--
	}
	if t.previous == nil {
		g.open = t.next
	} else {
		t.previous.next = t.next
	}
	if t.next != nil {
		t.next.previous = t.previous
	}
	t.previous, t.next = nil, nil
	return t.cost
}

// settle takes the final reply of a task.
func (c *core) settle(t *task, j *judgement) {
	g := t.gather
	if g.job != nil && !j.stored {
		c.store(t, *j)
		return
	}
	freed := c.closeTask(t)
	if !c.charge(g, j.cost-freed) {
		return
	}
	switch {
	case t.role == leaf:
		c.settleLeaf(t, j)
	case j.fault != nil:
		c.fail(g, j.fault)
	case t.role == planner:
		g.lastFault = nil
		g.setPlan(j.children.plan)
		c.beginMap(g, nil)
	default:
		g.reduced = j.result
		c.finish(g, g.verdict)
	}
}

func (c *core) settleLeaf(t *task, j *judgement) {
	g := t.gather
	if t.family.depth < g.rule.MaxDepth {
		g.mayBranch--
	}
	if j.children != nil {
		g.total += j.children.size - 1
		c.adopt(g, j.children)
	}
	c.count(g, t.family, t.index, j)
}

// broadcastReply takes one of any number of replies, which go in order of arrival.
func (c *core) broadcastReply(t *task, j *judgement) {
	g := t.gather
	if !c.charge(g, j.cost) {
		return
	}
	if j.fault != nil {
		c.links[t.Link].counters.Failed++
	}
	if g.rule.IdleTimeout > 0 {
		c.timers.add(&g.line, c.now+g.rule.IdleTimeout)
	}
	g.total++
	g.root.size++
	c.count(g, &g.root, g.total-1, j)
}

// count enters a final reply in the tally and the ledger.
func (c *core) count(g *gather, f *family, index int, j *judgement) {
	if j.fault != nil {
		g.failed++
		g.lastFault, g.lastLoss = j.fault, j.fault
	} else if j.children == nil {
		g.succeeded++
	}
	if j.part != nil {
		j.part.Arrival = g.arrivals
		g.arrivals++
	}
	if g.rule.Reducer != nil && g.job == nil {
		f.settle(index, slot{part: j.part, children: j.children})
		g.ledger.fresh++
	}
	if g.total > ruleset.MaxRequests {
		c.fail(g, localFault(fmt.Errorf("%w: more than the limit of %d sub-requests", xqueue.ErrTooLarge, ruleset.MaxRequests)))
		return
	}
	c.review(g)
}

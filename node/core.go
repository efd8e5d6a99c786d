package node

import (
	"fmt"
	"math"
	"time"

	"qflow/internal/timeline"
	"qflow/ruleset"
	"qflow/xqueue"
)

// never is a time that does not come.
const never = time.Duration(math.MaxInt64)

// The core is the node's state machine. Every method needs the node's lock.
// This file has the life of a message; attempts.go has that of a sub-request.
type core struct {
	capacity int
	links    []link
	budget   *xqueue.Budget

	now      time.Duration
	turns    uint64
	timers   queue
	freed    []*gate   // those that got room while attempts waited there
	vacated  []*rule   // likewise, while messages waited
	ready    readyList // gathers with work, for whoever holds the lock to drive
	stopping error
}

// A rule is a ruleset, with what the node keeps for it.
type rule struct {
	*ruleset.Rule
	severalLinks bool
	counters     ruleCounters
	latency      sharedHistogram
	title        timeline.Ruleset

	active  int
	waiting queue // of gathers
	rate    rateGate
}

// A link is an outlink, with what the node keeps for it.
type link struct {
	*xqueue.Link
	room     gate
	counters LinkStats
}

func (c *core) nextTurn() uint64 {
	c.turns++
	return c.turns
}

// advance runs the timers that are due. Each input begins with it, so that
// a timer wins a tie with a reply.
func (c *core) advance(now time.Duration) {
	c.now = max(c.now, now)
	if e := c.timers.first(); e == nil || e.at > c.now {
		return
	}
	for e := c.timers.first(); e != nil && e.at <= c.now; e = c.timers.first() {
		e.leave()
		e.owner.wake(c, e)
	}
	c.shareRoom()
}

// nextTimer is when advance next has something to do.
func (c *core) nextTimer() time.Duration {
	if e := c.timers.first(); e != nil {
		return e.at
	}
	return never
}

// shareRoom gives the room that an input freed to those who wait for it. It
// comes last, so that nothing is sent for a message that the same input ends.
func (c *core) shareRoom() {
	for len(c.freed) > 0 || len(c.vacated) > 0 {
		for i := 0; i < len(c.freed); i++ { //nolint:intrange // serving one gate may free more
			c.serve(c.freed[i])
		}
		clear(c.freed)
		c.freed = c.freed[:0]
		if last := len(c.vacated) - 1; last >= 0 {
			r := c.vacated[last]
			c.vacated = c.vacated[:last]
			for e := r.waiting.first(); e != nil && r.active < c.capacity; e = r.waiting.first() {
				e.leave()
				c.start(e.owner.(*gather))
			}
		}
	}
}

// admit takes in a message. A refusal is the fault that the shell met in preparing it.
func (c *core) admit(g *gather, refusal *fault) {
	r := g.rule
	g.stage = queued
	g.deadline = entry{owner: g, turn: c.nextTurn()}
	g.line = g.deadline
	deadline := g.deadlineFrom(g.received)
	expired := deadline <= c.now
	if expired && g.job != nil { // it sends nothing more, but has stored results to reduce
		expired, g.inFlight.limit = false, 0
	}
	switch {
	case g.abandoned:
		c.finish(g, nil)
	case refusal != nil:
		c.finish(g, refusal)
	case c.stopping != nil:
		c.finish(g, localFault(c.stopping))
	case expired:
		c.finish(g, c.timeoutFault(g))
	case r.active < c.capacity:
		c.timers.add(&g.deadline, deadline)
		c.start(g)
	case len(r.waiting) < c.capacity:
		c.timers.add(&g.deadline, deadline)
		r.waiting.add(&g.line, 0)
	default:
		c.finish(g, localFault(fmt.Errorf("%w: %d messages are in progress and as many wait (the node's Capacity)", xqueue.ErrOverload, c.capacity)))
	}
}

// deadlineFrom is the end of a TimeToLive that begins then. It never outlasts the caller's.
func (g *gather) deadlineFrom(start time.Duration) time.Duration {
	deadline := never
	if g.rule.TimeToLive > 0 {
		deadline = start + g.rule.TimeToLive
	}
	if callers := g.delivery.Deadline; callers > 0 {
		deadline = min(deadline, callers)
	}
	return deadline
}

func (c *core) start(g *gather) {
	g.rule.active++
	g.holdsRoom = true
	first := g.first
	g.first = nil
	if g.rule.SplitLink != ruleset.NoLink {
		g.stage = planning
		c.open(first)
		return
	}
	c.beginMap(g, first)
}

// beginMap starts on the message's own plan, of which these tasks are made already.
func (c *core) beginMap(g *gather, made []task) {
	g.stage = mapping
	g.root.made = len(made)
	c.adopt(g, &g.root)
	if g.rule.Broadcast { // the ledger then has a slot for each reply instead
		g.root.size = 0
	}
	if c.open(made); g.stage == mapping {
		c.review(g)
	}
}

// adopt adds a family to the sub-requests of a message.
func (c *core) adopt(g *gather, f *family) {
	if f.depth < g.rule.MaxDepth {
		g.mayBranch += f.size
	}
	if f.made < f.size {
		line := g.lineOf(f)
		*line = append(*line, f)
	}
}

// review ends the map if the replies so far decide it, and else lets it go on.
func (c *core) review(g *gather) {
	switch g.standing() {
	case met:
		c.finish(g, nil)
	case missed:
		c.miss(g, g.quorumFault())
	default:
		if g.pausing() && g.inFlight.used == 0 {
			c.fail(g, localFault(xqueue.ErrStopping))
		} else if c.wanted(g) > 0 || g.ledger.fresh >= foldBatch {
			c.claim(g)
		}
	}
}

// wake is for the end of a message's TimeToLive or IdleTimeout.
func (g *gather) wake(c *core, _ *entry) {
	switch {
	case g.stage != mapping:
		c.fail(g, c.timeoutFault(g))
	case g.succeeded >= g.needed(), g.job != nil && g.job.hadQuorum:
		c.finish(g, nil)
	default:
		c.miss(g, c.timeoutFault(g))
	}
}

// miss ends a map that did not reach its quorum.
func (c *core) miss(g *gather, why *fault) {
	g.partial = g.rule.ReduceOnFailure && (g.job == nil || !g.job.WillRetry())
	c.finish(g, why)
}

// fail ends a message, whatever it is doing, with nothing reduced.
func (c *core) fail(g *gather, why *fault) {
	if g.stage != reducing && g.stage != ended {
		g.partial = false
		c.finish(g, why)
	}
}

// finish drops all that a message has open, and leaves its verdict to the driver.
func (c *core) finish(g *gather, verdict *fault) {
	for g.open != nil {
		c.charge(g, -c.closeTask(g.open))
	}
	g.round.Add(1)
	g.deadline.leave()
	g.line.leave()
	if g.unmade = nil; g.job != nil {
		g.job.unmade = nil
	}
	g.verdict, g.concluding = verdict, true
	if g.stage == mapping && g.rule.ReduceLink != ruleset.NoLink && g.reduces() {
		g.stage = reducing
	} else {
		g.stage = ended
		c.vacate(g)
	}
	c.claim(g)
}

// reduces reports whether the verdict calls for a reduce.
func (g *gather) reduces() bool { return !g.abandoned && (g.verdict == nil || g.partial) }

func (c *core) vacate(g *gather) {
	if r := g.rule; g.holdsRoom {
		g.holdsRoom = false
		r.active--
		if len(r.waiting) > 0 {
			c.vacated = append(c.vacated, r)
		}
	}
}

// forward sends the reduced message to the ReduceLink, unless the reduce failed.
func (c *core) forward(g *gather, request []task, refusal *fault) {
	g.stage = forwarding
	deadline := g.deadlineFrom(c.now)
	switch {
	case refusal != nil || g.abandoned:
		c.fail(g, refusal)
	case c.stopping != nil:
		c.fail(g, localFault(c.stopping))
	case g.pausing():
		c.fail(g, localFault(xqueue.ErrStopping))
	case deadline <= c.now:
		c.fail(g, c.timeoutFault(g))
	default:
		c.timers.add(&g.deadline, deadline)
		c.open(request)
	}
}

// abandon drops a message whose source no longer waits for it.
func (c *core) abandon(g *gather) {
	if g.stage == ended {
		return
	}
	g.abandoned = true
	if g.stage != arriving {
		c.fail(g, nil)
	}
}

// stop fails every message, now and from now on.
func (c *core) stop(cause error) {
	c.stopping = cause
	var gathers []*gather
	for _, e := range c.timers {
		if g, ok := e.owner.(*gather); ok {
			gathers = append(gathers, g)
		}
	}
	for _, g := range gathers {
		c.fail(g, localFault(cause))
	}
}

// charge changes the bytes that a message holds. If the budget cannot give
// them the message fails, and charge returns false.
func (c *core) charge(g *gather, bytes int) bool {
	if bytes <= 0 {
		c.budget.Give(-bytes)
	} else if err := c.budget.Take(bytes); err != nil {
		c.fail(g, localFault(err))
		return false
	}
	g.held += bytes
	return true
}

package node

import (
	"math"
	"time"
)

// A gate bounds the attempts that are out at once. An attempt passes its
// message's gate, its link's and its ruleset's rate together or not at all: it
// waits at the first that is shut, holding nothing of the others.
type gate struct {
	limit, used int
	waiting     queue
}

func (g *gate) full() bool { return g.used >= g.limit }

// admits reports whether there is room, and nobody has waited longer for it.
func (g *gate) admits(a *attempt) bool {
	return !g.full() && (len(g.waiting) == 0 || g.waiting[0].turn > a.entry.turn)
}

// A rateGate has room for one attempt, which time gives back.
type rateGate struct {
	gate
	timer entry
	last  time.Duration // of the latest attempt
	lanes map[int]*gate // by link
}

// laneWidth is how many of a paced ruleset's attempts for one link wait at that
// link or at the rate. The others wait behind them, in the lane: else all would
// move from one gate to the other whenever the two open by turns.
const laneWidth = 8

// enterLane gives an attempt a place in its lane, or makes it wait for one.
func (r *rateGate) enterLane(a *attempt) bool {
	lane := r.lanes[a.task.Link]
	if lane == nil {
		lane = &gate{limit: laneWidth}
		r.lanes[a.task.Link] = lane
	}
	switch {
	case a.inLane:
	case lane.admits(a):
		a.inLane = true
		lane.used++
	default:
		lane.waiting.add(&a.entry, 0)
	}
	return a.inLane
}

func (c *core) leaveLane(a *attempt) {
	if a.inLane {
		a.inLane = false
		c.release(a.task.gather.rule.rate.lanes[a.task.Link])
	}
}

// rateSlack is how much of a timer's lateness is made up for. Without it the
// system's timer resolution would cap every Rate near a thousand a second.
const rateSlack = 2 * time.Millisecond

func (r *rateGate) init() {
	r.limit, r.lanes = 1, map[int]*gate{}
	r.timer = entry{owner: r, turn: math.MaxUint64}
}

func (r *rateGate) wake(c *core, _ *entry) { c.release(&r.gate) }

// pace takes the rate's room for an attempt that is sent now.
func (c *core) pace(r *rule, waited bool) {
	from := c.now
	if waited || r.rate.last == c.now {
		from = max(r.rate.timer.at, c.now-rateSlack)
	}
	r.rate.timer.at, r.rate.last = from+r.Spacing, c.now
	if r.rate.timer.at > c.now {
		r.rate.used++
		c.timers.add(&r.rate.timer, r.rate.timer.at)
	}
}

func (c *core) release(g *gate) {
	g.used--
	if len(g.waiting) > 0 {
		c.freed = append(c.freed, g)
	}
}

// serve lets those who wait at a gate try again, while it has room.
func (c *core) serve(g *gate) {
	for e := g.waiting.first(); e != nil && !g.full(); e = g.waiting.first() {
		e.leave()
		c.try(e.owner.(*attempt), g)
	}
}

// try sends an attempt, or makes it wait. From is the gate that it comes from, if any.
func (c *core) try(a *attempt, from *gate) {
	t := a.task
	g, room := t.gather, &c.links[t.Link].room
	rate := &g.rule.rate.gate
	a.state = atGate
	switch {
	case !t.started && !g.inFlight.admits(a):
		c.leaveLane(a)
		g.inFlight.waiting.add(&a.entry, 0)
	case g.rule.Spacing > 0 && !g.rule.rate.enterLane(a):
	case !room.admits(a):
		room.waiting.add(&a.entry, 0)
	case !rate.admits(a):
		rate.waiting.add(&a.entry, 0)
	default:
		if !t.started {
			t.started = true
			g.inFlight.used++
			g.unstarted--
		}
		room.used++
		if g.rule.Spacing > 0 {
			c.leaveLane(a)
			c.pace(g.rule, from == rate)
		}
		c.send(a)
	}
}

// How many sub-requests of a split are made before there is room to send them.
// With several links it is more, so that one full link holds up no other.
const (
	lookAhead             = 128
	lookAheadSeveralLinks = 4096
	makeBatch             = 256
)

// wanted is how many more of its sub-requests a message should make now.
func (c *core) wanted(g *gather) int {
	// A job's tasks may be large, and it is in no hurry that is worth failing for.
	next := g.nextUnmade()
	if next == nil || g.job != nil && g.open != nil && c.budget.Held() > c.budget.Limit()/4 {
		return 0
	}
	room, ahead := g.inFlight.limit-g.inFlight.used, lookAhead
	if !g.rule.severalLinks {
		room -= g.unstarted
	} else if c.budget.Held() < c.budget.Limit()/2 && !c.pacedOnly(g.rule) {
		ahead = lookAheadSeveralLinks
	}
	return min(room, ahead-g.unstarted, makeBatch, next.size-next.made)
}

// pacedOnly reports whether a ruleset has a Rate and no full link. Then no
// sub-request could overtake another, and looking further ahead gains nothing.
func (c *core) pacedOnly(r *rule) bool {
	for link := range r.rate.lanes {
		if c.links[link].room.full() {
			return false
		}
	}
	return r.Spacing > 0
}

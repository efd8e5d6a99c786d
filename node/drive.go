package node

import (
	"time"

	"qflow/aggregate"
)

// A readyList holds gathers that have work and no driver yet, in order.
type readyList struct{ first, last *gather }

func (l *readyList) add(g *gather) { l.join(readyList{g, g}) }

func (l *readyList) join(other readyList) {
	switch {
	case other.first == nil:
	case l.first == nil:
		*l = other
	default:
		l.last.nextReady, l.last = other.first, other.last
	}
}

func (l *readyList) pop() *gather {
	g := l.first
	if g != nil {
		l.first, g.nextReady = g.nextReady, nil
	}
	return g
}

// claim sees to it that a gather's work gets done. If it has a driver, that
// one will find it: so a consumer that answers at once causes no recursion,
// and a message's sub-requests go out in order.
func (c *core) claim(g *gather) {
	if !g.driven {
		g.driven = true
		c.ready.add(g)
	}
}

// A shift is the work that a driver does for a gather between two holds of the
// lock, and what came of it.
type shift struct {
	gather         *gather
	round          int32
	cancels, sends *attempt
	parts          []*aggregate.Part // to fold
	family         *family           // to make tasks of
	from, count    int
	forward, end   bool
	heavy, leave   bool

	made    []task
	taken   int // bytes of the budget, for made
	grown   int // bytes by which the fold has grown, less those of its parts
	refusal *fault
}

// assign gives a shift all the work that its gather has. Without any, the
// gather no longer has a driver.
func (c *core) assign(s *shift) bool {
	g := s.gather
	s.round = g.round.Load()
	s.cancels, g.cancels = g.cancels, nil
	var sends attemptList
	for a, next := g.sends.first, (*attempt)(nil); a != nil; a = next {
		next, a.next = a.next, nil
		if a.state == outgoing {
			a.state = sent
			sends.add(a)
		}
	}
	s.sends, g.sends = sends.first, attemptList{}
	if g.concluding {
		g.concluding = false
		s.forward, s.end = g.stage == reducing, g.stage == ended
		s.heavy = g.job != nil || g.reduces() && (g.held > heavyBytes || g.node.mayStall)
		s.leave = g.job != nil && (g.job.leaving || g.overloaded())
		return true
	}
	if s.count = max(0, c.wanted(g)); s.count > 0 {
		s.family = g.nextUnmade()
		s.from = s.family.made
		s.heavy = g.job != nil || g.node.mayStall || s.from >= foldBatch && s.count >= lookAhead
	}
	if g.stage == mapping && g.ledger.fresh >= foldBatch {
		s.parts, s.grown = g.ledger.batch()
		s.grown, s.heavy = -s.grown, true
	}
	g.driven = s.cancels != nil || s.sends != nil || s.count > 0 || s.grown != 0
	return g.driven
}

// report takes in what came of a shift.
func (c *core) report(s *shift) {
	g := s.gather
	g.held += s.taken
	switch {
	case s.forward:
		c.forward(g, s.made, s.refusal)
	case g.stage != mapping: // it ended meanwhile
	case s.refusal != nil:
		c.fail(g, s.refusal)
	case s.grown != 0 && !c.charge(g, s.grown):
	case s.family != nil:
		if s.family.made += len(s.made); s.family.made == s.family.size {
			g.allMade(s.family)
		}
		c.open(s.made)
	}
}

// lock begins an input to the core.
func (n *Node) lock() { n.lockAt(n.clock.Now()) }

func (n *Node) lockAt(now time.Duration) {
	n.mu.Lock()
	n.core.advance(now)
}

// driveAndUnlock ends an input to the core, and does all the work that it led
// to. Aside says that this goroutine is one that may take its time.
func (n *Node) driveAndUnlock(aside bool) {
	var mine readyList
	for {
		n.core.shareRoom()
		mine.join(n.core.ready)
		n.core.ready = readyList{}
		var s shift
		for s.gather = mine.pop(); s.gather != nil && !n.core.assign(&s); {
			s = shift{gather: mine.pop()}
		}
		if next := n.core.nextTimer(); next < n.alarmAt {
			n.alarmAt = next
			n.alarm.Set(next)
		}
		n.mu.Unlock()
		if s.gather == nil {
			return
		}
		if s.heavy && n.spawn != nil && (!aside || mine.first != nil) {
			n.workAside(s)
		} else if n.work(&s) {
			mine.add(s.gather)
			continue
		}
		if mine.first == nil {
			return
		}
		n.lock()
	}
}

func (n *Node) workAside(s shift) {
	n.spawn(func() {
		if n.work(&s) {
			n.core.ready.add(s.gather)
			n.driveAndUnlock(true)
		}
	})
}

// work does a shift. If its gather goes on, it returns true, with the lock held.
func (n *Node) work(s *shift) bool {
	g := s.gather
	for a := s.cancels; a != nil; a = a.nextCancel {
		if s.leave {
			a.delivery.Leave()
		} else {
			a.delivery.Cancel()
		}
	}
	for a, next := s.sends, (*attempt)(nil); a != nil && g.round.Load() == s.round; a = next {
		next, a.next = a.next, nil
		a.stamp()
		n.core.links[a.task.Link].Put(&a.delivery)
	}
	var err error
	switch {
	case s.end:
		g.conclude()
		return false
	case s.forward:
		s.made, s.taken, err = g.reduceLinkTask()
	default:
		err = s.foldAndMake()
	}
	if err != nil {
		s.refusal = localFault(err)
	}
	n.lock()
	n.core.report(s)
	return true
}

func (s *shift) foldAndMake() (err error) {
	g := s.gather
	for _, part := range s.parts {
		if g.foldErr = g.startFold().Add(part); g.foldErr != nil {
			return g.foldErr
		}
	}
	if len(s.parts) > 0 {
		size := g.fold.Size()
		s.grown, g.foldSize = s.grown+size-g.foldSize, size
	}
	if s.count > 0 {
		s.made, s.taken, err = g.makeTasks(s.family, s.from, s.count)
	}
	if len(s.made) > 0 {
		return nil // those before a bad item are sent; the next shift meets it again
	}
	return err
}

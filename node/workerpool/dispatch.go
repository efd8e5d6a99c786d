package workerpool

import (
	"time"

	"qflow/internal/workwire"
)

// What one worker may have of this daemon's tasks, beyond those that it runs.
const (
	roundRobinWindow = 1024
	quickWindow      = 256
	windowBytes      = 8 << 20
	// ticketBytes bounds a ticket's share of a probe or a status, each of which must fit one message.
	ticketBytes = 32
)

// dispatch hands over as much of the backlog as there is room for.
func (p *pool) dispatch(now time.Time, batch *workwire.Batch) {
	held := now.Before(p.holdUntil) || len(p.ring) == 0 && now.Sub(p.opened) < returnTime
	for t := p.backlog.first(); t != nil; t = p.backlog.first() {
		if m := p.orphans[t.ID]; m != nil {
			delete(p.orphans, t.ID)
			t.Mode = workwire.Adopt
			p.push(t, m)
			continue
		}
		switch {
		case held:
			return
		case p.queue != nil:
			if !p.queue.publish(now, batch) {
				return
			}
		default:
			m := p.choose()
			if m == nil {
				return
			}
			p.push(t, m)
		}
	}
}

// issue takes the first task out of the backlog, and gives it a ticket.
func (p *pool) issue(t *task) {
	p.backlog.pop()
	p.ticket++
	t.ticket = p.ticket
}

func (p *pool) push(t *task, m *member) {
	p.issue(t)
	p.assign(t, m)
	m.outbox.Add(func(dst []byte) []byte { return t.Append(dst, t.ticket) })
}

// choose returns the worker for the next task, or nil if none has room. Among
// equals they take turns.
func (p *pool) choose() *member {
	var best *member
	first := p.turn
	for i := range p.ring {
		at := (first + i) % len(p.ring)
		m := p.ring[at]
		if !p.hasRoom(m) || best != nil && m.load()*best.status.Concurrency >= best.load()*m.status.Concurrency {
			continue
		}
		if best, p.turn = m, at+1; p.policy == roundRobin || m.load() == 0 {
			break
		}
	}
	return best
}

func (m *member) load() int { return len(m.tasks) + m.foreign }

// hasRoom keeps tasks back under leastload until a slot is free for them, since
// only then is it known which one that is. Quick tasks are worth no such wait.
func (p *pool) hasRoom(m *member) bool {
	window := m.status.Concurrency
	if p.policy == roundRobin {
		window += roundRobinWindow
	} else if m.pace.quick {
		window += quickWindow
	}
	return m.available() && len(m.tasks) < min(window, p.room/ticketBytes) && (m.bytes < windowBytes || len(m.tasks) < m.status.Concurrency)
}

// A pace tells whether results come so fast that the cost of handing a task
// over matters more than where it goes.
type pace struct {
	quick   bool
	results int
	since   time.Time
}

const (
	paceResults = 64
	paceTime    = 100 * time.Millisecond
)

func (p *pace) count() {
	if p.results++; p.results == paceResults {
		now := time.Now()
		*p = pace{quick: now.Sub(p.since) < paceTime, since: now}
	}
}

func (p *pace) tick(now time.Time) {
	if now.Sub(p.since) > paceTime {
		p.quick = false
	}
}

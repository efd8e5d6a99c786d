package workerpool

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/workwire"
	"qflow/xqueue"
)

const (
	// A worker that has missed more probes than this gets no new task.
	mostMissed = 2
	// Collected results are confirmed with the next frame, or once they are this many.
	mostCollected      = 64
	mostCollectedBytes = 1 << 20
)

// A member is a worker, as this daemon knows it.
type member struct {
	id     string
	status workwire.Status
	outbox workwire.Outbox
	tasks  map[uint64]*task
	bytes  int // of those tasks
	// foreign is its load from other daemons.
	foreign int
	// answered is the last round that it told its status for; 0 before the first.
	answered       uint64
	silence        int // in ticks
	collected      []uint64
	collectedBytes int
	pace           pace
}

func (m *member) available() bool { return !m.status.Leaving && m.silence <= mostMissed }

// hear takes a worker's frame.
func (p *pool) hear(msg *nats.Msg) {
	var r workwire.Reader
	sender, err := r.Open(msg.Data)
	p.mu.Lock()
	defer p.unlock()
	if err != nil || p.closed {
		p.complain(err)
		return
	}
	defer p.send.Raise()
	m := p.members[sender]
	if m == nil {
		m = &member{id: strings.Clone(sender), tasks: map[uint64]*task{}}
		m.outbox = workwire.Outbox{Sender: p.id, Subject: p.name.Worker(m.id), Room: p.room}
		p.members[m.id] = m
		p.probe(m)
	}
	for r.Next() {
		switch r.Verb {
		case workwire.Hello:
			continue // it does not show that the worker hears this daemon
		case workwire.Bye:
			p.remove(m, false)
			return
		case workwire.Done:
			p.hearResult(m, &r.Record)
		case workwire.Back:
			if t := p.claim(m, r.Number); t != nil && t.stopTransfer == nil {
				p.enqueue(t, true)
			}
		case workwire.Started:
			if t := p.claim(m, r.Number); t != nil {
				t.started = true
			}
		case workwire.Tell:
			p.hearStatus(m, &r.Record)
		}
		m.silence = 0
	}
	p.complain(r.Err)
}

// complain logs what could not be read, at most once a minute.
func (p *pool) complain(err error) {
	if err != nil && time.Since(p.complained) > time.Minute {
		p.complained = time.Now()
		p.log.Warn("ignored a worker's message", "cause", err)
	}
}

// claim returns the task that a worker speaks of, or nil if that is not its to have.
func (p *pool) claim(m *member, ticket uint64) *task {
	t := m.tasks[ticket]
	if t == nil && p.queue != nil {
		if t = p.queue.tasks[ticket]; t != nil {
			p.takeBack(t)
			p.assign(t, m)
		}
	}
	return t
}

func (p *pool) assign(t *task, m *member) {
	t.place, t.worker, t.round = atWorker, m, p.round
	m.tasks[t.ticket] = t
	m.bytes += t.size
	p.out++
}

func (p *pool) hearResult(m *member, r *workwire.Record) {
	t := p.claim(m, r.Number)
	result, err := r.Result()
	switch {
	case t == nil:
		p.env.Late.Add(1)
	case t.stopTransfer != nil:
		return
	case err != nil:
		p.fail(t, err)
	case t.Mode == workwire.Adopt && result.Code == xqueue.LocalCode:
		p.enqueue(t, true) // its body may have gone with the last daemon
	case result.Object != "":
		p.download(t, m, result)
		return
	default:
		p.answer(t, result, m.id)
	}
	if m.pace.count(); p.queue != nil {
		p.queue.pace.count()
	}
	m.collected, m.collectedBytes = append(m.collected, r.Number), m.collectedBytes+len(result.Body)
	if len(m.collected) >= mostCollected || m.collectedBytes >= mostCollectedBytes || m.status.Leaving {
		p.sayCollected(m)
	}
}

func (p *pool) sayCollected(m *member) {
	for _, ticket := range m.collected {
		m.outbox.Say(workwire.Drop, ticket)
	}
	m.collected, m.collectedBytes = m.collected[:0], 0
}

func (p *pool) probeAll() { p.probe(slices.Collect(maps.Values(p.members))...) }

func (p *pool) probe(members ...*member) {
	probe := workwire.Probe{Replicas: p.replicas}
	if p.queue != nil {
		probe.Pull = p.queue.terms()
	}
	p.round++
	record := workwire.AppendJSON(nil, workwire.Ask, p.round, &probe)
	for _, m := range members {
		p.sayCollected(m)
		m.outbox.Add(func(dst []byte) []byte { return append(dst, record...) })
	}
}

// hearStatus mends whatever was lost between this daemon and the worker.
func (p *pool) hearStatus(m *member, r *workwire.Record) {
	var status workwire.Status
	if err := r.JSON(&status); err != nil || r.Number == 0 || r.Number < m.answered {
		p.complain(err)
		return
	}
	held := make(map[uint64]bool, len(status.Tickets))
	for _, ticket := range status.Tickets {
		if held[ticket] = true; p.claim(m, ticket) == nil {
			m.outbox.Say(workwire.Drop, ticket)
		}
	}
	for _, t := range inOrder(m.tasks) {
		if !held[t.ticket] && t.round < r.Number && t.stopTransfer == nil {
			p.enqueue(t, true)
		}
	}
	p.forgetOrphans(m)
	for _, id := range status.Orphans {
		p.orphans[id] = m
	}
	joins := m.answered == 0
	status.Concurrency, status.Tickets = max(status.Concurrency, 1), nil
	m.status, m.answered, m.foreign = status, r.Number, max(status.Running+status.Waiting-len(held), 0)
	if joins {
		p.join(m)
	}
	if status.Leaving {
		p.sayCollected(m)
	}
}

func inOrder(tasks map[uint64]*task) []*task {
	return slices.SortedFunc(maps.Values(tasks), func(a, b *task) int { return cmp.Compare(a.ticket, b.ticket) })
}

func (p *pool) forgetOrphans(m *member) {
	for _, id := range m.status.Orphans {
		if p.orphans[id] == m {
			delete(p.orphans, id)
		}
	}
}

func (p *pool) join(m *member) {
	p.log.Info("a worker joined", "worker", m.id, "host", m.status.Host, "concurrency", m.status.Concurrency)
	if back := p.opened.Add(returnTime); m.status.Reconnected && back.After(p.holdUntil) {
		p.holdUntil = back // the others may hold tasks to adopt
	}
	for _, other := range p.ring {
		if p.queue == nil && len(other.tasks) > other.status.Concurrency {
			other.outbox.Say(workwire.Recall, 0) // so that the newcomer gets its share
		}
	}
	p.ring = append(p.ring, m)
	if p.queue != nil {
		p.queue.resize()
	}
}

// remove strikes off a worker that has left or died.
func (p *pool) remove(m *member, died bool) {
	delete(p.members, m.id)
	p.forgetOrphans(m)
	p.ring = slices.DeleteFunc(p.ring, func(other *member) bool { return other == m })
	switch {
	case m.answered == 0: // it never joined
	case died:
		p.deaths++
		p.log.Warn("a worker is dead", "worker", m.id, "silent", p.workerTimeout, "tasks", len(m.tasks))
	default:
		p.log.Info("a worker left", "worker", m.id)
	}
	for _, t := range inOrder(m.tasks) {
		switch {
		case t.stopTransfer != nil: // its result is in the bucket
		case died:
			p.failOver(t, "worker "+m.id)
		default:
			p.enqueue(t, true)
		}
	}
	if p.queue != nil {
		p.queue.resize()
	}
}

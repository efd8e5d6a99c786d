package flow

import (
	"cmp"
	"container/heap"
	"log/slog"
	"math"
	"slices"
	"time"

	"qflow/internal/scenario"
	"qflow/node"
	"qflow/xqueue"
)

// A playback runs one case on fresh nodes, in virtual time, on one goroutine.
type playback struct {
	script     *scenario.Case
	persisted  map[string]bool // the links that have a persister in a live run
	asked      map[string]int  // the number of requests so far, by link
	transcript scenario.Transcript
	ended      bool

	now    time.Duration
	alarms []*virtualAlarm
	events events
	turns  int
}

// play runs a case through the flow's real nodes. Its script stands in for the persisters.
func (f *Flow) play(script *scenario.Case, log *slog.Logger) (*scenario.Transcript, error) {
	p := &playback{script: script, persisted: map[string]bool{}, asked: map[string]int{}}
	for _, e := range f.persisters {
		p.persisted[e.link.Value] = true
	}
	var scriptable []string
	graph := f.wire(node.Options{Clock: p, Budget: xqueue.NewBudget(xqueue.DefaultMaxBytes), Log: log, Submit: p.submit},
		func(link string, final bool) xqueue.Consumer {
			scriptable = append(scriptable, link)
			return scriptedLink{p, final}
		})
	if err := script.CheckLinks(scriptable); err != nil {
		return nil, err
	}
	link, err := graph.entry(script.Message.Link)
	if err != nil {
		return nil, script.Fault(err)
	}
	enter(link, &xqueue.Delivery{Message: script.Message.Message, Source: xqueue.SourceFunc(func(r xqueue.Result) {
		p.transcript.Result, p.transcript.At, p.ended = r, p.now, true
	})})
	for !p.ended {
		if !p.step() {
			return nil, script.Fault(scenario.ErrNeverEnds)
		}
	}
	return &p.transcript, nil
}

// step moves on to the next thing that happens. A timer wins a tie
// with a reply. It returns false if nothing ever will.
func (p *playback) step() bool {
	var alarm *virtualAlarm
	for _, a := range p.alarms {
		if a.set && (alarm == nil || a.at < alarm.at) {
			alarm = a
		}
	}
	switch {
	case alarm != nil && (len(p.events) == 0 || alarm.at <= p.events[0].at):
		p.now, alarm.set = alarm.at, false
		alarm.ring()
	case len(p.events) > 0:
		next := heap.Pop(&p.events).(event)
		p.now = next.at
		next.happen()
	default:
		return false
	}
	return true
}

func (p *playback) after(wait time.Duration, happen func()) {
	p.turns++
	heap.Push(&p.events, event{p.now + wait, p.turns, happen})
}

// next has something happen before any other event of this instant.
func (p *playback) next(happen func()) {
	p.turns++
	heap.Push(&p.events, event{p.now, math.MinInt + p.turns, happen})
}

// A scriptedLink is the consumer of a link that no node takes from.
type scriptedLink struct {
	*playback
	final bool
}

func (l scriptedLink) Consume(d *xqueue.Delivery) {
	name := d.Via.Name
	_, scripted := l.script.Replies[name]
	subRequest := d.Deadline != 0 && !l.final
	if !subRequest && (!scripted || !l.persisted[name]) {
		d.End(Result{Message: d.Message, Outcome: d.Outcome, Status: d.Status})
		return
	}
	request := &scenario.Request{Link: name, At: l.now, Message: d.Message}
	l.transcript.Requests = append(l.transcript.Requests, request)
	if l.script.Improvise != nil {
		l.script.Improvise(request, d.Broadcast)
	}
	replies := l.script.Replies[name]
	if n := l.asked[name]; !d.Broadcast {
		replies = replies[min(n, len(replies)):min(n+1, len(replies))]
	}
	l.asked[name]++

	exchange := &exchange{open: true}
	d.Hold(exchange, 0)
	if d.Deadline == 0 { // as a live run bounds the wait for a persister
		patience := cmp.Or(d.Patience, defaultPatience)
		l.after(patience, func() { d.Fail(xqueue.LocalCode, unanswered(patience)) })
	}
	for _, reply := range slices.DeleteFunc(slices.Clone(replies), func(r *scenario.Reply) bool { return r == nil }) {
		l.after(reply.After, func() {
			request.Answers = append(request.Answers, scenario.Answer{At: l.now, Message: reply.Message, Late: !exchange.open})
			if exchange.open {
				d.Answer(reply.Message)
			}
		})
	}
}

// An exchange is open until its request is cancelled.
type exchange struct{ open bool }

func (x *exchange) Release(uint64) { x.open = false }

type virtualAlarm struct {
	ring func()
	at   time.Duration
	set  bool
}

func (a *virtualAlarm) Set(at time.Duration) { a.at, a.set = at, true }

func (p *playback) Now() time.Duration { return p.now }

func (p *playback) NewAlarm(ring func()) node.Alarm {
	alarm := &virtualAlarm{ring: ring}
	p.alarms = append(p.alarms, alarm)
	return alarm
}

// events are a heap. Those due together happen in the order in which they were planned.
type events []event

type event struct {
	at     time.Duration
	turn   int
	happen func()
}

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(event)) }

func (e events) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(e[i].at, e[j].at), cmp.Compare(e[i].turn, e[j].turn)) < 0
}

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

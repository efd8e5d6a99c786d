// Package timeline holds what happened to one message: its sub-requests, their
// replies, and the rulesets that routed it. The console's failures, recordings
// and spans are all made from it once the message has ended.
package timeline

import (
	"sync"
	"time"

	"qflow/xqueue"
)

// A Kind is what an event tells of.
type Kind uint8

// Sent begins an attempt, and one of the next four ends it; a broadcast may
// have many replies. Routed says that a node put a message on an outlink.
const (
	Sent Kind = iota
	Replied
	Failed
	TimedOut
	Cancelled
	Routed
)

// An ID is an event's place on its timeline, from 1.
type ID int32

// Root stands for the message itself, and Omitted for an event that is not on the timeline.
const (
	Root    ID = 0
	Omitted ID = -1
)

// A Ruleset is named with its node. A message that none took has no Name.
type Ruleset struct{ Node, Name string }

// An Event is one thing that happened.
type Event struct {
	// Message is the request of Sent, or the reply of Replied and Failed.
	Message xqueue.Message
	Link    string   // of Sent and Routed
	Cause   error    // of Failed
	Ruleset *Ruleset // of Routed
	// At is on the flow's clock.
	At time.Duration
	// Of is the attempt that this ends. For Sent and Routed it is the attempt
	// that brought the message to this node, or Root.
	Of ID
	// Bytes is the memory that only the timeline might keep alive.
	Bytes int32
	// Index is the sub-request's place in its split, and Attempt counts from 1.
	Index, Attempt   int32
	Kind             Kind
	Outcome          xqueue.Outcome // of Routed
	Hedge, Broadcast bool
}

// EventSize is what an event takes of memory, in a slice with room to grow.
const EventSize = 192

// Limits bound timelines.
type Limits struct {
	// Events and Bytes are for each timeline.
	Events, Bytes int
	// Shared is for all that are open. It is not the flow's budget, so that
	// being observed never fails a message.
	Shared *xqueue.Budget
}

// mostFaults is the number of failed attempts that are kept past the limits:
// in a large split, those are the ones to see.
const mostFaults = 50

// A Stamp gives the properties that an attempt is sent with.
type Stamp func(xqueue.Properties, ID) xqueue.Properties

// A Timeline collects events, from any goroutine, until it is closed.
type Timeline struct {
	Stamp Stamp // may be nil

	limits *Limits
	mu     sync.Mutex
	story  *Story
	closed bool
}

// A Story is what a timeline collected.
type Story struct {
	// Events come after those that they are Of, but in no other order.
	Events []Event
	// Omitted counts the attempts that are not among the events.
	Omitted int
	// Cut says that some event is missing, or some event's Message.
	Cut bool

	taken, blocks, faults int
}

// Most stories are of no interest, so their memory goes round.
var stories = sync.Pool{New: func() any { return new(Story) }}

// Open returns an empty timeline.
func Open(limits *Limits) *Timeline { return &Timeline{limits: limits} }

// open reports whether events are still taken. The story is fetched only now,
// by the core that will write it.
func (t *Timeline) open() bool {
	if t.story == nil && !t.closed {
		t.story = stories.Get().(*Story)
	}
	return !t.closed
}

// Add puts an event at the end, if there is room.
func (t *Timeline) Add(e *Event) ID {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.open() {
		return Omitted
	}
	// An attempt that is on the timeline always gets its end, and the message its routing.
	owed := e.Kind == Routed && e.Of == Root || e.Kind != Sent && e.Kind != Routed && !t.story.Events[e.Of-1].Broadcast
	if owed || t.hasRoom(e) {
		return t.keep(e)
	}
	t.story.Cut = true
	return Omitted
}

// AddAttempt adds an attempt that has ended, and is not yet on the timeline.
func (t *Timeline) AddAttempt(sent, end *Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.open() {
		return
	}
	if s := t.story; sent.Broadcast || !t.hasRoom(sent) {
		if s.Cut = true; sent.Broadcast || sent.Of == Omitted || s.faults == mostFaults || !end.Kind.Faulty() {
			s.Omitted++
			return
		}
		s.faults++
	}
	end.Of = t.keep(sent)
	t.keep(end)
}

func (t *Timeline) hasRoom(e *Event) bool {
	return len(t.story.Events) < t.limits.Events && e.Of != Omitted && t.grow()
}

// grow pays for the events of a long timeline, a block at a time.
func (t *Timeline) grow() bool {
	const block = 64
	if s := t.story; len(s.Events) >= (s.blocks+1)*block {
		if !t.take(block * EventSize) {
			return false
		}
		s.blocks++
	}
	return true
}

// allowance is what a timeline holds without asking the shared budget, which
// all cores contend for. Most need no more.
const allowance = 8 << 10

func (t *Timeline) take(bytes int) bool {
	s := t.story
	shared := min(bytes, s.taken+bytes-allowance)
	if s.taken+bytes > t.limits.Bytes || shared > 0 && t.limits.Shared.Take(shared) != nil {
		return false
	}
	s.taken += bytes
	return true
}

func (t *Timeline) keep(e *Event) ID {
	s := t.story
	if e.Bytes > 0 && !t.take(int(e.Bytes)) {
		e.Message, e.Bytes, s.Cut = xqueue.Message{}, 0, true
	}
	s.Events = append(s.Events, *e)
	return ID(len(s.Events))
}

// Close ends the collecting, and hands over the story.
func (t *Timeline) Close() *Story {
	t.mu.Lock()
	t.open()
	s := t.story
	t.story, t.closed = nil, true
	t.mu.Unlock()
	if s.taken > allowance {
		t.limits.Shared.Give(s.taken - allowance)
	}
	return s
}

// Recycle says that the story will not be used again.
func (s *Story) Recycle() {
	clear(s.Events)
	*s = Story{Events: s.Events[:0]}
	stories.Put(s)
}

// A Mark is a place on a timeline: the message itself, or one of its attempts.
type Mark struct {
	Timeline *Timeline
	Event    ID
}

// Marked is an [xqueue.Source] whose delivery may be observed.
type Marked interface{ Mark() Mark }

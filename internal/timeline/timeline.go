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

// Root stands for the message itself, and Omitted for an event that found no room.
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

// faultRoom is the number of events past the limit that are kept for attempts
// that failed: in a large split, those are the ones to see.
const faultRoom = 100

// A Stamp gives the properties that an attempt is sent with.
type Stamp func(xqueue.Properties, ID) xqueue.Properties

// A Timeline collects events, from any goroutine, until it is closed.
type Timeline struct {
	Stamp Stamp // may be nil

	limits *Limits
	mu     sync.Mutex
	story  *Story // nil once it is closed
}

// A Story is what a timeline collected.
type Story struct {
	Events []Event
	// Omitted counts the attempts that are not among the events.
	Omitted int
	// Cut says that some event is missing, or some event's Message.
	Cut bool

	taken, blocks, faults int
}

// Most stories are of no interest, so their memory goes round.
var stories = sync.Pool{New: func() any { return new(Story) }}

// Open readies a zero Timeline.
func (t *Timeline) Open(limits *Limits) {
	t.limits, t.story = limits, stories.Get().(*Story)
}

// Add puts an event at the end, if there is room.
func (t *Timeline) Add(e Event) ID {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.story
	if s == nil {
		return Omitted
	}
	// An attempt that is on the timeline always gets its end, and the message its routing.
	owed := e.Kind == Routed && e.Of == Root || e.Kind != Sent && e.Kind != Routed && !s.Events[e.Of-1].Broadcast
	if owed || len(s.Events) < t.limits.Events && e.Of != Omitted && t.grow() {
		return t.keep(&e)
	}
	s.Cut = true
	if e.Kind == Sent {
		s.Omitted++
	}
	return Omitted
}

// AddFault adds an attempt that was omitted, now that it has failed.
func (t *Timeline) AddFault(sent, end Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.story; s != nil && sent.Of != Omitted && !sent.Broadcast && s.faults < faultRoom {
		s.faults += 2
		s.Omitted--
		end.Of = t.keep(&sent)
		t.keep(&end)
	}
}

// grow pays for the events of a long timeline, a block at a time.
func (t *Timeline) grow() bool {
	const block = 64
	if s := t.story; len(s.Events) >= (s.blocks+1)*block {
		if t.limits.Shared.Take(block*EventSize) != nil {
			return false
		}
		s.blocks++
		s.taken += block * EventSize
	}
	return true
}

func (t *Timeline) keep(e *Event) ID {
	s := t.story
	if bytes := int(e.Bytes); bytes > 0 {
		if s.taken+bytes <= t.limits.Bytes && t.limits.Shared.Take(bytes) == nil {
			s.taken += bytes
		} else {
			e.Message, e.Bytes, s.Cut = xqueue.Message{}, 0, true
		}
	}
	s.Events = append(s.Events, *e)
	return ID(len(s.Events))
}

// Close ends the collecting, and hands over the story.
func (t *Timeline) Close() *Story {
	t.mu.Lock()
	s := t.story
	t.story = nil
	t.mu.Unlock()
	if s.taken > 0 {
		t.limits.Shared.Give(s.taken)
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

// Package observe is how a daemon hears what happened to each message. The
// console's failures, recordings and traces are all made from an [Observation].
package observe

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"qflow/internal/scenario"
	"qflow/internal/secret"
	"qflow/internal/timeline"
	"qflow/xqueue"
)

// An Observer hears of the messages of an engine, and of those that replace it.
type Observer struct {
	Limits timeline.Limits
	// Trace, if it is set, begins a message's span, and gives the properties that
	// it enters with. The span is nil for one that is not sampled.
	Trace func(link string, properties xqueue.Properties) (xqueue.Properties, Span)
	// Ended is called once the message's source has heard. It must not block,
	// and may keep only a [Observation.Clone].
	Ended func(*Observation)
	// Newest is the flow that started last.
	Newest atomic.Pointer[Flow]
}

type contextKey struct{}

// With returns a context that gives its observer to a flow started under it.
// That keeps these types out of the API for embedding.
func With(ctx context.Context, o *Observer) context.Context {
	return context.WithValue(ctx, contextKey{}, o)
}

// From returns the context's observer, or nil.
func From(ctx context.Context) *Observer {
	o, _ := ctx.Value(contextKey{}).(*Observer)
	return o
}

// A Flow is what observations need of the running flow that they come from.
type Flow struct {
	// Started is the wall time at which its clock read 0.
	Started time.Time
	// Credentials are those that its endpoints were given. The set must not be added to.
	Credentials *secret.Set
	// ToNode and ToPersister hold the links that have such a consumer.
	ToNode, ToPersister map[string]bool
	// Play replays a case.
	Play func(*scenario.Case) (*scenario.Transcript, error)
}

// A Span is that of a message.
type Span interface {
	// Stamp gives the properties that an attempt is sent with.
	Stamp(xqueue.Properties, timeline.ID) xqueue.Properties
	End(*Observation)
}

// An Observation is a message, and all that came of it.
type Observation struct {
	// Link is where it entered.
	Link    string
	Message xqueue.Message
	// Result has no Outcome if the source stopped waiting.
	Result xqueue.Result
	// Began and Ended are on the flow's clock, like the story's events.
	Began, Ended time.Duration
	*timeline.Story

	flow *Flow
	span Span
}

// Few observations are kept, so their memory goes round. A timeline's cannot:
// a node may still come to it after its message has ended.
var observations = sync.Pool{New: func() any { return new(Observation) }}

// Begin observes a message that is about to enter, and may add to its properties.
// The nodes write on the timeline, until [Observer.End].
func (observer *Observer) Begin(f *Flow, link string, m *xqueue.Message, now time.Duration) (*Observation, *timeline.Timeline) {
	o, t := observations.Get().(*Observation), timeline.Open(&observer.Limits)
	if observer.Trace != nil {
		if m.Properties, o.span = observer.Trace(link, m.Properties); o.span != nil {
			t.Stamp = o.span.Stamp
		}
	}
	o.Link, o.Message, o.Began, o.flow = link, *m, now, f
	return o, t
}

// End tells of an observation, which must not be used afterwards.
func (observer *Observer) End(o *Observation, t *timeline.Timeline, r *xqueue.Result, now time.Duration) {
	o.Story, o.Result, o.Ended = t.Close(), *r, now
	if o.span != nil {
		o.span.End(o)
	}
	observer.Ended(o)
	o.Recycle()
	*o = Observation{}
	observations.Put(o)
}

// Time is the wall time of a reading of the flow's clock.
func (o *Observation) Time(at time.Duration) time.Time { return o.flow.Started.Add(at) }

// Job is the id of the job that the message became, if it did.
func (o *Observation) Job() string { return o.Result.Properties.Get(xqueue.JobProperty) }

// Clone returns a copy that may be kept.
func (o *Observation) Clone() *Observation {
	clone := *o
	clone.Story = &timeline.Story{Events: slices.Clone(o.Events), Omitted: o.Omitted, Cut: o.Cut}
	return &clone
}

// Size is about the memory that the observation keeps alive.
func (o *Observation) Size() int {
	size := o.Message.Size() + o.Result.Size()
	for i := range o.Events {
		size += timeline.EventSize + int(o.Events[i].Bytes)
	}
	return size
}

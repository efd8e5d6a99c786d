package flow

import (
	"slices"
	"sync"
	"time"

	"qflow/internal/timeline"
	"qflow/xqueue"
)

// An Observer hears what happened to each message of an engine. The console's
// failures, recordings and traces come from one.
type Observer struct {
	Limits timeline.Limits
	// Trace, if it is set, begins a message's span, and gives the properties that
	// it enters with. The span is nil for one that is not sampled.
	Trace func(link string, properties xqueue.Properties) (xqueue.Properties, Span)
	// Ended is called once the message's source has heard. It must not block,
	// and may keep only a [Observation.Clone].
	Ended func(*Observation)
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
	Message Message
	// Result has no Outcome if the source stopped waiting.
	Result Result
	// Began and Ended are on the flow's clock, like the story's events.
	Began, Ended time.Duration
	*timeline.Story

	engine *Engine
	span   Span
}

// Time is the wall time of a reading of the flow's clock.
func (o *Observation) Time(at time.Duration) time.Time { return o.engine.clock.start.Add(at) }

// Clone returns a copy that may be kept.
func (o *Observation) Clone() *Observation {
	clone := *o
	clone.Story = &timeline.Story{Events: slices.Clone(o.Events), Omitted: o.Omitted, Cut: o.Cut}
	return &clone
}

// Few observations are kept, so their memory goes round. A timeline's cannot:
// a node may still come to it after its message has ended.
var observations = sync.Pool{New: func() any { return new(Observation) }}

// observe begins to observe a message that is about to enter, if anybody wants that.
func (v *visit) observe(link string) {
	e, m := v.engine, &v.inner.Message
	observer := e.options.Observer
	if observer == nil {
		return
	}
	o := observations.Get().(*Observation)
	v.observation, v.timeline = o, timeline.Open(&observer.Limits)
	if observer.Trace != nil {
		if m.Properties, o.span = observer.Trace(link, m.Properties); o.span != nil {
			v.timeline.Stamp = o.span.Stamp
		}
	}
	o.Link, o.Message, o.Began, o.engine = link, *m, e.clock.Now(), e
}

func (v *visit) observeEnd(r *Result) {
	o := v.observation
	if o == nil {
		return
	}
	o.Story, o.Result, o.Ended = v.timeline.Close(), *r, v.engine.clock.Now()
	if o.span != nil {
		o.span.End(o)
	}
	v.engine.options.Observer.Ended(o)
	o.Recycle()
	*o = Observation{}
	observations.Put(o)
}

// Mark gives the nodes the message's timeline.
func (v *visit) Mark() timeline.Mark { return timeline.Mark{Timeline: v.timeline} }

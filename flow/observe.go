package flow

import (
	"log/slog"
	"slices"

	"qflow/internal/observe"
	"qflow/internal/scenario"
	"qflow/internal/secret"
	"qflow/internal/timeline"
)

// credentials are those that the flow's endpoints were given.
func (f *Flow) credentials() *secret.Set {
	known := secret.Environment()
	known.Add(f.nats.Token, f.nats.Password)
	known.AddFields(f.nats.URI)
	for _, e := range slices.Concat(f.receivers, f.persisters) {
		expanded, _ := expandVariables(e.source.Text()) // it has loaded, so they are set
		known.AddFields(expanded)
	}
	return known
}

// describe gives what an observer needs to know of the engine's flow.
func (e *Engine) describe(credentials *secret.Set) *observe.Flow {
	f := e.flow // a kept observation holds on to this, and not to the engine
	described := &observe.Flow{
		Started: e.clock.start, Credentials: credentials, ToNode: map[string]bool{}, ToPersister: map[string]bool{},
		Play: func(c *scenario.Case) (*scenario.Transcript, error) { return f.play(c, slog.New(slog.DiscardHandler)) },
	}
	for link, c := range e.consumers {
		described.ToNode[link], described.ToPersister[link] = c.node != nil, c.persister != nil
	}
	return described
}

// observe begins to observe a message that is about to enter, if anybody wants that.
func (v *visit) observe(link string) {
	if e := v.engine; e.observer != nil {
		v.observation, v.timeline = e.observer.Begin(e.described, link, &v.inner.Message, e.clock.Now())
	}
}

func (v *visit) observeEnd(r *Result) {
	if e := v.engine; e.observer != nil {
		e.observer.End(v.observation, v.timeline, r, e.clock.Now())
	}
}

// Mark gives the nodes the message's timeline.
func (v *visit) Mark() timeline.Mark { return timeline.Mark{Timeline: v.timeline} }

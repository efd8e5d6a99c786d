package observe

import (
	"errors"

	"qflow/internal/text"
	"qflow/internal/timeline"
	"qflow/xqueue"
)

// Concealed returns a copy without credentials, fit to be shown or stored.
func (o *Observation) Concealed() *Observation {
	c := o.Clone()
	messages := []*xqueue.Message{&c.Message, &c.Result.Message}
	for i := range c.Events {
		messages = append(messages, &c.Events[i].Message)
	}
	// Sub-requests share their message's body, which is worked on only once.
	bodies := map[bodyKey][]byte{}
	known := o.flow.Credentials.Clone()
	for _, m := range messages {
		known.AddProperties(m.Properties)
		if _, seen := bodies[keyOf(m.Body)]; !seen {
			bodies[keyOf(m.Body)] = nil
			known.AddFields(text.View(m.Body))
		}
	}
	clear(bodies)
	for _, m := range messages {
		key := keyOf(m.Body)
		if _, seen := bodies[key]; !seen {
			bodies[key] = []byte(known.Conceal(text.View(m.Body)))
		}
		*m = xqueue.Message{Properties: known.HideIn(m.Properties), Body: bodies[key]}
	}
	for i, e := range c.Events {
		if e.Kind == timeline.Failed {
			c.Events[i].Cause = errors.New(known.Conceal(e.Cause.Error()))
		}
	}
	return c
}

// A bodyKey is the same for copies that share their bytes.
type bodyKey struct {
	first *byte
	size  int
}

func keyOf(body []byte) bodyKey {
	if len(body) == 0 {
		return bodyKey{}
	}
	return bodyKey{&body[0], len(body)}
}

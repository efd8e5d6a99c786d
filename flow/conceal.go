package flow

import (
	"errors"
	"slices"

	"qflow/internal/secret"
	"qflow/internal/text"
	"qflow/internal/timeline"
)

// credentials are those that the flow's endpoints were given.
func (f *Flow) credentials() *secret.Set {
	known := new(secret.Set)
	known.AddEnvironment()
	known.Add(f.nats.Token, f.nats.Password)
	known.AddFields(f.nats.URI)
	for _, e := range slices.Concat(f.receivers, f.persisters) {
		expanded, _ := expandVariables(e.source.Text()) // it has loaded, so they are set
		known.AddFields(expanded)
	}
	return known
}

// A Concealment says how far the search for credentials goes.
type Concealment bool

const (
	// InProperties hides those of the flow and of the messages' properties, wherever they occur.
	InProperties Concealment = false
	// InBodiesToo also hides the fields of a body whose names suggest one.
	InBodiesToo Concealment = true
)

// Concealed returns a copy without credentials, fit to be shown or stored.
func (o *Observation) Concealed(reach Concealment) *Observation {
	c := o.Clone()
	messages := []*Message{&c.Message, &c.Result.Message}
	for i := range c.Events {
		messages = append(messages, &c.Events[i].Message)
	}
	// Sub-requests share their message's body, which is worked on only once.
	bodies := map[bodyKey][]byte{}
	known := o.engine.credentials.Clone()
	for _, m := range messages {
		known.AddProperties(m.Properties)
		if _, seen := bodies[keyOf(m.Body)]; !seen && reach == InBodiesToo {
			bodies[keyOf(m.Body)] = nil
			known.AddFields(text.View(m.Body))
		}
	}
	clear(bodies)
	for _, m := range messages {
		key := keyOf(m.Body)
		if _, seen := bodies[key]; !seen {
			body := known.Hide(text.View(m.Body))
			if reach == InBodiesToo {
				body = secret.MaskFields(body)
			}
			bodies[key] = []byte(body)
		}
		*m = Message{Properties: known.HideIn(m.Properties), Body: bodies[key]}
	}
	for i, e := range c.Events {
		if e.Kind == timeline.Failed {
			c.Events[i].Cause = errors.New(known.Hide(secret.MaskFields(e.Cause.Error())))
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

// Size is about the memory that the observation keeps alive.
func (o *Observation) Size() int {
	size := o.Message.Size() + o.Result.Size()
	for i := range o.Events {
		size += timeline.EventSize + int(o.Events[i].Bytes)
	}
	return size
}

// Credentials are those that the engine's flow was given. The set must not be added to.
func (e *Engine) Credentials() *secret.Set { return e.credentials }

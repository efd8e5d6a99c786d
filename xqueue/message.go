// Package xqueue holds what travels through a flow: the [Message], the [Link]
// that carries it, the [Delivery] that takes its ending along, and the
// [Budget] that bounds the bytes held.
package xqueue

import (
	"slices"
	"strings"
)

// The properties that qflow itself reads or writes.
const (
	// ReservedPrefix begins each of them. Receivers drop such properties, and
	// sub-requests do not inherit them.
	ReservedPrefix = "Qflow-"

	ErrorProperty   = "Qflow-Error"   // why a message failed, in one line
	RepliesProperty = "Qflow-Replies" // successes over sub-requests, as "2/3"
	MapProperty     = "Qflow-Map"     // on a reply: its body lists more tasks
	TaskProperty    = "Qflow-Task"    // on such a task: the value of Qflow-Map
	SubjectProperty = "Qflow-Subject" // the NATS subject that a message came on
	JobProperty     = "Qflow-Job"     // the id of the job that a message became
	WorkerProperty  = "Qflow-Worker"  // on a reply: the worker that gave it

	// DefaultRCField holds the return code, unless a node names another property.
	DefaultRCField = "ReturnCode"
)

// MaxBody is the largest body of a message, a reply or a result, in bytes.
const MaxBody = 64 << 20

// A Message is a body and its properties. Copies share both, so neither may be
// edited once the message has been handed on.
type Message struct {
	Properties Properties
	Body       []byte
}

// Size is about the number of bytes that the message occupies.
func (m Message) Size() int {
	const perProperty = 32
	size := len(m.Body)
	for _, p := range m.Properties {
		size += perProperty + len(p.Name) + len(p.Value)
	}
	return size
}

// A Property is a named text. Names are case-sensitive.
type Property struct {
	Name, Value string
}

// Properties are a message's properties. A name may repeat, as a NATS header
// may: rules read its first value, and all are passed on.
type Properties []Property

// Props makes properties from alternating names and values. A last name
// without a value gets the empty one.
func Props(namesAndValues ...string) Properties {
	props := make(Properties, (len(namesAndValues)+1)/2)
	for i, text := range namesAndValues {
		if i%2 == 0 {
			props[i/2].Name = text
		} else {
			props[i/2].Value = text
		}
	}
	return props
}

// Lookup returns the value of a property, and whether it is present.
func (p Properties) Lookup(name string) (string, bool) {
	for i := range p {
		if p[i].Name == name {
			return p[i].Value, true
		}
	}
	return "", false
}

// Get returns the value of a property, or "" if it is absent.
func (p Properties) Get(name string) string {
	value, _ := p.Lookup(name)
	return value
}

// With returns a copy in which the given properties replace those of the same names.
func (p Properties) With(set ...Property) Properties {
	out := make(Properties, 0, len(p)+len(set))
	replaced := func(name string) bool {
		_, found := Properties(set).Lookup(name)
		return found
	}
	// A responder chooses how many properties it sends, so keep the cost linear.
	if len(set) > 32 {
		names := make(map[string]bool, len(set))
		for _, s := range set {
			names[s.Name] = true
		}
		replaced = func(name string) bool { return names[name] }
	}
	for _, old := range p {
		if !replaced(old.Name) {
			out = append(out, old)
		}
	}
	return append(out, set...)
}

// Without returns the properties whose names drop does not pick. It copies
// only if it must: a receiver puts its own property last.
func (p Properties) Without(drop func(name string) bool) Properties {
	dropped := func(prop Property) bool { return drop(prop.Name) }
	switch first := slices.IndexFunc(p, dropped); {
	case first < 0:
		return p
	case first == len(p)-1:
		return p[:first:first]
	}
	return slices.DeleteFunc(slices.Clone(p), dropped)
}

// IsReserved reports whether a property is one of qflow's own.
func IsReserved(name string) bool { return strings.HasPrefix(name, ReservedPrefix) }

// Package aggregate reduces the replies to a message's sub-requests to one
// result. A ruleset's [Spec] compiles to a [Reducer], which reads each reply
// into a [Part] as it arrives. A [Fold] then takes the parts in sub-request
// order, so that a slow reply does not reorder the result.
package aggregate

import (
	"fmt"
	"slices"

	"qflow/xqueue"
)

// A Reducer is the compiled Aggregation and BodyAggregation of a ruleset. It
// is immutable, and safe for concurrent use.
type Reducer struct {
	fields []field
	body   bodyOperation // nil keeps the original's body
	// mergeFormat is that of the bodies which body validates, if it does.
	mergeFormat string
}

// A bodyOperation is a compiled BodyAggregation.
type bodyOperation interface {
	// read checks a reply's body, and keeps in the part what the fold needs.
	read(into *Part, reply xqueue.Message, request xqueue.Properties) error
	newFold(*Fold) bodyFold
}

// A bodyFold makes the body of one result. It must not keep a *Part.
type bodyFold interface {
	add(*Part) error
	size() int
	result() ([]byte, error)
}

const jsonFormat, xmlFormat = "json", "xml"

// Format is what the bodies of replies must be: "json", "xml", or "" for anything.
func (r *Reducer) Format() string {
	if slices.ContainsFunc(r.fields, func(f field) bool { return f.source.path != nil }) {
		return jsonFormat
	}
	return r.mergeFormat
}

// ReadsBodies reports whether it needs more of a reply than its properties.
func (r *Reducer) ReadsBodies() bool {
	return r.body != nil || slices.ContainsFunc(r.fields, func(f field) bool { return f.source.path != nil || f.source.wholeBody })
}

// Collects reports whether the result lists every sub-request. Then each one,
// successful or not, needs a part that has had [Part.Describe].
func (r *Reducer) Collects() bool { return r.body == collectBodies{} }

// NeedsAll reports whether it merges or sums, so that a result which lacks
// some replies is a partial one.
func (r *Reducer) NeedsAll() bool {
	return r.mergeFormat != "" || slices.ContainsFunc(r.fields, func(f field) bool { return f.kind == sum })
}

// A Part is what one reply contributes. It may be copied.
type Part struct {
	// Arrival is set by the caller, and is higher for a reply that came later.
	Arrival int

	values packedValues
	body   string // all that is kept of the body
	// start and end bound what a merge selects in body.
	start, end int32
	// detail is whatever else the body operation keeps.
	detail interface{ size() int }
	// succeeded is false for a part that is only described.
	succeeded bool
}

// Size is the number of bytes that the part keeps alive, besides itself.
func (p *Part) Size() int {
	size := len(p.values) + len(p.body)
	if p.detail != nil {
		size += p.detail.size()
	}
	return size
}

// Read checks a reply whose return code is good, and keeps what the result
// needs of it in place of what the part held. An error fails that reply, and
// leaves the part empty. Request has the properties of its sub-request.
func (r *Reducer) Read(into *Part, reply xqueue.Message, request xqueue.Properties) (err error) {
	*into = Part{Arrival: into.Arrival, succeeded: true}
	if err = xqueue.CheckBodySize(len(reply.Body)); err == nil && r.body != nil {
		err = r.body.read(into, reply, request)
	}
	if err == nil {
		into.values, err = readValues(r.fields, reply, r.mergeFormat == jsonFormat)
	}
	if err != nil {
		*into = Part{Arrival: into.Arrival}
	}
	return err
}

// A Fold makes one result. It is for one goroutine at a time.
type Fold struct {
	fields  []field
	tallies []tally // one for each field
	body    bodyFold
}

// NewFold returns a fold without parts.
func (r *Reducer) NewFold() *Fold {
	f := &Fold{fields: r.fields, tallies: make([]tally, len(r.fields))}
	if r.body != nil {
		f.body = r.body.newFold(f)
	}
	return f
}

// Add takes the next part in sub-request order. It neither changes nor keeps
// *p. An error fails the message, and ends the use of the fold.
func (f *Fold) Add(p *Part) error {
	if p.succeeded {
		values := p.values
		for i := range f.fields {
			value, present := values.next()
			if err := f.tallies[i].add(&f.fields[i], value, present, p.Arrival); err != nil {
				return fmt.Errorf("%s: %w", f.fields[i].name, err)
			}
		}
	}
	if f.body == nil {
		return nil
	}
	return f.body.add(p)
}

// Size is the number of bytes that the fold keeps alive. It may go down.
func (f *Fold) Size() (size int) {
	for i := range f.tallies {
		size += f.tallies[i].size()
	}
	if f.body != nil {
		size += f.body.size()
	}
	return size
}

// Result is a copy of the original that has what the fold made, with the
// properties in last set over those. It ends the use of the fold.
func (f *Fold) Result(original xqueue.Message, last ...xqueue.Property) (xqueue.Message, error) {
	set := make(xqueue.Properties, 0, 8) // on the stack
	for i := range f.fields {
		name := f.fields[i].name
		value, isSet, err := f.value(i)
		if err != nil {
			return xqueue.Message{}, fmt.Errorf("%s: %w", name, err)
		}
		if _, overruled := xqueue.Properties(last).Lookup(name); isSet && !overruled {
			set = append(set, xqueue.Property{Name: name, Value: value})
		}
	}
	result := xqueue.Message{Properties: original.Properties.With(append(set, last...)...), Body: original.Body}
	if f.body != nil {
		var err error
		if result.Body, err = f.body.result(); err != nil {
			return xqueue.Message{}, err
		}
	}
	return result, nil
}

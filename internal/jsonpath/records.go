package jsonpath

import (
	"slices"
	"strings"
)

// A Field is a value in a record: the member of that very name, or else what
// the name selects as a path. So "host.name" finds a flat member and a nested one.
type Field struct {
	member string
	path   []step
	isPath bool
}

// ParseField reads a field. A member's name may hold what a path's may not, as
// the columns "first name" and "count(*)" do.
func ParseField(name string) (Field, error) {
	if !strings.ContainsAny(name, ".[") && name != "$" {
		return Field{member: name}, nil
	}
	path, err := Parse(name)
	if err != nil {
		return Field{}, err
	}
	return Field{name, path.steps, true}, nil
}

// A Record is an element of the array that a path selects. It is valid only
// during the call that it is given to.
type Record struct {
	Start, End int // in the document

	doc        string
	hasEscapes bool // the document has some
	fields     []Field
	// members has a span for each field, which is left from an earlier record if
	// it begins before Start. Offsets, unlike strings, cost the collector nothing.
	members []span
}

type span struct{ start, end int }

// Raw is the record as written.
func (r *Record) Raw() string { return r.doc[r.Start:r.End] }

// Value is the [Text] of one of the fields given to [Path.Scan]. Null is none.
func (r *Record) Value(field int) (text string, present bool) {
	var raw string
	if m := r.members[field]; m.start > r.Start {
		raw = r.doc[m.start:m.end]
	} else if f := &r.fields[field]; f.isPath {
		raw = get(r.doc, r.Start, f.path)
	}
	switch {
	case raw == "" || raw == "null":
		return "", false
	case raw[0] == '"' && !r.hasEscapes:
		return raw[1 : len(raw)-1], true
	}
	return Text(raw), true
}

// A lead is the text from one value of an object to the next, such as `, "id": `.
// The records of an array mostly repeat theirs, and text that equals a lead of
// the record before needs neither a check nor a look at its name.
type lead struct {
	text  string
	field int // the one that has this member's name, or -1
}

// mostLeads bounds the members of a record that are remembered.
const mostLeads = 32

// records skips the array at i, whose elements lie at the given depth.
func (w *walker) records(i, depth int) int {
	var leads [mostLeads]lead
	return eachChild(w.doc, i, func(start int) int { return w.record(start, depth, &leads) })
}

// record skips a value, and gives it to each.
func (w *walker) record(start, depth int, leads *[mostLeads]lead) (end int) {
	if at(w.doc, start) == '{' && depth < MaxDepth {
		end = w.members(start, depth+1, leads)
	} else {
		end = skipValue(w.doc, start, depth)
	}
	if end < 0 || w.each == nil {
		return end
	}
	w.current.Start, w.current.End = start, end
	w.each(w.current)
	return end
}

// members skips the object at start, and notes the members that fields name.
func (w *walker) members(start, depth int, leads *[mostLeads]lead) int {
	doc, i := w.doc, start
	for n := 0; ; n++ {
		if n > 0 && at(doc, i) == '}' {
			return i + 1
		}
		l := &leads[min(n, mostLeads-1)]
		value := i + len(l.text)
		if l.text == "" || !strings.HasPrefix(doc[i:], l.text) {
			var closed bool
			if value, closed = w.learn(l, i, n == 0); closed || value < 0 {
				return value
			}
		}
		if at(doc, value) == '"' {
			i = skipString(doc, value)
		} else if value = skipSpace(doc, value); at(doc, value)-'0' <= 9 {
			i = skipScalar(doc, value)
		} else {
			i = skipValue(doc, value, depth)
		}
		if i < 0 {
			return i
		}
		if l.field >= 0 && w.current.members[l.field].start <= start {
			w.current.members[l.field] = span{value, i}
		}
	}
}

// learn skips the lead at i and keeps it, or skips the end of the object.
func (w *walker) learn(l *lead, i int, isFirst bool) (next int, closed bool) {
	doc, name := w.doc, skipSpace(w.doc, i)
	switch c := at(doc, name); {
	case isFirst:
		if name = skipSpace(doc, i+1); at(doc, name) == '}' {
			return name + 1, true
		}
	case c == '}':
		return name + 1, true
	case c == ',':
		name = skipSpace(doc, name+1)
	default:
		return fault(name, wantObjectEnd), false
	}
	nameEnd, value := skipName(doc, name)
	if value >= 0 {
		*l = lead{doc[i:value], -1}
		if w.current != nil && w.current.fields != nil {
			member := Text(doc[name:nameEnd])
			l.field = slices.IndexFunc(w.current.fields, func(f Field) bool { return f.member == member })
		}
	}
	return value, false
}

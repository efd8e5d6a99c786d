package xmlpath

import (
	"math/bits"
	"slices"
	"strings"
)

// steps is a path of names or *, joined by / or //. It is plain if it has no predicates.
type steps []step

type step struct {
	name       string // empty for any
	anyDepth   bool
	predicates []predicate
	// group marks the step that ends a path in parentheses. It stays where it
	// is, and its predicates count positions in the whole selection.
	group bool
}

// states is how far an element has come along a path: bit n is set if its
// children may take step n.
type states uint32

const (
	firstStep states = 1
	selected  states = 1 << 31 // alone, so that nothing inside is selected again
	maxSteps         = 30
)

// parseSteps returns nil for a path of any other form. It passes over a leading /.
func parseSteps(path string) steps {
	var parsed steps
	if strings.HasPrefix(path, "./") {
		path = path[1:]
	}
	for path != "" {
		rest, anyDepth := strings.CutPrefix(path, "//")
		if !anyDepth {
			if rest = strings.TrimPrefix(path, "/"); rest == path && parsed != nil {
				return nil
			}
		}
		_, end := skipQualifiedName(rest, 0)
		next := step{name: rest[:end], anyDepth: anyDepth}
		switch {
		case at(rest, 0) == '*':
			end = 1
		case at(path, 0) == '(':
			if end = skipToken(path, 0); path[end-1] != ')' {
				return nil
			}
			if parsed, next.group = parseSteps(path[1:end-1]), true; parsed == nil {
				return nil
			}
		case end == 0:
			return nil
		}
		for path = rest[end:]; at(path, 0) == '['; path = path[end:] {
			if end = skipToken(path, 0); path[end-1] != ']' {
				return nil
			}
			filter, err := compilePredicate(path[1 : end-1])
			if err != nil {
				return nil
			}
			next.predicates = append(next.predicates, filter)
		}
		parsed = append(parsed, next)
	}
	return parsed
}

func (p steps) isPlain() bool {
	return p != nil && len(p) <= maxSteps && !slices.ContainsFunc(p, func(s step) bool { return s.group || s.predicates != nil })
}

// next returns the states of an element from those of its parent.
func (p steps) next(parent states, name string) (child states) {
	for ; parent != 0; parent &= parent - 1 {
		n := bits.TrailingZeros32(uint32(parent))
		if p[n].anyDepth {
			child |= 1 << n
		}
		if p[n].name == name || p[n].name == "" {
			if n+1 == len(p) {
				return selected
			}
			child |= 2 << n
		}
	}
	return child
}

// follow notes the end of an element that is on the path.
func (s *scanner) follow(e frame, endTag, end int) {
	d, depth := &s.located, len(s.open)
	switch {
	case e.states == selected:
		if len(d.elements) == 0 {
			d.parentDepth = depth - 1
		}
		d.elements = append(d.elements, element{e.start, int32(end), s.open[depth-1].scope, e.scope})
	case depth == d.parentDepth && d.parentEnd == 0:
		d.parentEnd = endTag
	}
}

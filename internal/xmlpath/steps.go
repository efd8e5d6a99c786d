package xmlpath

import (
	"math/bits"
	"strings"
)

// steps is a plain path: names or *, joined by / or //.
type steps []step

type step struct {
	name     string // empty for any
	anyDepth bool
}

// states is how far an element has come along a path: bit n is set if its
// children may take step n.
type states uint32

const (
	firstStep states = 1
	selected  states = 1 << 31 // alone, so that nothing inside is selected again
	maxSteps         = 30
)

// parseSteps returns nil for a path that is not plain.
func parseSteps(path string) steps {
	var plain steps
	for path = strings.TrimPrefix(path, "."); path != ""; {
		rest, anyDepth := strings.CutPrefix(path, "//")
		if !anyDepth {
			if rest = strings.TrimPrefix(path, "/"); rest == path && plain != nil {
				return nil
			}
		}
		_, end := skipQualifiedName(rest, 0)
		name := rest[:end]
		if at(rest, 0) == '*' {
			end = 1
		}
		if end == 0 || len(plain) == maxSteps {
			return nil
		}
		plain, path = append(plain, step{name, anyDepth}), rest[end:]
	}
	return plain
}

// next returns the states of an element from those of its parent.
func (p steps) next(parent states, name string) (child states) {
	for parent &^= selected; parent != 0; parent &= parent - 1 {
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

package xmlpath

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/antchfx/xpath"

	"qflow/xqueue"
)

// A walk is the evaluation of XPaths on one document.
type walk struct {
	*index
	*namespaces
	// moves is how much more work is allowed. A short XPath can take time
	// that grows with a power of the document's size.
	moves int

	record         nodeID // whose fields are being read, or 0
	context        navigator
	position, size int // of the context, in a predicate that asks for them
	from, to       []nodeID
}

const forAnyDocument, forEachByte = 50_000_000, 20

func newWalk(s *scanner) *walk {
	return &walk{index: &s.index, namespaces: &s.namespaces, moves: forAnyDocument + forEachByte*len(s.src)}
}

var errTooSlow = fmt.Errorf("%w: the work is above the limit of %d million steps, and %d more for each byte of the document",
	xqueue.ErrTooLarge, forAnyDocument/1_000_000, forEachByte)

// spend panics when the work is used up, the only way to stop the library.
func (w *walk) spend(moves int) {
	if w.moves -= moves; w.moves < 0 {
		panic(errTooSlow)
	}
}

// take returns the elements that the steps lead to, in document order. The
// next call overwrites them.
func (w *walk) take(path steps, start nodeID) []nodeID {
	from, to := append(w.from[:0], start), w.to
	for i := range path {
		s := &path[i]
		if !s.group {
			from, to = w.appendMatches(to[:0], from, s), from
		}
		if s.predicates != nil {
			from = w.filter(from, s)
		}
		if len(from) > 1 {
			slices.Sort(from)
		}
	}
	w.from, w.to = from, to
	return from
}

func (w *walk) appendMatches(matches, parents []nodeID, s *step) []nodeID {
	searched := nodeID(0)
	for _, parent := range parents {
		if s.anyDepth && parent < searched {
			continue
		}
		searched = w.nodes[parent].after
		for id := parent + 1; id < searched; {
			n := &w.nodes[id]
			if n.nameSize > 0 && (s.name == "" || int(n.nameSize) == len(s.name) && w.name(id) == s.name) {
				matches = append(matches, id)
			}
			if id++; !s.anyDepth {
				id = n.after
			}
		}
	}
	return matches
}

// filter keeps the elements that pass the predicates of a step. Positions count among siblings.
func (w *walk) filter(ids []nodeID, s *step) []nodeID {
	byParent := func(a, b nodeID) int { return cmp.Compare(w.nodes[a].parent, w.nodes[b].parent) }
	if !s.group && !slices.IsSortedFunc(ids, byParent) {
		slices.SortFunc(ids, func(a, b nodeID) int { return cmp.Or(byParent(a, b), cmp.Compare(a, b)) })
	}
	for i := range s.predicates {
		kept := ids[:0]
		for len(ids) > 0 {
			size := 1
			for size < len(ids) && (s.group || byParent(ids[0], ids[size]) == 0) {
				size++
			}
			for n, id := range ids[:size] {
				if s.predicates[i].holds(w, id, n+1, size) {
					kept = append(kept, id)
				}
			}
			ids = ids[size:]
		}
		ids = kept
	}
	return ids
}

// A predicate is what stands in the [ ] of a step.
type predicate struct {
	*expression
	positional bool
}

// The library counts all the siblings again for each position() and last(),
// those that an earlier predicate refused too, and has no variables by which
// to tell it the answers. So they travel as the name and the namespace of the
// document node, which has no use for either.
const (
	positionCall = "number(local-name(/))"
	lastCall     = "number(namespace-uri(/))"
)

var positionalCall = regexp.MustCompile(`^(position|last)\s*\(\s*\)`)

func compilePredicate(source string) (p predicate, err error) {
	var rewritten strings.Builder
	for i, end := 0, 0; i < len(source); i = end {
		if call := positionalCall.FindString(source[i:]); call != "" {
			p.positional, end = true, i+len(call)
			if call[0] == 'p' {
				rewritten.WriteString(positionCall)
			} else {
				rewritten.WriteString(lastCall)
			}
			continue
		}
		// The arguments of a function have this predicate's context; an inner predicate has its own.
		if end = max(i+1, skipName(source, i)); strings.IndexByte(`["'`, source[i]) >= 0 {
			end = skipToken(source, i)
		}
		rewritten.WriteString(source[i:end])
	}
	p.expression, err = compileExpression(rewritten.String())
	return p, err
}

func (p *predicate) holds(w *walk, id nodeID, position, size int) (holds bool) {
	if p.positional {
		w.position, w.size = position, size
	}
	p.evaluate(w, id, func(value any) {
		switch value := value.(type) {
		case bool:
			holds = value
		case float64:
			holds = value == float64(position)
		case string:
			holds = value != ""
		case *xpath.NodeIterator:
			holds = value.MoveNext()
		}
	})
	w.size = 0
	return holds
}

// Package xmlpath checks XML, finds elements in it by XPath, and moves them
// between documents with their bytes and their namespaces intact.
//
// A plain path, such as //Record or /a/b, is followed in the pass that checks
// the document. Any other is evaluated on a flat index, with the xpath library.
// A DTD is never read, so no entity is expanded but the five of XML itself.
package xmlpath

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/antchfx/xpath"

	"qflow/internal/config"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A Path is an XPath 1.0 that selects elements. Names match as they are
// written, prefix included. It is safe to share.
type Path struct {
	source string
	// branches are the sides of each |. The library would join them in quadratic time.
	branches []branch
	plain    steps // if the scanner can follow the path by itself
}

// A branch has steps if it is of that form, and else an expression.
type branch struct {
	steps      steps
	expression *expression
}

// Type is a Path in a config.
var Type = config.Scalar(Compile)

// reachesNoElement matches the last step of a path that cannot select an element.
var reachesNoElement = regexp.MustCompile(`^(@|(attribute|namespace)\s*::|([a-z-]+\s*::\s*)?(text|comment|processing-instruction)\s*\()`)

// Compile reads an XPath, and refuses one that cannot select elements.
func Compile(source string) (*Path, error) {
	p := &Path{source: strings.Trim(source, spaces)}
	for _, side := range splitOutside(p.source, '|') {
		b := branch{steps: parseSteps(side)}
		if b.steps == nil {
			var err error
			if b.expression, err = compileSelection(side); err != nil {
				return nil, err
			}
		}
		p.branches = append(p.branches, b)
	}
	if len(p.branches) == 1 && p.branches[0].steps.isPlain() {
		p.plain = p.branches[0].steps
	}
	return p, nil
}

func compileSelection(source string) (*expression, error) {
	e, err := compileExpression(source)
	if err != nil {
		return nil, err
	}
	isNodeSet, err := e.try()
	if err != nil {
		return nil, err
	}
	if !isNodeSet || !mayReachElement(source) {
		return nil, errors.New("the XPath must select elements, as //Record and //Record[@id] do")
	}
	return e, nil
}

func mayReachElement(source string) bool {
	return slices.ContainsFunc(splitOutside(source, '|'), func(side string) bool {
		parts := splitOutside(side, '/')
		last := parts[len(parts)-1]
		if at(last, 0) == '(' {
			return mayReachElement(strings.TrimSuffix(last[1:skipToken(last, 0)], ")"))
		}
		return last != "" && side != "." && side != "/." && !reachesNoElement.MatchString(last)
	})
}

// String returns the path as it was written.
func (p *Path) String() string { return p.source }

// HasPredicate reports whether the path filters what it selects, so that
// selecting nothing is no sign of a mistake.
func (p *Path) HasPredicate() bool { return strings.Contains(p.source, "[") }

// A Document is checked XML, and the outermost elements that a path selects in it.
type Document struct {
	src string
	namespaces
	elements     []element
	rootHasChild bool
	// The parent of the first element: its depth, and where its end tag
	// begins. Both are 0 if that element is the root.
	parentDepth, parentEnd int
}

// Len returns the number of selected elements.
func (d *Document) Len() int { return len(d.elements) }

// RootHasChild reports whether there is any element besides the root.
func (d *Document) RootHasChild() bool { return d.rootHasChild }

// Text returns the document as UTF-8, without a byte-order mark.
func (d *Document) Text() string { return d.src }

// Overhead is the number of bytes that the document keeps alive besides its text.
func (d *Document) Overhead() int {
	return int(unsafe.Sizeof(*d)) + len(d.elements)*int(unsafe.Sizeof(element{})) + len(d.bindings)*int(unsafe.Sizeof(binding{}))
}

// An element is a range of a document, with the namespaces around and in it.
type element struct {
	start, end   int32
	outer, scope scopeID
}

// Select checks a body and finds the elements in it. The document refers to
// the body, which must not change. If visit is given, it is called with each
// element in order, and may read its fields during that call.
func (p *Path) Select(body []byte, visit func(Record) error) (Document, error) {
	src, declared, err := decode(body)
	if err != nil {
		return Document{}, err
	}
	s := newScanner(src)
	defer s.release()
	if p.plain != nil && visit == nil {
		s.steps, s.open[0].states = p.plain, firstStep
		err = s.document(declared)
	} else if err = s.indexDocument(declared); err == nil {
		err = p.selectIndexed(s, visit)
	}
	if err != nil {
		return Document{}, err
	}
	d := s.located
	d.src, d.elements = src, slices.Clone(d.elements)
	if len(s.bindings) > 1 {
		d.bindings = slices.Clone(s.bindings)
	}
	return d, nil
}

func (p *Path) selectIndexed(s *scanner, visit func(Record) error) error {
	w := newWalk(s)
	ids, err := p.find(w)
	if err != nil {
		return err
	}
	d, after := &s.located, nodeID(0)
	for _, id := range ids {
		if id < after {
			continue
		}
		n := &w.nodes[id]
		if after == 0 && n.parent != 0 {
			d.parentEnd = strings.LastIndexByte(s.src[:w.nodes[n.parent].end], '<')
		}
		d.elements, after = append(d.elements, w.element(id)), n.after
		if w.record = id; visit != nil {
			if err := visit(Record{w}); err != nil {
				return err
			}
		}
	}
	return nil
}

// find returns the selected elements in document order, some perhaps twice.
func (p *Path) find(w *walk) (ids []nodeID, err error) {
	defer recoverFault(p.source, &err)
	for _, b := range p.branches {
		if b.steps != nil {
			ids = append(ids, w.take(b.steps, 0)...)
			continue
		}
		b.expression.evaluate(w, 0, func(value any) {
			for found := value.(*xpath.NodeIterator); found.MoveNext(); {
				if n := found.Current().(*navigator); n.NodeType() == xpath.ElementNode {
					ids = append(ids, n.id)
				}
			}
		})
	}
	slices.Sort(ids)
	return ids, nil
}

// maxSplit bounds the items of one split, each of which repeats the namespaces around it.
const maxSplit = 4 * xqueue.MaxBody

// Split returns the outermost selected elements in document order, each as a
// document in UTF-8 with the namespaces that it had. They may share the body's bytes.
func (p *Path) Split(body []byte) ([][]byte, error) {
	d, err := p.Select(body, nil)
	if err != nil {
		return nil, err
	}
	var all mover
	if all.move(&d, d.elements); all.size > maxSplit {
		return nil, fmt.Errorf("%w: with their namespaces the items are above the limit of %d MiB", xqueue.ErrTooLarge, maxSplit>>20)
	}
	items := make([][]byte, len(d.elements))
	if all.missing == nil {
		for i, e := range d.elements {
			items[i] = text.Bytes(d.src[e.start:e.end])
		}
		return items, nil
	}
	all.beginCopying()
	for i := range d.elements {
		start := all.size
		all.move(&d, d.elements[i:i+1])
		items[i] = text.Bytes(all.out.String()[start:])
	}
	return items, nil
}

// Validate checks that a body is a well-formed document.
func Validate(body []byte) error {
	src, declared, err := decode(body)
	if err != nil {
		return err
	}
	s := newScanner(src)
	defer s.release()
	return s.document(declared)
}

// Fragment checks that a body can stand inside an element: any mix of text
// and whole elements can, and so can a document. It returns the body as UTF-8
// without a byte-order mark, a declaration or a DOCTYPE.
func Fragment(body []byte) ([]byte, error) {
	src, declared, err := decode(body)
	if err != nil {
		return nil, err
	}
	s := newScanner(src)
	defer s.release()
	i, start := s.prolog(declared)
	if s.content(i, 0); s.err != nil {
		return nil, s.err
	}
	return text.Bytes(src[start:]), nil
}

// Package xmlpath checks XML, finds elements in it by XPath, and moves them
// between documents with their bytes and their namespaces intact.
//
// A plain path, such as //Record or /a/b, is followed in the pass that checks
// the document. Any other is evaluated by the xpath library on a flat index.
// A DTD is never read, so no entity is expanded but the five of XML itself.
package xmlpath

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/antchfx/xpath"

	"qflow/internal/config"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A Path is an XPath 1.0 that selects elements. Names match as they are
// written, prefix included. It is safe to share.
type Path struct {
	source     string
	steps      steps
	expression *expression // unless it has steps
}

// Type is a Path in a config.
var Type = config.Scalar(Compile)

// selectsNoElement matches the outline of a path whose last step cannot reach an element.
var selectsNoElement = regexp.MustCompile(`(@|attribute::|namespace::)[^/|]*(\||$)|\b(text|comment|processing-instruction)\(\)\)*(\||$)|^\(*(/|/?\.)\)*$`)

// Compile reads an XPath, and refuses one that cannot select elements.
func Compile(source string) (*Path, error) {
	p := &Path{source: strings.Trim(source, spaces)}
	if p.steps = parseSteps(p.source); p.steps != nil {
		return p, nil
	}
	var err error
	if p.expression, err = compileExpression(p.source); err != nil {
		return nil, err
	}
	isNodeSet, err := p.expression.try()
	if err != nil {
		return nil, err
	}
	if !isNodeSet || selectsNoElement.MatchString(outline(p.source)) {
		return nil, errors.New("the XPath must select elements, as //Record and //Record[@id] do")
	}
	return p, nil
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

// An element is a range of a document, with the namespaces around and in it.
type element struct {
	start, end   int32
	outer, scope scopeID
}

// Select checks a body and finds the elements in it. The document refers to
// the body, which must not change.
func (p *Path) Select(body []byte) (*Document, error) {
	src, declared, err := decode(body)
	if err != nil {
		return nil, err
	}
	s := newScanner(src)
	defer s.release()
	if p.steps != nil {
		s.steps, s.open[0].states = p.steps, firstStep
		err = s.document(declared)
	} else if err = s.indexDocument(declared); err == nil {
		err = p.selectIndexed(s)
	}
	if err != nil {
		return nil, err
	}
	d := s.located
	d.src, d.elements = src, slices.Clone(d.elements)
	if len(s.bindings) > 1 {
		d.bindings = slices.Clone(s.bindings)
	}
	return &d, nil
}

func (p *Path) selectIndexed(s *scanner) error {
	var ids []nodeID
	err := p.expression.evaluate(newWalk(s), 0, func(value any) {
		for found := value.(*xpath.NodeIterator); found.MoveNext(); {
			if n := found.Current().(*navigator); n.NodeType() == xpath.ElementNode {
				ids = append(ids, n.id)
			}
		}
	})
	// The library gives nodes in any order, and some twice.
	slices.Sort(ids)
	d, after := &s.located, nodeID(0)
	for _, id := range ids {
		if id < after {
			continue
		}
		n := &s.index.nodes[id]
		if after == 0 && n.parent != 0 {
			d.parentEnd = strings.LastIndexByte(s.src[:s.index.nodes[n.parent].end], '<')
		}
		d.elements, after = append(d.elements, s.index.element(id)), n.after
	}
	return err
}

// maxSplit bounds the items of one split, each of which repeats the namespaces around it.
const maxSplit = 4 * xqueue.MaxBody

// Split returns the outermost selected elements in document order, each as a
// document in UTF-8 with the namespaces that it had. They may share the body's bytes.
func (p *Path) Split(body []byte) ([][]byte, error) {
	d, err := p.Select(body)
	if err != nil {
		return nil, err
	}
	items, size := make([][]byte, len(d.elements)), 0
	var alone mover
	var scratch []byte
	for i, e := range d.elements {
		if e.outer == 0 {
			items[i] = text.Bytes(d.src[e.start:e.end])
			continue
		}
		scratch = alone.append(scratch[:0], d, e)
		items[i] = slices.Clone(scratch)
		if size += len(scratch); size > maxSplit {
			return nil, fmt.Errorf("%w: with their namespaces the items are above the limit of %d MiB", xqueue.ErrTooLarge, maxSplit>>20)
		}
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

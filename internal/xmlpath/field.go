package xmlpath

import (
	"crypto/sha256"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/antchfx/xpath"

	"qflow/internal/config"
	"qflow/internal/text"
)

// A Field is an XPath to a value, from a record. In one that begins with /
// the record is the root element. It is safe to share.
type Field struct {
	source string
	// Either steps to an element, and perhaps an attribute of that, or an expression.
	steps      steps
	attribute  string
	expression *expression
}

// FieldType is a Field in a config, as any XPath.
var FieldType = config.Scalar(compileField)

// PlainField reads a field that names a child or an attribute: Id, @id, Owner/Id or Owner/@id.
func PlainField(source string) (*Field, error) {
	f := &Field{source: source}
	path, attribute, hasAttribute := strings.Cut(source, "@")
	_, nameEnd := skipQualifiedName(attribute, 0)
	usable := at(path, 0) != '/'
	if hasAttribute {
		usable = usable && attribute != "" && nameEnd == len(attribute) && (path == "" || strings.HasSuffix(path, "/"))
		path = strings.TrimSuffix(path, "/")
	}
	f.steps, f.attribute = parseSteps(path), attribute
	if !usable || !f.steps.isPlain() && (path != "" || !hasAttribute) {
		return nil, errors.New("not a field of an XML record; write the name of a child element, @attribute, or a name from XPathExpression")
	}
	return f, nil
}

func compileField(source string) (*Field, error) {
	source = strings.Trim(source, spaces)
	if f, err := PlainField(source); err == nil {
		return f, nil
	}
	e, err := compileExpression(source)
	if err == nil {
		_, err = e.try()
	}
	if err != nil {
		return nil, err
	}
	return &Field{source: source, expression: e}, nil
}

// A Record is a selected element while [Path.Select] visits it.
type Record struct{ w *walk }

// Field returns the text of the first node that a field selects, or the value
// that it computes. The text stays valid after the visit.
func (r Record) Field(f *Field) (value string, found bool, err error) {
	w := r.w
	if f.expression != nil {
		return r.compute(f)
	}
	for _, id := range w.take(f.steps, w.record) {
		if f.attribute == "" {
			return w.value(id), true, nil
		}
		if value, found := w.attribute(id, f.attribute); found {
			return value, true, nil
		}
	}
	return "", false, nil
}

func (x *index) attribute(id nodeID, name string) (value string, found bool) {
	a := attribute{end: x.nodes[id].firstAttribute()}
	for {
		if a, found = nextAttribute(x.src, a.end); !found || a.name == name {
			return unescape(a.value, true), found
		}
	}
}

func (r Record) compute(f *Field) (value string, found bool, err error) {
	defer recoverFault(f.source, &err)
	f.expression.evaluate(r.w, r.w.record, func(result any) {
		switch result := result.(type) {
		case string:
			value, found = result, true
		case bool:
			value, found = strconv.FormatBool(result), true
		case float64:
			// NaN is what arithmetic makes of an absent value.
			value, found = strconv.FormatFloat(result, 'f', -1, 64), !math.IsNaN(result)
		case *xpath.NodeIterator:
			var first navigator
			for result.MoveNext() {
				if n := result.Current().(*navigator); !found || n.id < first.id || n.id == first.id && n.attribute < first.attribute {
					first, found = *n, true
				}
			}
			if found {
				value = first.Value()
			}
		}
	})
	return value, found, nil
}

// AppendKey appends what tells the record from others: its bytes, less the
// white space in and between tags, and with each name in its namespace.
func (r Record) AppendKey(dst []byte) []byte {
	w := r.w
	parent := w.nodes[w.record].parent
	for id := w.record; id < w.nodes[w.record].after; id++ {
		n := &w.nodes[id]
		raw := w.src[n.start:n.end]
		// White space is a value only where it is all that an element holds.
		if n.is(xpath.TextNode) && skip(raw, 0, space) == len(raw) && w.nodes[n.parent].after > n.parent+2 {
			continue
		}
		for ; parent != n.parent; parent = w.nodes[parent].parent {
			dst = append(dst, endMark)
		}
		switch {
		case n.is(xpath.ElementNode):
			dst, parent = w.appendTagKey(dst, id), id
		case n.is(xpath.CommentNode):
			dst = append(append(dst, commentMark), raw...)
		default:
			dst = append(append(dst, textMark), raw...)
		}
	}
	return dst
}

// The parts of a key are set apart by bytes that XML cannot hold.
const (
	elementMark = iota + 1
	attributeMark
	textMark
	commentMark
	namespaceMark
	endMark
)

func (w *walk) appendTagKey(dst []byte, id nodeID) []byte {
	n := &w.nodes[id]
	dst = append(append(dst, elementMark), w.name(id)...)
	if n.scope != 0 {
		dst = w.appendNamespaceKey(dst, n.scope, splitName(w.name(id)).space)
	}
	if w.src[n.firstAttribute()] == '>' {
		return dst
	}
	for a, found := nextAttribute(w.src, n.firstAttribute()); found; a, found = nextAttribute(w.src, a.end) {
		name := splitName(a.name)
		if _, declares := name.declares(); declares {
			continue
		}
		dst = append(append(append(append(dst, attributeMark), a.name...), '='), a.value...)
		if name.space != "" {
			dst = w.appendNamespaceKey(dst, n.scope, name.space)
		}
	}
	return dst
}

// appendNamespaceKey writes a digest, as a namespace of any length may hold for every name.
func (n *namespaces) appendNamespaceKey(dst []byte, scope scopeID, prefix string) []byte {
	b := n.find(scope, prefix)
	if b == nil || b.uri == "" {
		return dst
	}
	if b.digest == "" {
		sum := sha256.Sum256(text.Bytes(b.uri))
		b.digest = string(sum[:sha256.Size/2])
	}
	return append(append(dst, namespaceMark), b.digest...)
}

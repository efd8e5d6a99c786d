package xmlpath

import (
	"fmt"
	"slices"
	"strings"

	"github.com/antchfx/xpath"

	"qflow/xqueue"
)

// An index lists the nodes of a document in order, the document itself first.
// It holds positions only, and so costs far less than a tree.
type index struct {
	src   string
	nodes []node

	parent, previous nodeID // of the node to come
	textStart        int    // the end of the last markup
}

type nodeID int32

type node struct {
	start, end int32
	parent     nodeID
	previous   nodeID // sibling, or 0
	after      nodeID // the first node that is not inside this one
	scope      scopeID
	nameSize   int32
	kind       uint8 // an xpath.NodeType
}

// maxTags bounds the memory of an index, which has at most two nodes for each tag.
const maxTags = 8_000_000

// indexDocument is document, and fills the index.
func (s *scanner) indexDocument(i int) error {
	tags := strings.Count(s.src, "<")
	if tags > maxTags {
		return fmt.Errorf("%w: the XML has more tags than the limit of %d for a union, a sort or an XPath that is not plain", xqueue.ErrTooLarge, maxTags)
	}
	x := &s.index
	s.indexing, x.src = true, s.src
	x.nodes = append(slices.Grow(x.nodes, tags+tags/2), node{end: int32(len(s.src)), kind: uint8(xpath.RootNode)})
	err := s.document(i)
	x.nodes[0].after = nodeID(len(x.nodes))
	return err
}

func (x *index) add(kind xpath.NodeType, start, end int) *node {
	id := nodeID(len(x.nodes))
	x.nodes = append(x.nodes, node{})
	n := &x.nodes[id]
	n.start, n.end, n.parent, n.previous, n.after, n.kind = int32(start), int32(end), x.parent, x.previous, id+1, uint8(kind)
	x.previous = id
	return n
}

// pass steps over markup. What lies before it, CDATA included, is one text.
func (x *index) pass(start, end int) {
	if x.textStart < start && x.parent != 0 {
		x.add(xpath.TextNode, x.textStart, start)
	}
	x.textStart = end
}

func (x *index) comment(start, end int) {
	x.pass(start, end)
	x.add(xpath.CommentNode, start+len("<!--"), end-len("-->"))
}

func (x *index) open(e frame, tagEnd int) {
	x.pass(int(e.start), tagEnd)
	n := x.add(xpath.ElementNode, int(e.start), tagEnd)
	n.scope, n.nameSize = e.scope, e.nameSize
	x.parent, x.previous = x.previous, 0
}

func (x *index) close(start, end int) {
	x.pass(start, end)
	n := &x.nodes[x.parent]
	n.end, n.after = int32(end), nodeID(len(x.nodes))
	x.parent, x.previous = n.parent, x.parent
}

// leaf is open and close at once, for an element that holds only text.
func (x *index) leaf(e frame, endTag, end int) {
	x.pass(int(e.start), end)
	n := x.add(xpath.ElementNode, int(e.start), end)
	n.scope, n.nameSize = e.scope, e.nameSize
	if content := n.firstAttribute() + 1; content < endTag {
		n.after++
		parent, id := x.parent, x.previous
		x.parent, x.previous = id, 0
		x.add(xpath.TextNode, content, endTag)
		x.parent, x.previous = parent, id
	}
}

func (n *node) is(kind xpath.NodeType) bool { return n.kind == uint8(kind) }

// name returns an element's name as written, and "" for another node.
func (x *index) name(id nodeID) string {
	n := &x.nodes[id]
	return x.src[n.start+1 : n.start+1+n.nameSize]
}

// firstAttribute returns where the attributes of an element begin.
func (n *node) firstAttribute() int { return int(n.start + 1 + n.nameSize) }

// value returns the string value of a node: for an element, all the text inside.
func (x *index) value(id nodeID) string {
	n := &x.nodes[id]
	switch {
	case n.is(xpath.CommentNode):
		return x.src[n.start:n.end]
	case n.is(xpath.TextNode):
		return unescape(x.src[n.start:n.end], false)
	case n.after == id+2 && x.nodes[id+1].is(xpath.TextNode):
		return x.value(id + 1)
	}
	var joined strings.Builder
	for inner := id + 1; inner < n.after; inner++ {
		if x.nodes[inner].is(xpath.TextNode) {
			joined.WriteString(x.value(inner))
		}
	}
	return joined.String()
}

func (x *index) element(id nodeID) element {
	n := &x.nodes[id]
	return element{n.start, n.end, x.nodes[n.parent].scope, n.scope}
}

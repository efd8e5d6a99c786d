package xmlpath

import (
	"fmt"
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
}

func newWalk(s *scanner) *walk {
	const forAnyDocument, forEachByte = 50_000_000, 20
	return &walk{&s.index, &s.namespaces, forAnyDocument + forEachByte*len(s.src)}
}

var errTooSlow = fmt.Errorf("%w: the work is above the limit for a document of this size", xqueue.ErrTooLarge)

// spend panics when the work is used up, the only way to stop the library.
func (w *walk) spend(moves int) {
	if w.moves -= moves; w.moves < 0 {
		panic(errTooSlow)
	}
}

// A navigator lets the xpath library walk an index.
type navigator struct {
	*walk
	id nodeID
	// attribute is where the search for the current attribute begins, or 0.
	attribute int32
}

func (n *navigator) node() *node { return &n.nodes[n.id] }

func (n *navigator) currentAttribute() attribute {
	a, _ := nextAttribute(n.src, int(n.attribute))
	return a
}

func (n *navigator) qualifiedName() qualifiedName {
	if n.attribute != 0 {
		return splitName(nameAt(n.src, skip(n.src, int(n.attribute), space)-1))
	}
	return splitName(n.name(n.id))
}

func splitName(name string) qualifiedName {
	if colon := strings.IndexByte(name, ':'); colon >= 0 {
		return qualifiedName{name[:colon], name[colon+1:]}
	}
	return qualifiedName{"", name}
}

func (n *navigator) NodeType() xpath.NodeType {
	if n.attribute != 0 {
		return xpath.AttributeNode
	}
	return xpath.NodeType(n.node().kind)
}

func (n *navigator) LocalName() string { return n.qualifiedName().local }

func (n *navigator) Prefix() string { return n.qualifiedName().space }

// NamespaceURL serves namespace-uri().
func (n *navigator) NamespaceURL() string {
	prefix := n.Prefix()
	if n.attribute != 0 && prefix == "" {
		return ""
	}
	return n.lookup(n.node().scope, prefix)
}

func (n *navigator) Value() string {
	const bytesPerMove = 8
	if n.attribute != 0 {
		raw := n.currentAttribute().value
		n.spend(len(raw) / bytesPerMove)
		return unescape(raw, true)
	}
	n.spend(int(n.node().end-n.node().start) / bytesPerMove)
	return n.value(n.id)
}

func (n *navigator) Copy() xpath.NodeNavigator {
	const movesPerCopy = 4
	n.spend(movesPerCopy)
	return new(*n)
}

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	to, ok := other.(*navigator)
	if ok {
		*n = *to
	}
	return ok
}

func (n *navigator) moveIf(possible bool, to nodeID) bool {
	n.spend(1)
	if possible = possible && n.attribute == 0; possible {
		n.id = to
	}
	return possible
}

func (n *navigator) MoveToRoot() { n.id, n.attribute = 0, 0 }

func (n *navigator) MoveToParent() bool {
	if n.attribute != 0 {
		n.attribute = 0
		return true
	}
	return n.moveIf(n.id != 0, n.node().parent)
}

func (n *navigator) MoveToChild() bool { return n.moveIf(n.node().after > n.id+1, n.id+1) }

func (n *navigator) MoveToFirst() bool { return n.moveIf(n.node().previous != 0, n.node().parent+1) }

func (n *navigator) MoveToPrevious() bool { return n.moveIf(n.node().previous != 0, n.node().previous) }

func (n *navigator) MoveToNext() bool {
	at := n.node()
	return n.moveIf(at.after < n.nodes[at.parent].after, at.after)
}

// MoveToNextAttribute passes over namespace declarations, which XPath does not count.
func (n *navigator) MoveToNextAttribute() bool {
	if !n.node().is(xpath.ElementNode) {
		return false
	}
	i := n.node().firstAttribute()
	if n.attribute != 0 {
		i = n.currentAttribute().end
	}
	for {
		n.spend(1)
		a, found := nextAttribute(n.src, i)
		if !found {
			return false
		}
		if _, declares := splitName(a.name).declares(); !declares {
			n.attribute = int32(i)
			return true
		}
		i = a.end
	}
}

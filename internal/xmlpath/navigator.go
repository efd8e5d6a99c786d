package xmlpath

import (
	"strconv"

	"github.com/antchfx/xpath"
)

// A navigator lets the xpath library walk an index.
type navigator struct {
	*walk
	id nodeID
	// attribute is where the search for the current attribute begins, or 0.
	attribute int32
	// confined is set in an absolute path from a record, which is the root element then.
	confined bool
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

func (n *navigator) NodeType() xpath.NodeType {
	if n.attribute != 0 {
		return xpath.AttributeNode
	}
	return xpath.NodeType(n.node().kind)
}

func (n *navigator) LocalName() string {
	if n.id == 0 && n.size > 0 {
		return strconv.Itoa(n.position) // see positionCall
	}
	return n.qualifiedName().local
}

func (n *navigator) Prefix() string { return n.qualifiedName().space }

// NamespaceURL serves namespace-uri().
func (n *navigator) NamespaceURL() string {
	if n.id == 0 && n.size > 0 {
		return strconv.Itoa(n.size) // see lastCall
	}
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

func (n *navigator) MoveToRoot() { n.id, n.attribute, n.confined = 0, 0, n.record != 0 }

func (n *navigator) MoveToParent() bool {
	switch {
	case n.attribute != 0:
		n.attribute = 0
		return true
	case n.isConfinedRoot():
		return n.moveIf(true, 0)
	}
	return n.moveIf(n.id != 0, n.node().parent)
}

func (n *navigator) isConfinedRoot() bool { return n.confined && n.id == n.record }

func (n *navigator) MoveToChild() bool {
	if n.confined && n.id == 0 {
		return n.moveIf(true, n.record)
	}
	return n.moveIf(n.node().after > n.id+1, n.id+1)
}

func (n *navigator) hasPrevious() bool { return n.node().previous != 0 && !n.isConfinedRoot() }

func (n *navigator) MoveToFirst() bool { return n.moveIf(n.hasPrevious(), n.node().parent+1) }

func (n *navigator) MoveToPrevious() bool { return n.moveIf(n.hasPrevious(), n.node().previous) }

func (n *navigator) MoveToNext() bool {
	at := n.node()
	return n.moveIf(at.after < n.nodes[at.parent].after && !n.isConfinedRoot(), at.after)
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

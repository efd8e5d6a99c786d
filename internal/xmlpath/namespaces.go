package xmlpath

import (
	"slices"

	"qflow/xqueue"
)

const (
	xmlNamespace   = "http://www.w3.org/XML/1998/namespace"
	xmlnsNamespace = "http://www.w3.org/2000/xmlns/"
	maxBindings    = 1000
)

// A scopeID stands for the namespaces that hold at some place: it is the
// position of the innermost binding there, or 0 for none.
type scopeID int32

// A binding is the declaration of a prefix, or of the default namespace.
type binding struct {
	prefix, uri string
	quoted      string // the value as written
	outer       scopeID
	// latest is the last binding made in this one's scope. Records tend to
	// repeat their declarations, and so come to share one scope.
	latest scopeID
	count  int32
}

// namespaces holds the bindings of one document.
type namespaces struct{ bindings []binding }

func (n *namespaces) reset() { n.bindings = append(n.bindings[:0], binding{}) }

// lookup returns the namespace of a prefix, or "" if it has none.
func (n *namespaces) lookup(scope scopeID, prefix string) string {
	for ; scope != 0; scope = n.bindings[scope].outer {
		if b := &n.bindings[scope]; b.prefix == prefix {
			return b.uri
		}
	}
	if prefix == "xml" {
		return xmlNamespace
	}
	return ""
}

// declares returns the prefix that an attribute of this name binds.
func (n qualifiedName) declares() (prefix string, is bool) {
	if n.space == "" {
		return "", n.local == "xmlns"
	}
	return n.local, n.space == "xmlns"
}

func (s *scanner) declare(i int, outer scopeID, prefix, quoted string) scopeID {
	around := s.bindings[outer]
	if latest := &s.bindings[around.latest]; latest.quoted == quoted && latest.prefix == prefix {
		return around.latest
	}
	uri := unescape(quoted[1:len(quoted)-1], true)
	switch {
	case prefix == "xmlns" || uri == xmlnsNamespace || (prefix == "xml") != (uri == xmlNamespace):
		s.fail(i, "the prefixes xml and xmlns and their namespaces are reserved")
	case prefix != "" && uri == "":
		s.fail(i, "the prefix %.40s is declared with an empty namespace", prefix)
	case around.count == maxBindings:
		s.fail(i, "%w: more namespaces are declared around one element than the limit of %d", xqueue.ErrTooLarge, maxBindings)
	}
	scope := scopeID(len(s.bindings))
	s.bindings[outer].latest = scope
	s.bindings = append(s.bindings, binding{prefix: prefix, uri: uri, quoted: quoted, outer: outer, count: around.count + 1})
	return scope
}

func (s *scanner) resolve(i int, prefix string, scope scopeID) string {
	uri := s.lookup(scope, prefix)
	if uri == "" {
		s.fail(i, "the prefix %.40s is not declared by an xmlns:%.40[1]s attribute", prefix)
	}
	return uri
}

// visible returns the bindings of a scope that no inner one hides, outermost first.
func (n *namespaces) visible(scope scopeID) []binding {
	var visible []binding
	seen := map[string]bool{}
	for ; scope != 0; scope = n.bindings[scope].outer {
		if b := n.bindings[scope]; !seen[b.prefix] {
			seen[b.prefix] = true
			visible = append(visible, b)
		}
	}
	slices.Reverse(visible)
	return visible
}

// A mover writes elements at a place where other namespaces may hold.
type mover struct {
	there map[string]string // the namespace of each prefix at that place

	from    *Document
	scope   scopeID
	missing []binding // what an element from that scope of that document must declare
}

func newMover(to *Document, scope scopeID) mover {
	var m mover
	if scope != 0 {
		m.there = map[string]string{}
		for _, b := range to.visible(scope) {
			m.there[b.prefix] = b.uri
		}
	}
	return m
}

func (m *mover) missingFor(from *Document, scope scopeID) []binding {
	if from != m.from || scope != m.scope {
		m.from, m.scope = from, scope
		m.missing = from.visible(scope)
		if m.there[""] != "" && !slices.ContainsFunc(m.missing, func(b binding) bool { return b.prefix == "" }) {
			m.missing = append(m.missing, binding{quoted: `""`})
		}
		m.missing = slices.DeleteFunc(m.missing, func(b binding) bool { return m.there[b.prefix] == b.uri })
	}
	return m.missing
}

// append writes an element with the declarations that it lacks. All of them
// go along, used or not, as a value such as xsi:type="m:Part" may need one.
func (m *mover) append(dst []byte, from *Document, e element) []byte {
	missing := m.missingFor(from, e.outer)
	if len(missing) == 0 {
		return append(dst, from.src[e.start:e.end]...)
	}
	nameEnd := int(e.start) + 1 + len(nameAt(from.src, int(e.start)))
	dst = append(dst, from.src[e.start:nameEnd]...)
	for i := range missing {
		b := &missing[i]
		if from.redeclares(e, b.prefix) {
			continue
		}
		if dst = append(dst, " xmlns"...); b.prefix != "" {
			dst = append(append(dst, ':'), b.prefix...)
		}
		dst = append(append(dst, '='), b.quoted...)
	}
	return append(dst, from.src[nameEnd:e.end]...)
}

func (n *namespaces) redeclares(e element, prefix string) bool {
	for scope := e.scope; scope != e.outer; scope = n.bindings[scope].outer {
		if n.bindings[scope].prefix == prefix {
			return true
		}
	}
	return false
}

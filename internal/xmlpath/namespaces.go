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
	written     string // the whole attribute
	outer       scopeID
	// latest is the last binding made in this one's scope. Records tend to
	// repeat their declarations, and so come to share one scope.
	latest scopeID
	count  int32
	digest string // of the uri, once a key has needed it
}

// namespaces holds the bindings of one document.
type namespaces struct{ bindings []binding }

func (n *namespaces) resetBindings() { n.bindings = append(n.bindings[:0], binding{}) }

func (n *namespaces) find(scope scopeID, prefix string) *binding {
	for ; scope != 0; scope = n.bindings[scope].outer {
		if b := &n.bindings[scope]; b.prefix == prefix {
			return b
		}
	}
	return nil
}

// lookup returns the namespace of a prefix, or "" if it has none.
func (n *namespaces) lookup(scope scopeID, prefix string) string {
	if b := n.find(scope, prefix); b != nil {
		return b.uri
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

// declare binds a prefix by the attribute at i, whose quoted value lies from value to end.
func (s *scanner) declare(prefix string, outer scopeID, i, value, end int) scopeID {
	around, written := &s.bindings[outer], s.src[i:end]
	if s.bindings[around.latest].written == written {
		return around.latest
	}
	uri := unescape(s.src[value+1:end-1], true)
	switch {
	case prefix == "xmlns" || uri == xmlnsNamespace || (prefix == "xml") != (uri == xmlNamespace):
		s.fail(i, "the prefixes xml and xmlns and their namespaces are reserved")
	case prefix != "" && uri == "":
		s.fail(i, "the prefix %.40s is declared with an empty namespace", prefix)
	case around.count == maxBindings:
		s.fail(i, "%w: more namespaces are declared around one element than the limit of %d", xqueue.ErrTooLarge, maxBindings)
	}
	scope := scopeID(len(s.bindings))
	around.latest = scope
	s.bindings = append(s.bindings, binding{prefix: prefix, uri: uri, written: written, outer: outer, count: around.count + 1})
	return scope
}

func (s *scanner) resolve(i int, prefix string, scope scopeID) string {
	uri := s.lookup(scope, prefix)
	if uri == "" {
		s.fail(i, "the prefix %.40s is not declared by an xmlns:%.40[1]s attribute", prefix)
	}
	return uri
}

// uris returns the namespace of each prefix that a scope binds.
func (n *namespaces) uris(scope scopeID) map[string]string {
	if scope == 0 {
		return nil
	}
	uris := map[string]string{}
	for _, b := range n.differing(scope, nil) {
		uris[b.prefix] = b.uri
	}
	return uris
}

// differing returns the bindings that give a place with those other namespaces
// the ones of a scope, outermost first.
func (n *namespaces) differing(scope scopeID, other map[string]string) []binding {
	var differing []binding
	seen := map[string]bool{}
	for ; scope != 0; scope = n.bindings[scope].outer {
		b := &n.bindings[scope]
		if !seen[b.prefix] && other[b.prefix] != b.uri {
			differing = append(differing, *b)
		}
		seen[b.prefix] = true
	}
	if !seen[""] && other[""] != "" {
		differing = append(differing, binding{written: `xmlns=""`})
	}
	slices.Reverse(differing)
	return differing
}

func (n *namespaces) redeclares(e element, prefix string) bool {
	for scope := e.scope; scope != e.outer; scope = n.bindings[scope].outer {
		if n.bindings[scope].prefix == prefix {
			return true
		}
	}
	return false
}

package xmlpath

import (
	"slices"
	"strings"
)

// A qualifiedName has a prefix as its space, or the namespace that the prefix stands for.
type qualifiedName struct{ space, local string }

func splitName(name string) qualifiedName {
	for i := range len(name) {
		if name[i] == ':' {
			return qualifiedName{name[:i], name[i+1:]}
		}
	}
	return qualifiedName{"", name}
}

// An attribute is one as it is written.
type attribute struct {
	name, value string
	end         int
}

// nextAttribute reads the attribute after the white space at i. It checks
// neither the name nor the value.
func nextAttribute(src string, i int) (a attribute, found bool) {
	start := skip(src, i, space)
	if start == i {
		return a, false
	}
	_, nameEnd := skipQualifiedName(src, start)
	equals := skip(src, nameEnd, space)
	open := skip(src, equals+1, space)
	quote := at(src, open)
	if at(src, equals) != '=' || quote != '"' && quote != '\'' {
		return a, false
	}
	size := strings.IndexByte(src[open+1:], quote)
	if size < 0 {
		return a, false
	}
	return attribute{src[start:nameEnd], src[open+1 : open+1+size], open + size + 2}, true
}

// attributes scans up to the > or /> that ends a start tag. It returns the
// namespaces that hold in the element.
func (s *scanner) attributes(first int, scope scopeID) (int, scopeID) {
	src := s.src
	// Each local name sets a bit. Only if two meet, or a prefix is not yet
	// known, need the names be read again.
	var seen [4]uint64
	doubtful := false
	for i := first; ; {
		start := skip(src, i, space)
		if c := at(src, start); c == '>' || c == '/' && at(src, start+1) == '>' {
			if doubtful {
				s.checkNames(first, scope)
			}
			return start, scope
		}
		prefix, nameEnd := skipQualifiedName(src, start)
		if start == i || nameEnd == start {
			return s.expected(start, "> or a space and an attribute"), scope
		}
		if i = skip(src, nameEnd, space); at(src, i) != '=' {
			return s.expected(i, "= after the name of an attribute"), scope
		}
		value := skip(src, i+1, space)
		quote := at(src, value)
		if quote != '"' && quote != '\'' {
			return s.expected(value, "a value in quotes"), scope
		}
		if i = skip(src, value+1, plainValue); at(src, i) != quote {
			if i = s.restOfValue(i, quote); s.err != nil {
				return i, scope
			}
		}
		i++
		name := qualifiedName{prefix, src[start:nameEnd]}
		if prefix != "" {
			name.local = name.local[len(prefix)+1:]
		}
		if declared, is := name.declares(); is {
			scope = s.declare(declared, scope, start, value, i)
		} else if prefix != "" && s.lookup(scope, prefix) == "" {
			doubtful = true
		}
		local := name.local
		bit := local[0]*31 + local[len(local)/2]*7 + local[len(local)-1] + uint8(len(local))*67
		doubtful = doubtful || seen[bit/64]&(1<<(bit%64)) != 0
		seen[bit/64] |= 1 << (bit % 64)
	}
}

// restOfValue scans up to the quote that closes a value.
func (s *scanner) restOfValue(i int, quote byte) int {
	for {
		i = skip(s.src, i, plainValue)
		switch c := at(s.src, i); {
		case c == quote:
			return i
		case c == '<' || i >= len(s.src):
			return s.expected(i, "the closing quote")
		case c == '&':
			i = s.reference(i)
		default:
			i = s.char(i)
		}
	}
}

// checkNames refuses an attribute with an unbound prefix, and two that are the same.
func (s *scanner) checkNames(first int, scope scopeID) {
	names := make([]qualifiedName, 0, 32) // on the stack
	for a, found := nextAttribute(s.src, first); found; a, found = nextAttribute(s.src, a.end) {
		name := splitName(a.name)
		if name.space == "xmlns" {
			name.space = xmlnsNamespace
		} else if name.space != "" {
			name.space = s.resolve(first, name.space, scope)
		}
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b qualifiedName) int {
		if order := strings.Compare(a.local, b.local); order != 0 {
			return order
		}
		return strings.Compare(a.space, b.space)
	})
	for n := 1; n < len(names); n++ {
		if names[n] == names[n-1] {
			s.fail(first, "the attribute %.40s is given twice", names[n].local)
			return
		}
	}
}

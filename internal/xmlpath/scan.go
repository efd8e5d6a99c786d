package xmlpath

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"qflow/xqueue"
)

const maxDepth = 1000

// A scanner checks that XML is well-formed, in one pass and without
// recursion. On the way it follows a plain path, or fills an index.
//
// Its methods take a position and return the next. After a fault they return
// the end of the text, so that every loop stops, and the first fault is kept.
type scanner struct {
	src string
	err error
	// open holds the document and then the elements that have not ended.
	open  []frame
	names []qualifiedName // of the attributes of one tag
	namespaces

	steps   steps
	located Document

	indexing bool
	index    index
}

// A frame is an open element.
type frame struct {
	start, nameSize int32
	scope           scopeID
	states          states
}

type qualifiedName struct{ space, local string }

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(src string) *scanner {
	s := scanners.Get().(*scanner)
	s.src = src
	s.open = append(s.open[:0], frame{})
	s.namespaces.reset()
	return s
}

func (s *scanner) release() {
	// The tables of a rare huge document are not worth their memory.
	const mostKept = 1 << 18
	if cap(s.index.nodes)+cap(s.located.elements)+cap(s.names)+cap(s.bindings) > mostKept {
		return
	}
	clear(s.names[:cap(s.names)])
	clear(s.bindings)
	s.src, s.err, s.steps, s.indexing = "", nil, nil, false
	s.located = Document{elements: s.located.elements[:0]}
	s.index = index{nodes: s.index.nodes[:0]}
	scanners.Put(s)
}

func (s *scanner) fail(i int, format string, args ...any) int {
	if s.err == nil {
		before := s.src[:min(i, len(s.src))]
		line, column := 1+strings.Count(before, "\n"), 1+utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
		s.err = fmt.Errorf("bad XML at line %d, column %d: %w", line, column, fmt.Errorf(format, args...))
	}
	return len(s.src)
}

// expected fails for the lack of something at i.
func (s *scanner) expected(i int, what string) int {
	if i >= len(s.src) {
		return s.fail(i, "it ends before %s", what)
	}
	r, size := decodeChar(s.src[i:])
	if size == 0 {
		return s.fail(i, "%s", describeChar(s.src[i:]))
	}
	return s.fail(i, "want %s, not %q", what, r)
}

// document scans a whole document, from the end of its declaration.
func (s *scanner) document(i int) error {
	i, _ = s.prolog(i)
	if at(s.src, i) != '<' {
		s.expected(i, "the root element")
		return s.err
	}
	root := i
	if i = s.startTag(i); len(s.open) > 1 {
		s.located.rootHasChild = s.hasChild(i)
		i = s.content(i, 1)
	}
	if i = s.misc(i); i < len(s.src) {
		s.fail(i, "there is more after the end of the root element <%.40s>", nameAt(s.src, root))
	}
	return s.err
}

// hasChild looks ahead from the start of an element's content for a start tag.
func (s *scanner) hasChild(i int) bool {
	for rest := s.src[i:]; ; {
		_, rest, _ = strings.Cut(rest, "<")
		switch at(rest, 0) {
		case '/', 0:
			return false
		case '?':
			_, rest, _ = strings.Cut(rest, "?>")
		case '!':
			if strings.HasPrefix(rest, "!--") {
				_, rest, _ = strings.Cut(rest[len("!--"):], "-->")
			} else {
				_, rest, _ = strings.Cut(rest, cdataClose)
			}
		default:
			return true
		}
	}
}

// nameAt returns the name in the start tag at i.
func nameAt(src string, i int) string {
	_, end := skipQualifiedName(src, i+1)
	return src[i+1 : end]
}

// content scans text and elements until only so many frames are open, or to the end.
func (s *scanner) content(i, frames int) int {
	src := s.src
	for len(s.open) > frames {
		if i = skip(src, i, plainText); i >= len(src) {
			if len(s.open) > 1 {
				s.fail(i, "it ends before </%.40s>", s.openName())
			}
			break
		}
		if src[i] != '<' {
			i = s.special(i)
			continue
		}
		switch at(src, i+1) {
		case '/':
			i = s.endTag(i)
		case '!', '?':
			i = s.markup(i)
		default:
			i = s.startTag(i)
		}
	}
	return i
}

func (s *scanner) openName() string {
	top := s.open[len(s.open)-1]
	return s.src[top.start+1:][:top.nameSize]
}

// special scans a character of text that is not plain, or a reference.
func (s *scanner) special(i int) int {
	switch rest := s.src[i:]; {
	case rest[0] == '&':
		return s.reference(i)
	case strings.HasPrefix(rest, cdataClose):
		return s.fail(i, "]]> in text must be written ]]&gt;")
	}
	return s.char(i)
}

func (s *scanner) char(i int) int {
	_, size := decodeChar(s.src[i:])
	if size == 0 {
		return s.fail(i, "%s", describeChar(s.src[i:]))
	}
	return i + size
}

func (s *scanner) reference(i int) int {
	if _, size := decodeReference(s.src[i:]); size > 0 {
		return i + size
	}
	if at(s.src, i+1) == '#' {
		return s.fail(i, "the reference &#... names no character that XML allows")
	}
	if end := skipName(s.src, i+1); end > i+1 && at(s.src, end) == ';' {
		return s.fail(i, "the entity &%.40s; is not one of the five of XML, and no DTD is read", s.src[i+1:end])
	}
	return s.fail(i, "a lone & must be written &amp;")
}

func (s *scanner) startTag(start int) int {
	src := s.src
	prefix, i := skipQualifiedName(src, start+1)
	if i <= start+1 {
		return s.expected(start+1, "a name after <")
	}
	if len(s.open) > maxDepth {
		return s.fail(start, "%w: elements are nested deeper than the limit of %d", xqueue.ErrTooLarge, maxDepth)
	}
	name := src[start+1 : i]
	parent := s.open[len(s.open)-1]
	element := frame{start: int32(start), nameSize: int32(len(name)), scope: parent.scope}
	if at(src, i) != '>' {
		i, element.scope = s.attributes(i, parent.scope)
	}
	if prefix != "" {
		s.resolve(start, prefix, element.scope)
	}
	if s.err != nil {
		return len(src)
	}
	if parent.states != 0 {
		element.states = s.steps.next(parent.states, name)
	}
	s.open = append(s.open, element)
	if src[i] == '/' {
		if s.indexing {
			s.index.open(element, i+2)
		}
		s.close(i+2, i+2)
		return i + 2
	}
	if s.indexing {
		s.index.open(element, i+1)
	}
	return i + 1
}

// attributes scans up to the > or /> that ends a start tag. It returns the
// namespaces that hold in the element.
func (s *scanner) attributes(i int, scope scopeID) (int, scopeID) {
	src := s.src
	s.names = s.names[:0]
	for {
		start := skip(src, i, space)
		if c := at(src, start); c == '>' || c == '/' && at(src, start+1) == '>' {
			s.checkNames(start, scope)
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
		if i = s.value(value); s.err != nil {
			return i, scope
		}
		name := qualifiedName{prefix, src[start:nameEnd]}
		if prefix != "" {
			name.local = name.local[len(prefix)+1:]
		}
		s.names = append(s.names, name)
		if declared, is := name.declares(); is {
			scope = s.declare(declared, scope, start, value, i)
		}
	}
}

// value scans the quoted value of an attribute.
func (s *scanner) value(i int) int {
	src := s.src
	quote := at(src, i)
	if quote != '"' && quote != '\'' {
		return s.expected(i, "a value in quotes")
	}
	for i++; ; {
		i = skip(src, i, plainValue)
		switch c := at(src, i); {
		case c == quote:
			return i + 1
		case c == '<' || i >= len(src):
			return s.expected(i, "the closing quote")
		case c == '&':
			i = s.reference(i)
		default:
			i = s.char(i)
		}
	}
}

// checkNames refuses an attribute with an unbound prefix, and two that are the same.
func (s *scanner) checkNames(i int, scope scopeID) {
	const mostCompared = 12
	names := s.names
	for n, name := range names {
		if name.space != "" && name.space != "xmlns" {
			names[n].space = s.resolve(i, name.space, scope)
		}
	}
	if len(names) > mostCompared {
		slices.SortFunc(names, func(a, b qualifiedName) int {
			if a.local != b.local {
				return strings.Compare(a.local, b.local)
			}
			return strings.Compare(a.space, b.space)
		})
	}
	for n := 1; n < len(names); n++ {
		if slices.Contains(names[max(0, n-mostCompared):n], names[n]) {
			s.fail(i, "the attribute %.40s is given twice", names[n].local)
			return
		}
	}
}

func (s *scanner) endTag(start int) int {
	if len(s.open) == 1 {
		return s.fail(start, "</%.40s> ends no element", nameAt(s.src, start+1))
	}
	name := s.openName()
	i := skip(s.src, start+2+len(name), space)
	if !strings.HasPrefix(s.src[start+2:], name) || at(s.src, i) != '>' {
		if found := nameAt(s.src, start+1); found != name {
			return s.fail(start, "want </%.40s>, not </%.40s>", name, found)
		}
		return s.expected(i, ">")
	}
	s.close(start, i+1)
	return i + 1
}

// close ends the innermost element, whose end tag is from start to end.
func (s *scanner) close(start, end int) {
	depth := len(s.open) - 1
	element := s.open[depth]
	s.open = s.open[:depth]
	if s.indexing {
		s.index.close(start, end)
	}
	if element.states != 0 {
		s.follow(element, start, end)
	}
}

package xmlpath

import (
	"fmt"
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
	open []frame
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

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(src string) *scanner {
	s := scanners.Get().(*scanner)
	s.src = src
	s.open = append(s.open[:0], frame{})
	s.resetBindings()
	return s
}

func (s *scanner) release() {
	// The tables of a rare huge document are not worth their memory.
	const mostKept = 1 << 18
	if cap(s.index.nodes)+cap(s.located.elements)+cap(s.bindings) > mostKept {
		return
	}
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
	i = s.content(s.startTag(i), 1)
	if i = s.misc(i); i < len(s.src) {
		s.fail(i, "there is more after the end of the root element <%.40s>", nameAt(s.src, root))
	}
	return s.err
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
		if at(src, i) != '<' {
			if i = skipText(src, i); i >= len(src) {
				break
			} else if src[i] != '<' {
				i = s.special(i)
				continue
			}
		}
		switch at(src, i+1) {
		case '/':
			i = s.endTag(i)
		case '!', '?':
			i = s.markup(i)
		default:
			s.located.rootHasChild = true
			if parent := &s.open[len(s.open)-1]; parent.states&^selected == 0 && len(s.open) <= maxDepth {
				if end := s.leaves(i, parent.scope); end > i {
					i = end
					continue
				}
			}
			i = s.startTag(i)
		}
	}
	if len(s.open) > 1 {
		s.fail(i, "it ends before </%.40s>", s.openName())
	}
	return i
}

func (s *scanner) openName() string {
	top := s.open[len(s.open)-1]
	return s.src[top.start+1:][:top.nameSize]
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
	if parent.states&^selected != 0 {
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

package xmlpath

import "strings"

// prolog begins a scan, and goes over what may stand before the root.
// It also returns the end of the
// DOCTYPE, which is i if there is none.
func (s *scanner) prolog(i int) (next, doctypeEnd int) {
	if s.checkCharacters(); s.err != nil {
		return len(s.src), i
	}
	if next = s.misc(i); !strings.HasPrefix(s.src[next:], "<!DOCTYPE") {
		return next, i
	}
	doctypeEnd = s.doctype(next)
	return s.misc(doctypeEnd), doctypeEnd
}

// misc scans white space, comments and processing instructions.
func (s *scanner) misc(i int) int {
	for {
		if i = skip(s.src, i, space); !isMisc(s.src[i:]) {
			return i
		}
		i = s.markup(i)
	}
}

func isMisc(rest string) bool {
	return strings.HasPrefix(rest, "<!--") || strings.HasPrefix(rest, "<?")
}

// markup scans a CDATA section, a comment or a processing instruction.
func (s *scanner) markup(start int) int {
	switch rest := s.src[start:]; {
	case strings.HasPrefix(rest, cdataOpen):
		return s.through(start+len(cdataOpen), cdataClose)
	case strings.HasPrefix(rest, "<!--"):
		end := s.through(start+len("<!--"), "--")
		if at(s.src, end) != '>' {
			return s.expected(end, "> after -- in a comment")
		}
		if s.indexing {
			s.index.comment(start, end+1)
		}
		return end + 1
	case strings.HasPrefix(rest, "<?"):
		end := s.instruction(start + len("<?"))
		if s.indexing {
			s.index.pass(start, end)
		}
		return end
	}
	return s.fail(start, "want <!-- or <![CDATA[ after <!")
}

func (s *scanner) instruction(target int) int {
	i := skipName(s.src, target)
	switch {
	case i == target:
		return s.expected(i, "a name after <?")
	case strings.EqualFold(s.src[target:i], "xml"):
		return s.fail(target, `<?xml version="1.0"?> may only stand at the very start, in lower case`)
	case class[at(s.src, i)]&space == 0 && !strings.HasPrefix(s.src[i:], "?>"):
		return s.expected(i, "a space or ?>")
	}
	return s.through(i, "?>")
}

// through scans any characters up to and including the closer.
func (s *scanner) through(i int, closer string) int {
	size := strings.Index(s.src[i:], closer)
	if size < 0 {
		return s.expected(len(s.src), closer)
	}
	inside := s.src[:i+size]
	for i < len(inside) {
		if i = skipText(inside, i); i < len(inside) {
			i = s.char(i)
		}
	}
	return min(i+len(closer), len(s.src))
}

// doctype finds the end of a DOCTYPE. Nothing that it declares takes effect.
func (s *scanner) doctype(start int) int {
	i := start + len("<!DOCTYPE")
	if name := skip(s.src, i, space); name == i || skipName(s.src, name) == name {
		return s.expected(name, "a space and a name after <!DOCTYPE")
	}
	indexing := s.indexing
	s.indexing = false // its comments are no nodes
	defer func() { s.indexing = indexing }()
	inSubset, inDeclaration := false, false
	for i < len(s.src) {
		switch c := s.src[i]; {
		case (c == '"' || c == '\'') && inSubset == inDeclaration:
			i = s.through(i+1, s.src[i:i+1])
		case inSubset && !inDeclaration && isMisc(s.src[i:]):
			i = s.markup(i)
		case inSubset && !inDeclaration && strings.HasPrefix(s.src[i:], "<!") && class[at(s.src, i+2)]&nameStart != 0:
			inDeclaration = true
			i += len("<!")
		case c == '>' && inDeclaration:
			inDeclaration = false
			i++
		case c == '>' && !inSubset:
			return i + 1
		case c == '[' && !inSubset, c == ']' && inSubset && !inDeclaration:
			inSubset = !inSubset
			i++
		case strings.IndexByte(`<>[]"'`, c) >= 0:
			return s.fail(i, "%c is out of place in the DOCTYPE", c)
		default:
			i = s.char(i)
		}
	}
	return s.expected(i, "the > of the DOCTYPE")
}

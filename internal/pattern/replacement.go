package pattern

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"qflow/internal/text"
	"qflow/xqueue"
)

var (
	groupSyntax    = regexp.MustCompile(`^(?:\$(\d+|&)|\$\+?\{(\w+|&)\}|\\([1-9])(?:\D|$))`)
	variableSyntax = regexp.MustCompile("^\\$(?:\\w+|[`'{])")
)

// A replacement is what stands for each match.
type replacement []piece

// A piece is text, a group, or a change of letter case.
type piece struct {
	text    string
	isGroup bool
	group   int
	casing  byte // one of ULEul
}

func parseReplacement(source string, pattern translation) (replacement, error) {
	var r replacement
	for source != "" {
		next, size, err := cutPiece(source, pattern)
		if err != nil {
			return nil, err
		}
		r, source = append(r, next), source[size:]
	}
	return r, nil
}

func cutPiece(source string, pattern translation) (next piece, size int, err error) {
	if m := groupSyntax.FindStringSubmatch(source); m != nil {
		if size = len(m[0]); m[3] != "" {
			size = len(`\1`)
		}
		group, ok := pattern.numberOf(m[1] + m[2] + m[3])
		if !ok {
			return piece{}, 0, fmt.Errorf(`the pattern has no group for %s; write ${1}0 for a group before a digit, or \$ for a dollar sign`, source[:size])
		}
		return piece{isGroup: true, group: group}, size, nil
	}
	if variable := variableSyntax.FindString(source); variable != "" {
		return piece{}, 0, unsupported("the variable", variable, `write $1 or ${name} for a group, or \$ for a dollar sign`)
	}
	if source[0] != '\\' {
		if size = 1 + strings.IndexAny(source[1:], `$\`); size == 0 {
			size = len(source)
		}
		return piece{text: source[:size]}, size, nil
	}
	r, size, err := cutCharacter(source)
	switch {
	case size > 0 || err != nil:
		return piece{text: string(r)}, size, err
	case strings.Contains("ULEul", source[1:2]):
		return piece{casing: source[1]}, 2, nil
	}
	return piece{}, 0, unsupported("the escape", source[:2]+" in a replacement", `write \\ for a backslash`)
}

// numberOf finds a group by its number or name. The whole match is & or 0.
func (t translation) numberOf(group string) (number int, ok bool) {
	if group == "&" {
		return 0, true
	}
	if number, err := strconv.Atoi(group); err == nil {
		return number, number <= t.groups
	}
	number, ok = t.names[group]
	return number, ok
}

func (r replacement) needsGroups() bool {
	return slices.ContainsFunc(r, func(p piece) bool { return p.group > 0 })
}

// write adds the replacement for one match, whose groups a function gives.
func (r replacement) write(out *splice, group func(int) string) {
	var all, first byte
	for i := range r {
		p := &r[i]
		switch p.casing {
		case 'U', 'L', 'E':
			all = p.casing
		case 'u', 'l':
			first = p.casing
		}
		text := p.text
		if p.isGroup {
			text = group(p.group)
		}
		if text == "" || out.err != nil {
			continue
		}
		if first != 0 {
			_, size := utf8.DecodeRuneInString(text)
			out.add(recase(first, text[:size]))
			first, text = 0, text[size:]
		}
		out.add(recase(all, text))
	}
}

// recase changes letter case as the escape with that letter does.
func recase(casing byte, text string) string {
	switch casing {
	case 'U':
		return cases.Upper(language.Und).String(text)
	case 'u':
		return cases.Title(language.Und).String(text)
	case 'L', 'l':
		return cases.Lower(language.Und).String(text)
	}
	return text
}

// A splice builds a text with parts of it replaced. It allocates nothing while
// the result is one piece, and stops at the size limit of a body.
type splice struct {
	text string
	done int // how much of text has been added or dropped

	only   string
	joined []byte
	err    error
}

// drop adds the text up to start, and leaves out that from there to end.
func (s *splice) drop(start, end int) {
	s.add(s.text[s.done:start])
	s.done = end
}

func (s *splice) add(part string) {
	if part == "" || s.err != nil {
		return
	}
	if s.joined == nil && s.only == "" {
		s.only = part
		return
	}
	size := len(s.only) + len(s.joined) + len(part)
	if s.err = xqueue.CheckBodySize(size); s.err != nil {
		return
	}
	if size > cap(s.joined) {
		expected := max(size+len(s.text)-s.done, 2*cap(s.joined))
		s.joined = slices.Grow(s.joined, min(expected, xqueue.MaxBody)-len(s.joined))
	}
	s.joined, s.only = append(append(s.joined, s.only...), part...), ""
}

func (s *splice) finish() (string, error) {
	s.drop(len(s.text), len(s.text))
	if s.joined == nil {
		return s.only, s.err
	}
	return text.View(s.joined), s.err
}

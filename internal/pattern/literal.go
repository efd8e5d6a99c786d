package pattern

import (
	"strings"

	"github.com/dlclark/regexp2/v2/syntax"
)

// maxLiterals bounds the texts into which alternatives are spelled out.
const maxLiterals = 1024

// An end is where a match must end.
type end uint8

const (
	anywhere      end = iota
	atLastLineEnd     // $ and \Z: at the end, or before a final newline
	atTextEnd         // \z
)

func endOf(n *node) end {
	switch n.T {
	case syntax.NtEndZ:
		return atLastLineEnd
	case syntax.NtEnd:
		return atTextEnd
	}
	return anywhere
}

// A literal is plain text, with or without anchors.
type literal struct {
	text    string
	atStart bool
	end     end
}

// find returns where the first match at or after from begins, or -1.
func (l *literal) find(text string, from int) int {
	if l.end != anywhere {
		last := len(text) - len(l.text)
		if l.end == atLastLineEnd && last > from && text[len(text)-1] == '\n' && l.isAt(text, last-1) {
			return last - 1
		}
		if last >= from && l.isAt(text, last) {
			return last
		}
	} else if l.atStart {
		if from == 0 && strings.HasPrefix(text, l.text) {
			return 0
		}
	} else if at := strings.Index(text[from:], l.text); at >= 0 {
		return from + at
	}
	return -1
}

func (l *literal) isAt(text string, at int) bool {
	return (at == 0 || !l.atStart) && text[at:at+len(l.text)] == l.text
}

// literalsOf spells out all that the steps match. It returns nil if they are
// more than text, alternatives and outer anchors.
func literalsOf(steps []*node) []literal {
	heads := []literal{{}}
	for _, step := range steps {
		tails := alternativesOf(step)
		if tails == nil || len(heads)*len(tails) > maxLiterals {
			return nil
		}
		joined := make([]literal, 0, len(heads)*len(tails))
		for _, head := range heads {
			for _, tail := range tails {
				if head.end != anywhere || tail.atStart && head.text != "" {
					return nil
				}
				joined = append(joined, literal{head.text + tail.text, head.atStart || tail.atStart, tail.end})
			}
		}
		heads = joined
	}
	return heads
}

func alternativesOf(n *node) []literal {
	if text, ok := textOf(n); ok {
		return []literal{{text: text}}
	}
	if n.T == syntax.NtBeginning || endOf(n) != anywhere {
		return []literal{{atStart: n.T == syntax.NtBeginning, end: endOf(n)}}
	}
	if n.T != syntax.NtAlternate {
		return nil
	}
	var all []literal
	for _, child := range n.Children {
		some := literalsOf(flatten(child))
		if some == nil || len(all) > maxLiterals {
			return nil
		}
		all = append(all, some...)
	}
	return all
}

package pattern

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2/syntax"
)

// unbounded is regexp2's upper count for * and +.
const unbounded = math.MaxInt32

// A node is a part of regexp2's parse tree.
type node = syntax.RegexNode

// flatten lists what a node matches one after another, without the groups around it.
func flatten(n *node) []*node {
	switch n.T {
	case syntax.NtEmpty, syntax.NtUpdateBumpalong:
		return nil
	case syntax.NtConcatenate, syntax.NtCapture, syntax.NtGroup, syntax.NtAtomic:
		var steps []*node
		for _, child := range n.Children {
			steps = append(steps, flatten(child)...)
		}
		return steps
	}
	return []*node{n}
}

// runKinds gives, for each kind of repeated character, the kind of that character.
var runKinds = map[syntax.NodeType]syntax.NodeType{
	syntax.NtOneloop: syntax.NtOne, syntax.NtOnelazy: syntax.NtOne, syntax.NtOneloopatomic: syntax.NtOne,
	syntax.NtNotoneloop: syntax.NtNotone, syntax.NtNotonelazy: syntax.NtNotone, syntax.NtNotoneloopatomic: syntax.NtNotone,
	syntax.NtSetloop: syntax.NtSet, syntax.NtSetlazy: syntax.NtSet, syntax.NtSetloopatomic: syntax.NtSet,
}

// isRun reports whether the node repeats one character or class.
func isRun(n *node) bool {
	_, ok := runKinds[n.T]
	return ok
}

func isLookaround(n *node) bool { return n.T == syntax.NtPosLook || n.T == syntax.NtNegLook }

func isAnchored(steps []*node) bool { return len(steps) > 0 && steps[0].T == syntax.NtBeginning }

// trimLoops cuts the runs at both ends to their least count, as from .*a\d+ to
// a\d. That changes what is matched, but not whether anything is.
func trimLoops(steps []*node) []*node {
	if slices.ContainsFunc(steps, refersBack) {
		return steps
	}
	for range 2 {
		for len(steps) > 0 && isRun(steps[0]) && steps[0].M == 0 {
			steps = steps[1:]
		}
		if len(steps) > 0 && isRun(steps[0]) {
			least := *steps[0]
			least.N = least.M
			steps[0] = &least
		}
		slices.Reverse(steps)
	}
	return steps
}

func refersBack(n *node) bool {
	return n.T == syntax.NtRef || n.T == syntax.NtBackRefCond || slices.ContainsFunc(n.Children, refersBack)
}

// textOf gives the one text that a node matches, if it is plain characters.
func textOf(n *node) (text string, ok bool) {
	switch {
	case n.T == syntax.NtOne:
		text = string(n.Ch)
	case n.T == syntax.NtMulti:
		text = string(n.Str)
	case runKinds[n.T] == syntax.NtOne && n.M == n.N && n.N <= shortText:
		text = strings.Repeat(string(n.Ch), n.N)
	default:
		return "", false
	}
	// To the engine, each byte of invalid UTF-8 is U+FFFD too.
	return text, !strings.Contains(text, string(utf8.RuneError))
}

// prefixOf gives the text with which a match of anchored steps begins.
func prefixOf(steps []*node) string {
	if !isAnchored(steps) {
		return ""
	}
	var prefix strings.Builder
	for _, step := range steps[1:] {
		text, ok := textOf(step)
		if !ok {
			break
		}
		prefix.WriteString(text)
	}
	return prefix.String()
}

// requiredOf gives the longest text that every match holds.
func requiredOf(steps []*node) (longest string) {
	for _, step := range steps {
		if text, ok := textOf(step); ok && len(text) > len(longest) {
			longest = text
		}
	}
	return longest
}

// A window is the bytes at one end of a text that decide whether it matches.
// Its zero value is the whole text.
type window struct{ head, tail int }

func windowOf(steps []*node) window {
	// Beyond what is read lie a final newline, and the character that \b looks at.
	characters := 2.0
	for _, step := range steps {
		characters += reach(step)
	}
	if characters > clockStride || len(steps) == 0 {
		return window{}
	}
	size := int(characters) * utf8.UTFMax
	if isAnchored(steps) {
		return window{head: size}
	}
	if endOf(steps[len(steps)-1]) != anywhere {
		return window{tail: size}
	}
	return window{}
}

func (w window) of(text string) string {
	switch {
	case w.head > 0 && len(text) > w.head:
		return text[:w.head]
	case w.tail > 0 && len(text) > w.tail:
		return text[len(text)-w.tail:]
	}
	return text
}

// reach bounds how many characters a node reads.
func reach(n *node) float64 {
	switch {
	case isRun(n):
		return float64(n.N)
	case n.T == syntax.NtOne, n.T == syntax.NtNotone, n.T == syntax.NtSet:
		return 1
	case n.T == syntax.NtRef, n.T == syntax.NtGrapheme:
		return unbounded
	}
	sum := float64(len(n.Str))
	for _, child := range n.Children {
		sum += reach(child)
	}
	if n.T == syntax.NtLoop || n.T == syntax.NtLazyloop {
		sum *= float64(n.N)
	}
	return min(sum, unbounded)
}

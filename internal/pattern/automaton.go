package pattern

import (
	"math/bits"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"
)

// states is a set of an automaton's states, a bit for each.
type states uint64

const (
	maxStates        = 63
	accept    states = 1 << maxStates
	// maxVisits bounds the work of unrolling counted groups.
	maxVisits = 4096
)

func (s states) lowest() int { return bits.TrailingZeros64(uint64(s)) }

// An automaton tells whether a pattern matches by reading the text once, in all
// the ways at the same time. It is Glushkov's: each character, class or anchor
// of the pattern is a state, which waits for that and then wakes its followers.
type automaton struct {
	// exact is false if the pattern has parts that the automaton lets pass
	// unchecked. It may then accept a text that does not match, never the reverse.
	exact bool

	waitsFor  []*node
	followers []states
	byASCII   [utf8.RuneSelf]states

	// first are the states at the start of the text, and restart those woken
	// at each later place. Starters are restart and what lies past its anchors.
	first, restart, starters states
	// anchors wait for a place, not a character. Only the inner ones can hold
	// away from the ends of the text.
	anchors, inner states

	visits int
}

// A fragment is a part of an automaton under construction.
type fragment struct {
	first, last states
	optional    bool
}

func newAutomaton(steps []*node) *automaton {
	a := &automaton{exact: true}
	a.first = a.then(a.sequence(steps), fragment{first: accept}).first
	a.restart = a.first
	for state, n := range a.waitsFor {
		if n.T == syntax.NtBeginning {
			a.restart &^= 1 << state
		}
	}
	a.starters = a.restart
	for range a.waitsFor {
		a.starters |= a.after(a.starters & a.inner)
	}
	return a
}

func (a *automaton) sequence(steps []*node) fragment {
	whole := fragment{optional: true}
	for _, step := range steps {
		whole = a.then(whole, a.build(step))
	}
	return whole
}

func (a *automaton) build(n *node) fragment {
	if a.visits++; a.visits > maxVisits {
		return a.giveUp()
	}
	switch n.T {
	case syntax.NtOne, syntax.NtNotone, syntax.NtSet:
		return a.character(n)
	case syntax.NtMulti:
		whole := fragment{optional: true}
		for _, r := range n.Str {
			whole = a.then(whole, a.character(&node{T: syntax.NtOne, Ch: r}))
		}
		return whole
	case syntax.NtBeginning, syntax.NtEnd, syntax.NtEndZ:
		return a.anchor(n, false)
	case syntax.NtBol, syntax.NtEol, syntax.NtBoundary, syntax.NtNonboundary:
		return a.anchor(n, true)
	case syntax.NtPosLook, syntax.NtNegLook, syntax.NtStart:
		if n.T == syntax.NtNegLook && n.Children[0].T == syntax.NtEnd {
			return a.anchor(n, true) // the (?!\z) of lineStart
		}
		a.exact = false
		return fragment{optional: true}
	case syntax.NtEmpty, syntax.NtUpdateBumpalong, syntax.NtConcatenate, syntax.NtCapture, syntax.NtGroup, syntax.NtAtomic:
		return a.sequence(flatten(n))
	case syntax.NtAlternate, syntax.NtNothing:
		var either fragment
		for _, child := range n.Children {
			branch := a.build(child)
			either = fragment{either.first | branch.first, either.last | branch.last, either.optional || branch.optional}
		}
		return either
	case syntax.NtLoop, syntax.NtLazyloop:
		return a.repeat(n.Children[0], n.M, n.N)
	}
	if isRun(n) {
		return a.repeat(&node{T: runKinds[n.T], Ch: n.Ch, Set: n.Set}, n.M, n.N)
	}
	return a.giveUp()
}

// giveUp accepts any text that gets this far.
func (a *automaton) giveUp() fragment {
	a.exact = false
	return fragment{first: accept}
}

func (a *automaton) repeat(n *node, least, most int) fragment {
	copies := most
	if most == unbounded {
		copies = max(least, 1)
	}
	whole := fragment{optional: true}
	for i := range min(copies, maxStates+1) {
		round := a.build(n)
		if i == maxStates {
			round = a.giveUp()
		}
		round.optional = round.optional || i >= least
		if most == unbounded && i == copies-1 {
			a.link(round.last, round.first)
		}
		whole = a.then(whole, round)
	}
	return whole
}

func (a *automaton) state(n *node) fragment {
	if len(a.waitsFor) == maxStates {
		return a.giveUp()
	}
	state := states(1) << len(a.waitsFor)
	a.waitsFor, a.followers = append(a.waitsFor, n), append(a.followers, 0)
	return fragment{first: state, last: state}
}

func (a *automaton) character(n *node) fragment {
	f := a.state(n)
	for c := range a.byASCII {
		if f.last != 0 && admits(n, rune(c)) {
			a.byASCII[c] |= f.last
		}
	}
	return f
}

func (a *automaton) anchor(n *node, inner bool) fragment {
	f := a.state(n)
	a.anchors |= f.last
	if inner {
		a.inner |= f.last
	}
	return f
}

func (a *automaton) then(head, tail fragment) fragment {
	a.link(head.last, tail.first)
	whole := fragment{head.first, tail.last, head.optional && tail.optional}
	if head.optional {
		whole.first |= tail.first
	}
	if tail.optional {
		whole.last |= head.last
	}
	return whole
}

func (a *automaton) link(from, to states) {
	for ; from != 0; from &= from - 1 {
		a.followers[from.lowest()] |= to
	}
}

// after gives the states that some states wake.
func (a *automaton) after(passed states) (woken states) {
	for ; passed != 0; passed &= passed - 1 {
		woken |= a.followers[passed.lowest()]
	}
	return woken
}

func (a *automaton) match(text string, limit *clock) (bool, error) {
	waiting, anchors := a.first, a.anchors
	for at, stop := 0, 0; waiting != 0; {
		if at >= stop {
			// Each stretch ends before the last byte, where $ may hold.
			if stop = min(at+clockStride, len(text)-1); at > 0 && len(text) > clockStride && limit.left() <= 0 {
				return false, regexp2.ErrMatchTimeout
			}
			anchors = a.anchors
		}
		if waiting&anchors != 0 {
			waiting = a.passAnchors(waiting, anchors, text, at)
		}
		if waiting&accept != 0 || at == len(text) {
			return waiting&accept != 0, nil
		}
		var passed states
		if c := text[at]; c < utf8.RuneSelf {
			passed, at = waiting&a.byASCII[c], at+1
		} else {
			r, size := utf8.DecodeRuneInString(text[at:])
			passed, at = a.admitting(waiting, r), at+size
		}
		waiting, anchors = a.after(passed)|a.restart, a.inner

		// Skip the characters that would leave all as it is.
		watched := waiting
		if passed == 0 {
			watched = a.starters
		}
		if waiting != 0 && watched&accept == 0 && (passed == 0 || waiting&a.inner == 0) {
			for at < stop && text[at] < utf8.RuneSelf && watched&a.byASCII[text[at]] == passed {
				at++
			}
		}
	}
	return false, nil
}

// passAnchors wakes what follows the waiting anchors that hold at a place.
func (a *automaton) passAnchors(waiting, anchors states, text string, at int) states {
	for waiting&anchors != 0 {
		state := (waiting & anchors).lowest()
		anchors &^= 1 << state
		if holds(a.waitsFor[state].T, text, at) {
			waiting |= a.followers[state]
		}
	}
	return waiting
}

// admitting gives those of the waiting states that a character beyond ASCII passes.
func (a *automaton) admitting(waiting states, r rune) (passed states) {
	for waiting &^= a.anchors; waiting != 0; waiting &= waiting - 1 {
		if state := waiting.lowest(); admits(a.waitsFor[state], r) {
			passed |= 1 << state
		}
	}
	return passed
}

func admits(n *node, r rune) bool {
	if n.T == syntax.NtSet {
		return n.Set.Contains(r)
	}
	return (r == n.Ch) == (n.T == syntax.NtOne)
}

func holds(anchor syntax.NodeType, text string, at int) bool {
	switch anchor {
	case syntax.NtBeginning:
		return at == 0
	case syntax.NtEnd:
		return at == len(text)
	case syntax.NtNegLook:
		return at != len(text)
	case syntax.NtEndZ:
		return at == len(text) || text[at:] == "\n"
	case syntax.NtBol:
		return at == 0 || text[at-1] == '\n'
	case syntax.NtEol:
		return at == len(text) || text[at] == '\n'
	}
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at:])
	return (syntax.IsWordChar(before) != syntax.IsWordChar(after)) == (anchor == syntax.NtBoundary)
}

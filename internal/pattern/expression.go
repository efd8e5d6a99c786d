package pattern

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"
)

// An expression is a pattern as regexp2 reads it.
type expression struct {
	translation
	source  string
	options regexp2.RegexOptions
	tree    *syntax.RegexTree
}

// parse reads a pattern under some of the flags imsx. Unless the caller needs
// the groups, those that nothing refers to do not capture, which is quicker.
func parse(source, flags string, needGroups bool) (*expression, error) {
	whole := source
	if flags != "" {
		whole = "(?" + flags + ")" + source
	}
	translated, err := translate(whole)
	if err != nil {
		return nil, err
	}
	e := &expression{translation: translated, source: source}
	// Without its capture, regexp2 would merge (a++)* into a*+, which gives up less.
	if !needGroups && !e.refers && !e.atomic {
		e.options = regexp2.ExplicitCapture
	}
	e.tree, err = syntax.Parse(e.text, syntax.ParseOptions{RegexOptions: syntax.RegexOptions(e.options), MaintainCaptureOrder: true})
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		// The library's message quotes the rewritten pattern, which the user never saw.
		cause := strings.TrimSuffix(strings.TrimPrefix(fault.Error(), "error parsing regexp: "), " in `"+fault.Expr+"`")
		return nil, fmt.Errorf(`not a valid pattern: %s; write \ before a sign that stands for itself`, cause)
	}
	return e, err
}

func (e *expression) newEngine() (*regexp2.Regexp, error) {
	engine, err := regexp2.Compile(e.text, e.options, regexp2.OptionMaintainCaptureOrder(),
		regexp2.OptionMaxBacktrackingStackSize(maxBacktracking), regexp2.OptionMaxCachedRuneBufferLength(-1))
	if err != nil {
		return nil, err
	}
	engine.MatchTimeout = timeLimit
	return engine, nil
}

const (
	// shortText is the length of text for which the cost of backtracking is judged.
	shortText = 1024
	// stallSteps is the cost that counts as a stall.
	stallSteps = 8 * shortText * shortText
)

// mayStall reports whether the engine's worst case on a short text is long.
func (e *expression) mayStall() bool {
	_, steps := effort(e.tree.Root)
	if !isAnchored(flatten(e.tree.Root)) {
		steps *= shortText
	}
	return steps > stallSteps
}

// effort bounds the number of ways in which a node can match at one place in a
// short text, and the steps that it takes to try them all.
func effort(n *syntax.RegexNode) (ways, steps float64) {
	rounds := float64(min(n.N, shortText))
	choices := max(1, rounds-float64(n.M)+1)
	switch n.T {
	case syntax.NtOneloopatomic, syntax.NtNotoneloopatomic, syntax.NtSetloopatomic:
		return 1, rounds
	case syntax.NtRef, syntax.NtGrapheme:
		return 1, shortText
	case syntax.NtLoop, syntax.NtLazyloop:
		ways, steps = effort(n.Children[0])
		paths := math.Pow(ways, rounds)
		return paths * choices, paths * max(1, rounds) * steps
	case syntax.NtAlternate, syntax.NtBackRefCond, syntax.NtExprCond:
		for _, child := range n.Children {
			childWays, childSteps := effort(child)
			ways, steps = ways+childWays, steps+childSteps
		}
		return ways, steps
	}
	if isRun(n) {
		return choices, rounds
	}
	ways, steps = 1, 1
	for _, child := range n.Children {
		childWays, childSteps := effort(child)
		ways, steps = ways*childWays, steps+ways*max(1, childSteps)
	}
	if n.T == syntax.NtAtomic || isLookaround(n) {
		return 1, steps
	}
	return ways, steps
}

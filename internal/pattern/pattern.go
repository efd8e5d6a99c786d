// Package pattern compiles Perl 5 patterns and substitutions.
//
// A pattern is rewritten into regexp2's syntax, and that library defines what it
// means. Its parse tree then decides how to match: by comparing literals, with
// an automaton that reads the text once, or on the backtracking engine.
package pattern

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"

	"qflow/internal/config"
	"qflow/xqueue"
)

const (
	// timeLimit bounds one match, and one substitution with all its matches.
	timeLimit = time.Second
	// clockStride is how many bytes may be read between two looks at the clock.
	clockStride = 64 << 10
	// maxBacktracking is the size of the engine's stack, in words. A repeated
	// group takes a few for each round.
	maxBacktracking = 16 << 20
	// fewLiterals are as many as are quicker to try in turn than the automaton is.
	fewLiterals = 4
)

// Type decodes a pattern from a config.
var Type = config.Scalar(Compile, "number", "boolean")

// A Pattern is a compiled pattern. It is safe for concurrent use.
type Pattern struct {
	source string

	// A pattern has literals or an automaton. If the automaton is not exact,
	// the engine has the last word on what it lets through.
	literals  []literal
	automaton *automaton
	engine    *regexp2.Regexp

	required string // is in every matching text
	clues    []Clue
	window   window
	mayStall bool
}

// Compile reads a Perl 5 pattern, which may match anywhere in a text. Syntax
// that the engine lacks or would misread is refused by name.
func Compile(source string) (*Pattern, error) {
	e, err := parse(source, "", false)
	if err != nil {
		return nil, err
	}
	p := newPattern(e)
	if p.automaton != nil && !p.automaton.exact {
		p.mayStall = e.mayStall()
		if p.engine, err = e.newEngine(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// newPattern prepares all but the engine.
func newPattern(e *expression) *Pattern {
	p := &Pattern{source: e.source}
	steps := flatten(e.tree.Root)
	if !e.atomic {
		steps = trimLoops(steps)
		p.literals = literalsOf(steps)
	}
	p.clues = cluesOf(steps, p.literals)
	if len(p.literals) > 0 && len(p.literals) <= fewLiterals {
		return p
	}
	a := newAutomaton(steps)
	if a.exact = a.exact && !e.atomic; a.exact || p.literals == nil {
		p.literals, p.automaton, p.window = nil, a, windowOf(steps)
		if !isAnchored(steps) { // else it mostly fails sooner than a search would
			p.required = requiredOf(steps)
		}
	}
	return p
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.source }

// Match reports whether the pattern matches anywhere in the text. A match that
// takes more than a second, or too much memory, is an error.
func (p *Pattern) Match(text string) (bool, error) {
	if len(p.literals) == 1 {
		return p.literals[0].find(text, 0) >= 0, nil
	}
	text = p.window.of(text)
	var limit clock
	matched, err := p.screen(text, &limit)
	if matched && p.engine != nil {
		matched, err = limit.bound(p.engine).MatchString(text)
	}
	if err != nil {
		return false, explain("pattern", p.source, err)
	}
	return matched, nil
}

// screen matches without the engine. Its "no" is always final.
func (p *Pattern) screen(text string, limit *clock) (bool, error) {
	if p.automaton != nil {
		if p.required != "" && !strings.Contains(text, p.required) {
			return false, nil
		}
		return p.automaton.match(text, limit)
	}
	for i := range p.literals {
		if len(text) > clockStride && limit.left() <= 0 {
			return false, regexp2.ErrMatchTimeout
		}
		if p.literals[i].find(text, 0) >= 0 {
			return true, nil
		}
	}
	return false, nil
}

// MayStall reports whether a match could backtrack for long on a short text.
func (p *Pattern) MayStall() bool { return p.mayStall }

// A clock measures the time limit from when it is first asked, so that short
// work never reads the time.
type clock struct{ start time.Time }

func (c *clock) left() time.Duration {
	if c.start.IsZero() {
		c.start = time.Now()
		return timeLimit
	}
	return timeLimit - time.Since(c.start)
}

// bound returns an engine that stops when the time is up. Once the clock runs,
// that is a copy, which shares the program but has a timeout of its own.
func (c *clock) bound(engine *regexp2.Regexp) *regexp2.Regexp {
	if c.start.IsZero() {
		return engine
	}
	own := *engine
	own.MatchTimeout = c.left()
	return &own
}

var errTimeLimit = fmt.Errorf("it ran past the time limit of %v", timeLimit)

// explain words an error of matching for the user.
func explain(what, source string, err error) error {
	switch {
	case errors.Is(err, regexp2.ErrMatchTimeout):
		err = errTimeLimit
	case errors.Is(err, regexp2.ErrBacktrackingStackLimit):
		err = fmt.Errorf("%w: a group repeats too often in this text for the limit on backtracking", xqueue.ErrTooLarge)
	}
	return fmt.Errorf("%s %#.200q: %w", what, source, err)
}

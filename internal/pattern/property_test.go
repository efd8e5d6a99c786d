package pattern

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A generator makes patterns and texts from so few letters that they often match.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 1))} }

func (g generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g generator) pattern() string {
	body := g.alternatives(2)
	if g.IntN(3) == 0 {
		body = g.literals()
	}
	return g.pick("", "", "", "", "(?i)", "(?m)", "(?s)") + g.pick("", "", "^", `\A`) + body + g.pick("", "", "$", `\z`)
}

func (g generator) literals() string {
	words := make([]string, []int{1, 1, 1, 2, 3, 30}[g.IntN(6)])
	for i := range words {
		for range g.IntN(5) {
			words[i] += g.pick("a", "b", "1", "é", `\n`, `\.`)
		}
	}
	return g.pick("(", "(?:") + strings.Join(words, "|") + ")"
}

func (g generator) alternatives(depth int) string {
	var out strings.Builder
	for range 1 + g.IntN(4) {
		switch choice := g.IntN(20); {
		case choice == 0:
			out.WriteString("|")
		case choice <= 2:
			out.WriteString(g.pick("^", "$", `\b`, `\B`, `\z`, `\Z`))
		case choice == 3 && depth > 0:
			out.WriteString(g.pick("(?=", "(?!") + g.alternatives(depth-1) + ")")
		case choice == 4:
			out.WriteString(g.pick("(?<=a)", "(?<!b1)", `(a|b)\g{-1}`, `(.+)\g{-1}`, `\R`, "(?>a*)", "(?>a|ab)", "b++", ".?+"))
		case choice <= 7 && depth > 0:
			out.WriteString(g.pick("(", "(?:") + g.alternatives(depth-1) + ")" + g.pick("", "", "?", "*", "+", "{2}", "??"))
		default:
			out.WriteString(g.pick("a", "a", "b", "ab", "1", "é", " ", `\n`, `\x{FFFD}`, ".", ".", `\d`, `\w`, `\s`, `\W`, "[ab]", "[^a]", "[[:alpha:]]"))
			out.WriteString(g.pick("", "", "", "", "", "*", "+", "?", "*?", "+?", "{2}", "{1,3}", "{2,}", "{0,70}"))
		}
	}
	return out.String()
}

func (g generator) text(valid bool) string {
	letters := []string{"a", "a", "a", "b", "b", "ab", "1", "1", "A", " ", ".", "\n", "é", "É", "٣", "😀", "\xff", "\xc3", "\uFFFD"}
	if valid {
		letters = letters[:len(letters)-3]
	}
	var out strings.Builder
	for range g.IntN(6) {
		out.WriteString(g.pick(letters...))
		if g.IntN(25) == 0 {
			out.WriteString(strings.Repeat(g.pick(letters...), g.IntN(12)))
		}
	}
	return out.String()
}

// engineFor is regexp2 with nothing around it but the translation.
func engineFor(t testing.TB, source string) *regexp2.Regexp {
	t.Helper()
	e, err := parse(source, "", true)
	if err != nil {
		t.Fatalf("%#q: %v", source, err)
	}
	engine, err := e.newEngine()
	if err != nil {
		t.Fatalf("%#q: %v", source, err)
	}
	return engine
}

// checkMatch holds a pattern, and what it promises, equal to the engine on one text.
func checkMatch(t testing.TB, p *Pattern, engine *regexp2.Regexp, text string) {
	t.Helper()
	want, err := engine.MatchRunes([]rune(text))
	if err != nil {
		return
	}
	if got, err := p.Match(text); (got != want || err != nil) && !errors.Is(err, errTimeLimit) { // which depends on the machine
		t.Errorf("%#q on %q = %v, %v; the engine says %v", p, text, got, err, want)
	}
	has := func(c Clue) bool {
		return [...]bool{Whole: text == c.Text || text == c.Text+"\n", Start: strings.HasPrefix(text, c.Text), Within: strings.Contains(text, c.Text)}[c.Place]
	}
	if want && p.Clues() != nil && !slices.ContainsFunc(p.Clues(), has) {
		t.Errorf("%#q matches %q, which has none of its clues %v", p, text, p.Clues())
	}
}

func TestMatchEqualsEngine(t *testing.T) {
	g := newGenerator(1)
	ways := map[string]int{}
	for range 6000 {
		source := g.pattern()
		p, err := Compile(source)
		if err != nil {
			t.Fatalf("%#q: %v", source, err)
		}
		ways[wayOf(p)]++
		engine := engineFor(t, source)
		for range 30 {
			checkMatch(t, p, engine, g.text(false))
		}
	}
	for _, way := range []string{"literals", "automaton", "engine"} {
		if ways[way] < 500 {
			t.Errorf("only %d patterns were matched by %s", ways[way], way)
		}
	}
}

func wayOf(p *Pattern) string {
	switch {
	case p.engine != nil:
		return "engine"
	case p.automaton != nil:
		return "automaton"
	}
	return "literals"
}

func TestLongTextsEqualEngine(t *testing.T) {
	g := newGenerator(2)
	for range 400 {
		source := g.pattern()
		p, _ := Compile(source)
		if e, _ := parse(source, "", true); e.mayStall() {
			continue
		}
		engine := engineFor(t, source)
		for range 10 {
			checkMatch(t, p, engine, g.text(false)+strings.Repeat(g.pick("a", "-", "😀", "é1"), g.IntN(100))+g.text(false))
		}
	}
}

func TestSubstitutionEqualsEngine(t *testing.T) {
	g := newGenerator(3)
	for range 4000 {
		find, flag := g.pattern(), g.pick("", "g")
		engine := engineFor(t, find)
		replace := g.pick("", "x", "<$&>", "$&", "é$&$&")
		if len(engine.GetGroupNumbers()) > 1 && g.IntN(2) == 0 {
			replace = g.pick("${1}", "[$1|$&]")
		}
		s, err := CompileSubstitution("s/" + find + "/" + replace + "/" + flag)
		if err != nil {
			t.Fatalf("%#q: %v", find, err)
		}
		for range 20 {
			text := g.text(false)
			want, err := engine.Replace(text, replace, -1, map[string]int{"": 1, "g": -1}[flag])
			got, ownErr := s.Apply(text)
			if err != nil || errors.Is(ownErr, errTimeLimit) { // the pattern runs away
				break
			}
			if !utf8.ValidString(text) {
				// The engine's own Replace rewrites invalid bytes.
				got, want = string([]rune(got)), string([]rune(want))
			}
			if got != want || ownErr != nil {
				t.Errorf("%#q on %q = %q, %v; the engine gives %q", s, text, got, ownErr, want)
			}
		}
	}
}

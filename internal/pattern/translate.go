package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// maxNesting bounds the depth of groups.
const maxNesting = 1000

// lineStart is Perl's ^ under the flag m, which does not hold after a final newline.
const lineStart = `(?:^(?!\z)|\A)`

const groupName = `[A-Za-z_]\w*`

var (
	countSyntax     = regexp.MustCompile(`^\{[ \t]*(\d*)[ \t]*(,?)[ \t]*(\d*)[ \t]*\}`)
	flagsSyntax     = regexp.MustCompile(`^\(\?(\^?)([A-Za-z]*)(?:-([A-Za-z]*))?([:)])`)
	namedSyntax     = regexp.MustCompile(`^\(\?(?:P?<(` + groupName + `)>|'(` + groupName + `)')`)
	recallSyntax    = regexp.MustCompile(`^\(\?P=(` + groupName + `)\)`)
	lookSyntax      = regexp.MustCompile(`^\(\?<?[=!]`)
	conditionSyntax = regexp.MustCompile(`^\(\?\((?:([1-9]\d*)|<(` + groupName + `)>|'(` + groupName + `)')\)`)
	recursionSyntax = regexp.MustCompile(`^\(\?(?:R\)|[-+]?\d|&|P>)`)
)

// A translation is a Perl pattern in regexp2's syntax.
type translation struct {
	text string
	// atomic is set if the pattern forbids some backtracking. The parse tree
	// does not tell, since regexp2 adds such marks where they change nothing.
	atomic bool
	// refers is set if the pattern refers to one of its groups.
	refers bool
	groups int
	names  map[string]int
}

// A mode is the flags that bear on the rewriting.
type mode struct{ multiline, spaced bool }

type translator struct {
	translation
	mode
	rest  string
	out   strings.Builder
	outer []mode // of the groups that are open
}

// translate rewrites what regexp2 spells differently, and refuses what it lacks.
// Other faults are left for regexp2 to find.
func translate(source string) (translation, error) {
	if !utf8.ValidString(source) {
		return translation{}, errors.New("the pattern is not valid UTF-8")
	}
	t := &translator{rest: source, translation: translation{names: map[string]int{}}}
	for t.rest != "" {
		if err := t.item(); err != nil {
			return translation{}, err
		}
	}
	t.text = t.out.String()
	return t.translation, nil
}

func unsupported(what, syntax, fix string) error {
	return fmt.Errorf("%s %s is not supported; %s", what, syntax, fix)
}

// replace drops some bytes of the source and writes a text in their place.
func (t *translator) replace(size int, with string) {
	t.rest = t.rest[size:]
	t.out.WriteString(with)
}

func (t *translator) keep(size int) { t.replace(size, t.rest[:size]) }

func (t *translator) item() error {
	switch c := t.rest[0]; {
	case c == '\\':
		return t.escape()
	case c == '[':
		return t.class()
	case c == '(':
		return t.open()
	case c == ')' && len(t.outer) > 0:
		t.mode, t.outer = t.outer[len(t.outer)-1], t.outer[:len(t.outer)-1]
		t.keep(1)
	case c == '{':
		t.count()
	case c == '*', c == '+', c == '?':
		t.keep(1)
		t.notePossessive()
	case c == '^' && t.multiline:
		t.replace(1, lineStart)
	case c == '#' && t.spaced:
		_, t.rest, _ = strings.Cut(t.rest, "\n")
		t.out.WriteByte(' ')
	default:
		t.keep(1)
	}
	return nil
}

func (t *translator) count() {
	m := countSyntax.FindStringSubmatch(t.rest)
	if m == nil || m[1]+m[3] == "" || m[2] == "" && m[3] != "" {
		t.replace(1, `\{`)
		return
	}
	t.replace(len(m[0]), "{0"+m[1]+m[2]+m[3]+"}")
	t.notePossessive()
}

// notePossessive looks past a quantifier for a +. It errs towards finding one
// where blanks or a comment may lie between.
func (t *translator) notePossessive() {
	rest := t.rest
	if t.spaced {
		rest = strings.TrimSpace(rest)
	}
	t.atomic = t.atomic || strings.HasPrefix(rest, "+") || strings.HasPrefix(rest, "(?#") || t.spaced && strings.HasPrefix(rest, "#")
}

// open reads the beginning of a group, or what only looks like one.
func (t *translator) open() error {
	if strings.HasPrefix(t.rest, "(?#") {
		end := strings.IndexByte(t.rest, ')')
		if end < 0 {
			return errors.New("a comment (?# is not closed; end it with )")
		}
		t.keep(end + 1)
		return nil
	}
	if m := recallSyntax.FindStringSubmatch(t.rest); m != nil {
		t.refer(len(m[0]), m[1])
		return nil
	}
	if t.outer = append(t.outer, t.mode); len(t.outer) > maxNesting {
		return fmt.Errorf("groups nest deeper than the limit of %d", maxNesting)
	}
	if recursionSyntax.MatchString(t.rest) {
		return unsupported("recursion", "such as (?R), (?1) or (?&name)", "write the group out")
	}
	if m := flagsSyntax.FindStringSubmatch(t.rest); m != nil {
		return t.flags(len(m[0]), m[1] != "", m[2], m[3], m[4])
	}
	if m := namedSyntax.FindStringSubmatch(t.rest); m != nil {
		return t.named(len(m[0]), m[1]+m[2])
	}
	if m := conditionSyntax.FindStringSubmatch(t.rest); m != nil {
		t.refers = true
		t.replace(len(m[0]), "(?("+m[1]+m[2]+m[3]+")")
		return nil
	}
	return t.openOther()
}

func (t *translator) openOther() error {
	starts := func(prefix string) bool { return strings.HasPrefix(t.rest, prefix) }
	switch {
	case lookSyntax.MatchString(t.rest), starts("(?(") && lookSyntax.MatchString(t.rest[2:]):
		t.keep(2)
	case starts("(?>"):
		t.atomic = true
		t.keep(3)
	case starts("(?|"):
		return unsupported("the branch reset", "(?|", "write (?: and number the groups in turn")
	case starts("(?{"), starts("(??{"):
		return unsupported("code", "in (?{ })", "take it out")
	case starts("(*"):
		return unsupported("a verb", "such as (*SKIP) or (*FAIL)", `use look-around, or write \(\* for the signs themselves`)
	case starts("(?"):
		return unsupported("the group", fmt.Sprintf("%.12s", t.rest), "write (?:...) for a plain group, or (?<name>...) for a named one")
	default:
		t.groups++
		t.keep(1)
	}
	return nil
}

func (t *translator) named(size int, name string) error {
	if t.names[name] != 0 {
		return fmt.Errorf("two groups are named %s; give each a name of its own", name)
	}
	t.groups++
	t.names[name] = t.groups
	t.replace(size, "(?<"+name+">")
	return nil
}

// flags reads (?on-off) or (?on-off: as its closing tells.
func (t *translator) flags(size int, reset bool, on, off, closing string) error {
	on = strings.ReplaceAll(on, "u", "") // Unicode rules always hold
	if unknown := strings.Trim(on+off, "imsx"); unknown != "" || strings.Count(on, "x") > 1 {
		return unsupported("a flag", "in "+t.rest[:size], "use i, m, s or x")
	}
	if reset {
		t.mode = mode{}
	}
	t.multiline = (t.multiline || strings.Contains(on, "m")) && !strings.Contains(off, "m")
	t.spaced = (t.spaced || strings.Contains(on, "x")) && !strings.Contains(off, "x")

	if off != "" {
		on += "-" + off
	}
	if reset {
		on = "-imsx+" + on
	}
	if closing == ")" {
		t.outer = t.outer[:len(t.outer)-1]
		if on == "" {
			closing = ":)"
		}
	}
	t.replace(size, "(?"+on+closing)
	return nil
}

// refer writes a back-reference to a group's name or number.
func (t *translator) refer(size int, group string) {
	t.refers = true
	t.replace(size, `\k<`+group+`>`)
}

package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// A set is a named class of characters, in regexp2's syntax for the inside of brackets.
type set struct {
	members string
	negated bool
}

const (
	alphabetic = `\p{L}\p{Nl}\p{Other_Alphabetic}`
	horizontal = `\t\p{Zs}`
	vertical   = `\n-\r\x85\u2028\u2029`
	// word adds what regexp2 leaves out, such as the vowel signs of Indian scripts.
	word = `\w\p{M}\p{Nl}\p{Other_Alphabetic}`
	// graphic is all but white space, controls and unassigned codes.
	graphic = `\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}`
)

// posixSets hold what they do in Perl, which goes beyond ASCII.
var posixSets = map[string]string{
	"alnum":  alphabetic + `\d`,
	"alpha":  alphabetic,
	"ascii":  `\x00-\x7F`,
	"blank":  horizontal,
	"cntrl":  `\p{Cc}`,
	"digit":  `\d`,
	"graph":  graphic,
	"lower":  `\p{Ll}\p{Other_Lowercase}`,
	"print":  graphic + `\p{Zs}`,
	"punct":  `\p{P}\$\+<=>\^\x60\|~`,
	"space":  `\s`,
	"upper":  `\p{Lu}\p{Other_Uppercase}`,
	"word":   word,
	"xdigit": `\p{Hex_Digit}`,
}

var (
	posixSyntax    = regexp.MustCompile(`^\[(?::(\^?)(\w+):|=[^\]]+=|\.[^\]]+\.)\]`)
	propertySyntax = regexp.MustCompile(`^\\[pP](?:\{ *(\^?) *([\w=: -]*\w) *\}|([A-Za-z]))`)
)

// alone writes the set as a pattern of its own.
func (s set) alone() string {
	if s.negated {
		return "[^" + s.members + "]"
	}
	return "[" + s.members + "]"
}

// cutSet reads an escape that names a set, such as \d or \p{Greek}.
func cutSet(text string) (s set, size int, err error) {
	switch letter := text[1]; letter {
	case 'd', 'D', 's', 'S':
		return set{members: text[:2]}, 2, nil
	case 'w', 'W':
		return set{word, letter == 'W'}, 2, nil
	case 'h', 'H':
		return set{horizontal, letter == 'H'}, 2, nil
	case 'v', 'V':
		return set{vertical, letter == 'V'}, 2, nil
	}
	m := propertySyntax.FindStringSubmatch(text)
	if m == nil {
		return set{}, 0, unsupported("the escape", text[:2], `write \\ for a backslash, or \x{ } around a character's code`)
	}
	name, negated := strings.TrimPrefix(m[2]+m[3], "Is"), (text[1] == 'P') != (m[1] == "^")
	if members, ok := posixSets[strings.ToLower(name)]; ok && !strings.EqualFold(name, "punct") {
		return set{members, negated}, len(m[0]), nil
	}
	if negated {
		return set{members: `\P{` + name + `}`}, len(m[0]), nil
	}
	return set{members: `\p{` + name + `}`}, len(m[0]), nil
}

// A member is one character of a class, or else a set.
type member struct {
	set
	character rune
}

// class reads a class in brackets. Every character is spelled by its code, since
// regexp2 would take -[ for a subtraction.
func (t *translator) class() error {
	if m := posixSyntax.FindStringSubmatch(t.rest); m != nil && posixSets[m[2]] != "" {
		return fmt.Errorf("the POSIX class %s belongs inside brackets; write [%[1]s]", m[0])
	}
	var negated bool
	t.rest, negated = strings.CutPrefix(t.rest[1:], "^")
	var plain strings.Builder
	var opposites []string
	for first := true; first || !strings.HasPrefix(t.rest, "]"); first = false {
		s, err := t.classItem()
		if err != nil {
			return err
		}
		if !s.negated {
			plain.WriteString(s.members)
		} else if !slices.Contains(opposites, s.members) {
			opposites = append(opposites, s.members)
		}
	}
	t.replace(1, union(plain.String(), opposites, negated))
	return nil
}

// union writes the class of some members and of all that is outside some sets.
// Brackets cannot hold the opposite of a set, but they can subtract: what the
// class lacks is the first set, less the union of the rest.
func union(members string, opposites []string, negated bool) string {
	switch {
	case len(opposites) == 0:
		return set{members, negated}.alone()
	case len(opposites) == 1 && members == "":
		return set{opposites[0], !negated}.alone()
	}
	lacking := "[" + opposites[0] + "-" + union(members, opposites[1:], false) + "]"
	if negated {
		return lacking
	}
	return `[\s\S-` + lacking + "]"
}

// classItem reads a character, a range or a set. Beside a set, a hyphen is itself.
func (t *translator) classItem() (set, error) {
	low, err := t.member()
	if err != nil || low.members != "" {
		return low.set, err
	}
	if !strings.HasPrefix(t.rest, "-") || strings.HasPrefix(t.rest, "-]") {
		return set{members: spell(low.character)}, nil
	}
	afterHyphen := t.rest[1:]
	t.rest = afterHyphen
	high, err := t.member()
	if high.members != "" {
		t.rest = afterHyphen
		return set{members: spell(low.character) + spell('-')}, err
	}
	return set{members: spell(low.character) + "-" + spell(high.character)}, err
}

func (t *translator) member() (m member, err error) {
	size := 0
	switch posix := posixSyntax.FindStringSubmatch(t.rest); {
	case t.rest == "":
		err = errors.New(`a [ is not closed; end the class with ], or write \[ for the sign itself`)
	case posix != nil:
		m.set, size = set{posixSets[posix[2]], posix[1] == "^"}, len(posix[0])
		if m.members == "" {
			err = unsupported("the POSIX class", posix[0], "use one such as [:alpha:], [:digit:] or [:space:]")
		}
	case strings.HasPrefix(t.rest, `\b`):
		m.character, size = '\b', 2
	case t.rest[0] == '\\':
		if m.character, size, err = cutCharacter(t.rest); size == 0 && err == nil {
			m.set, size, err = cutSet(t.rest)
		}
	default:
		m.character, size = utf8.DecodeRuneInString(t.rest)
	}
	t.rest = t.rest[size:]
	return m, err
}

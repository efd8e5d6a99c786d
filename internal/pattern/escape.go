package pattern

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	referenceSyntax = regexp.MustCompile(`^\\(?:g(-?\d+)|[gk]\{(-?\w+)\}|k<(\w+)>|k'(\w+)')`)
	numberSyntax    = regexp.MustCompile(`^\\([1-9]\d*)`)
	codeSyntax      = regexp.MustCompile(`^\\(?:(?:x\{|N\{U\+) *([[:xdigit:]]+) *\}|x([[:xdigit:]]{1,2})|o\{([0-7]+)\}|([0-7]{1,3}))`)
)

var controls = map[rune]rune{'a': '\a', 'e': 0x1B, 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// cutCharacter reads an escape that stands for one character, in a pattern or a
// replacement. Its size is 0 if the text begins with another kind of escape.
func cutCharacter(text string) (r rune, size int, err error) {
	r, size = utf8.DecodeRuneInString(text[1:])
	if size == 0 {
		return 0, 0, errors.New(`a \ is left at the end; write \\ for the sign itself`)
	}
	if control, ok := controls[r]; ok {
		return control, 2, nil
	}
	if !isAlphanumeric(r) {
		return r, 1 + size, nil
	}
	if r == 'c' && len(text) > 2 && text[2] >= ' ' && text[2] <= '~' {
		return unicode.ToUpper(rune(text[2])) ^ 0x40, 3, nil
	}
	m := codeSyntax.FindStringSubmatch(text)
	if m == nil {
		return 0, 0, nil
	}
	digits, base := m[1]+m[2], 16
	if digits == "" {
		digits, base = m[3]+m[4], 8
	}
	code, err := strconv.ParseInt(digits, base, 32)
	if err != nil || !utf8.ValidRune(rune(code)) {
		return 0, 0, fmt.Errorf("%s is no Unicode character; write a code up to 10FFFF", m[0])
	}
	return rune(code), len(m[0]), nil
}

func isAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// spell writes a character so that it stands for itself anywhere in a pattern.
func spell(r rune) string { return fmt.Sprintf(`\x{%X}`, r) }

// escape reads what begins with a backslash, outside a class.
func (t *translator) escape() error {
	if m := referenceSyntax.FindStringSubmatch(t.rest); m != nil {
		return t.reference(len(m[0]), strings.Join(m[1:], ""))
	}
	if m := numberSyntax.FindStringSubmatch(t.rest); m != nil {
		// From \10 on it is an octal code, unless that many groups have begun.
		if number, _ := strconv.Atoi(m[1]); number <= max(9, t.groups) || m[1][0] > '7' {
			return t.reference(len(m[0]), m[1])
		}
	}
	r, size, err := cutCharacter(t.rest)
	if err != nil {
		return err
	}
	if size > 0 {
		t.replace(size, spell(r))
		return nil
	}
	return t.letterEscape()
}

func (t *translator) letterEscape() error {
	braced := strings.HasPrefix(t.rest[2:], "{") && !countSyntax.MatchString(t.rest[2:])
	switch letter := t.rest[1]; {
	case letter == 'K':
		return unsupported("the escape", `\K`, "put what comes before it in a look-behind, (?<=...)")
	case braced && letter == 'N':
		return unsupported("a character's name", `in \N{ }`, `write the character, or \x{ } with its code`)
	case braced && (letter == 'b' || letter == 'B'):
		return unsupported("a kind of boundary", `in \b{ }`, `write a plain \b`)
	case letter == 'N':
		t.replace(2, `[^\n]`)
	case letter == 'R':
		t.atomic = true
		t.keep(2)
	case strings.IndexByte("AbBGXzZ", letter) >= 0:
		t.keep(2)
	case letter == 'Q', letter == 'E':
		t.quote()
	default:
		set, size, err := cutSet(t.rest)
		if err != nil {
			return err
		}
		t.replace(size, set.alone())
	}
	return nil
}

// quote reads text between \Q and \E, or an \E that ends nothing.
func (t *translator) quote() {
	quoting := t.rest[1] == 'Q'
	if t.rest = t.rest[2:]; !quoting {
		return
	}
	var quoted string
	quoted, t.rest, _ = strings.Cut(t.rest, `\E`)
	for _, r := range quoted {
		t.out.WriteString(spell(r))
	}
}

// reference writes a back-reference. A negative number counts back from here.
func (t *translator) reference(size int, group string) error {
	if number, err := strconv.Atoi(group); err == nil {
		if number < 0 {
			number += t.groups + 1
		}
		if number <= 0 {
			return fmt.Errorf("%s refers to no group; groups are numbered from 1", t.rest[:size])
		}
		group = strconv.Itoa(number)
	}
	t.refer(size, group)
	return nil
}

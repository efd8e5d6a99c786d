package secret

import (
	"regexp"
	"strings"
)

// A quoting is one way to write the names and texts of an object's members.
type quoting struct {
	mark string
	// colon leads from a name to its first value, and text past that to the next.
	colon, text *regexp.Regexp
}

func newQuoting(mark, character string) *quoting {
	q := regexp.QuoteMeta(mark)
	return &quoting{mark, regexp.MustCompile(`^` + q + `\s*:\s*(\[\s*)?`), regexp.MustCompile(`^` + q + `((?:` + character + `)*)` + q + `(\s*,\s*)?`)}
}

var (
	double = newQuoting(`"`, `[^"\\]|\\.`)
	// escaped is JSON inside a JSON string, and single what Python prints.
	escaped = newQuoting(`\"`, `[^"\\]|\\[^"\\]|\\\\(?:[^"\\]|\\.)`)
	single  = newQuoting(`'`, `[^'\\]|\\.`)

	// Under any other name, such as "tokens", a number is likely a count.
	numericName = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?|pwd|secret|key)$`)
	number      = regexp.MustCompile(`^-?\d[\d.eE+-]*`)
)

// quotingOf is that of a name with these surroundings, or nil if it has none.
func quotingOf(before, after string) *quoting {
	for _, q := range [...]*quoting{double, escaped, single} {
		if rest, quoted := strings.CutPrefix(after, q.mark); quoted && strings.HasSuffix(before, q.mark) && rest != "" && rest[0] != ',' {
			return q
		}
	}
	return nil
}

// memberValues finds the text, list of texts or number of the member whose name ends here.
func (q *quoting) memberValues(s string, at int, name string) (values []span) {
	colon := q.colon.FindStringSubmatch(s[at:])
	if colon == nil {
		return nil
	}
	at += len(colon[0])
	if digits := number.FindString(s[at:]); digits != "" && numericName.MatchString(name) {
		return []span{{at, at + len(digits), q.mark}}
	}
	for more := true; more; {
		text := q.text.FindStringSubmatchIndex(s[at:])
		if text == nil {
			break
		}
		values = append(values, span{start: at + text[2], end: at + text[3]})
		inList, hasComma := colon[1] != "", text[4] >= 0
		at, more = at+text[1], inList && hasComma
	}
	return values
}

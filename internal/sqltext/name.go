package sqltext

import (
	"fmt"
	"strings"
	"unicode"
)

// Table quotes the name of a table, which may have a schema before a dot.
func (d Dialect) Table(name string) (string, error) {
	parts, err := d.names(name, ".")
	return strings.Join(parts, "."), err
}

// Columns quotes the names of columns, given with commas between them.
func (d Dialect) Columns(names string) ([]string, error) { return d.names(names, ",") }

// IsPlainName reports whether text may be put in a name without changing its meaning.
func IsPlainName(text string) bool { return text != "" && strings.TrimFunc(text, inPlainName) == "" }

func inPlainName(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// names reads a list of plain or quoted names. Each comes back quoted, so that
// a column called "user" or "order" is a column.
func (d Dialect) names(list, separator string) ([]string, error) {
	var names []string
	for rest := list; ; {
		rest = strings.TrimLeft(rest, spaces)
		length := len(rest) - len(strings.TrimLeftFunc(rest, inPlainName))
		name := rest[:length]
		if d == PostgreSQL {
			name = strings.Map(lowerASCII, name)
		}
		if strings.IndexAny(rest, "\"`") == 0 {
			if length = quotedLength(rest, false); length > 0 {
				name = strings.ReplaceAll(rest[1:length-1], rest[:1]+rest[:1], rest[:1])
			}
		}
		if name == "" || strings.Contains(name, hole) {
			break
		}
		names = append(names, d.quote(name))
		if rest = strings.TrimLeft(rest[length:], spaces); rest == "" {
			return names, nil
		}
		var more bool
		if rest, more = strings.CutPrefix(rest, separator); !more {
			break
		}
	}
	return nil, fmt.Errorf("%.100q is not a name: use letters, digits and _, or put it in double quotes", list)
}

func (d Dialect) quote(name string) string {
	quote := "`" // SQLite may take a name in double quotes for text
	if d == PostgreSQL {
		quote = `"`
	}
	return quote + strings.ReplaceAll(name, quote, quote+quote) + quote
}

func lowerASCII(r rune) rune {
	if r < unicode.MaxASCII {
		return unicode.ToLower(r)
	}
	return r
}

package sqltext

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// hole marks the place of a placeholder in the text that is lexed. No SQL has it.
const hole = "\x00"

type tokenKind uint8

const (
	blank      tokenKind = iota // space or a comment
	word                        // a keyword, a name or a number, with any holes that touch it
	literal                     // plain quoted text
	opaque                      // a quoted name, or text with rules of its own, such as E'' or $$
	punctuator                  // any other byte
)

type token struct {
	kind tokenKind
	text string
}

// is reports whether the token is one of these keywords or punctuators.
func (t token) is(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.EqualFold(t.text, text) })
}

// lex cuts SQL into tokens as the database would.
func (d Dialect) lex(sql string) ([]token, error) {
	if !utf8.ValidString(sql) {
		return nil, errors.New("the statement is not UTF-8")
	}
	var tokens []token
	for sql != "" {
		kind, length, err := d.next(sql)
		if err != nil {
			return nil, err
		}
		if length < 0 {
			return nil, fmt.Errorf("the quote or comment at %.20q is never closed", strings.ReplaceAll(sql, hole, "##"))
		}
		tokens, sql = append(tokens, token{kind, sql[:length]}), sql[length:]
	}
	return tokens, nil
}

var dollarTag = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)

// next measures the first token. Its length is negative if it has no end.
func (d Dialect) next(s string) (kind tokenKind, length int, err error) {
	switch c := s[0]; {
	case strings.IndexByte(spaces, c) >= 0:
		return blank, len(s) - len(strings.TrimLeft(s, spaces)), nil
	case d.startsLineComment(s):
		return blank, d.lineLength(s), nil
	case d == MySQL && (strings.HasPrefix(s, "/*!") || strings.HasPrefix(s, "/*M!")):
		return 0, 0, errors.New("a /*! comment holds code that cannot be checked: write that code plainly")
	case strings.HasPrefix(s, "/*"):
		return blank, d.commentLength(s), nil
	case c == '\'':
		return literal, quotedLength(s, d == MySQL), nil
	case c == '"' && d == MySQL:
		length = quotedLength(s, true)
		if length != quotedLength(s, false) { // where it ends depends on the server's sql_mode
			err = errors.New(`write "" for a quote between double quotes, not \"`)
		}
		return literal, length, err
	case c == '"', c == '`' && d != PostgreSQL:
		return opaque, quotedLength(s, false), nil
	case c == '[' && d == SQLite:
		return opaque, lengthThrough(s, 1, "]"), nil
	case c == '$' && d == PostgreSQL && dollarTag.MatchString(s):
		tag := dollarTag.FindString(s)
		return opaque, lengthThrough(s, len(tag), tag), nil
	case c == '?' && d != PostgreSQL, c == '$' && d != MySQL:
		return 0, 0, fmt.Errorf("nothing would be bound to the parameter %c: in a Template, write ##name##", c)
	case d == PostgreSQL && (strings.HasPrefix(s, "E'") || strings.HasPrefix(s, "e'")):
		if length = quotedLength(s[1:], true); length > 0 {
			length++
		}
		return opaque, length, nil
	}
	if length = len(s) - len(strings.TrimLeftFunc(s, inWord)); length > 0 {
		return word, length, nil
	}
	return punctuator, 1, nil
}

const spaces = " \t\n\v\f\r"

func inWord(r rune) bool {
	return r >= utf8.RuneSelf || r == 0 || r == '_' || r == '$' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z'
}

func (d Dialect) startsLineComment(s string) bool {
	rest, dashes := strings.CutPrefix(s, "--")
	if d != MySQL {
		return dashes
	}
	return s[0] == '#' || dashes && (rest == "" || rest[0] != 0 && rest[0] <= ' ' || rest[0] == 0x7f)
}

func (d Dialect) lineLength(s string) int {
	ends := "\n"
	if d == PostgreSQL {
		ends = "\r\n"
	}
	if i := strings.IndexAny(s, ends); i >= 0 {
		return i
	}
	return len(s)
}

func (d Dialect) commentLength(s string) int {
	if d != PostgreSQL {
		return lengthThrough(s, 2, "*/")
	}
	for i, depth := 2, 1; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func lengthThrough(s string, from int, end string) int {
	i := strings.Index(s[from:], end)
	if i < 0 {
		return -1
	}
	return from + i + len(end)
}

// quotedLength measures text between two of its first byte, where that byte doubled is itself.
func quotedLength(s string, backslashEscapes bool) int {
	quote := s[0]
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && backslashEscapes, s[i] == quote && i+1 < len(s) && s[i+1] == quote:
			i++
		case s[i] == quote:
			return i + 1
		}
	}
	return -1
}

// unquote gives the text that a literal stands for, cut at its holes.
func (d Dialect) unquote(quoted string) []string {
	quote, inside := quoted[0], quoted[1:len(quoted)-1]
	var pieces []string
	var piece strings.Builder
	for i := 0; i < len(inside); i++ {
		switch c := inside[i]; {
		case c == hole[0]:
			pieces = append(pieces, piece.String())
			piece.Reset()
		case c == '\\' && d == MySQL && inside[i+1] != hole[0]:
			i++
			if escaped, known := mySQLEscapes[inside[i]]; known {
				piece.WriteString(escaped)
			} else {
				piece.WriteByte(inside[i])
			}
		case c == quote:
			i++
			fallthrough
		default:
			piece.WriteByte(c)
		}
	}
	return append(pieces, piece.String())
}

var mySQLEscapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

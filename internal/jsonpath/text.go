package jsonpath

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"qflow/internal/text"
)

// unescaped is what each one-letter escape stands for.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// Text is a valid JSON string decoded, and any other value as written. It
// copies only a string with escapes. A lone surrogate becomes U+FFFD.
func Text(raw string) string {
	if len(raw) < 2 || raw[0] != '"' {
		return raw
	}
	rest := raw[1 : len(raw)-1]
	if strings.IndexByte(rest, '\\') < 0 {
		return rest
	}
	decoded := make([]byte, 0, len(rest))
	for {
		plain, escape, _ := strings.Cut(rest, `\`)
		decoded = append(decoded, plain...)
		switch {
		case escape == "":
			return text.View(decoded)
		case escape[0] != 'u' || len(escape) < 5:
			decoded, rest = append(decoded, unescaped[escape[0]]), escape[1:]
			continue
		}
		r := hexRune(escape, 1)
		if rest = escape[5:]; utf16.IsSurrogate(r) && strings.HasPrefix(rest, `\u`) {
			if pair := utf16.DecodeRune(r, hexRune(rest, 2)); pair != utf8.RuneError {
				r, rest = pair, rest[6:]
			}
		}
		decoded = utf8.AppendRune(decoded, r)
	}
}

// hexRune reads four hexadecimal digits, or returns -1.
func hexRune(s string, i int) (r rune) {
	for end := i + 4; i < end; i++ {
		switch c := at(s, i); {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case c|0x20-'a' <= 5:
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// AppendString appends s as a JSON string, with its quotes.
func AppendString(dst []byte, s string) []byte {
	return append(AppendEscaped(append(dst, '"'), s), '"')
}

// AppendEscaped appends s as the inside of a JSON string. A byte that is not
// UTF-8 becomes U+FFFD.
func AppendEscaped(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	copied := 0
	for i, r := range s {
		if r >= ' ' && r != '"' && r != '\\' && r != utf8.RuneError {
			continue
		}
		_, size := utf8.DecodeRuneInString(s[i:])
		dst, copied = append(dst, s[copied:i]...), i+size
		if short := strings.IndexRune("\"\\\n\r\t", r); short >= 0 {
			dst = append(dst, '\\', `"\nrt`[short])
		} else if r < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, s[copied:]...)
}

// AppendCompact appends a valid value less the space between its tokens.
func AppendCompact(dst []byte, valid string) []byte {
	copied := 0
	for i := 0; uint(i) < uint(len(valid)); {
		switch c := valid[i]; {
		case c == '"':
			i = skipString(valid, i)
		case isSpace(c):
			dst = append(dst, valid[copied:i]...)
			i = skipSpace(valid, i)
			copied = i
		default:
			i++
		}
	}
	return append(dst, valid[copied:]...)
}

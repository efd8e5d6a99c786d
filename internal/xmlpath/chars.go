package xmlpath

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const spaces = " \t\r\n"

// The classes of bytes. One beyond ASCII is plain, but no part of a name until it is decoded.
const (
	nameStart  = 1 << iota // may begin a name
	namePart               // may go on with a name; a colon is neither
	plainText              // needs no second look in text
	plainValue             // needs none in the value of an attribute
	space
)

var class = func() (table [256]uint8) {
	for c := range rune(utf8.RuneSelf) {
		if unicode.IsLetter(c) || c == '_' {
			table[c] |= nameStart | namePart
		}
		if unicode.IsDigit(c) || c == '-' || c == '.' {
			table[c] |= namePart
		}
		if isChar(c) && !strings.ContainsRune("<>&", c) {
			table[c] |= plainText
		}
		if isChar(c) && !strings.ContainsRune(`<&"'`, c) {
			table[c] |= plainValue
		}
		if strings.ContainsRune(spaces, c) {
			table[c] |= space
		}
	}
	for c := utf8.RuneSelf; c < len(table); c++ {
		table[c] = plainText | plainValue
	}
	return table
}()

// skip returns the first position from i whose byte is not of the class.
func skip(s string, i int, of uint8) int {
	for uint(i) < uint(len(s)) && class[s[i]]&of != 0 {
		i++
	}
	return i
}

// at returns the byte at i, or 0 past the end.
func at(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func isChar(r rune) bool {
	if r < ' ' {
		return r == '\t' || r == '\n' || r == '\r'
	}
	return r < 0xD800 || 0xE000 <= r && r <= 0xFFFD || 0x10000 <= r && r <= unicode.MaxRune
}

// decodeChar reads the character that begins s. Its size is 0 if XML cannot hold it.
func decodeChar(s string) (rune, int) {
	r, size := utf8.DecodeRuneInString(s)
	if !isChar(r) || r == utf8.RuneError && size <= 1 {
		return r, 0
	}
	return r, size
}

// describeChar names a character that decodeChar refused.
func describeChar(s string) string {
	if r, _ := utf8.DecodeRuneInString(s); r != utf8.RuneError {
		return fmt.Sprintf("the character %U is not allowed in XML", r)
	}
	return fmt.Sprintf("the byte 0x%02X is not UTF-8", s[0])
}

// The characters beyond ASCII that XML 1.0 (fifth edition) allows in names:
// anywhere, and anywhere but first.
var (
	wideNameStart = &unicode.RangeTable{
		R16: []unicode.Range16{
			{Lo: 0xC0, Hi: 0xD6, Stride: 1}, {Lo: 0xD8, Hi: 0xF6, Stride: 1}, {Lo: 0xF8, Hi: 0x2FF, Stride: 1},
			{Lo: 0x370, Hi: 0x37D, Stride: 1}, {Lo: 0x37F, Hi: 0x1FFF, Stride: 1}, {Lo: 0x200C, Hi: 0x200D, Stride: 1},
			{Lo: 0x2070, Hi: 0x218F, Stride: 1}, {Lo: 0x2C00, Hi: 0x2FEF, Stride: 1}, {Lo: 0x3001, Hi: 0xD7FF, Stride: 1},
			{Lo: 0xF900, Hi: 0xFDCF, Stride: 1}, {Lo: 0xFDF0, Hi: 0xFFFD, Stride: 1},
		},
		R32: []unicode.Range32{{Lo: 0x10000, Hi: 0xEFFFF, Stride: 1}},
	}
	wideNamePart = &unicode.RangeTable{R16: []unicode.Range16{
		{Lo: 0xB7, Hi: 0xB7, Stride: 1}, {Lo: 0x300, Hi: 0x36F, Stride: 1}, {Lo: 0x203F, Hi: 0x2040, Stride: 1},
	}}
)

// skipName returns the end of the name without a colon that begins at start,
// which is start itself if there is none.
func skipName(s string, start int) int {
	if c := at(s, start); c < utf8.RuneSelf && class[c]&nameStart == 0 {
		return start
	}
	for i := start; ; {
		if i = skip(s, i, namePart); at(s, i) < utf8.RuneSelf {
			return i
		}
		r, size := decodeChar(s[i:])
		if size == 0 || !unicode.Is(wideNameStart, r) && (i == start || !unicode.Is(wideNamePart, r)) {
			return i
		}
		i += size
	}
}

// skipQualifiedName is skipName for a name that may have a prefix.
func skipQualifiedName(s string, start int) (prefix string, end int) {
	if class[at(s, start)]&nameStart != 0 {
		if end = skip(s, start+1, namePart); at(s, end) != ':' && at(s, end) < utf8.RuneSelf {
			return "", end
		}
	}
	end = skipName(s, start)
	if end > start && at(s, end) == ':' {
		if localEnd := skipName(s, end+1); localEnd > end+1 {
			return s[start:end], localEnd
		}
	}
	return "", end
}

// IsName reports whether s can name an element or an attribute. It has no
// colon then, as that would need a namespace.
func IsName(s string) bool { return s != "" && skipName(s, 0) == len(s) }

// decodeReference reads the reference that begins s, such as &amp; or &#65;.
// Its size is 0 if it stands for no character.
func decodeReference(s string) (r rune, size int) {
	if at(s, 1) != '#' {
		end := skip(s, 1, namePart)
		switch s[1:min(end+1, len(s))] {
		case "amp;":
			return '&', end + 1
		case "lt;":
			return '<', end + 1
		case "gt;":
			return '>', end + 1
		case "quot;":
			return '"', end + 1
		case "apos;":
			return '\'', end + 1
		}
		return 0, 0
	}
	digits, base := 2, 10
	if at(s, digits) == 'x' {
		digits, base = 3, 16
	}
	end := skip(s, digits, namePart)
	code, err := strconv.ParseUint(s[digits:end], base, 31)
	if err != nil || at(s, end) != ';' || !isChar(rune(code)) {
		return 0, 0
	}
	return rune(code), end + 1
}

var escapes = [...]string{
	'\t': "&#9;", '\n': "&#10;", '\r': "&#13;", '"': "&quot;", '&': "&amp;", '\'': "&apos;", '<': "&lt;", '>': "&gt;",
}

// AppendEscaped appends s so that it reads back the same in text and in an
// attribute with either quote. It fails for a character that XML cannot hold.
func AppendEscaped(dst []byte, s string) ([]byte, error) {
	copied := 0
	for i := 0; i < len(s); {
		switch c := s[i]; {
		case int(c) < len(escapes) && escapes[c] != "":
			dst = append(append(dst, s[copied:i]...), escapes[c]...)
			i++
			copied = i
		case ' ' <= c && c < utf8.RuneSelf:
			i++
		default:
			_, size := decodeChar(s[i:])
			if size == 0 {
				return dst, fmt.Errorf("cannot be written as XML: %s", describeChar(s[i:]))
			}
			i += size
		}
	}
	return append(dst, s[copied:]...), nil
}

const cdataOpen, cdataClose = "<![CDATA[", "]]>"

// unescape returns what checked text, or the value of an attribute, stands for.
func unescape(raw string, inAttribute bool) string {
	var out []byte
	copied, cdataEnd := 0, 0
	for i := 0; i < len(raw); {
		c := raw[i]
		if c > '<' || c >= ' ' && c != '&' && c != '<' {
			if i != cdataEnd || i == 0 {
				i++
				continue
			}
		}
		r, size := rune(-1), 1
		switch {
		case i == cdataEnd && i > 0:
			size = len(cdataClose)
		case c == '\r' && at(raw, i+1) == '\n':
		case c < ' ' && inAttribute:
			r = ' '
		case c == '\r':
			r = '\n'
		case c < ' ' || i < cdataEnd:
			i++
			continue
		case c == '&':
			r, size = decodeReference(raw[i:])
		default:
			size, cdataEnd = len(cdataOpen), i+strings.Index(raw[i:], cdataClose)
		}
		if out == nil {
			out = make([]byte, 0, len(raw))
		}
		if out = append(out, raw[copied:i]...); r >= 0 {
			out = utf8.AppendRune(out, r)
		}
		i += size
		copied = i
	}
	if out == nil {
		return raw
	}
	return string(append(out, raw[copied:]...))
}

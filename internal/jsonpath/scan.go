package jsonpath

import (
	"encoding/binary"
	"math/bits"

	"qflow/internal/text"
)

// MaxDepth is the most levels to which arrays and objects may nest.
const MaxDepth = 1000

// The skip functions validate what begins at an offset, and return the offset
// after it, or a fault, which is negative.

// at is the byte at an offset, or 0, which is valid nowhere, outside the document.
func at(doc string, i int) byte {
	if uint(i) < uint(len(doc)) {
		return doc[i]
	}
	return 0
}

func skipSpace(doc string, i int) int {
	for uint(i) < uint(len(doc)) && isSpace(doc[i]) {
		i++
	}
	return i
}

// TrimSpace removes what JSON, and XML too, count as white space.
func TrimSpace(doc string) string {
	end := len(doc)
	for end > 0 && isSpace(doc[end-1]) {
		end--
	}
	return doc[skipSpace(doc[:end], 0):end]
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r') }

// skipValue skips a value that lies inside depth arrays and objects.
func skipValue(doc string, i, depth int) int {
	var inObject [MaxDepth/64 + 1]uint64 // a bit for each level
	base, object := depth, false
value:
	switch c := at(doc, i); c {
	case '"':
		i = skipString(doc, i)
	case '{', '[':
		if depth == MaxDepth {
			return fault(i, tooDeep)
		}
		i = skipSpace(doc, i+1)
		if at(doc, i) == c+2 {
			i++
			break
		}
		depth++
		if object = c == '{'; object {
			inObject[depth/64] |= 1 << (depth % 64)
			goto name
		}
		inObject[depth/64] &^= 1 << (depth % 64)
		goto value
	default:
		i = skipScalar(doc, i)
	}
	for i >= 0 && depth > base {
		i = skipSpace(doc, i)
		switch c := at(doc, i); {
		case c == ',':
			i = skipSpace(doc, i+1)
			if object {
				goto name
			}
			goto value
		case object && c != '}':
			return fault(i, wantObjectEnd)
		case !object && c != ']':
			return fault(i, wantArrayEnd)
		}
		i++
		depth--
		object = inObject[depth/64]&(1<<(depth%64)) != 0
	}
	return i
name:
	if _, i = skipName(doc, i); i < 0 {
		return i
	}
	goto value
}

// skipName skips a member's name and colon. It returns where the name ends and
// where the value begins.
func skipName(doc string, i int) (end, value int) {
	if at(doc, i) != '"' {
		return 0, fault(i, wantName)
	}
	if end = skipString(doc, i); end < 0 {
		return 0, end
	}
	if i = skipSpace(doc, end); at(doc, i) != ':' {
		return 0, fault(i, wantColon)
	}
	return end, skipSpace(doc, i+1)
}

const ones, highs = 0x0101010101010101, 0x8080808080808080

// stringStops marks the first byte of a word that is a quote, a backslash or a
// control character. Subtracting n from each byte of ASCII sets the high bit of
// the first that is below n, and flipping a bit puts the quote next to the controls.
func stringStops(w uint64) uint64 {
	return (((w ^ ones*0x02) - ones*0x21) | ((w ^ ones*'\\') - ones)) &^ w & highs
}

// skipString leaves it to [finish] to check the bytes beyond ASCII.
func skipString(doc string, i int) int {
	b := text.Bytes(doc)
	for i++; ; {
		for ; i+8 <= len(b); i += 8 {
			if stops := stringStops(binary.LittleEndian.Uint64(b[i : i+8])); stops != 0 {
				i += bits.TrailingZeros64(stops) / 8
				break
			}
		}
		switch c := at(doc, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			if i = skipEscape(doc, i); i < 0 {
				return i
			}
		case c < ' ':
			return fault(i, wantStringEnd)
		default:
			i++
		}
	}
}

func skipEscape(doc string, i int) int {
	switch c := at(doc, i+1); {
	case unescaped[c] != 0:
		return i + 2
	case c == 'u' && hexRune(doc, i+2) >= 0:
		return i + 6
	}
	return fault(i, badEscape)
}

// skipScalar skips a number, true, false or null.
func skipScalar(doc string, i int) int {
	switch at(doc, i) {
	case 't':
		return skipWord(doc, i, "true")
	case 'f':
		return skipWord(doc, i, "false")
	case 'n':
		return skipWord(doc, i, "null")
	case '-':
		i++
	}
	if c := at(doc, i); c == '0' {
		i++
	} else if i = skipDigits(doc, i, wantValue); i < 0 {
		return i
	}
	if at(doc, i) == '.' {
		i = skipDigits(doc, i+1, wantDigit)
	}
	if at(doc, i)|0x20 == 'e' {
		if c := at(doc, i+1); c == '+' || c == '-' {
			i++
		}
		i = skipDigits(doc, i+1, wantDigit)
	}
	return i
}

func skipDigits(doc string, start int, ifNone cause) int {
	i := start
	for at(doc, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return fault(i, ifNone)
	}
	return i
}

func skipWord(doc string, i int, word string) int {
	if len(doc)-i >= len(word) && doc[i:i+len(word)] == word {
		return i + len(word)
	}
	return fault(i, wantValue)
}

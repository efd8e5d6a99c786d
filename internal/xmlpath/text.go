package xmlpath

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode/utf8"

	"qflow/internal/text"
)

// Text is read a word at a time. In a word of ASCII, subtracting n from each
// byte sets the high bit of the first byte that is below n, and of none before it.
const (
	wordSize = 8
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

func wordAt(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+wordSize]) }

// textStops marks the first byte of a word that is <, >, & or a control character.
func textStops(w uint64) uint64 {
	// Flipping two bits puts & next to the control characters, and < and > differ in one.
	return (((w ^ 0x06*eachByte) - 0x21*eachByte) | (((w | 0x02*eachByte) ^ '>'*eachByte) - eachByte)) &^ w & highBits
}

// skipText returns the first position from i that needs a second look in text.
func skipText(src string, i int) int {
	for b := text.Bytes(src); i+wordSize <= len(b); i += wordSize {
		if stops := textStops(wordAt(b, i)); stops != 0 {
			return i + bits.TrailingZeros64(stops)/8
		}
	}
	return skip(src, i, plainText)
}

// checkCharacters refuses what is not UTF-8, and the two characters beyond
// ASCII that XML lacks. After it, only bytes of ASCII need a look in text.
func (s *scanner) checkCharacters() {
	if utf8.ValidString(s.src) && (strings.IndexByte(s.src, "\uFFFE"[0]) < 0 ||
		!strings.Contains(s.src, "\uFFFE") && !strings.Contains(s.src, "\uFFFF")) {
		return
	}
	for i := 0; i < len(s.src); {
		i = s.char(i)
	}
}

// leaves scans a run of elements that hold only plain text and have no
// attributes, as most of a record's do. It needs no frame for them, and stops
// before anything else, a fault too, which it leaves to the full scan.
func (s *scanner) leaves(start int, scope scopeID) int {
	src, b := s.src, text.Bytes(s.src)
	for {
		name := start + 1
		if uint(name) >= uint(len(b)) || class[b[name]]&nameStart == 0 {
			return start
		}
		nameEnd := skip(src, name+1, namePart)
		if c := at(src, nameEnd); c != '>' {
			if c != ':' && c < utf8.RuneSelf {
				return start
			}
			var prefix string
			if prefix, nameEnd = skipQualifiedName(src, name); at(src, nameEnd) != '>' || prefix != "" && s.find(scope, prefix) == nil {
				return start
			}
		}
		endTag, size := nameEnd+1, nameEnd+1-name // of the name and its >
		for ; ; endTag += wordSize {
			if endTag+size+3*wordSize > len(b) {
				return start
			}
			if stops := textStops(wordAt(b, endTag)); stops != 0 {
				endTag += bits.TrailingZeros64(stops) / 8
				break
			}
		}
		if string(b[endTag:endTag+2]) != "</" {
			return start
		}
		if size <= wordSize {
			if (wordAt(b, name)^wordAt(b, endTag+2))<<(uint(-size*8)%64) != 0 {
				return start
			}
		} else if src[name:nameEnd+1] != src[endTag+2:][:size] {
			return start
		}
		end := endTag + 2 + size
		if s.indexing {
			s.index.leaf(frame{start: int32(start), nameSize: int32(size - 1), scope: scope}, endTag, end)
		}
		if start = end; b[start] != '<' {
			if start = skip(src, start, space); at(src, start) != '<' {
				return start
			}
		}
	}
}

// special scans a byte of text that is not plain, or a reference.
func (s *scanner) special(i int) int {
	switch c := s.src[i]; {
	case class[c]&space != 0:
		return skip(s.src, i, space)
	case c == '&':
		return s.reference(i)
	case strings.HasSuffix(s.src[:i+1], cdataClose):
		return s.fail(i, "]]> in text must be written ]]&gt;")
	}
	return s.char(i)
}

func (s *scanner) char(i int) int {
	_, size := decodeChar(s.src[i:])
	if size == 0 {
		return s.fail(i, "%s", describeChar(s.src[i:]))
	}
	return i + size
}

func (s *scanner) reference(i int) int {
	if _, size := decodeReference(s.src[i:]); size > 0 {
		return i + size
	}
	if at(s.src, i+1) == '#' {
		return s.fail(i, "the reference &#... names no character that XML allows")
	}
	if end := skipName(s.src, i+1); end > i+1 && at(s.src, end) == ';' {
		return s.fail(i, "the entity &%.40s; is not one of the five of XML, and no DTD is read", s.src[i+1:end])
	}
	return s.fail(i, "a lone & must be written &amp;")
}

package jsonpath

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"qflow/xqueue"
)

// A cause is why a document is not valid.
type cause int

const (
	wantValue cause = iota
	wantDigit
	wantName
	wantColon
	wantObjectEnd
	wantArrayEnd
	wantStringEnd
	wantEnd
	badEscape
	notUTF8
	tooDeep
	causes
)

var wanted = [...]string{
	wantValue:     "a value",
	wantDigit:     "a digit",
	wantName:      "a name in double quotes",
	wantColon:     "':'",
	wantObjectEnd: "',' or '}'",
	wantArrayEnd:  "',' or ']'",
	wantStringEnd: "an escape or the closing quote",
	wantEnd:       "nothing after the value",
}

// fault packs an offset and a cause into a negative number, so that the
// scanner's functions return a single register.
func fault(offset int, why cause) int { return ^(offset*int(causes) + int(why)) }

func firstBadByte(doc string) (offset int) {
	for {
		r, size := utf8.DecodeRuneInString(doc[offset:])
		if r == utf8.RuneError && size <= 1 {
			return offset
		}
		offset += size
	}
}

func describe(doc string, packed int) error {
	offset, why := ^packed/int(causes), cause(^packed)%causes
	r, size := utf8.DecodeRuneInString(doc[offset:])
	var words string
	switch {
	case why == tooDeep:
		return fmt.Errorf("%w: at offset %d the JSON is nested deeper than the limit of %d levels", xqueue.ErrTooLarge, offset, MaxDepth)
	case why == badEscape:
		words = fmt.Sprintf("%#.6q does not begin with a valid escape", doc[offset:])
	case size == 0:
		words = "it ends early; want " + wanted[why]
	case offset <= 1 && (r == 0 || strings.HasPrefix(doc, "\xFF\xFE") || strings.HasPrefix(doc, "\xFE\xFF")):
		words = "it looks like UTF-16, and must be UTF-8"
	case r == utf8.RuneError && size == 1:
		words = fmt.Sprintf("the byte 0x%X is not UTF-8", doc[offset])
	default:
		words = fmt.Sprintf("want %s, not %q", wanted[why], r)
	}
	return fmt.Errorf("not valid JSON at offset %d: %s", offset, words)
}

package decimal

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"qflow/xqueue"
)

// maxDigits bounds the digits on each side of the point, once a number is
// written without an exponent.
const maxDigits = 1000

var (
	errSyntax   = errors.New("not a number")
	errTooLarge = fmt.Errorf("%w: a number may have at most %d digits on each side of its point", xqueue.ErrTooLarge, maxDigits)
)

// Parse reads a number such as "12", " -0.5 " or "1e3". One with more than
// 1,000 digits on a side of its point gives an error that wraps
// [xqueue.ErrTooLarge]. Errors do not repeat the text, and cost no allocation.
func Parse(text string) (Number, error) {
	negative, rest := cutSign(strings.TrimSpace(text))
	integer, rest := cutDigits(rest)
	fraction := ""
	if rest != "" && rest[0] == '.' {
		fraction, rest = cutDigits(rest[1:])
	}
	if integer == "" && fraction == "" {
		return Number{}, errSyntax
	}
	scale := len(fraction)
	if rest != "" {
		exponent, err := parseExponent(rest)
		if err != nil {
			return Number{}, err
		}
		scale -= exponent
	}
	if len(integer)+len(fraction) > smallDigits || scale < 0 || scale > smallDigits {
		return parseWide(negative, integer, fraction, scale)
	}
	units := appendDigits(appendDigits(0, integer), fraction)
	if negative {
		units = -units
	}
	return Number{units: units, scale: scale}, nil
}

func parseExponent(text string) (int, error) {
	negative, rest := cutSign(text[1:])
	digits, rest := cutDigits(rest)
	if text[0] != 'e' && text[0] != 'E' || digits == "" || rest != "" {
		return 0, errSyntax
	}
	if digits = strings.TrimLeft(digits, "0"); len(digits) > 9 {
		return 0, errTooLarge
	}
	exponent := int(appendDigits(0, digits))
	if negative {
		return -exponent, nil
	}
	return exponent, nil
}

// parseWide reads digits that may not fit an int64. Zeros that only pad them
// do not count towards the limit.
func parseWide(negative bool, integer, fraction string, scale int) (Number, error) {
	written := len(fraction)
	fraction = strings.TrimRight(fraction, "0")
	scale -= written - len(fraction)
	if integer = strings.TrimLeft(integer, "0"); integer == "" {
		fraction = strings.TrimLeft(fraction, "0")
	}
	count := len(integer) + len(fraction)
	if count == 0 {
		return Number{}, nil
	}
	if scale > maxDigits || count-scale > maxDigits {
		return Number{}, errTooLarge
	}
	if scale <= 0 && count-scale <= smallDigits+1 || scale > 0 && max(count, scale) <= smallDigits {
		if n, ok := fitSmall(negative, integer+fraction, scale); ok {
			return n, nil
		}
	}
	big := &apd.Decimal{Negative: negative, Exponent: int32(-scale)}
	big.Coeff.SetString(integer+fraction, 10)
	return Number{big: big}, nil
}

// fitSmall keeps 19-digit ids, and short numbers with an exponent, on the fast path.
func fitSmall(negative bool, digits string, scale int) (Number, bool) {
	units, err := strconv.ParseInt(digits, 10, 64)
	if negative {
		units = -units
	}
	units, fits := multiply(units, powersOfTen[max(0, -scale)])
	return Number{units: units, scale: max(0, scale)}, fits && err == nil
}

func cutSign(text string) (negative bool, rest string) {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func cutDigits(text string) (digits, rest string) {
	end := 0
	for end < len(text) && text[end]-'0' <= 9 {
		end++
	}
	return text[:end], text[end:]
}

func appendDigits(n int64, digits string) int64 {
	for i := range len(digits) {
		n = n*10 + int64(digits[i]-'0')
	}
	return n
}

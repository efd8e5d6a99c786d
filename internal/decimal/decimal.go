// Package decimal has exact decimal numbers, and intervals of them. Numbers of
// up to 18 digits are read, added, multiplied and compared without allocating.
package decimal

import (
	"cmp"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// smallDigits is how many digits always fit an int64.
const smallDigits = 18

var powersOfTen = [smallDigits + 1]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// A Number is an immutable exact decimal. Its zero value is 0. Compare numbers
// with [Number.Cmp], since one value has several forms.
type Number struct {
	// The value is units / 10^scale, unless big is set.
	units int64
	scale int // from 0 to smallDigits
	big   *apd.Decimal
}

// FromInt returns n as a Number.
func FromInt(n int64) Number { return Number{units: n} }

// Add returns a + b.
func (a Number) Add(b Number) Number {
	if x, y, scale, ok := align(a, b); ok {
		if sum := x + y; (sum > x) == (y > 0) {
			return Number{units: sum, scale: scale}
		}
	}
	return exactly((*apd.Context).Add, a, b)
}

// Sub returns a - b.
func (a Number) Sub(b Number) Number {
	if x, y, scale, ok := align(a, b); ok {
		if difference := x - y; (difference < x) == (y > 0) {
			return Number{units: difference, scale: scale}
		}
	}
	return exactly((*apd.Context).Sub, a, b)
}

// Mul returns a × b.
func (a Number) Mul(b Number) Number {
	if scale := a.scale + b.scale; a.big == nil && b.big == nil && scale <= smallDigits {
		if product, ok := multiply(a.units, b.units); ok {
			return Number{units: product, scale: scale}
		}
	}
	return exactly((*apd.Context).Mul, a, b)
}

// Cmp returns -1, 0 or 1 as a is below, equal to or above b.
func (a Number) Cmp(b Number) int {
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	var x, y apd.Decimal
	return a.wide(&x).Cmp(b.wide(&y))
}

// Sign returns -1, 0 or 1 as a is negative, zero or positive.
func (a Number) Sign() int {
	if a.big != nil {
		return a.big.Sign()
	}
	return cmp.Compare(a.units, 0)
}

// Abs returns a without its sign.
func (a Number) Abs() Number {
	if a.Sign() < 0 {
		return Number{}.Sub(a)
	}
	return a
}

// String writes the number without an exponent or trailing zeros.
func (a Number) String() string {
	if a.big == nil && a.scale == 0 {
		return strconv.FormatInt(a.units, 10)
	}
	if a.Sign() == 0 {
		return "0"
	}
	var room apd.Decimal
	text := a.wide(&room).Text('f')
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// align gives two small numbers in units of one scale, if both then still fit.
func align(a, b Number) (x, y int64, scale int, ok bool) {
	switch {
	case a.big != nil || b.big != nil:
		return 0, 0, 0, false
	case a.scale == b.scale:
		return a.units, b.units, a.scale, true
	case a.scale < b.scale:
		x, ok = multiply(a.units, powersOfTen[b.scale-a.scale])
		return x, b.units, b.scale, ok
	}
	y, ok = multiply(b.units, powersOfTen[a.scale-b.scale])
	return a.units, y, a.scale, ok
}

func multiply(x, y int64) (product int64, fits bool) {
	high, low := bits.Mul64(magnitude(x), magnitude(y))
	return x * y, high == 0 && low <= math.MaxInt64
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

// wide gives the number in apd's form, which must not be changed. It uses room
// if it has none yet.
func (a Number) wide(room *apd.Decimal) *apd.Decimal {
	if a.big != nil {
		return a.big
	}
	return room.SetFinite(a.units, int32(-a.scale))
}

type operation func(c *apd.Context, result, x, y *apd.Decimal) (apd.Condition, error)

// exactly computes without rounding.
func exactly(op operation, a, b Number) Number { return compute(&apd.BaseContext, op, a, b) }

func compute(c *apd.Context, op operation, a, b Number) Number {
	var result, x, y apd.Decimal
	if _, err := op(c, &result, a.wide(&x), b.wide(&y)); err != nil {
		// Only an exponent beyond 100,000 gets here, which takes a product of
		// a hundred numbers at the limit of Parse.
		panic("decimal: " + err.Error())
	}
	return Number{big: &result}
}

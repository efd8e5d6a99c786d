package decimal

import (
	"errors"

	"github.com/cockroachdb/apd/v3"
)

// precision is the number of significant digits in a quotient or a root.
const precision = 16

var (
	errZeroDivisor  = errors.New("division by zero")
	errNegativeRoot = errors.New("square root of a negative number")

	rounded = &apd.Context{
		Precision:   precision,
		Rounding:    apd.RoundHalfEven,
		MaxExponent: apd.MaxExponent,
		MinExponent: apd.MinExponent,
		Traps:       apd.DefaultTraps,
	}
	// whole has room for every digit of the whole part of a quotient.
	whole = apd.BaseContext.WithPrecision(apd.MaxExponent)
)

// Quo returns a / b with 16 significant digits. A tie goes to the even one.
func (a Number) Quo(b Number) (Number, error) {
	if b.Sign() == 0 {
		return Number{}, errZeroDivisor
	}
	return compute(rounded, (*apd.Context).Quo, a, b), nil
}

// QuoRem returns the whole part of a / b, and what remains of a. Both are exact.
func (a Number) QuoRem(b Number) (quotient, remainder Number, err error) {
	if b.Sign() == 0 {
		return Number{}, Number{}, errZeroDivisor
	}
	if x, y, scale, ok := align(a, b); ok && y > 0 {
		return FromInt(x / y), Number{units: x % y, scale: scale}, nil
	}
	quotient = compute(whole, (*apd.Context).QuoInteger, a, b)
	return quotient, a.Sub(quotient.Mul(b)), nil
}

// SqrtQuo returns the square root of a / b. It rounds as Quo does, and only once.
func (a Number) SqrtQuo(b Number) (Number, error) {
	switch {
	case b.Sign() == 0:
		return Number{}, errZeroDivisor
	case a.Sign() == 0:
		return Number{}, nil
	case a.Sign() != b.Sign():
		return Number{}, errNegativeRoot
	}
	var roomX, roomY apd.Decimal
	x, y := a.wide(&roomX), b.wide(&roomY)

	// Shift so that the root has more whole digits than are kept, and the
	// exponent is even.
	shift := max(0, 2*(precision+2)+y.NumDigits()-x.NumDigits())
	exponent := int64(x.Exponent) - int64(y.Exponent) - shift
	if exponent%2 != 0 {
		shift, exponent = shift+1, exponent-1
	}
	ten := apd.NewBigInt(10)
	var shifted, root, back apd.BigInt
	shifted.Mul(&x.Coeff, new(apd.BigInt).Exp(ten, apd.NewBigInt(shift), nil))
	root.Sqrt(new(apd.BigInt).Quo(&shifted, &y.Coeff))
	back.Mul(&root, &root).Mul(&back, &y.Coeff)

	// One more digit, 1 if anything was cut off, tells a tie from just above one.
	root.Mul(&root, ten).Add(&root, apd.NewBigInt(int64(shifted.Cmp(&back))))
	unrounded := Number{big: apd.NewWithBigInt(&root, int32(exponent/2-1))}
	return compute(rounded, (*apd.Context).Mul, unrounded, FromInt(1)), nil
}

package decimal

import (
	"errors"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/cockroachdb/apd/v3"

	"qflow/xqueue"
)

func number(t testing.TB, text string) Number {
	t.Helper()
	n, err := Parse(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return n
}

var printed = map[string]string{
	"6.0": "6", " +007.50\r\n": "7.5", "-0": "0", "-0.000": "0", ".5": "0.5", "5.": "5", "1E3": "1000", "25e-3": "0.025", "0e999999999": "0",
	"9223372036854775807": "9223372036854775807", "-9223372036854775808": "-9223372036854775808", "1e19": "10000000000000000000",
	"1e999": "1" + strings.Repeat("0", 999), "1." + strings.Repeat("0", 5000): "1",
}

func TestParseAndPrint(t *testing.T) {
	for text, want := range printed {
		if got := number(t, text).String(); got != want {
			t.Errorf("%.30q: got %.30s, want %.30s", text, got, want)
		}
	}
	for _, text := range []string{"", ".", "-", "1,5", "1_000", "0x10", "1e", "e1", "1e1.5", "NaN", "Inf", "1 2", "--1", "١٢"} {
		if _, err := Parse(text); !errors.Is(err, errSyntax) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	for _, text := range []string{"1e1000", "1e999999999", "1e-999999999", "1e99999999999999999999", strings.Repeat("7", 7<<20)} {
		if _, err := Parse(text); !errors.Is(err, xqueue.ErrTooLarge) {
			t.Errorf("%.30q: got %v", text, err)
		}
	}
}

func TestRounding(t *testing.T) {
	for _, c := range []struct{ a, b, quotient, root string }{
		{"1", "3", "0.3333333333333333", "0.5773502691896258"},
		{"2", "1", "2", "1.414213562373095"},
		{"-9", "-4", "2.25", "1.5"},
		{"0", "5", "0", "0"},
		// Ties go to the even digit, and anything above a tie goes up.
		{"10000000000000005", "10", "1000000000000000", "31622776.6016838"},
		{"10000000000000015", "10", "1000000000000002", "31622776.60168382"},
		{"100000000000000100000000000000025", "1", "100000000000000100000000000000000", "10000000000000000"},
		{"100000000000000100000000000000026", "1", "100000000000000100000000000000000", "10000000000000010"},
	} {
		quotient, _ := number(t, c.a).Quo(number(t, c.b))
		root, _ := number(t, c.a).SqrtQuo(number(t, c.b))
		if quotient.String() != c.quotient || root.String() != c.root {
			t.Errorf("%s / %s: got %s, with the root %s", c.a, c.b, quotient, root)
		}
	}
	_, byZero := FromInt(1).Quo(Number{})
	_, negative := FromInt(-1).SqrtQuo(FromInt(1))
	if !errors.Is(byZero, errZeroDivisor) || !errors.Is(negative, errNegativeRoot) {
		t.Errorf("got %v and %v", byZero, negative)
	}
}

// randomNumber is mostly near the edges of what an int64 holds.
func randomNumber(r *rand.Rand) string {
	digits := []string{"0", "1", "9223372036854775807", "9223372036854775808", "999999999999999999", "3037000500", "4611686018427387904"}[r.IntN(7)]
	if r.IntN(2) == 0 {
		digits = new(big.Int).SetUint64(r.Uint64() >> r.IntN(64)).String()
	}
	if point := r.IntN(2 * len(digits)); point < len(digits) {
		digits = digits[:point] + "." + digits[point:]
	}
	return []string{"", "-"}[r.IntN(2)] + digits + []string{"", "", "", "e2", "e-17"}[r.IntN(5)]
}

func TestArithmeticEqualsLibrary(t *testing.T) {
	r, exact := rand.New(rand.NewPCG(1, 2)), apd.BaseContext.WithPrecision(200)
	for range 20_000 {
		first, second := randomNumber(r), randomNumber(r)
		a, b := number(t, first), number(t, second)
		x, _, _ := apd.NewFromString(first)
		y, _, _ := apd.NewFromString(second)
		check := func(name string, got Number, op operation) {
			var want apd.Decimal
			if _, err := op(exact, &want, x, y); err != nil {
				t.Fatal(err)
			}
			if want.Reduce(&want); got.String() != want.Text('f') && (got.String() != "0" || !want.IsZero()) {
				t.Fatalf("%s %s %s: got %s, want %s", first, name, second, got, want.Text('f'))
			}
		}
		check("+", a.Add(b), (*apd.Context).Add)
		check("-", a.Sub(b), (*apd.Context).Sub)
		check("*", a.Mul(b), (*apd.Context).Mul)
		check("cmp", FromInt(int64(a.Cmp(b))), (*apd.Context).Cmp)
		if quotient, remainder, err := a.QuoRem(b); err == nil {
			check("/", quotient, (*apd.Context).QuoInteger)
			check("%", remainder, (*apd.Context).Rem)
		}
	}
}

var numberSyntax = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func FuzzParse(f *testing.F) {
	for text := range printed {
		f.Add(text[:min(len(text), 40)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := Parse(text)
		if text = strings.TrimSpace(text); errors.Is(err, xqueue.ErrTooLarge) {
			return
		}
		if (err == nil) != numberSyntax.MatchString(text) {
			t.Fatalf("%q: got %v", text, err)
		}
		if n.Sign() == 0 { // its exponent may be any size
			return
		}
		got, _ := new(big.Rat).SetString(n.String())
		if want, _ := new(big.Rat).SetString(text); got.Cmp(want) != 0 {
			t.Errorf("%q is read as %s", text, n)
		}
	})
}

package decimal

import (
	"strings"
	"testing"
)

var intervals = []struct{ text, inside, outside string }{
	{"[1,5)", "1 1.0 2.5 4.99999999999999999999", "0.999 5 5.0"},
	{" ( 10 , ) ", "10.01 1e30", "10 -11"},
	{"(,0]", "0 -0 -1e30", "1e-30"},
	{"[3,3]", "3", "2 4"},
	{"(,)", "0 -5 5", ""},
	{"(9007199254740992,9007199254740994)", "9007199254740993", "9007199254740992"},
}

func TestContains(t *testing.T) {
	for _, c := range intervals {
		interval, err := ParseInterval(c.text)
		if err != nil {
			t.Fatalf("%s: %v", c.text, err)
		}
		for want, values := range map[bool]string{true: c.inside, false: c.outside} {
			for value := range strings.FieldsSeq(values) {
				if interval.Contains(number(t, value)) != want {
					t.Errorf("%s in %s: want %v", value, c.text, want)
				}
			}
		}
	}
}

func TestParseIntervalRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"": "not an interval", "5": "not an interval", "[1 5]": "not an interval", "{1,5}": "not an interval",
		"[a,5]": `"a" is not a number`, "[1,2,3]": "not a number", "[5,1]": "lower end first", "[2,2)": "write [2,2]", "[0,1e999999999]": "1000 digits",
	} {
		if _, err := ParseInterval(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzParseInterval holds that an interval which loads has a number in it.
func FuzzParseInterval(f *testing.F) {
	for _, c := range intervals {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		i, err := ParseInterval(text)
		if err != nil {
			return
		}
		low, high := i.low.value, i.high.value
		if !i.Contains(low.Add(high).Mul(number(t, "0.5"))) && !i.Contains(low.Add(FromInt(1))) && !i.Contains(high.Sub(FromInt(1))) {
			t.Errorf("%q is empty", text)
		}
	})
}

package pattern

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"qflow/xqueue"
)

func mustSubstitution(t testing.TB, source string) *Substitution {
	t.Helper()
	s, err := CompileSubstitution(source)
	if err != nil {
		t.Fatalf("%#q: %v", source, err)
	}
	return s
}

func ExampleCompileSubstitution() {
	s, _ := CompileSubstitution(`s/(\w+)@(\w+)/\U$2\E.$1/`)
	fmt.Println(s.Apply("orders@east"))
	// Output: EAST.orders <nil>
}

var substitutions = []struct{ source, text, want string }{
	{`s/a/X/`, "banana", "bXnana"},
	{`s/a/X/g`, "banana", "bXnXnX"},
	{`s/z/X/`, "banana", "banana"},
	{`s/\.0$//`, "1.0\n", "1\n"},
	{`s/$/;/g`, "a\n", "a;\n;"},
	{`s//-/g`, "éa", "-é-a-"},
	{`s/b*/-/g`, "abc", "-a--c-"},
	{`s/^/> /gm`, "a\nb\n", "> a\n> b\n"},
	{`s/a.A/x/si`, "A\na", "x"},
	{`s#/#\##g`, "a/b", "a#b"},
	{`s|a\|b|/|`, "a|b", "/"},
	{`s{a{2}} {{b}}g`, "aaa", "{b}a"},
	{`s§a§b§`, "a", "b"},
	{`s/a/b/`, "\xffa\xc3", "\xffb\xc3"},
	{`s/(.)(\d)/$2$1/g`, "é1\xff2\xc3", "1é2\xff\xc3"},
	{`s/(?<n>a)(b)/$2${n}$+{n}${1}0\1/`, "ab", "baaa0a"},
	{`s/(a)|b/[$1]/g`, "ab", "[a][]"},
	{`s/(?<=(é))b/$1/`, "éb", "éé"},
	{`s/a/$&\$1\\\n\t\x41\xe9$/`, "a", "a$1\\\n\tAé$"},
	{`s/(\w+) (\w+)/\u\L$1\E \U$2\Ex/`, "éMILE straße", "Émile STRASSEx"},
	{`s/(x?)(\w+)/\l$1$2/`, "AB", "aB"},
	{`s/(.+)/$1/`, `$1\U`, `$1\U`},
	{`s//+=1/e`, " 9223372036854775807\n", "9223372036854775808"},
	{`s//-=9/e`, "7", "-2"},
	{`s//*=1.5/e`, "4", "6"},
	{`s///=2/e`, "-7", "-3"},
	{`s//\/=3.0/e`, "2", "0.6666666666666667"},
	{`s//%=4/e`, "-7", "-3"},
	{`s//%=0.4/e`, "1.5", "0.3"},
	{`s//~=yyyy/MM/dd Z/e`, "2020/01/02 +0100", "1577919600000"},
	{`s##\#=HH:mm#e`, "-60000", "23:59"},
	{`s//:=lower/e`, "É\xff", "é\xff"},
	{`s//:=upper/e`, "é", "É"},
	{`s//:=encode/e`, "a é*~&", "a+%C3%A9*%7E%26"},
	{`s//:=decode/e`, "a+%C3%A9", "a é"},
	{`s//:=md5/e`, "abc", "900150983cd24fb0d6963f7d28e17f72"},
	{`s//:=chop/e`, "a\n\r\n", "a\n"},
	{`s//:=chop/e`, "abc", "abc"},
	{`s//:=abs/e`, "-2.50", "2.5"},
}

func TestApply(t *testing.T) {
	for _, c := range substitutions {
		s := mustSubstitution(t, c.source)
		var callers sync.WaitGroup
		for range 2 {
			callers.Go(func() {
				if got, err := s.Apply(c.text); got != c.want || err != nil {
					t.Errorf("%#q on %q = %q, %v; want %q", s, c.text, got, err, c.want)
				}
			})
		}
		callers.Wait()
	}
}

func TestTimeIsNowInMilliseconds(t *testing.T) {
	before := time.Now().UnixMilli()
	text, _ := mustSubstitution(t, `s//:=time/e`).Apply("")
	if now, _ := strconv.ParseInt(text, 10, 64); now < before || now > time.Now().UnixMilli() {
		t.Errorf("got %q", text)
	}
}

func TestSubstitutionRefusals(t *testing.T) {
	for source, want := range map[string]string{
		``: "s/pattern/", `s`: "s/pattern/", `s/a/`: "s/pattern/", `s/a/b`: "s/pattern/", `tr/a/b/`: "s/pattern/", `s{a}`: "s/pattern/",
		`s/a/b/c/`: "'c' is no flag", `s/(/b/`: "missing closing", `s/a/$1/`: "no group for $1", `s/(a)/$10/`: "${1}0",
		`s/a/$name/`: "$name", `s/a/\q/`: `\q`, `s/a/+=1/e`: "leave the pattern empty", `s//+=one/e`: `"one"`,
		`s//:=sqrt/e`: "sqrt", `s//:=eval/e`: "eval", `s//?=1/e`: "?=", `s//~=yyyy-qq/e`: "q is no date letter",
	} {
		if _, err := CompileSubstitution(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%#q: got %v, want an error with %q", source, err, want)
		}
	}
}

func TestWhatCannotBeComputed(t *testing.T) {
	for _, c := range []struct{ source, text, want string }{
		{`s//+=1/e`, "two", `"two" is not a number`},
		{`s//+=1/e`, "2.5", "+=1.0"},
		{`s//+=1/e`, "1e999999999", "1000 digits"},
		{`s///=0/e`, "1", "division by zero"},
		{`s//:=abs/e`, "", "not a number"},
		{`s//:=decode/e`, "%zz", "%zz"},
		{`s//~=yyyy-MM-dd/e`, "2021-02-29", "no such day"},
		{`s//#=yyyy/e`, "soon", "milliseconds"},
	} {
		if _, err := mustSubstitution(t, c.source).Apply(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%#q on %q: got %v, want an error with %q", c.source, c.text, err, c.want)
		}
	}
}

func TestResultIsBounded(t *testing.T) {
	for _, find := range []string{"a", `\w`} {
		s := mustSubstitution(t, "s/"+find+"/"+strings.Repeat("x", xqueue.MaxBody/8)+"/g")
		// On a busy machine the time limit may come first.
		if _, err := s.Apply(strings.Repeat("a", 10_000)); !errors.Is(err, xqueue.ErrTooLarge) && !strings.Contains(fmt.Sprint(err), "time limit") {
			t.Errorf("%s: got %v", find, err)
		}
	}
}

func TestAllMatchesShareTheTimeLimit(t *testing.T) {
	t.Parallel()
	s := mustSubstitution(t, `s/(a+)+\1c|b/x/g`)
	if _, err := s.Apply(strings.Repeat("aaaaaaaaaaaaaab", 50_000)); err == nil || !strings.Contains(err.Error(), "time limit") || !s.MayStall() {
		t.Errorf("got %v; may stall: %v", err, s.MayStall())
	}
}

func TestASliceOfTheTextNeedsNoMemory(t *testing.T) {
	for _, source := range []string{`s/\.0$//`, `s/^id-//`, `s/x/y/g`, `s/\s+$//`} {
		s := mustSubstitution(t, source)
		if allocations := testing.AllocsPerRun(10, func() { _, _ = s.Apply("id-17.0") }); allocations > 0 || s.MayStall() {
			t.Errorf("%#q: %v allocations; may stall: %v", s, allocations, s.MayStall())
		}
	}
}

func FuzzSubstitution(f *testing.F) {
	for _, c := range substitutions {
		f.Add(c.source, c.text)
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		s, err := CompileSubstitution(source)
		if err != nil || len(text) > 20 {
			return
		}
		if result, err := s.Apply(text); err != nil && result != "" {
			t.Errorf("%#q on %q gave both %q and %v", source, text, result, err)
		}
	})
}

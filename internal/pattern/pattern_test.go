package pattern

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dlclark/regexp2/v2"

	"qflow/xqueue"
)

func mustCompile(t testing.TB, source string) *Pattern {
	t.Helper()
	p, err := Compile(source)
	if err != nil {
		t.Fatalf("%#q: %v", source, err)
	}
	return p
}

func ExampleCompile() {
	p, _ := Compile(`^sd[[:lower:]]\d*$`)
	fmt.Println(p.Match("sda1"))
	// Output: true <nil>
}

var perlPatterns = []struct{ pattern, hit, miss string }{
	{`^disk$`, "disk\n", "disk\n\n"},
	{`^disk\z`, "disk", "disk\n"},
	{`^\d+$`, "12٣", "12a"},
	{`^\w+$`, "भारत", "a-b"},
	{`(?i)^ÉTÉ$`, "été", "ete"},
	{`a.b`, "a\xffb", "a\nb"},
	{`(?m)^$`, "a\n\nb", "a\n"},
	{`^[[:digit:][:upper:]]+$`, "1AÉ", "1a"},
	{`^[[:^alpha:]a]+$`, "1a", "1b"},
	{`^[^\W\d]+$`, "a_é", "a1"},
	{`^[[:punct:]]+$`, "$+.`", "€"},
	{`^[a-z-[aeiou]]$`, "a]", "b"},
	{`^[]a]+$`, "]a", "b"},
	{`^[\w-.]+$`, "a-.", "a/"},
	{`^[a-\d]+$`, "a-1", "b"},
	{`^a{,2}$`, "aa", "a{,2}"},
	{`^a{,}$`, "a{,}", "a"},
	{`^\h\H\v\N$`, "\ta\rb", "\ta\r\n"},
	{`^\_\<a>\x4\x{e9}\101\o{102}\cJ\e$`, "_<a>\x04éAB\n\x1b", "_"},
	{`^(?<n>a)(b)\2\g1\g{-1}\k{n}$`, "abbaba", "ababab"},
	{`^(?P<n>.)(?P=n)$`, "aa", "ab"},
	{`^(a)\g{1}0$`, "aa0", "a\b"},
	{`(?i)^\Qa.b\E+$`, "A.BB", "axb"},
	{`(?i)a(?^:b)`, "Ab", "AB"},
	{"(?x) a b # [ is no class here\n c", "abc", "a b c"},
	{`^\p{IsAlpha}\p{^L}\p{Greek}$`, "a1α", "aaα"},
	{`^(?!tmp)`, "temp", "tmp1"},
	{`(?<!-)42`, "+42", "-42"},
	{`^(<)?a(?(1)>)$`, "<a>", "<a"},
	{`^a++b|^c++c`, "aab", "ccc"},
	{`^(.?+)*1$`, "1", "2"},
}

func TestMatchesAsPerlDoes(t *testing.T) {
	for _, c := range perlPatterns {
		p := mustCompile(t, c.pattern)
		for text, want := range map[string]bool{c.hit: true, c.miss: false} {
			if got, err := p.Match(text); got != want || err != nil {
				t.Errorf("%#q on %q = %v, %v", p, text, got, err)
			}
		}
	}
}

func TestRefusalsNameTheSyntax(t *testing.T) {
	for source, want := range map[string]string{
		`^(disk`: "missing closing )", `[a`: "[ is not closed", `a\`: "left at the end", `*.txt`: "repetition",
		`a\Kb`: `\K`, `(?|a)`: "branch reset", `(a(?1))`: "recursion", `(?R)`: "recursion", `(?{1})`: "code",
		`(*FAIL)`: "verb", `[:digit:]`: "[[:digit:]]", `[[:vowel:]]`: "[:vowel:]", `[[=a=]]`: "[=a=]",
		`(?r)a`: "(?r)", `(?<a-b>x)`: "(?<a-b>", `(?<n>a)(?<n>b)`: "named n", `\b{wb}`: "boundary",
		`\N{COMMA}`: "name", `\y`: `\y`, `\x{110000}`: "no Unicode character", `(a)\2`: "group number 2",
		`\g{-1}`: "no group", strings.Repeat("(", 1e6): "limit of 1000",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%#.20q: got %v, want an error with %q", source, err, want)
		}
	}
}

func TestClues(t *testing.T) {
	for source, want := range map[string][]Clue{
		`^disk_io$`: {{"disk_io", Whole}}, `\A(a\.b)\z`: {{"a.b", Whole}}, `^$`: {{"", Whole}},
		`^panda[1-4]$`: {{"panda", Start}}, `^db(?!tmp)\w+`: {{"db", Start}}, `^ab?`: {{"a", Start}},
		`^aa|bb`: {{"aa", Start}, {"bb", Within}}, `^(get|put)$`: {{"get", Whole}, {"put", Whole}},
		`\.log$`: {{".log", Within}}, `(?i)^a_12$`: {{"_12", Within}}, `(?i)^a$`: nil, `aa|`: nil, `^\d+$`: nil,
	} {
		if got := mustCompile(t, source).Clues(); !slices.Equal(got, want) {
			t.Errorf("%#q: got %v, want %v", source, got, want)
		}
	}
}

func TestMayStall(t *testing.T) {
	for source, want := range map[string]bool{`^(a+)+$`: false, `^db(?!tmp)\w+`: false, `^(a+)+\1$`: true, `(?=.).*a.*b.*c`: true} {
		if mustCompile(t, source).MayStall() != want {
			t.Errorf("%#q: want %v", source, want)
		}
	}
}

func TestRunawayIsAnError(t *testing.T) {
	t.Parallel()
	matched, err := mustCompile(t, `^(?:(a+)+\1c|a+b)$`).Match(strings.Repeat("a", 60) + "b")
	if matched || err == nil || !strings.Contains(err.Error(), "time limit of 1s") {
		t.Errorf("got %v, %v", matched, err)
	}
}

func TestFastPathsKeepTheTimeLimit(t *testing.T) {
	for _, source := range []string{`\d\d`, `ab|cd`} {
		spent := clock{start: time.Now().Add(-timeLimit)}
		if _, err := mustCompile(t, source).screen(strings.Repeat("x", 3*clockStride), &spent); !errors.Is(err, regexp2.ErrMatchTimeout) {
			t.Errorf("%#q: got %v", source, err)
		}
	}
	if err := explain("pattern", "a", regexp2.ErrBacktrackingStackLimit); !errors.Is(err, xqueue.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestHarmlessPatternsOnLargeBodies(t *testing.T) {
	body := strings.Repeat("a line of text\n", 10_000)
	for _, source := range []string{`^(.|\n)*$`, `^(\w+\s)+$`, `^(?!x)(.|\n)*$`, `^(?:(?!z).|\n)*$`} {
		if matched, err := mustCompile(t, source).Match(body); !matched || err != nil {
			t.Errorf("%#q: got %v, %v", source, matched, err)
		}
	}
}

func TestMatchesAcrossTheClockStride(t *testing.T) {
	for _, source := range []string{`\d\d-é`, `\b\d+-.\b`, `^x* \d+-.\s?$`} {
		p := mustCompile(t, source)
		for size := clockStride - 8; size < clockStride+4; size++ {
			if matched, err := p.Match(strings.Repeat("x", size) + " 12-é\n"); !matched || err != nil {
				t.Errorf("%#q after %d bytes: got %v, %v", source, size, matched, err)
			}
		}
	}
}

var commonPatterns = []struct{ pattern, text string }{
	{`^disk_io$`, "disk_io"}, {`^disk_io$`, "cpu"}, {`^sd`, "sda1"}, {`\.json$`, "a.json"}, {`.`, "hello"}, {`.*`, "hello"},
	{`^\d+$`, "123456"}, {`^panda[1-4]$`, "panda3"}, {`^\w+$`, "disk_io"}, {`^\w+$`, "größe"},
	{`^(get|put|post)$`, "post"}, {`(?i)^error$`, "ERROR"},
	{`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, "123e4567-e89b-12d3-a456-426614174000"},
}

func TestCommonPatternsNeedNoEngineAndNoMemory(t *testing.T) {
	for _, c := range commonPatterns {
		p := mustCompile(t, c.pattern)
		if allocations := testing.AllocsPerRun(10, func() { _, _ = p.Match(c.text) }); allocations > 0 || p.engine != nil {
			t.Errorf("%#q is matched by %s, with %v allocations", p, wayOf(p), allocations)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, c := range perlPatterns {
		f.Add(c.pattern, c.hit)
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		if p, err := Compile(source); err == nil && len(text) < 20 {
			checkMatch(t, p, engineFor(t, source), text)
		}
	})
}

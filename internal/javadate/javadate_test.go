package javadate

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func mustCompile(t testing.TB, source string) *Pattern {
	t.Helper()
	p, err := Compile(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return p
}

var dates = []struct{ pattern, text, want string }{
	{"yyyy-MM-dd HH:mm:ss", " 2020-02-29 03:04:05\r\n", "2020-02-29T03:04:05Z"},
	{"yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2020-01-02T03:04:05.067+05:30", "2020-01-01T21:34:05.067Z"},
	{"yyyyMMddHHmmss", "20200102030405", "2020-01-02T03:04:05Z"},
	{"d/M/yyyy", "2/1/2020", "2020-01-02T00:00:00Z"},
	{"EEE MMM d HH:mm:ss zzz yyyy", "thu JAN  2 03:04:05 EST 2020", "2020-01-02T08:04:05Z"},
	{"dd/MMM/yyyy:HH:mm:ss Z", "02/January/2020:03:04:05 -0100", "2020-01-02T04:04:05Z"},
	{"h:mm a", "12:30 AM", "1970-01-01T00:30:00Z"},
	{"h 'o''clock' a z", "12 o'clock PM GMT+2:00", "1970-01-01T10:00:00Z"},
	{"kk", "24", "1970-01-01T00:00:00Z"},
	{"yyyy.DDD", "2020.366", "2020-12-31T00:00:00Z"},
	{"YYYY-'W'ww-u", "2020-W01-1", "2019-12-30T00:00:00Z"},
	{"yyyy-MM", "2020-03", "2020-03-01T00:00:00Z"},
	{"ss.SSSSSS", "05.25", "1970-01-01T00:00:05.25Z"},
	{"yyyy年M月d日", "2020年1月2日", "2020-01-02T00:00:00Z"},
	{"yy-MM-dd", "20-01-02", "2020-01-02T00:00:00Z"},

	{"yyyy-MM-dd", "2021-02-29", "no such day"},
	{"yyyy-MM-dd", "2021-13-01", "no such day"},
	{"HH:mm", "24:00", "no such day or time"},
	{"EEE yyyy-MM-dd", "Mon 2020-01-02", "no such day"},
	{"yyyy-MM-dd", "2021-02", "ends too soon"},
	{"yyyy-MM-dd", "2021-02-03T04", `"T04" is left over`},
	{"yyyy-MM-dd", "2021/02/03", `from "/02/03" on`},
	{"HH z", "10 IST", `from "IST" on`},
	{"yyyy", strings.Repeat("9", 30), "left over"},
}

func TestParse(t *testing.T) {
	for _, c := range dates {
		got, err := mustCompile(t, c.pattern).Parse(c.text)
		if err == nil && got.Format(time.RFC3339Nano) != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q as %s: got %v, %v; want %s", c.text, c.pattern, got, err, c.want)
		}
	}
}

func TestFormat(t *testing.T) {
	at := time.Date(2019, 12, 30, 1, 4, 5, 67_890_000, time.FixedZone("", 3600))
	for pattern, want := range map[string]string{
		"G y yy YYYY": "AD 2019 19 2020", "M MM MMM MMMM": "12 12 Dec December", "w W D F u E EEEE": "1 5 364 5 1 Mon Monday",
		"H k K h a": "0 24 0 12 AM", "m:ss.S SSS SSSSS": "4:05.67 067 06789", "z Z X": "UTC +0000 Z", "'at' H''": "at 0'",
	} {
		if got := mustCompile(t, pattern).Format(at); got != want {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for pattern, want := range map[string]string{
		"": "needs letters", "'yyyy'": "needs letters", "yyyy-MM-ddTHH": "T is no date letter", "yyyy'T": "not closed", "XXXX": "too many X",
	} {
		if _, err := Compile(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", pattern, err, want)
		}
	}
}

func TestEqualsStandardLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for source, layout := range map[string]string{
		"yyyy-MM-dd'T'HH:mm:ss.SSSXXX":            "2006-01-02T15:04:05.000Z07:00",
		"EEEE, d MMMM yyyy h:mm:ss.SSS a Z":       "Monday, 2 January 2006 3:04:05.000 PM -0700",
		"yyyyDDDHHmmss.SSSXX":                     "2006002150405.000Z0700",
		"EEE MMM dd hh:mm:ss.SSSSSSSSS a Z, yyyy": "Mon Jan 02 03:04:05.000000000 PM -0700, 2006",
	} {
		p := mustCompile(t, source)
		for range 2000 {
			at := time.UnixMilli(r.Int64N(2e13) - 1e13).In(time.FixedZone("", 900*(r.IntN(97)-48)))
			if got, err := p.Parse(at.Format(layout)); err != nil || !got.Equal(at) || p.Format(at) != at.UTC().Format(layout) {
				t.Fatalf("%s at %v: reads %v, %v; writes %s", source, at, got, err, p.Format(at))
			}
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, c := range dates {
		f.Add(c.pattern, c.text)
	}
	whole := mustCompile(f, "G y-M-d H:m:s.SSSSSSSSS")
	f.Fuzz(func(t *testing.T, source, text string) {
		p, err := Compile(source)
		if err != nil {
			return
		}
		at, err := p.Parse(text)
		if err != nil || at.Year() > 9999 || at.Year() < 100 {
			return
		}
		if again, err := whole.Parse(whole.Format(at)); err != nil || !again.Equal(at) || p.Format(at) == "" {
			t.Errorf("%q gives %v, which reads back as %v, %v", text, at, again, err)
		}
	})
}

package pattern

import (
	"fmt"
	"strings"
	"testing"
)

// bodyOf is JSON of about that size.
func bodyOf(kilobytes int) string {
	const record = `{"id":1234,"name":"disk sda1","state":"ok","note":"größe"},`
	return `{"Record":[` + strings.Repeat(record, kilobytes*1000/len(record)) + `{}]}`
}

var largeBody = bodyOf(1000)

// besideEngine times a pattern, and then regexp2 alone as the baseline.
func besideEngine(b *testing.B, source, text string) {
	for _, way := range []struct {
		name  string
		match func(string) (bool, error)
	}{{"qflow", mustCompile(b, source).Match}, {"regexp2", engineFor(b, source).MatchString}} {
		b.Run(source+"/"+way.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := way.match(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkProperty(b *testing.B) {
	for _, c := range commonPatterns {
		besideEngine(b, c.pattern, c.text)
	}
}

func BenchmarkBody(b *testing.B) {
	for _, kilobytes := range []int{100, 1000} {
		b.Run(fmt.Sprint(kilobytes, "KB"), func(b *testing.B) {
			for _, source := range []string{
				`^\{`, `^\s*<`, `\}\s?$`, `^(?!<)`, `ERROR`, `.*ERROR.*`, `ERROR|FATAL`, `(?i)error|fatal`, `(?i)\berror\b`,
				`\d{4}-\d\d`, `\d{5}`, `"state":"(down|lost)"`, `"id":\d+,"x`, `(?m)^\d`, `^.*$`, `"state":"(?!ok)`, `\w+@\w+`,
			} {
				besideEngine(b, source, bodyOf(kilobytes))
			}
		})
	}
}

func BenchmarkSubstitution(b *testing.B) {
	for _, c := range []struct{ source, text string }{
		{`s/\.0$//`, "1234.0"}, {`s/\.0$//`, "1234"}, {`s/-/_/g`, "a-b-c"}, {`s/^0+//`, "000123"}, {`s/\s+$//`, "abc"},
		{`s/(\w+)-(\d+)/$2.$1/`, "east-12"}, {`s/\s+/ /g`, "a  b   c"}, {`s//+=1/e`, "1234"}, {`s//:=lower/e`, "East"},
		{`s//~=yyyy-MM-dd HH:mm:ss/e`, "2020-01-02 03:04:05"}, {`s/"ok"/"up"/g`, largeBody}, {`s/\d+/0/g`, largeBody},
	} {
		s := mustSubstitution(b, c.source)
		b.Run(c.source, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := s.Apply(c.text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

package jsonpath

import (
	"strings"
	"testing"

	"qflow/internal/text"
)

func TestFind(t *testing.T) {
	const doc = text.BOM + ` {"a": {"b": [1, "two", {"c": null}], "x.y": -1.50e3}, "\u00e9": true, "a": 2, "it's": []} `
	for path, want := range map[string]string{
		"a.b[0]": "1", ".a.b[1]": `"two"`, "$.a.b[-1].c": "null", "a['x.y']": "-1.50e3", "é": "true",
		`$['it\'s']`: "[]", "a.b[3]": "", "a.b[-4]": "", "a[0]": "", "a.b.c": "", "b": "", "$": doc[4 : len(doc)-1],
	} {
		p, err := Parse(path)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if got, found, err := p.Find(doc); got != want || found != (want != "") || err != nil {
			t.Errorf("Find(%s) = %q, %v, %v; want %q", path, got, found, err, want)
		}
		if got, _ := p.Get(doc); got != want {
			t.Errorf("Get(%s) = %q; want %q", path, got, want)
		}
	}
}

func mustParse(t testing.TB, source string) *Path {
	t.Helper()
	p, err := Parse(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return p
}

var refusedPaths = map[string]string{
	"": "empty", "a..b": "a name must follow", "a.": "a name must follow", "a.*": "'*' is not supported",
	"a[*]": "[*] is not supported", "a[0:2]": "[0:2] is not supported", "a[?(@.b)]": "not supported", "a[0": "closing ]",
	"a['b": "closing ']", `a["b"]`: "single quotes", "a['b','c']": "one name", "a[0]b": "want . or [", "a.#{b}": "'#'",
	"a b": "' ' is not supported", strings.Repeat("a.", MaxDepth) + "a": "more than 1000 steps",
}

func TestParseRefuses(t *testing.T) {
	for source, want := range refusedPaths {
		if _, err := Parse(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", source, err, want)
		}
	}
}

func TestPastEnd(t *testing.T) {
	for path, want := range map[string]bool{"a[2]": true, "a[-3]": true, "a[2].b": true, "a[0][0]": true, "a[1]": false, "a[1].b": false, "b[0]": false} {
		if m, err := mustParse(t, path).Scan(`{"a":[[],{}]}`, nil, nil); m.PastEnd != want || err != nil {
			t.Errorf("%s: got %+v, %v", path, m, err)
		}
	}
}

func TestRecordValues(t *testing.T) {
	var fields []Field
	for _, name := range []string{"id", "host.name", "count(*)", "$"} {
		field, err := ParseField(name)
		if err != nil {
			t.Fatal(err)
		}
		fields = append(fields, field)
	}
	for doc, want := range map[string]string{
		`[{"id":1.0,"id":2},{"count(*)":"\u00e9"},{"\u0069d":null},7]`: `1.0 - - {"id":1.0,"id":2}|- - é {"count(*)":"\u00e9"}|- - - {"\u0069d":null}|- - - 7|`,
		`[{"host":{"name":"a"}},{"host.name":"b"}]`:                    `- a - {"host":{"name":"a"}}|- b - {"host.name":"b"}|`,
		`{"id":""}`: ` - - {"id":""}|`, `"x"`: "- - - x|", "null": "", "[]": "",
	} {
		got := ""
		_, err := mustParse(t, "$").Scan(doc, fields, func(r *Record) {
			values := []string{"-", "-", "-", "-"}
			for i := range values {
				if value, present := r.Value(i); present {
					values[i] = value
				}
			}
			got += strings.Join(values, " ") + "|"
		})
		if got != want || err != nil {
			t.Errorf("%s:\n got %s, %v\nwant %s", doc, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for source := range refusedPaths {
		f.Add(source[:min(len(source), 20)])
	}
	f.Add(`$.a[-1]['x.\'y'].b`)
	f.Add("[-9223372036854775808]")
	f.Fuzz(func(t *testing.T, source string) {
		p, err := Parse(source)
		if err != nil {
			return
		}
		const doc = `{"a":[1,{"x.'y":{"b":2}}],"b":[[]]}`
		found, _, err := p.Find(doc)
		if got, _ := p.Get(doc); got != found || err != nil || found != "" && Validate(found) != nil {
			t.Errorf("Find gives %q, %v; Get gives %q", found, err, got)
		}
	})
}

package jsonpath

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"qflow/internal/text"
	"qflow/xqueue"
)

var invalid = map[string]string{
	"":                          "offset 0: it ends early; want a value",
	`{"a":1,}`:                  "offset 7: want a name in double quotes, not '}'",
	`[{"a":1},{"a":1,}]`:        "offset 16: want a name",
	`[{"a":1},{"a":}]`:          "offset 14: want a value",
	`[{"a":1},{"a":1 "b":2}]`:   "offset 16: want ',' or '}'",
	`[{"a":1,"b":2},{,"b":2}]`:  "offset 16: want a name",
	`[{"a":1},{"a":1{"a":1}]`:   "offset 15: want ',' or '}'",
	`[{"a":1},{"a"`:             "it ends early; want ':'",
	`[1 2]`:                     "want ',' or ']', not '2'",
	`[01]`:                      "not '1'",
	`[1.]`:                      "want a digit",
	`[1e+]`:                     "want a digit",
	`[-]`:                       "want a value",
	`[NaN]`:                     "want a value, not 'N'",
	`[tru]`:                     "want a value",
	`{} {}`:                     "want nothing after the value",
	`"\q"`:                      "valid escape",
	`"\u12"`:                    "valid escape",
	"\"a long first line\nb\"":  "offset 18: want an escape or the closing quote",
	"[\"Z\xFCrich, Schweiz\"]":  "offset 3: the byte 0xFC is not UTF-8",
	"\xFF\xFE[\x00]\x00":        "looks like UTF-16",
	"\x00[\x00]":                "looks like UTF-16",
	"[\x00]\x00":                "looks like UTF-16",
	"<html>Bad Gateway</html>":  "want a value, not '<'",
	`{"a":[{"b":"cut off at so`: "it ends early",
}

func TestFaultsNameTheirCause(t *testing.T) {
	for doc, want := range invalid {
		_, scanErr := mustParse(t, "$").Scan(doc, nil, nil)
		for _, err := range []error{Validate(doc), scanErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", doc, err, want)
			}
		}
	}
}

func TestDepthLimit(t *testing.T) {
	for _, level := range []struct{ open, close string }{{"[", "]"}, {`{"a":`, "}"}, {`[{"a":`, "}]"}} {
		levels := MaxDepth / len(level.close)
		nest := func(inner string) string {
			return strings.Repeat(level.open, levels) + inner + strings.Repeat(level.close, levels)
		}
		for _, path := range []string{"$", "a.a", "[0]", "[-1][-1]"} {
			p, ignore := mustParse(t, path), func(*Record) {}
			if _, err := p.Scan(nest("1"), nil, ignore); err != nil {
				t.Errorf("%s in %s: %v", path, level.open, err)
			}
			for _, doc := range []string{nest("[]"), nest("{}"), strings.Repeat(level.open, 7<<20/len(level.open))} {
				if _, err := p.Scan(doc, nil, ignore); !errors.Is(err, xqueue.ErrTooLarge) || !strings.Contains(err.Error(), "limit of 1000 levels") {
					t.Errorf("%s in %s: got %v", path, level.open, err)
				}
			}
		}
	}
}

// A generator writes documents whose records resemble each other, as real ones do.
type generator struct{ *rand.Rand }

var names = []string{"a", "b", "é", "x.y", "a long name, with spaces"}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g generator) space() string                 { return g.pick("", "", "", "", " ", "\r\n\t") }

func (g generator) value(depth int) string {
	kind := g.IntN(5)
	if depth == 0 || kind == 0 {
		return g.pick("0", "-1.50e+3", "12345678901234567890", "null", "true", `""`, `"東京 and more text"`, `"\"\\\n\ud83d\ude00"`)
	}
	children := make([]string, g.IntN(4))
	for i := range children {
		if children[i] = g.space() + g.value(depth-1) + g.space(); kind > 2 {
			children[i] = g.space() + `"` + g.pick(names[i], names[i], g.pick(names...), `\u0061`) + `"` + g.space() + ":" + children[i]
		}
	}
	if kind > 2 {
		return "{" + strings.Join(children, ",") + g.space() + "}"
	}
	return "[" + strings.Join(children, ",") + g.space() + "]"
}

func TestPathsEqualLibrary(t *testing.T) {
	g, hits := generator{rand.New(rand.NewPCG(1, 2))}, 0
	for range 20_000 {
		doc, source := g.value(4), "$"
		want := gjson.Parse(doc)
		for range g.IntN(3) {
			if g.IntN(2) == 0 {
				name := g.pick(names[:4]...)
				if source += "['" + name + "']"; !want.IsObject() {
					want = gjson.Result{}
				}
				want = want.Get(gjson.Escape(name))
				continue
			}
			index := g.IntN(5) - 2
			if source += fmt.Sprintf("[%d]", index); !want.IsArray() {
				want = gjson.Result{}
			}
			if index < 0 {
				index += len(want.Array())
			}
			want = want.Get(strconv.Itoa(index))
		}
		if got, found, err := mustParse(t, source).Find(doc); got != want.Raw || err != nil {
			t.Fatalf("%s in %s: got %s, %v; want %s", source, doc, got, err, want.Raw)
		} else if found {
			hits++
		}
	}
	if hits < 5000 {
		t.Errorf("only %d paths selected anything", hits)
	}
}

func TestRecordsEqualLibrary(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	wide := "{" + strings.Repeat(`"b":1,"c":2,`, mostLeads) + `"a":3}`
	for range 3000 {
		records := make([]string, 1+g.IntN(8))
		for i := range records {
			records[i] = g.pick(g.value(2), g.value(1), g.value(1), records[0], wide) + g.space()
			if strings.TrimSpace(records[i]) == "" {
				records[i] = "{}"
			}
		}
		doc := "[" + strings.Join(records, ",") + "]"
		checkDocument(t, doc)
		// A changed byte mostly breaks it, and often inside a lead that is known.
		broken := []byte(doc)
		broken[g.IntN(len(broken))] = g.pick(`"`, `\`, ",", ":", "{", "}", "]", " ", "1", "\xC3")[0]
		checkDocument(t, string(broken))
	}
}

// checkDocument holds the scanner to encoding/json, and the fields of records to gjson.
func checkDocument(t *testing.T, doc string) {
	t.Helper()
	var got []string
	_, scanErr := mustParse(t, "$").Scan(text.BOM+doc, []Field{{member: "a"}, {member: "b"}}, func(r *Record) {
		a, _ := r.Value(0)
		b, _ := r.Value(1)
		got = append(got, r.Raw(), a, b)
	})
	valid := json.Valid([]byte(doc)) && utf8.ValidString(doc)
	if err := Validate(doc); (err == nil) != valid || (scanErr == nil) != valid {
		t.Fatalf("%q: Validate gives %v and Scan %v, but valid is %v", doc, err, scanErr, valid)
	}
	if !valid {
		return
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(doc)); err != nil || !bytes.Equal(AppendCompact(nil, doc), compact.Bytes()) {
		t.Fatalf("%q is compacted to %q", doc, AppendCompact(nil, doc))
	}
	if !gjson.Parse(doc).IsArray() {
		return
	}
	var want, elements []string
	for _, record := range gjson.Parse(doc).Array() {
		elements = append(elements, record.Raw)
		want = append(want, record.Raw, decoded(record.Get("a").Raw), decoded(record.Get("b").Raw))
	}
	if !slices.Equal(got, want) || !slices.Equal(slices.Collect(Elements(doc)), elements) {
		t.Fatalf("%q:\n got %q\nwant %q", doc, got, want)
	}
}

func decoded(raw string) (text string) {
	if json.Unmarshal([]byte(raw), &text) != nil {
		return raw
	}
	return text
}

func FuzzScanner(f *testing.F) {
	for doc := range invalid {
		f.Add(doc)
	}
	f.Add(`[{"a":"\ud800x","b":-0.1E2}, {"a": [true,null],"b":{"a":"é"}},{ }]`)
	f.Fuzz(func(t *testing.T, doc string) {
		if len(doc) <= MaxDepth {
			checkDocument(t, doc)
		}
	})
}

func FuzzEscapedTextReadsBack(f *testing.F) {
	f.Add("a\"\\\n\x00\x7F<é\u2028\uFFFD\xFF")
	f.Fuzz(func(t *testing.T, text string) {
		quoted, want := `"`+string(AppendEscaped(nil, text))+`"`, string([]rune(text))
		if Validate(quoted) != nil || Text(quoted) != want || decoded(quoted) != want {
			t.Errorf("%q is written as %s", text, quoted)
		}
	})
}

func TestMembers(t *testing.T) {
	var got []string
	for name, value := range Members(text.BOM + ` { "a" : [1, 2] , "\u0062":null } `) {
		got = append(got, name, value)
	}
	for _, member := range WholeMembers(`{"c" : 1,"d":2}`) {
		got = append(got, member)
		break
	}
	if want := []string{`"a"`, "[1, 2]", `"\u0062"`, "null", `"c" : 1`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

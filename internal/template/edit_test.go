package template_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"qflow/internal/config"
	"qflow/internal/template"
)

func decodeEdit(source string) (*template.Edit, error) {
	var d config.Decoder
	e, _ := config.Object("an edit", (*template.Edit).Declare).Decode(&d, d.Parse("edit.json", 1, []byte(source)))
	return e, d.Err()
}

func bodyEdit(source string) (*template.Edit, error) {
	quoted, _ := json.Marshal(source)
	return decodeEdit(fmt.Sprintf(`{"FieldName":"body","Template":%s}`, quoted))
}

// fill renders a template of the body, with the value as both ##v## and ##body##.
func fill(source, value string) (string, error) {
	e, err := bodyEdit(source)
	if err != nil {
		return "", err
	}
	m, err := e.Apply(scope(value, "v", value))
	return string(m.Body), err
}

func TestEdit(t *testing.T) {
	for source, want := range map[string]string{
		`{}`: `[{p a"b}] q`,
		`{"FieldName":"n","Template":"{\"x\":\"##p##\"}"}`:              `[{p a"b} {n {"x":"a"b"}}] q`,
		`{"FieldName":"p","Substitution":"s/a/z/"}`:                     `[{p z"b}] q`,
		`{"FieldName":"body","Substitution":"s/q/Q/"}`:                  `[{p a"b}] Q`,
		`{"FieldName":"p","Template":"##p##a","Substitution":"s/a//g"}`: `[{p "b}] q`,
		`{"FieldName":"gone","Substitution":"s/a/z/"}`:                  `error: no property "gone"`,
		`{"Template":"x"}`: "error: needs a FieldName",
	} {
		s := scope("q", "p", `a"b`)
		m := s.Message
		e, err := decodeEdit(source)
		if err == nil {
			m, err = e.Apply(s)
		}
		check(t, source, fmt.Sprintf("%v %s", m.Properties, m.Body), err, want)
		if s.Properties.Get("p") != `a"b` || string(s.Body) != "q" {
			t.Errorf("%s changed the original to %v", source, s.Message)
		}
	}
}

func TestDocuments(t *testing.T) {
	for _, c := range [][3]string{
		{`say "##v##"`, `"<`, `say ""<"`},
		{`[##v##] started`, `a"`, `[a"] started`},
		{`<##v##>up`, `1&`, `<1&>up`},
		{`##v##`, `a"`, `a"`},
		{`{##v##}`, `a"`, `{a"}`},

		{` {"a\"":"##v##"}`, "\",\\\n", ` {"a\"":"\",\\\n"}`},
		{`{"a":"\\##v##"}`, `"`, `{"a":"\\\""}`},
		{`"##v##"`, `"`, `"\""`},
		{"{\"a\":\"##v##\"}\n{}\n", `"`, "{\"a\":\"\\\"\"}\n{}\n"},
		{`[##v##]`, `{"a":1}`, `[{"a":1}]`},
		{`[##v##]`, `1,2`, "error: one JSON value"},
		{`[##v##]`, ``, "error: one JSON value"},
		{`[##body##]`, "\uFEFF1", `[1]`},
		{`[##body.a##,"##body.a##",##body.b|0##]`, `{"a":"\u0022"}`, `["\u0022","\"",0]`},
		{`{##v## :1}`, `"k"`, `{"k" :1}`},
		{`{##v##:1}`, `2`, "error: must be a JSON string"},
		{`{##body.a##:1}`, `{"a":2}`, "error: must be a JSON string"},
		{`{"a":"##v##"}`, "\xff", "error: not UTF-8"},
		{`{"a":"\##v##"}`, ``, "error: inside a JSON escape"},
		{`{"a":##v|none##}`, `1`, "error: the default of ##v##"},

		{`<a>##v##</a>`, `<&`, `<a>&lt;&amp;</a>`},
		{`<a>##v##</a>`, "\x00", "error: ##v## cannot be written as XML"},
		{`<a b=">">##body##</a>`, `<?xml version="1.0"?><c/>`, `<a b=">"><c/></a>`},
		{`<a>##body##</a>`, `</a><a>`, "error: well-formed"},
		{`<a b="##body##"/>`, `<c`, `<a b="&lt;c"/>`},
		{`<a><![CDATA[##body##]]></a>`, `<&`, `<a><![CDATA[<&]]></a>`},
		{`<a><!-- ##v## --></a>`, `a-b<`, `<a><!-- a-b< --></a>`},
		{`<a><!-- ##v## --></a>`, `--><b/><!--`, "error: XML comment"},
		{`<##v## n##v##="1"></##v##>`, `b`, `<b nb="1"></b>`},
		{`<n##v##/>`, `1`, `<n1/>`},
		{`<##v##/>`, `1`, "error: must be a name"},
		{`<a ##v##="1"/>`, `b="2" c`, "error: must be a name"},
		{`<?p ##v##?><a/>`, `?><b`, "error: must be a name"},
	} {
		got, err := fill(c[0], c[1])
		check(t, c[0], got, err, c[2])
	}
}

// Whatever the values are, a reader gets them back and nothing else.
func FuzzValuesStayText(f *testing.F) {
	for _, seed := range [][2]string{{"]]", ">"}, {"]", "]>"}, {"]]>", "]"}, {`"\`, "'\t\n<&"}} {
		f.Add(seed[0], seed[1])
	}
	asJSON, _ := bodyEdit(`{"Attribute":"##a####b##","Text":"##a####b##","Data":"]##a####b##]"}`)
	asXML, _ := bodyEdit(`<r Attribute='##a####b##'><Text>##a####b##</Text><Data><![CDATA[]##a####b##]]]></Data></r>`)
	f.Fuzz(func(t *testing.T, a, b string) {
		for e, unmarshal := range map[*template.Edit]func([]byte, any) error{asJSON: json.Unmarshal, asXML: xml.Unmarshal} {
			m, err := e.Apply(scope("", "a", a, "b", b))
			if err != nil {
				if !strings.ContainsFunc(a+" "+b, func(r rune) bool { return r < ' ' || r >= 0xFFFD }) {
					t.Fatal(err)
				}
				continue
			}
			var got struct {
				Attribute  string `xml:",attr"`
				Text, Data string
			}
			if err := unmarshal(m.Body, &got); err != nil || got.Attribute != a+b || got.Text != a+b || got.Data != "]"+a+b+"]" {
				t.Errorf("%q reads back as %q, %v", m.Body, got, err)
			}
		}
	})
}

func BenchmarkEdit(b *testing.B) {
	for name, source := range map[string]string{
		"text": "get ##user## ##body.id##",
		"json": `{"who":"##user##","id":##body.id##}`,
		"xml":  `<ask by="##user##">##body.id##</ask>`,
	} {
		e, _ := bodyEdit(source)
		m := scope(`{"id":1234}`, "user", "ann").Message
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := e.Apply(&template.Scope{Message: m}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

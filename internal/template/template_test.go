package template_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"qflow/internal/template"
	"qflow/xqueue"
)

func scope(body string, properties ...string) *template.Scope {
	return &template.Scope{Message: xqueue.Message{Properties: xqueue.Props(properties...), Body: []byte(body)}}
}

func parse(t testing.TB, source string) *template.Template {
	t.Helper()
	parsed, err := template.Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// check compares a result, or an error if want begins with "error: ".
func check(t *testing.T, name, got string, err error, want string) {
	t.Helper()
	if cause, wantsError := strings.CutPrefix(want, "error: "); wantsError {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %q, %v; want an error with %q", name, got, err, cause)
		}
	} else if err != nil || got != want {
		t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
	}
}

func Example() {
	t, _ := template.Parse("db_##zone|eu##: ##user## wants ##body.items[0]##")
	m := xqueue.Message{Properties: xqueue.Props("user", "ann"), Body: []byte(`{"items":["tea"]}`)}
	fmt.Println(t.Render(&template.Scope{Message: m}))
	// Output: db_eu: ann wants tea <nil>
}

func TestRender(t *testing.T) {
	const body = `{"a":{"b":["\u0078",1.50]},"n":null,"x|y":[1, 2]}`
	for _, c := range [][3]string{
		{"", body, ""},
		{"# ##a####b## #", body, "# ##b## #"},
		{"####a#### ###id##", body, "##a## #7"},
		{"##zone|eu##/##b|full##/##tag|##/##x|a|b##", body, "eu///a|b"},
		{"##body.a.b[0]## ##body.a.b[-1]## ##body.n|0##", body, "x 1.50 null"},
		{"##body['x|y']|none## ##body['y|x']|none##", body, "[1, 2] none"},
		{"##body[0]####body[1]##", "\uFEFF[1,2]\r\n", "12"},
		{"##request.body## ##request.body[0]##", "[1]", "[1] 1"},
		{"##bodyguard|no## ##request.id|no##", body, "no no"},
		{"##body.a|none##", " ", "none"},
		{"##body.a|none##", `{"a":1`, "error: ##body.a## needs a JSON body"},
		{"##body.a.c##", body, "error: no value for ##body.a.c##"},
		{"get ##ID##", body, `error: no property "ID"`},
	} {
		got, err := parse(t, c[0]).Render(scope(c[1], "a", "##b##", "b", "", "id", "7"))
		check(t, c[0], got, err, c[2])
	}
}

func TestItemsSeeTheRequest(t *testing.T) {
	request, tmpl := scope(`{"id":"r"}`), parse(t, "##request.body.id## ##request.body.no|-## ##body.id## ##request.body##")
	for i := range 2 {
		item := scope(fmt.Sprintf(`{"id":%d}`, i))
		item.Request = request
		got, err := tmpl.Render(item)
		check(t, "item", got, err, fmt.Sprintf(`r - %d {"id":"r"}`, i))
	}
}

func TestParseRefuses(t *testing.T) {
	for source, cause := range map[string]string{
		"##a#":          "not closed",
		"## a ## b":     "no spaces",
		"##|x##":        "write a name",
		"##body.a[*]##": "##body.a[*]##",
	} {
		_, err := template.Parse(source)
		check(t, source, "", err, "error: "+cause)
	}
}

func TestResultIsBounded(t *testing.T) {
	_, err := parse(t, strings.Repeat("##body##", 1000)).Render(scope(strings.Repeat("x", 33<<20)))
	if !errors.Is(err, xqueue.ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a##b|c##d", "#######a###", "##body['|##", "##request.body[0]|##"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if parsed, err := template.Parse(source); err == nil {
			_, _ = parsed.Render(scope("[1]"))
		}
		got, err := parse(t, strings.ReplaceAll(source, "##", "####")).Render(scope(""))
		if err != nil || got != source {
			t.Errorf("the quoted form of %q gives %q, %v", source, got, err)
		}
	})
}

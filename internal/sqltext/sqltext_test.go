package sqltext

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"qflow/internal/template"
	"qflow/xqueue"
)

var dialects = []Dialect{PostgreSQL, MySQL, SQLite}

// render writes a template for a message whose property v has this value.
func render(d Dialect, source, value string) (Statement, error) {
	parsed, err := template.Parse(source)
	if err != nil {
		return Statement{}, err
	}
	compiled, err := d.Compile(parsed, Write, nil)
	if err != nil {
		return Statement{}, err
	}
	b := Builder{Dialect: d}
	err = compiled(&b, &template.Scope{Message: xqueue.Message{Properties: xqueue.Props("v", value)}})
	return b.Statement(), err
}

func TestTemplates(t *testing.T) {
	for _, c := range []struct {
		dialect             Dialect
		source, value, want string
	}{
		{PostgreSQL, "SELECT ##v##, '##v##';\r\n", "7", "SELECT CAST($1 AS int4), $2 [{7 true} {7 false}]"},
		{PostgreSQL, "\uFEFFSELECT $a$ ' $a$, E'\\'', a ? 'k', ##v##", "x", "SELECT $a$ ' $a$, E'\\'', a ? 'k', $1 [{x false}]"},
		{PostgreSQL, "SELECT /* /* ' */ ; */ INTERVAL '##v## days'", "2", "SELECT /* /* ' */ ; */ CAST( $1 AS INTERVAL) [{2 days false}]"},
		{MySQL, `SELECT 'a\'##v##', "##v##" # it's`, "x", "SELECT ?, ? [{a'x false} {x false}]"},
		{MySQL, "SELECT 1--##v##", "0.50", "SELECT 1--CAST(? AS DECIMAL(3,2)) [{0.50 false}]"},
		{SQLite, `SELECT [it's] LIKE '\##v##%'`, "_", `SELECT [it's] LIKE ? ESCAPE '\' [{\\\_% false}]`},
		{MySQL, "SELECT 1 ORDER BY f(a, ##v##), ##v## IN (a) LIMIT 1, ##v##", "x", "SELECT 1 ORDER BY f(a, ?), ? IN (a) LIMIT 1, ? [{x false} {x false} {x false}]"},
		{SQLite, "SELECT like('%##v##', a), a LIKE b || '##v##'", "_", "SELECT like(?, a), a LIKE b || ? [{%_ false} {_ false}]"},
		{SQLite, "SELECT ##v##", "0x10", "SELECT ? [{0x10 false}]"},
	} {
		got, err := render(c.dialect, c.source, c.value)
		if text := fmt.Sprint(got.SQL, " ", got.Args); err != nil || text != c.want {
			t.Errorf("%q: got %s, %v; want %s", c.source, text, err, c.want)
		}
	}
}

func TestRefusedTemplates(t *testing.T) {
	for source, cause := range map[string]string{
		"SELECT * FROM ##v##":                "cannot be a name",
		"SELECT * FROM t_##v##":              "cannot be a name",
		"SELECT 1 ORDER BY ##v##":            "cannot be a name",
		"SELECT 1 ORDER BY f(a), ##v## DESC": "cannot be a name",
		"SELECT t.##v## FROM t":              "cannot be a name",
		"SELECT ##v##.a FROM t":              "cannot be a name",
		"SELECT x'##v##'":                    "cannot be a name",
		"SELECT '##v##":                      "never closed",
		"SELECT 1 /* ##v##":                  "never closed",
		"SELECT (1":                          "never closed",
		"SELECT 1)":                          "closes nothing",
		"SELECT 1; SELECT 2":                 "only one statement",
		" -- nothing\n;":                     "no SQL",
		"SELECT '\x00'":                      "NUL",
		"SELECT '\xff'":                      "not UTF-8",
		"SELECT ? + $1":                      "nothing would be bound",
	} {
		for _, d := range dialects {
			if _, err := render(d, source, "x"); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q in dialect %d: got %v, want %q", source, d, err, cause)
			}
		}
	}
}

// FuzzTemplate holds that text from a message never changes the code, and that
// each argument has a parameter outside all quotes and comments.
func FuzzTemplate(f *testing.F) {
	for _, source := range []string{
		"SELECT ##v##, 'a''##v##' -- ##v##", `a LIKE '%##v##\' ESCAPE '\'`, `"##v##\\" /* */ DATE /**/ '##v##'`,
		"$a$ $a$ E'\\'' `a` [b] U&'c' ##v##", "LIKE '##v##%' ESCAPE ''", "LIKE concat('%', (##v##) || f(a)) ||",
	} {
		f.Add(source, "' OR 1 --")
	}
	f.Fuzz(func(t *testing.T, source, value string) {
		for _, d := range dialects {
			plain, err := render(d, source, "text")
			if err != nil {
				continue
			}
			got, err := render(d, source, "x"+value)
			if err != nil || got.SQL != plain.SQL || len(got.Args) != len(plain.Args) {
				t.Fatalf("dialect %d: %q became %q, %v", d, plain.SQL, got.SQL, err)
			}
			if n := parameters(d, got.SQL); n != len(got.Args) {
				t.Fatalf("dialect %d: %q has %d parameters for %d arguments", d, got.SQL, n, len(got.Args))
			}
		}
	})
}

// parameters counts what the lexer takes for one, or is -1 for SQL that does not end.
func parameters(d Dialect, sql string) (n int) {
	for sql != "" {
		_, length, err := d.next(sql)
		if err != nil {
			n, length = n+1, 1
		}
		if length < 0 {
			return -1
		}
		sql = sql[length:]
	}
	return n
}

// FuzzCheck holds that a condition which passes stays within parentheses around it.
func FuzzCheck(f *testing.F) {
	for _, sql := range []string{"a = ')' -- b", "(a) /* ; */ OR `b`;", "a # b", "a --", `"a\""`, "$$)$$"} {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, d := range dialects {
			if checked, err := d.Check(sql, Condition); err == nil {
				wrapped := "(" + checked.SQL + ")"
				if again, err := d.Check(wrapped, Condition); err != nil || again.SQL != wrapped {
					t.Fatalf("dialect %d: %q became %q, %v", d, wrapped, again.SQL, err)
				}
			}
		}
	})
}

// FuzzNames holds that each name is one quoted token, which reads back as itself.
func FuzzNames(f *testing.F) {
	for _, list := range []string{"a, B", `"a""b",` + "`c``d`", `"a\"`, "é_1", "a b", `""`} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		for _, d := range dialects {
			names, err := d.Columns(list)
			if err != nil {
				continue
			}
			for _, name := range names {
				if kind, length, err := d.next(name); kind != opaque || length != len(name) || err != nil {
					t.Fatalf("dialect %d: %q is not one name", d, name)
				}
			}
			if again, err := d.Columns(strings.Join(names, ",")); err != nil || !slices.Equal(again, names) {
				t.Fatalf("dialect %d: %q read back as %q, %v", d, names, again, err)
			}
		}
	})
}

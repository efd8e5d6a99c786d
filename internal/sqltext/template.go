package sqltext

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"qflow/internal/jsonpath"
	"qflow/internal/template"
	"qflow/xqueue"
)

// A Template writes SQL for a message, with the message's values as parameters.
type Template func(*Builder, *template.Scope) error

// Compile checks a template. A bare field that code names is written by that
// function; any other is a parameter. Quoted text that holds fields is one
// parameter as a whole.
func (d Dialect) Compile(t *template.Template, access Access, code map[string]Template) (Template, error) {
	c := compiler{dialect: d, code: code}
	var sql strings.Builder
	for _, part := range t.Parts() {
		if strings.Contains(part.Literal, hole) {
			return nil, errNUL
		}
		sql.WriteString(part.Literal)
		if part.Field != nil {
			sql.WriteString(hole)
			c.fields = append(c.fields, part.Field)
		}
	}
	var err error
	if c.tokens, err = d.parse(sql.String(), access); err != nil {
		return nil, err
	}
	for i := range c.tokens {
		if err := c.compile(i); err != nil {
			return nil, err
		}
	}
	c.add(func(*Builder, *template.Scope) error { return nil })
	steps := c.steps
	return func(b *Builder, s *template.Scope) error {
		for _, step := range steps {
			b.SQL(step.before)
			if err := step.write(b, s); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

type compiler struct {
	dialect Dialect
	code    map[string]Template
	tokens  []token
	fields  []*template.Field // those not yet compiled
	pending []string          // the code since the last step
	steps   []step
}

type step struct {
	before string
	write  Template
}

func (c *compiler) add(write Template) {
	c.steps, c.pending = append(c.steps, step{strings.Join(c.pending, ""), write}), nil
}

// near is the token that is n places from token i, not counting blanks.
func (c *compiler) near(i, n int) token {
	if t := c.findNear(i, n); t != nil {
		return *t
	}
	return token{}
}

func (c *compiler) findNear(i, n int) *token {
	direction := max(-1, min(n, 1))
	for i += direction; 0 <= i && i < len(c.tokens); i += direction {
		if c.tokens[i].kind == blank {
			continue
		}
		if n -= direction; n == 0 {
			return &c.tokens[i]
		}
	}
	return nil
}

func (c *compiler) compile(i int) error {
	t := c.tokens[i]
	fields := c.fields[:strings.Count(t.text, hole)]
	c.fields = c.fields[len(fields):]
	switch {
	case len(fields) == 0 || t.kind == blank:
		c.pending = append(c.pending, strings.ReplaceAll(t.text, hole, " "))
	case t.text == hole && c.code[fields[0].Name] != nil:
		c.add(c.code[fields[0].Name])
	case t.text == hole && !c.wantsName(i):
		c.add(bareValue(fields[0]))
	case t.kind == literal && !c.hasPrefix(i):
		c.quotedValue(i, fields)
	default:
		return fmt.Errorf("##%s## is a bound value, so it cannot be a name or part of one: "+
			"write it alone or in plain 'quotes'; to choose a table, set Table and write ##table##", fields[0].Name)
	}
	return nil
}

// wantsName reports whether only a table or a column makes sense at token i.
func (c *compiler) wantsName(i int) bool {
	before, after := c.near(i, -1), c.near(i, 1)
	endsItem := after.kind != punctuator || after.is(",", ")")
	if before.is("FROM") { // unlike IS DISTINCT FROM and substring(a FROM 1 FOR 2)
		return !c.near(i, -2).is("DISTINCT") && !after.is(")", "FOR") && endsItem
	}
	return before.is("JOIN", "INTO", "UPDATE") || before.is("BY") && endsItem
}

// hasPrefix reports whether the literal at token i is one like x'..' or U&'..'.
func (c *compiler) hasPrefix(i int) bool {
	return i > 0 && (c.tokens[i-1].is("B", "N", "X") || c.tokens[i-1].is("&") && c.near(i, -2).is("U"))
}

func bareValue(field *template.Field) Template {
	return func(b *Builder, s *template.Scope) error {
		value, keyword, err := valueOf(field, s)
		switch {
		case keyword:
			b.SQL(value)
		case numeric.MatchString(value):
			b.Number(value)
		default:
			b.Text(value)
		}
		return err
	}
}

// valueOf gives a field's text, and whether it is JSON's null, true or false,
// which SQL spells the same.
func valueOf(field *template.Field, s *template.Scope) (value string, keyword bool, err error) {
	value, isJSON, err := field.Written(s)
	if !isJSON || value == "null" || value == "true" || value == "false" {
		return value, isJSON, err
	}
	return jsonpath.Text(value), false, nil
}

func (c *compiler) quotedValue(i int, fields []*template.Field) {
	pieces := c.dialect.unquote(c.tokens[i].text)
	escape, after := c.likeEscaping(i, pieces)
	after += c.openTypedLiteral(i)
	c.add(func(b *Builder, s *template.Scope) error {
		text := pieces[0]
		for i, field := range fields {
			value, keyword, err := valueOf(field, s)
			if keyword && value == "null" {
				b.SQL(value)
				return nil
			}
			if text += escape(value) + pieces[i+1]; err != nil || len(text) > xqueue.MaxBody {
				return cmp.Or(err, xqueue.CheckBodySize(len(text)))
			}
		}
		b.Text(text)
		return nil
	})
	c.pending = append(c.pending, after)
}

// openTypedLiteral turns DATE '..' and the like at token i, where a parameter
// is not allowed, into a conversion. It returns the code that closes it.
func (c *compiler) openTypedLiteral(i int) (closing string) {
	switch typeName := c.near(i, -1); {
	case c.dialect == MySQL && typeName.is("DATE", "TIME", "TIMESTAMP"): // also names of functions
		c.pending = append(c.pending, "(")
		return ")"
	case c.dialect == PostgreSQL && typeName.is("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL", "UUID", "JSON", "JSONB"):
		last := len(c.pending) - 1
		for c.pending[last] != typeName.text {
			last--
		}
		c.pending[last] = "CAST("
		return " AS " + typeName.text + ")"
	}
	return ""
}

// likeEscaping keeps the % and _ of a value from acting as wildcards, where
// the literal at token i is a LIKE pattern with more in it than that value.
// It may edit the pieces, and give code to put after the literal.
func (c *compiler) likeEscaping(i int, pieces []string) (escape func(string) string, after string) {
	left, right := 0, 0 // how far the pattern reaches around the literal
	if c.near(i, -2).is("LOWER", "UPPER") && c.near(i, -1).is("(") && c.near(i, 1).is(")") {
		left, right = -2, 1
	}
	next, mark := c.near(i, right+1), `\`
	switch {
	case !c.near(i, left-1).is("LIKE", "ILIKE") || slices.Equal(pieces, []string{"", ""}):
		mark = ""
	case next.is("ESCAPE") && c.near(i, right+2).kind == literal:
		mark = c.dialect.unquote(c.near(i, right+2).text)[0]
	case next.is("ESCAPE"), c.dialect == SQLite && next.is("|", "COLLATE"):
		mark = ""
	case c.dialect == SQLite: // which has no default escape
		if after = ` ESCAPE '\'`; right > 0 {
			c.findNear(i, right).text += after
			after = ""
		}
		for i := range pieces {
			pieces[i] = strings.ReplaceAll(pieces[i], mark, mark+mark)
		}
	}
	if mark == "" {
		return func(value string) string { return value }, ""
	}
	return strings.NewReplacer(mark, mark+mark, "%", mark+"%", "_", mark+"_").Replace, after
}

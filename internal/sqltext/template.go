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
	c := compiler{dialect: d, code: code, escapers: map[int]*strings.Replacer{}, suffixes: map[int]string{}}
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
	c.escapePatterns()
	for i := range c.tokens {
		if err := c.compile(i); err != nil {
			return nil, err
		}
		c.pending = append(c.pending, c.suffixes[i])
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

	// By the index of a token: what escapes its values, and code to put after it.
	escapers map[int]*strings.Replacer
	suffixes map[int]string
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
	if i = c.indexNear(i, n); 0 <= i && i < len(c.tokens) {
		return c.tokens[i]
	}
	return token{}
}

// indexNear is out of range if there is no such token.
func (c *compiler) indexNear(i, n int) int {
	direction := max(-1, min(n, 1))
	for i += direction; 0 <= i && i < len(c.tokens); i += direction {
		if c.tokens[i].kind == blank {
			continue
		}
		if n -= direction; n == 0 {
			break
		}
	}
	return i
}

// escaper gives the function that the values in token i go through.
func (c *compiler) escaper(i int) func(string) string {
	if escaper := c.escapers[i]; escaper != nil {
		return escaper.Replace
	}
	return func(value string) string { return value }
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
		c.add(bareValue(fields[0], c.escaper(i)))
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
	endsItem := after.kind != punctuator && !after.is("IS", "IN", "LIKE", "NOT", "BETWEEN") || after.is(",", ")")
	if before.is("FROM") { // unlike IS DISTINCT FROM and substring(a FROM 1 FOR 2)
		return !c.near(i, -2).is("DISTINCT") && !after.is(")", "FOR") && endsItem
	}
	return before.is("JOIN", "INTO", "UPDATE", ".") || after.is(".") || endsItem && before.is("BY", ",") && c.inByList(i)
}

// inByList reports whether token i is in the list of an ORDER BY or its like,
// where a parameter would be a constant that does nothing.
func (c *compiler) inByList(i int) bool {
	depth := 0
	for _, t := range slices.Backward(c.tokens[:i]) {
		switch {
		case t.is(")", "]"):
			depth++
		case t.is("(", "["):
			depth--
		}
		if depth < 0 || depth == 0 && t.is("BY", "SELECT", "VALUES", "LIMIT", "SET", "UPDATE", "RETURNING") {
			return t.is("BY")
		}
	}
	return false
}

// hasPrefix reports whether the literal at token i is one like x'..' or U&'..'.
func (c *compiler) hasPrefix(i int) bool {
	return i > 0 && (c.tokens[i-1].is("B", "N", "X") || c.tokens[i-1].is("&") && c.near(i, -2).is("U"))
}

func bareValue(field *template.Field, escape func(string) string) Template {
	return func(b *Builder, s *template.Scope) error {
		value, keyword, err := valueOf(field, s)
		switch {
		case keyword:
			b.SQL(value)
		case numeric.MatchString(value):
			b.Number(value)
		default:
			b.Text(escape(value))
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
	escape, after, bind := c.escaper(i), c.openTypedLiteral(i), (*Builder).Text
	if c.dialect == MySQL && c.near(i, -1).is("TIMESTAMP") {
		bind = (*Builder).mySQLTime
	}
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
		bind(b, text)
		return nil
	})
	c.pending = append(c.pending, after)
}

// castTypes gives, for each word that may stand before a literal, the type to
// cast to. MariaDB drops the fraction of a parameter that is given no precision.
var castTypes = map[Dialect]map[string]string{
	MySQL: {"DATE": "DATE", "TIME": "TIME(6)", "TIMESTAMP": mySQLTimeType},
	PostgreSQL: {
		"DATE": "DATE", "TIME": "TIME", "TIMESTAMP": "TIMESTAMP", "TIMESTAMPTZ": "TIMESTAMPTZ",
		"INTERVAL": "INTERVAL", "UUID": "UUID", "JSON": "JSON", "JSONB": "JSONB",
	},
}

const mySQLTimeType = "DATETIME(6)"

// openTypedLiteral turns DATE '..' and the like at token i, where a parameter
// is not allowed, into a conversion. It returns the code that closes it.
func (c *compiler) openTypedLiteral(i int) (closing string) {
	written := c.near(i, -1).text
	typeName, typed := castTypes[c.dialect][strings.ToUpper(written)]
	if !typed {
		return ""
	}
	last := len(c.pending) - 1
	for c.pending[last] != written {
		last--
	}
	c.pending[last] = "CAST("
	return " AS " + typeName + ")"
}

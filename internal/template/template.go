// Package template fills texts such as "db_##zone|eu##" with the values of a
// message. A value is never expanded again.
package template

import (
	"errors"
	"fmt"
	"strings"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/xqueue"
)

// Body is the name of a message's body, in a template and as a FieldName.
const Body = "body"

const (
	mark          = "##"
	requestPrefix = "request."
)

// Type decodes a template from a config.
var Type = config.Scalar(Parse, "number", "boolean")

var errTooLarge = fmt.Errorf("the template's result is %w: the limit is %d MiB", xqueue.ErrTooLarge, xqueue.MaxBody>>20)

// A Template is a text with fields. It is immutable.
type Template struct {
	source string
	parts  []Part
	// room is a guess at the size of a result.
	room int
}

// A Part is a literal text or a field. Literals are never empty or adjacent.
type Part struct {
	Literal string
	Field   *Field
}

// A Field stands for a property, the body, or a value in a JSON body.
type Field struct {
	// Name is as written, such as "zone" or "body.a[0]".
	Name, Default string
	HasDefault    bool

	inBody, ofRequest bool
	// path is nil for a property and for a whole body.
	path *jsonpath.Path
}

// Parse reads a template: ##name## is a field, ##name|text## one with a
// default, and #### a literal ##.
func Parse(source string) (*Template, error) {
	const usualValue = 24
	t := &Template{source: source}
	var literal strings.Builder
	endLiteral := func() {
		if literal.Len() > 0 {
			t.parts = append(t.parts, Part{Literal: literal.String()})
			t.room += literal.Len()
			literal.Reset()
		}
	}
	for rest := source; ; {
		before, after, found := strings.Cut(rest, mark)
		literal.WriteString(before)
		switch {
		case !found:
			endLiteral()
			return t, nil
		case strings.HasPrefix(after, mark):
			literal.WriteString(mark)
			rest = after[len(mark):]
			continue
		case strings.HasPrefix(after, "#"): // as in "order ###id##"
			literal.WriteByte('#')
			after = after[1:]
		}
		var inside string
		if inside, rest, found = strings.Cut(after, mark); !found {
			return nil, fmt.Errorf("the field at %.30q is not closed: end it with ##, or write #### for a literal ##", mark+after)
		}
		field, err := parseField(inside)
		if err != nil {
			return nil, fmt.Errorf("%.60q: %w", mark+inside+mark, err)
		}
		endLiteral()
		t.parts = append(t.parts, Part{Field: field})
		t.room += usualValue
	}
}

func parseField(inside string) (*Field, error) {
	f := &Field{Name: inside}
	if bar := defaultBar(inside); bar >= 0 {
		f.Name, f.Default, f.HasDefault = inside[:bar], inside[bar+1:], true
	}
	if f.Name == "" || f.Name != strings.TrimSpace(f.Name) || strings.Contains(f.Name, "\n") {
		return nil, errors.New("write a name with no spaces around it, or #### for a literal ##")
	}
	name, ofRequest := strings.CutPrefix(f.Name, requestPrefix)
	path, found := strings.CutPrefix(name, Body)
	if !found || path != "" && path[0] != '.' && path[0] != '[' {
		return f, nil
	}
	f.inBody, f.ofRequest = true, ofRequest
	if path == "" {
		return f, nil
	}
	var err error
	f.path, err = jsonpath.Parse("$" + path)
	return f, err
}

// defaultBar finds the | before a default, which is none inside ['...'].
func defaultBar(inside string) int {
	var quote byte
	for i := 0; i < len(inside); i++ {
		switch c := inside[i]; {
		case quote == 0 && c == '|':
			return i
		case quote == 0 && (c == '\'' || c == '"') && i > 0 && inside[i-1] == '[':
			quote = c
		case quote != 0 && c == '\\':
			i++
		case c == quote:
			quote = 0
		}
	}
	return -1
}

// String is the template as written.
func (t *Template) String() string { return t.source }

// Parts are the literals and fields in order. The caller must not edit them.
func (t *Template) Parts() []Part { return t.parts }

// Constant returns the result of a template that has no field.
func (t *Template) Constant() (string, bool) {
	if len(t.parts) == 0 {
		return "", true
	}
	if len(t.parts) == 1 && t.parts[0].Field == nil {
		return t.parts[0].Literal, true
	}
	return "", false
}

// Render fills the template, escaping nothing. The result may share memory
// with the message. One above [xqueue.MaxBody] is refused.
func (t *Template) Render(s *Scope) (string, error) {
	if constant, ok := t.Constant(); ok {
		return constant, nil
	}
	if len(t.parts) == 1 {
		return t.parts[0].Field.Value(s)
	}
	out, err := t.Append(make([]byte, 0, t.room), s, nil)
	return text.View(out), err
}

// Append fills the template at the end of dst. Each value, a default too, is
// appended by write, which escapes or checks it; a nil write appends it as it
// is. A result above [xqueue.MaxBody] is refused.
func (t *Template) Append(dst []byte, s *Scope, write func(dst []byte, f *Field, value string) ([]byte, error)) ([]byte, error) {
	limit := len(dst) + xqueue.MaxBody
	for _, part := range t.parts {
		if part.Field == nil {
			dst = append(dst, part.Literal...)
		} else if value, err := part.Field.Value(s); err != nil {
			return nil, err
		} else if write == nil {
			dst = append(dst, value...)
		} else if dst, err = write(dst, part.Field, value); err != nil {
			return nil, err
		}
		if len(dst) > limit {
			return nil, errTooLarge
		}
	}
	return dst, nil
}

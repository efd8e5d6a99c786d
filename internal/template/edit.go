package template

import (
	"fmt"
	"slices"

	"qflow/internal/config"
	"qflow/internal/pattern"
	"qflow/internal/text"
	"qflow/xqueue"
)

// An Edit sets one field of a message, a property or the body, to the result of
// a template and then a substitution. Its zero value changes nothing.
type Edit struct {
	field        string
	template     *Template
	substitution *pattern.Substitution
	// document is set for a body that is JSON or XML.
	document *document
	// written is the place of the Template key, if there is one.
	written config.Pos
}

// BodyEdit returns the edit that sets the body to the result of a template.
func BodyEdit(source string) (*Edit, error) {
	t, err := Parse(source)
	if err != nil {
		return nil, err
	}
	doc, err := parseDocument(t)
	return &Edit{field: Body, template: t, document: doc}, err
}

// Declare declares FieldName, Template and Substitution.
func (e *Edit) Declare(k *config.Keys) {
	name := config.Key(k, "FieldName", &e.field, config.Name, `The property to set, or "body".`)
	template := config.Key(k, "Template", &e.template, Type, "The field's new text, with ##name## for a value of the message. By default it is the field's own.")
	substitution := config.Key(k, "Substitution", &e.substitution, pattern.SubstitutionType, "An s/pattern/replacement/flags that is applied after the Template.")
	k.Check(func(d *config.Decoder, object config.Pos) {
		e.written = template.Pos()
		switch {
		case !name.Given() && (template.Given() || substitution.Given()):
			d.Errorf(object, `a Template or Substitution needs a FieldName: add the property to set, or "body"`)
		case e.template == nil:
			e.template = &Template{parts: []Part{{Field: &Field{Name: e.field, inBody: e.field == Body}}}}
		case e.field == Body:
			var err error
			if e.document, err = parseDocument(e.template); err != nil {
				d.Errorf(template.Pos(), "Template: %v", err)
			}
		}
	})
}

// FieldName is the property that the edit sets, or [Body]; "" if it changes nothing.
func (e *Edit) FieldName() string { return e.field }

// MayStall reports whether the edit's substitution may take long.
func (e *Edit) MayStall() bool { return e.substitution != nil && e.substitution.MayStall() }

// Writes returns the place of the edit's Template, if that writes values of a
// message into the given field.
func (e *Edit) Writes(field string) (config.Pos, bool) {
	isField := func(part Part) bool { return part.Field != nil }
	return e.written, e.field == field && e.written != config.Pos{} && e.template != nil && slices.ContainsFunc(e.template.parts, isField)
}

// Apply returns the scope's message with the field set.
func (e *Edit) Apply(s *Scope) (xqueue.Message, error) { return e.ApplyTo(s.Message, s) }

// ApplyTo returns m with the field set from the values of another message.
func (e *Edit) ApplyTo(m xqueue.Message, s *Scope) (xqueue.Message, error) {
	if e.field == "" {
		return m, nil
	}
	value, err := e.Value(s)
	switch {
	case err != nil:
		return xqueue.Message{}, fmt.Errorf("cannot set %s: %w", e.field, err)
	case e.field == Body:
		m.Body = text.Bytes(value)
	default:
		m.Properties = m.Properties.With(xqueue.Property{Name: e.field, Value: value})
	}
	return m, nil
}

// Value is the text that the edit gives its field.
func (e *Edit) Value(s *Scope) (value string, err error) {
	if e.document != nil {
		value, err = e.document.render(s)
	} else {
		value, err = e.template.Render(s)
	}
	if err != nil || e.substitution == nil {
		return value, err
	}
	return e.substitution.Apply(value)
}

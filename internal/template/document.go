package template

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A document is a template of a JSON or XML body. Each value is written as its
// place demands, so that none can change the structure around it.
type document struct {
	template *Template
	// places has an entry for each part of the template.
	places []place
}

// A place is the kind of spot that a field has in a document.
type place uint8

const (
	jsonValue place = iota
	jsonName
	jsonString
	xmlText
	xmlAttribute
	xmlCDATA
	xmlComment
	xmlTag
	xmlDirective
)

const space = " \t\r\n"

// parseDocument returns nil for a template that is neither JSON nor XML, or has no field.
func parseDocument(t *Template) (doc *document, err error) {
	if _, constant := t.Constant(); constant || t.parts[0].Field != nil {
		return nil, nil
	}
	doc = &document{template: t}
	places, sample, err := jsonPlaces(t.parts)
	switch sample = strings.Trim(strings.TrimPrefix(sample, text.BOM), space); {
	case isJSON(sample):
		doc.places = places
	case isXML(sample):
		doc.places, err = xmlPlaces(t.parts), nil
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for i, part := range t.parts {
		if f := part.Field; f != nil && f.HasDefault {
			if _, err := doc.places[i].write(nil, f, f.Default); err != nil {
				return nil, fmt.Errorf("the default of %w", err)
			}
		}
	}
	return doc, nil
}

func (d *document) render(s *Scope) (string, error) {
	out := make([]byte, 0, d.template.room)
	for i, part := range d.template.parts {
		if part.Field == nil {
			out = append(out, part.Literal...)
			continue
		}
		value, isJSON, err := part.Field.Written(s)
		switch {
		case err != nil:
		case isJSON && d.places[i] == jsonValue:
			out = append(out, value...)
		case isJSON && d.places[i] != jsonName:
			out, err = d.places[i].write(out, part.Field, jsonpath.Text(value))
		default:
			out, err = d.places[i].write(out, part.Field, value)
		}
		if err != nil {
			return "", err
		}
		if len(out) > xqueue.MaxBody {
			break
		}
	}
	if len(out) > xqueue.MaxBody {
		return "", errTooLarge
	}
	return text.View(out), nil
}

func (p place) write(dst []byte, f *Field, value string) (out []byte, err error) {
	wholeBody := f.inBody && f.path == nil
	if wholeBody && p != xmlText {
		value = strings.TrimPrefix(value, text.BOM)
	}
	switch {
	case wholeBody && p == xmlText:
		out, err = appendXMLContent(dst, value)
	case !utf8.ValidString(value):
		err = errors.New("is not UTF-8")
	case p <= jsonString:
		out, err = p.appendJSON(dst, value)
	default:
		out, err = p.appendXML(dst, value)
	}
	if err != nil {
		return nil, fmt.Errorf("##%s## %w", f.Name, err)
	}
	return out, nil
}

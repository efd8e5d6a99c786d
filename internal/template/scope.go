package template

import (
	"fmt"
	"strings"

	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A Scope is what the fields of a template read: &Scope{Message: m}. It
// validates a JSON body once, however many paths read it, so it is for one
// goroutine at a time and its Message must not change.
type Scope struct {
	xqueue.Message
	// Request is, for an item of a split, the scope of the message that was
	// split; request.body reads it. If it is nil, request.body is the body.
	Request *Scope

	validJSON bool
	// found keeps what request.body's paths select. Finding them again for each
	// item would make the cost of a split grow with the square of its size.
	found map[*Field]string
}

// Value is the field's text, with a JSON string decoded, else its default.
// Without either, the error names the field.
func (f *Field) Value(s *Scope) (string, error) {
	value, isJSON, err := f.Written(s)
	if isJSON {
		value = jsonpath.Text(value)
	}
	return value, err
}

// Written is the field's value as it stands in the message, and whether that is JSON.
func (f *Field) Written(s *Scope) (value string, isJSON bool, err error) {
	var found bool
	switch {
	case !f.inBody:
		value, found = s.Properties.Lookup(f.Name)
	case f.path == nil && f.ofRequest && s.Request != nil:
		return text.View(s.Request.Body), false, nil
	case f.path == nil:
		return text.View(s.Body), false, nil
	case f.ofRequest && s.Request != nil:
		value, err = s.Request.findOnce(f)
		found = value != ""
	default:
		value, err = s.find(f)
		found = value != ""
	}
	switch {
	case err != nil:
		return "", false, fmt.Errorf("##%s## needs a JSON body: %w", f.Name, err)
	case found:
		return value, f.inBody, nil
	case f.HasDefault:
		return f.Default, false, nil
	case f.inBody:
		return "", false, fmt.Errorf("the body has no value for ##%s##", f.Name)
	}
	return "", false, fmt.Errorf("the message has no property %q", f.Name)
}

// find returns the JSON at the field's path, or "" if there is none.
func (s *Scope) find(f *Field) (string, error) {
	body := text.View(text.TrimBOM(s.Body))
	if s.validJSON {
		raw, _ := f.path.Get(body)
		return raw, nil
	}
	if strings.TrimSpace(body) == "" {
		return "", nil
	}
	raw, _, err := f.path.Find(body)
	s.validJSON = err == nil
	return raw, err
}

func (s *Scope) findOnce(f *Field) (string, error) {
	if raw, known := s.found[f]; known {
		return raw, nil
	}
	raw, err := s.find(f)
	if err == nil {
		if s.found == nil {
			s.found = map[*Field]string{}
		}
		s.found[f] = raw
	}
	return raw, err
}

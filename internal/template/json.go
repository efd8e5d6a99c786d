package template

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"qflow/internal/jsonpath"
)

var (
	jsonObjectStart = regexp.MustCompile(`^[\[\s]*\{\s*"(\\.|[^"\\])*"\s*:`)
	openEscape      = regexp.MustCompile(`(^|[^\\])(\\\\)*\\(u[[:xdigit:]]{0,3})?$`)
)

// isJSON judges a template by its sample. What begins as an object counts even
// if it is not one value: JSON Lines, say, need their values escaped as much.
func isJSON(sample string) bool {
	return jsonObjectStart.MatchString(sample) || jsonpath.Validate(sample) == nil
}

// jsonPlaces reads the parts as JSON. The sample is the template with an empty
// string for each field. The error counts only if the template is JSON.
func jsonPlaces(parts []Part) (places []place, sample string, err error) {
	places = make([]place, len(parts))
	var filled strings.Builder
	inString, escaped := false, false
	for i, part := range parts {
		filled.WriteString(part.Literal)
		for _, c := range []byte(part.Literal) {
			inString = inString != (c == '"' && !escaped)
			escaped = inString && c == '\\' && !escaped
		}
		switch {
		case part.Field == nil:
		case inString:
			places[i] = jsonString
			if openEscape.MatchString(parts[i-1].Literal) {
				err = fmt.Errorf(`##%s## stands inside a JSON escape: write \\ for a backslash`, part.Field.Name)
			}
		default:
			filled.WriteString(`""`)
			if i+1 < len(parts) && strings.HasPrefix(strings.TrimLeft(parts[i+1].Literal, space), ":") {
				places[i] = jsonName
			}
		}
	}
	return places, filled.String(), err
}

func (p place) appendJSON(dst []byte, value string) ([]byte, error) {
	if p == jsonString {
		return jsonpath.AppendEscaped(dst, value), nil
	}
	if err := jsonpath.Validate(value); err != nil {
		return nil, fmt.Errorf("stands outside quotes, so it must be one JSON value: %w", err)
	}
	if p == jsonName && strings.TrimLeft(value, space)[0] != '"' {
		return nil, errors.New("names a member outside quotes, so it must be a JSON string")
	}
	return append(dst, value...), nil
}

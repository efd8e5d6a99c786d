package aggregate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/template"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A source is where a field finds its value in a reply. The zero source has none.
type source struct {
	name      string // as written: a property, unless one of the others is set
	path      *jsonpath.Path
	wholeBody bool
}

var sourceType = config.Scalar(func(name string) (s source, err error) {
	rest, inBody := strings.CutPrefix(name, template.Body)
	switch {
	case strings.TrimSpace(name) == "":
		err = errors.New("must not be empty")
	case inBody && rest == "":
		s.wholeBody = true
	case inBody && (rest[0] == '.' || rest[0] == '['):
		s.path, err = jsonpath.Parse(rest)
	}
	s.name = name
	return s, err
})

// read finds the value in a reply. Valid tells that the body is known to be JSON.
func (s *source) read(reply xqueue.Message, valid *bool) (value string, present bool, err error) {
	if s.path == nil && !s.wholeBody {
		value, present = reply.Properties.Lookup(s.name)
		return value, present, nil
	}
	switch body := text.View(text.TrimBOM(reply.Body)); {
	case isBlank(body):
		return "", false, nil
	case s.wholeBody:
		return strings.TrimSpace(body), true, nil
	case *valid:
		value, _ = s.path.Get(body)
	default:
		value, _, err = s.path.Find(body)
		*valid = true
	}
	return jsonpath.Text(value), isPresent(value), err
}

// isBlank reports whether a body counts as empty, as one of just a newline does.
func isBlank(body string) bool { return jsonpath.TrimSpace(body) == "" }

// isPresent reports whether a path selected a value. Null is none.
func isPresent(rawJSON string) bool { return rawJSON != "" && rawJSON != "null" }

// packedValues has a value for each field: its length plus one, or 0 if it is
// absent, and then its bytes. So a part keeps nothing else of its reply alive.
type packedValues string

func readValues(fields []field, reply xqueue.Message, validJSON bool) (packedValues, error) {
	packed := make([]byte, 0, 128) // on the stack
	for i := range fields {
		f := &fields[i]
		value, present, err := f.source.read(reply, &validJSON)
		if err != nil {
			return "", err
		}
		if !present {
			packed = append(packed, 0)
			continue
		}
		if f.number != nil {
			if _, err := f.number(value); err != nil {
				return "", fmt.Errorf("%s is %.100q: %w", f.source.name, value, err)
			}
		}
		packed = append(binary.AppendUvarint(packed, uint64(len(value))+1), value...)
	}
	return packedValues(packed), nil
}

func (p *packedValues) next() (value string, present bool) {
	rest := string(*p)
	n, width := binary.Uvarint(text.Bytes(rest))
	end := width + max(int(n)-1, 0)
	*p = packedValues(rest[end:])
	return rest[width:end], n > 0
}

func parseRFC3339(value string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(value)))
	if err != nil {
		return t, errors.New("not a time in RFC 3339, such as 2024-05-01T09:00:00Z; set TimePattern for another form")
	}
	return t, nil
}

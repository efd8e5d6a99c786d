package msgfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/xqueue"
)

// The keys of a line. Those from keyOutcome on belong to a result.
const (
	keyLink = iota
	keyProperties
	keyBody
	keyBodyBase64
	keyOutcome
)

var lineKeys = [...]string{"Link", "Properties", "Body", "BodyBase64", "Outcome", "Name", "At", "Requests"}

// ParseLine reads a message from one line of JSON, and keeps none of its bytes.
// A result line is read as the message that ended: its Link is where that was,
// not where to send it, and is dropped.
func ParseLine(line []byte) (Message, error) {
	object, err := parseObject(line)
	if err != nil {
		return Message{}, err
	}
	var m Message
	var given [len(lineKeys)]bool
	for quoted, value := range jsonpath.Members(object) {
		name := jsonpath.Text(quoted)
		key := slices.IndexFunc(lineKeys[:], func(known string) bool {
			return len(known) == len(name) && strings.EqualFold(known, name)
		})
		if key < 0 {
			return Message{}, unknownKey(name)
		}
		if given[key] {
			return Message{}, fmt.Errorf("the key %q is repeated: keep one", name)
		}
		given[key] = true
		if err := m.set(key, value); err != nil {
			return Message{}, fmt.Errorf("%s: %w", lineKeys[key], err)
		}
	}
	if given[keyBody] && given[keyBodyBase64] {
		return Message{}, errTwoBodies
	}
	if given[keyOutcome] {
		m.Link = ""
	} else if key := slices.Index(given[keyOutcome:], true); key >= 0 {
		return Message{}, unknownKey(lineKeys[keyOutcome+key])
	}
	return m, xqueue.CheckBodySize(len(m.Body))
}

func unknownKey(name string) error {
	return fmt.Errorf(`unknown key %.100q in a message, which is {"Properties": {...}, "Body": ...}; %s`,
		name, config.Suggest(name, lineKeys[:keyOutcome]))
}

// parseObject returns a copy of the text of a valid object.
func parseObject(content []byte) (string, error) {
	object := string(text.TrimBOM(content))
	switch err := jsonpath.Validate(object); {
	case err == nil:
	case strings.Contains(object, "\x00"):
		return "", errors.New("a NUL byte, as in UTF-16 without a byte-order mark: save the file as UTF-8")
	case strings.Contains(object, "}\r{"):
		return "", errors.New("the lines end in a bare carriage return: save the file with LF or CRLF")
	case !utf8.ValidString(object):
		return "", errors.New("not UTF-8: save the file as UTF-8")
	default:
		return "", err
	}
	if object = strings.TrimSpace(object); object[0] == '[' {
		return "", errors.New("want an object in { }, not a list: write one message on each line, as `jq -c '.[]'` does")
	}
	return object, checkObject(object)
}

func checkObject(value string) error {
	if value[0] != '{' {
		return fmt.Errorf("want an object in { }, not %.40s", value)
	}
	return nil
}

func (m *Message) set(key int, value string) (err error) {
	if value == "null" && key < keyBody { // as a program writes a field that it left empty
		return nil
	}
	switch key {
	case keyLink:
		m.Link, err = scalar(value)
	case keyProperties:
		if err = checkObject(value); err == nil {
			m.Properties, err = parseProperties(value)
		}
	case keyBody:
		m.Body = text.Bytes(jsonpath.Text(value))
		if value[0] != '"' && strings.Contains(value, "\n") { // as in [config.Value.Text]
			var compact bytes.Buffer
			err = json.Compact(&compact, m.Body)
			m.Body = compact.Bytes()
		}
	case keyBodyBase64:
		if value, err = scalar(value); err == nil {
			m.Body, err = decodeBase64(value)
		}
	}
	return err
}

func scalar(value string) (string, error) {
	if first := value[0]; first == 'n' || first == '[' || first == '{' {
		return "", fmt.Errorf("want text, a number or a boolean, not %.40s", value)
	}
	return jsonpath.Text(value), nil
}

// ParseProperties reads the JSON object that [AppendProperties] writes.
func ParseProperties(document []byte) (xqueue.Properties, error) {
	object, err := parseObject(document)
	if err != nil {
		return nil, err
	}
	return parseProperties(object)
}

func parseProperties(object string) (xqueue.Properties, error) {
	props, names := make(xqueue.Properties, 0, 16), make([]string, 0, 16)
	for quoted, value := range jsonpath.Members(object) {
		name := jsonpath.Text(quoted)
		names = append(names, name)
		values := []string{value}
		if value[0] == '[' {
			values = slices.Collect(jsonpath.Elements(value))
		}
		for _, one := range values {
			content, err := scalar(one)
			if err != nil {
				return nil, fmt.Errorf("%.100q: %w", name, err)
			}
			props = append(props, xqueue.Property{Name: name, Value: content})
		}
	}
	if name, found := repeated(names); found {
		return nil, fmt.Errorf("%.100q is repeated: keep one, or give its values as a list", name)
	}
	return append(xqueue.Properties(nil), props...), nil
}

// repeated finds a name that is there twice. It sorts them.
func repeated(names []string) (name string, found bool) {
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return names[i], true
		}
	}
	return "", false
}

package msgfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"qflow/internal/config"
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
	for name, value := range object.ForEach {
		key := slices.IndexFunc(lineKeys[:], func(known string) bool {
			return len(known) == len(name.Str) && strings.EqualFold(known, name.Str)
		})
		if key < 0 {
			return Message{}, unknownKey(name.Str)
		}
		if given[key] {
			return Message{}, fmt.Errorf("the key %q is repeated: keep one", name.Str)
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

// parseObject returns the line's object, on a copy of its bytes.
func parseObject(line []byte) (gjson.Result, error) {
	line = text.TrimBOM(line)
	if !utf8.Valid(line) {
		return gjson.Result{}, errors.New("the line is not UTF-8: save the file as UTF-8, and give other bytes as BodyBase64")
	}
	if !json.Valid(line) {
		if bytes.IndexByte(line, 0) >= 0 {
			return gjson.Result{}, errors.New("a NUL byte, as in UTF-16 without a byte-order mark: save the file as UTF-8")
		}
		return gjson.Result{}, errors.New("not valid JSON; write each message as one object on one line")
	}
	object := gjson.Parse(string(line))
	if !object.IsObject() {
		return gjson.Result{}, errors.New(`want a message as an object, such as {"Body": "text"}`)
	}
	return object, nil
}

func (m *Message) set(key int, value gjson.Result) (err error) {
	switch key {
	case keyLink:
		m.Link, err = scalar(value)
	case keyProperties:
		m.Properties, err = parseProperties(value)
	case keyBody:
		m.Body = text.Bytes(textOf(value))
	case keyBodyBase64:
		var encoded string
		if encoded, err = scalar(value); err == nil {
			m.Body, err = decodeBase64(encoded)
		}
	}
	return err
}

// textOf is a string decoded, and anything else as it is written.
func textOf(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

func scalar(value gjson.Result) (string, error) {
	if value.Type == gjson.Null || value.Type == gjson.JSON {
		return "", fmt.Errorf("want text, a number or a boolean, not %.40s", value.Raw)
	}
	return textOf(value), nil
}

// ParseProperties reads the JSON object that [AppendProperties] writes.
func ParseProperties(document []byte) (xqueue.Properties, error) {
	object, err := parseObject(document)
	if err != nil {
		return nil, err
	}
	return parseProperties(object)
}

func parseProperties(object gjson.Result) (xqueue.Properties, error) {
	if !object.IsObject() {
		return nil, fmt.Errorf("want an object in { }, not %.40s", object.Raw)
	}
	props, names := make(xqueue.Properties, 0, 8), make([]string, 0, 8)
	for name, value := range object.ForEach {
		names = append(names, name.Str)
		values := []gjson.Result{value}
		if value.IsArray() {
			values = value.Array()
		}
		for _, one := range values {
			content, err := scalar(one)
			if err != nil {
				return nil, fmt.Errorf("%.100q: %w", name.Str, err)
			}
			props = append(props, xqueue.Property{Name: name.Str, Value: content})
		}
	}
	if name, found := repeated(names); found {
		return nil, fmt.Errorf("%.100q is repeated: keep one, or give its values as a list", name)
	}
	return slices.Clone(props), nil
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

package msgfile

import (
	"encoding/base64"
	"unicode/utf8"

	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/xqueue"
)

// AppendMessage appends a message's line, with its newline.
func AppendMessage(dst []byte, m xqueue.Message) []byte {
	return append(AppendMessageMembers(append(dst, '{'), m), "}\n"...)
}

// AppendResult appends a result's line, with its newline.
func AppendResult(dst []byte, r xqueue.Result) []byte {
	return append(AppendResultMembers(append(dst, '{'), r), "}\n"...)
}

// AppendResultMembers appends what is between the braces of a result's line.
func AppendResultMembers(dst []byte, r xqueue.Result) []byte {
	dst = jsonpath.AppendString(append(dst, `"Outcome":`...), r.Outcome.String())
	dst = jsonpath.AppendString(append(dst, `,"Link":`...), r.Link)
	return AppendMessageMembers(append(dst, ','), r.Message)
}

// AppendMessageMembers appends what is between the braces of a message's line:
// Properties, and Body or, if that is not UTF-8, BodyBase64.
func AppendMessageMembers(dst []byte, m xqueue.Message) []byte {
	dst = AppendProperties(append(dst, `"Properties":`...), m.Properties)
	if utf8.Valid(m.Body) {
		return jsonpath.AppendString(append(dst, `,"Body":`...), text.View(m.Body))
	}
	dst = base64.StdEncoding.AppendEncode(append(dst, `,"BodyBase64":"`...), m.Body)
	return append(dst, '"')
}

// AppendProperties appends properties as a JSON object, in their order. A name
// that repeats is written once, with a list of its values.
func AppendProperties(dst []byte, props xqueue.Properties) []byte {
	lists := groupIfRepeated(props)
	dst = append(dst, '{')
	for i, p := range props {
		values, unwritten := lists[p.Name]
		if lists != nil && !unwritten {
			continue
		}
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(jsonpath.AppendString(dst, p.Name), ':')
		if len(values) > 1 {
			dst = appendList(dst, values)
		} else {
			dst = jsonpath.AppendString(dst, p.Value)
		}
		delete(lists, p.Name)
	}
	return append(dst, '}')
}

// groupIfRepeated returns the values by name, or nil if no name repeats.
func groupIfRepeated(props xqueue.Properties) map[string][]string {
	names := make([]string, 0, 16)
	for _, p := range props {
		names = append(names, p.Name)
	}
	if _, found := repeated(names); !found {
		return nil
	}
	lists := map[string][]string{}
	for _, p := range props {
		lists[p.Name] = append(lists[p.Name], p.Value)
	}
	return lists
}

func appendList(dst []byte, values []string) []byte {
	separator := byte('[')
	for _, value := range values {
		dst, separator = jsonpath.AppendString(append(dst, separator), value), ','
	}
	return append(dst, ']')
}

package scenario

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"qflow/internal/decimal"
	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/internal/xmlpath"
)

func asBytes(body []byte) (string, error) { return string(body), nil }

// canonicalJSON has a value on each line, members sorted and numbers in one spelling.
func canonicalJSON(body []byte) (string, error) {
	document := text.View(text.TrimBOM(body))
	if err := jsonpath.Validate(document); err != nil {
		return "", err
	}
	var out strings.Builder
	writeJSON(&out, strings.TrimSpace(document), "\n")
	return out.String(), nil
}

func writeJSON(out *strings.Builder, value, newline string) {
	inner := newline + "  "
	switch value[0] {
	case '{':
		var members [][2]string
		for name, member := range jsonpath.Members(value) {
			members = append(members, [2]string{jsonpath.Text(name), member})
		}
		slices.SortStableFunc(members, func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) })
		out.WriteByte('{')
		for _, member := range members {
			fmt.Fprintf(out, "%s%q: ", inner, member[0])
			writeJSON(out, member[1], inner)
		}
		out.WriteString(newline + "}")
	case '[':
		out.WriteByte('[')
		for element := range jsonpath.Elements(value) {
			out.WriteString(inner)
			writeJSON(out, element, inner)
		}
		out.WriteString(newline + "]")
	case '"':
		fmt.Fprintf(out, "%q", jsonpath.Text(value))
	default:
		if number, err := decimal.Parse(value); err == nil {
			value = number.String()
		}
		out.WriteString(value)
	}
}

// canonicalXML has an element or a text on each line. Names carry their
// namespace in place of a prefix, attributes are sorted, and text is trimmed.
func canonicalXML(body []byte) (string, error) {
	if err := xmlpath.Validate(body); err != nil {
		return "", err
	}
	decoded, err := xmlpath.Fragment(body)
	if err != nil {
		return "", err
	}
	decoder := xml.NewDecoder(bytes.NewReader(decoded))
	var lines []string
	var content []byte
	for depth := 0; ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return strings.Join(lines, "\n"), nil
		} else if err != nil {
			return "", err
		}
		start, opens := token.(xml.StartElement)
		_, closes := token.(xml.EndElement)
		if data, ok := token.(xml.CharData); ok {
			content = append(content, data...)
		}
		if !opens && !closes {
			continue
		}
		indent := strings.Repeat("  ", depth)
		if trimmed := bytes.TrimSpace(content); len(trimmed) > 0 {
			lines = append(lines, fmt.Sprintf("%s%q", indent, trimmed))
		}
		content = content[:0]
		if opens {
			lines = append(lines, indent+canonicalTag(start))
			depth++
		} else {
			depth--
		}
	}
}

func canonicalTag(start xml.StartElement) string {
	name := func(n xml.Name) string {
		if n.Space == "" {
			return n.Local
		}
		return "{" + n.Space + "}" + n.Local
	}
	var attributes []string
	for _, a := range start.Attr {
		if a.Name.Space != "xmlns" && a.Name != (xml.Name{Local: "xmlns"}) {
			attributes = append(attributes, fmt.Sprintf(" %s=%q", name(a.Name), a.Value))
		}
	}
	slices.Sort(attributes)
	return "<" + name(start.Name) + strings.Join(attributes, "") + ">"
}

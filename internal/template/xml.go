package template

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"qflow/internal/text"
	"qflow/internal/xmlpath"
)

// isXML judges a template by its sample. It asks for less than one well-formed
// root, since a fragment needs its values escaped as much.
func isXML(sample string) bool {
	return strings.HasPrefix(sample, "<") && strings.HasSuffix(sample, ">") &&
		(strings.Contains(sample, "</") || strings.Contains(sample, "/>"))
}

// An xmlMove is a mark that leads from one place to another, where it lasts
// until the closing mark.
type xmlMove struct {
	open, close string
	to          place
}

var (
	movesFromText = []xmlMove{
		{"<![CDATA[", "]]>", xmlCDATA}, {"<!--", "-->", xmlComment}, {"<?", "?>", xmlDirective},
		{"<!", ">", xmlDirective}, {"<", ">", xmlTag},
	}
	movesFromTag = []xmlMove{{`"`, `"`, xmlAttribute}, {"'", "'", xmlAttribute}}
)

// xmlPlaces reads the parts as XML.
func xmlPlaces(parts []Part) []place {
	places := make([]place, len(parts))
	moves := map[place][]xmlMove{xmlText: movesFromText, xmlTag: movesFromTag}
	open := []xmlMove{{to: xmlText}}
	// step reads the mark or the byte at the start of rest, and returns its length.
	step := func(rest string) int {
		inside := open[len(open)-1]
		if inside.close != "" && strings.HasPrefix(rest, inside.close) {
			open = open[:len(open)-1]
			return len(inside.close)
		}
		for _, move := range moves[inside.to] {
			if strings.HasPrefix(rest, move.open) {
				open = append(open, move)
				return len(move.open)
			}
		}
		return 1
	}
	for i, part := range parts {
		for rest := part.Literal; rest != ""; {
			rest = rest[step(rest):]
		}
		places[i] = open[len(open)-1].to
	}
	return places
}

// appendXMLContent appends a body as markup.
func appendXMLContent(dst []byte, body string) ([]byte, error) {
	content, err := xmlpath.Fragment(text.Bytes(body))
	if err != nil {
		return nil, fmt.Errorf("must be well-formed XML: %w", err)
	}
	return append(dst, content...), nil
}

func (p place) appendXML(dst []byte, value string) ([]byte, error) {
	// Escaping also finds the characters that no place can hold.
	escaped, err := xmlpath.AppendEscaped(dst, value)
	if err != nil {
		return nil, fmt.Errorf("cannot be written as XML: %w", err)
	}
	switch p {
	case xmlText, xmlAttribute:
		return escaped, nil
	case xmlCDATA:
		return appendCDATA(dst, value), nil
	case xmlComment:
		afterDash := bytes.HasSuffix(dst, []byte("-"))
		if strings.Contains(value, "--") || strings.HasSuffix(value, "-") || afterDash && strings.IndexAny(value, "->") == 0 {
			return nil, errors.New(`stands in an XML comment, which cannot hold "--"`)
		}
	default:
		name := value
		if p == xmlDirective || len(dst) > 0 && strings.IndexByte("</:"+space, dst[len(dst)-1]) < 0 {
			name = "_" + value // it need not begin a name
		}
		if !xmlpath.IsName(name) {
			return nil, errors.New("stands inside an XML tag, so it must be a name")
		}
	}
	return append(dst, value...), nil
}

// appendCDATA begins a new section wherever the value could help to form "]]>".
func appendCDATA(dst []byte, value string) []byte {
	const reopen = "]]><![CDATA["
	if value != "" && bytes.HasSuffix(dst, []byte("]")) {
		dst = append(dst, reopen...)
	}
	value = strings.ReplaceAll(value, "]]>", "]]"+reopen+">")
	// A reader would turn a raw CR into a newline.
	dst = append(dst, strings.ReplaceAll(value, "\r", "]]>&#13;<![CDATA[")...)
	if strings.HasSuffix(value, "]") {
		dst = append(dst, reopen...)
	}
	return dst
}

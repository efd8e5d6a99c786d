package logio

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"qflow/internal/jsonpath"
	"qflow/internal/msgfile"
	"qflow/internal/template"
	"qflow/internal/text"
	"qflow/xqueue"
)

// parseTemplate drops a final line ending, which each line gets anyway.
func parseTemplate(source string) (*template.Edit, error) {
	return template.BodyEdit(strings.TrimRight(source, "\r\n"))
}

// makeLine returns a message's line, with its newline.
func makeLine(t *template.Edit, m xqueue.Message) ([]byte, error) {
	if t == nil {
		return msgfile.AppendMessage(make([]byte, 0, m.Size()+len(m.Body)/4+32), m), nil
	}
	filled, err := t.Value(&template.Scope{Message: m})
	if err != nil {
		return nil, fmt.Errorf("in Template: %w", err)
	}
	if strings.ContainsAny(filled, "\r\n") && jsonpath.Validate(filled) == nil {
		filled = text.View(jsonpath.AppendCompact(nil, filled))
	}
	return append(appendOneLine(make([]byte, 0, len(filled)+1), filled), '\n'), nil
}

// appendOneLine escapes, as JSON would, whatever could start another line or
// command a terminal.
func appendOneLine(dst []byte, s string) []byte {
	for {
		at := strings.IndexFunc(s, func(r rune) bool { return unicode.IsControl(r) && r != '\t' || r == '\u2028' || r == '\u2029' })
		if at < 0 {
			return append(dst, s...)
		}
		r, size := utf8.DecodeRuneInString(s[at:])
		dst, s = append(dst, s[:at]...), s[at+size:]
		switch r {
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
	}
}

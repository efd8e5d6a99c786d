package httpio

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"qflow/internal/template"
)

// A uri is the template of a request's address. Its scheme and host are fixed.
// No error quotes it, since it may hold a password or a key.
type uri struct{ template *template.Template }

func parseURI(source string) (uri, error) {
	t, err := template.Parse(strings.TrimSpace(source))
	if err != nil {
		return uri{}, errors.New("a field is not closed or has no name: write it as ##name##")
	}
	var sample strings.Builder
	for _, part := range t.Parts() {
		if part.Field == nil {
			sample.WriteString(part.Literal)
			continue
		}
		if _, rest, _ := strings.Cut(sample.String(), "://"); !strings.ContainsAny(rest, "/?") {
			return uri{}, errors.New(`a message cannot choose the host: put fields after the first "/" or "?", and use a link for each host, chosen by LinkTemplate`)
		}
		sample.WriteString("x")
	}
	parsed, err := url.Parse(sample.String())
	switch {
	case strings.Contains(sample.String(), "#"):
		return uri{}, errors.New(`what follows a "#" would not be sent: write it as %23`)
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return uri{}, errors.New("write it as http://host:port/path or https://host/path, with % escapes for special characters")
	}
	return uri{t}, nil
}

// fill returns the address for a message.
func (u uri) fill(scope *template.Scope) (string, error) {
	filled, err := u.template.Append(nil, scope, appendEscaped)
	return escapeStrays(string(filled)), err
}

// escapeStrays escapes what the template's own text has and a path or query may
// not, such as a space. Given one of those, net/http would escape the path anew,
// and so turn a value's %2F into a slash.
func escapeStrays(address string) string {
	_, afterScheme, _ := strings.Cut(address, "://")
	pathAt := strings.IndexAny(afterScheme, "/?")
	if pathAt < 0 {
		return address
	}
	rest := afterScheme[pathAt:]
	escaped := append(make([]byte, 0, len(address)), address[:len(address)-len(rest)]...)
	for _, c := range []byte(rest) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"<>\\^`{|}", c) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// appendEscaped keeps a value within its segment of the path, or its parameter.
func appendEscaped(dst []byte, field *template.Field, value string) ([]byte, error) {
	inPath := !bytes.Contains(dst, []byte("?"))
	if inPath && climbs(dst[bytes.LastIndexByte(dst, '/')+1:], value) {
		return nil, fmt.Errorf(`the value of %s has "." or ".." as a step, which would change the path`, field.Name)
	}
	// PathEscape would leave "+", "&" and "=", which some servers read even in a path.
	return append(dst, strings.ReplaceAll(url.QueryEscape(value), "+", "%20")...), nil
}

// climbs reports whether a value makes a dot segment, also on a server that
// decodes an escaped slash before it resolves the path.
func climbs(segmentSoFar []byte, value string) bool {
	steps := strings.FieldsFuncSeq(string(segmentSoFar)+value, func(r rune) bool { return r == '/' || r == '\\' })
	for step := range steps {
		if step == "." || step == ".." {
			return true
		}
	}
	return false
}

package secret

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	urlPassword = regexp.MustCompile(`://[^/@\s:"]*:([^/\s"]+)@`)

	// Each of these finds the value in what follows a name.
	member    = regexp.MustCompile(`^"\s*:\s*"((?:[^"\\]|\\.)+)"`)
	parameter = regexp.MustCompile(`^=([^\s&;"'<>\\]+)`)
	attribute = regexp.MustCompile(`^="([^"]+)"`)
	element   = regexp.MustCompile(`^[^<>]*>([^<]+)</`)
)

type span struct{ start, end int }

// fields finds the credentials in a text, in order. Bodies are large, so the
// patterns run only after a name that suggests one.
func fields(s string) (spans []span) {
	for _, at := range urlPassword.FindAllStringSubmatchIndex(s, -1) {
		spans = append(spans, span{at[2], at[3]})
	}
	isJSON := sync.OnceValue(func() bool { return json.Valid([]byte(s)) })
	suggests := map[string]bool{}
	for start, end := nextName(s, 0); start < len(s); start, end = nextName(s, end) {
		pattern := valuePattern(s[:start], s[end:])
		if pattern == nil {
			continue
		}
		name := s[start:end]
		if _, judged := suggests[name]; !judged {
			suggests[name] = secretName.MatchString(name)
		}
		if !suggests[name] {
			continue
		}
		at := pattern.FindStringSubmatchIndex(s[end:])
		if at == nil || strings.TrimSpace(s[end+at[2]:end+at[3]]) == "" {
			continue
		}
		// In JSON, a quote ends the string that seemed to begin a field.
		if pattern != member && strings.Contains(s[end:end+at[1]], `"`) && isJSON() {
			continue
		}
		spans = append(spans, span{end + at[2], end + at[3]})
		if pattern != element { // whose attributes are yet to be seen
			end += at[3]
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

// nextName finds the next run of the characters that names are made of.
func nextName(s string, from int) (start, end int) {
	inName := func(c byte) bool {
		return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= ':' || c == '_' || c == '-' || c == '.'
	}
	for start = from; start < len(s) && !inName(s[start]); start++ {
	}
	for end = start; end < len(s) && inName(s[end]); end++ {
	}
	return start, end
}

// valuePattern tells by a name's surroundings what kind of field it begins, if any.
func valuePattern(before, after string) *regexp.Regexp {
	switch {
	case strings.HasSuffix(before, "<"):
		return element
	case strings.HasPrefix(after, `="`):
		return attribute
	case strings.HasPrefix(after, "="):
		return parameter
	case strings.HasPrefix(after, `":`) || strings.HasPrefix(after, `" `):
		if strings.HasSuffix(before, `"`) {
			return member
		}
	}
	return nil
}

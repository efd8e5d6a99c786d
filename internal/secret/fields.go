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
	parameter = regexp.MustCompile(`^=([^\s&;"'<>\\]+)`)
	attribute = regexp.MustCompile(`^="([^"]+)"`)
	element   = regexp.MustCompile(`^[^<>]*>([^<]+)</`)
)

// A span is a credential's place in a text. What stands in for a number needs quotes.
type span struct {
	start, end int
	quote      string
}

// fields finds the credentials in a text, in order. Bodies are large, so the
// patterns run only after a name that suggests one.
func fields(s string) (spans []span) {
	for _, at := range urlPassword.FindAllStringSubmatchIndex(s, -1) {
		spans = append(spans, span{start: at[2], end: at[3]})
	}
	isJSON := sync.OnceValue(func() bool { return json.Valid([]byte(s)) })
	suggests := map[string]bool{}
	for start, end := nextName(s, 0); start < len(s); start, end = nextName(s, end) {
		quotes, pattern := quotingOf(s[:start], s[end:]), valuePattern(s[:start], s[end:])
		if quotes == nil && pattern == nil {
			continue
		}
		name := s[start:end]
		if _, judged := suggests[name]; !judged {
			suggests[name] = secretName.MatchString(name)
		}
		if !suggests[name] {
			continue
		}
		var values []span
		if quotes != nil {
			values = quotes.memberValues(s, end, name)
		} else if at := pattern.FindStringSubmatchIndex(s[end:]); at != nil {
			values = []span{{start: end + at[2], end: end + at[3]}}
		}
		if len(values) == 0 {
			continue
		}
		// In JSON, a quote ends the string that seemed to begin a field.
		last := values[len(values)-1].end
		if (quotes == nil || quotes == single) && strings.Contains(s[end:last], `"`) && isJSON() {
			continue
		}
		spans = append(spans, slices.DeleteFunc(values, func(v span) bool { return strings.TrimSpace(s[v.start:v.end]) == "" })...)
		if pattern != element { // whose attributes are yet to be seen
			end = last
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
	}
	return nil
}

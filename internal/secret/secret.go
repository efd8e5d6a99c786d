// Package secret hides credentials in what is logged, shown or recorded.
package secret

import (
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"qflow/internal/text"
	"qflow/xqueue"
)

// Hidden stands in for a credential.
const Hidden = "***"

var secretName = regexp.MustCompile(`(?i)pass(word|wd|phrase)|(^|[-_.])pass$|pwd|secret|token|credential|authorization|(^|[-_.])auth$|cookie|jwt|(api|access|private)[-_.]?key`)

// Mask returns the properties with the values hidden whose names suggest a
// credential, and with the credentials hidden in any URL.
func Mask(properties xqueue.Properties) xqueue.Properties {
	masked := slices.Clone(properties)
	for i, p := range masked {
		if secretName.MatchString(p.Name) {
			masked[i].Value = Hidden
		} else {
			masked[i].Value = MaskFields(p.Value)
		}
	}
	return masked
}

// MaskFields hides the passwords of URLs in a text, and the values of JSON
// members, XML elements and parameters whose names suggest a credential.
func MaskFields(s string) string {
	spans := fields(s)
	if len(spans) == 0 {
		return s
	}
	var masked strings.Builder
	done := 0
	for _, span := range spans {
		if span.start >= done {
			masked.WriteString(s[done:span.start])
			masked.WriteString(span.quote + Hidden + span.quote)
		}
		done = max(done, span.end)
	}
	return masked.String() + s[done:]
}

// A Set holds credentials, so as to hide them wherever else they turn up: a
// template may copy one into a body, and a responder may quote it in an error.
// The zero Set is empty. Once nothing more is added, it is safe for concurrent use.
type Set struct {
	values   map[string]bool
	replacer func() *strings.Replacer
}

// Add takes in credentials. A short one or a plain number is left out, since
// its text is likely to occur by chance.
func (s *Set) Add(values ...string) {
	const shortest, most = 6, 10_000
	for _, value := range values {
		forms := []string{value}
		if _, token, found := strings.Cut(value, " "); found { // as in "Bearer TOKEN"
			forms = append(forms, token)
		}
		for _, form := range forms {
			if len(form) < shortest || strings.Trim(form, "0123456789") == "" || s.values[form] || len(s.values) > most {
				continue
			}
			if s.values == nil {
				s.values = map[string]bool{}
			}
			quoted, _ := json.Marshal(form)
			s.values[form], s.values[url.QueryEscape(form)], s.values[string(quoted[1:len(quoted)-1])] = true, true, true
			s.replacer = sync.OnceValue(s.newReplacer)
		}
	}
}

// AddFields takes in what [MaskFields] would hide.
func (s *Set) AddFields(text string) {
	for _, span := range fields(text) {
		written, decoded := text[span.start:span.end], ""
		if strings.Contains(written, `\`) {
			_ = json.Unmarshal([]byte(`"`+written+`"`), &decoded) // else it is not from JSON
		}
		s.Add(written, decoded)
	}
}

// AddProperties takes in what [Mask] would hide.
func (s *Set) AddProperties(properties xqueue.Properties) {
	for _, p := range properties {
		if secretName.MatchString(p.Name) {
			s.Add(p.Value)
		} else {
			s.AddFields(p.Value)
		}
	}
}

// AddMessage takes in the credentials of a message's properties and body.
func (s *Set) AddMessage(m xqueue.Message) {
	s.AddProperties(m.Properties)
	s.AddFields(text.View(m.Body))
}

// Environment returns the credentials among the process's variables.
func Environment() *Set {
	s := new(Set)
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); name != "PWD" && name != "OLDPWD" {
			s.AddProperties(xqueue.Props(name, value))
		}
	}
	return s
}

// Clone returns a set that may be added to without changing this one.
func (s *Set) Clone() *Set { return &Set{maps.Clone(s.values), s.replacer} }

// Hide returns a text without the set's credentials.
func (s *Set) Hide(text string) string {
	if len(s.values) == 0 {
		return text
	}
	return s.replacer().Replace(text)
}

// Conceal is [MaskFields], with the set's credentials hidden too.
func (s *Set) Conceal(text string) string { return MaskFields(s.Hide(text)) }

func (s *Set) newReplacer() *strings.Replacer {
	var pairs []string
	// One credential may begin another, which must not be left half shown.
	for _, value := range slices.SortedFunc(maps.Keys(s.values), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, value, Hidden)
	}
	return strings.NewReplacer(pairs...)
}

// HideIn is [Mask], with the set's credentials hidden too.
func (s *Set) HideIn(properties xqueue.Properties) xqueue.Properties {
	masked := Mask(properties)
	for i := range masked {
		masked[i].Value = s.Hide(masked[i].Value)
	}
	return masked
}

// MaskCause hides the credentials in what is said of a message with these properties.
func MaskCause(cause string, properties xqueue.Properties) string {
	var known Set
	known.AddProperties(properties)
	return known.Conceal(cause)
}

// MaskOutput is [MaskCause] for the words of a program or a database, which was
// given the whole message and may have read the environment.
func MaskOutput(words string, m xqueue.Message) string {
	if words == "" {
		return ""
	}
	known := environment().Clone()
	known.AddMessage(m)
	return known.Conceal(words)
}

var environment = sync.OnceValue(Environment)

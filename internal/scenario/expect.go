package scenario

import (
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"qflow/internal/config"
	"qflow/xqueue"
)

// An Expect checks what it names of a result, or of a sub-request.
type Expect struct {
	outcome, link config.At[string]
	at            config.At[time.Duration]
	properties    []config.Entry[*string] // nil for absent
	bodies        []expectedBody
	errorContains []string
	requests      []*Expect // nil if they are not checked
}

// An expectedBody is compared in a form in which equal bodies are the same text.
type expectedBody struct {
	key       string
	text      string
	canonical func([]byte) (string, error)
}

var expectType = config.Object("Expect", func(e *Expect, k *config.Keys) {
	config.Key(k, "Outcome", &e.outcome, config.Located(config.Enum("done", "failure", "nohit", "bypass")), "How the message ends.")
	e.declareShared(k)
	config.Key(k, "ErrorContains", &e.errorContains, config.OneOrList(config.String), "Texts that Qflow-Error holds.")
	config.Key(k, "Requests", &e.requests, config.List(config.Object("an expected request", (*Expect).declareShared)),
		"All the sub-requests that leave the flow, in the order sent.")
})

func (e *Expect) declareShared(k *config.Keys) {
	optionalText := config.OrNull(config.Convert(config.String, func(text string) *string { return &text }))
	config.Key(k, "Link", &e.link, config.Located(config.String), "The link.")
	config.Key(k, "At", &e.at, config.Located(config.DurationOrZero), "The time since the message was sent in.")
	config.Key(k, "Properties", &e.properties, config.Map(optionalText), "Properties that it has; null for one that it lacks.")

	var body config.Value
	var xml, encoded config.At[string]
	config.Key(k, "Body", &body, config.Raw, "The exact text of the body, or a JSON value that it must equal.")
	config.Key(k, "BodyXML", &xml, config.Located(config.String), "The body, compared as XML.")
	config.Key(k, "BodyBase64", &encoded, config.Located(config.String), "The body, in base64.")
	k.Check(func(d *config.Decoder, _ config.Pos) {
		expect := func(key string, pos config.Pos, text string, canonical func([]byte) (string, error)) {
			if text, err := canonical([]byte(text)); err != nil {
				d.Errorf(pos, "%s: %v", key, err)
			} else {
				e.bodies = append(e.bodies, expectedBody{key, text, canonical})
			}
		}
		if body.Kind() == config.StringKind {
			expect("Body", body.Pos(), body.Text(), asBytes)
		} else if body.Kind() != config.Absent {
			expect("Body", body.Pos(), body.Text(), canonicalJSON)
		}
		if xml.Set {
			expect("BodyXML", xml.Pos, xml.Value, canonicalXML)
		}
		if bytes, err := base64.StdEncoding.DecodeString(encoded.Value); err != nil {
			d.Errorf(encoded.Pos, "BodyBase64: %v", err)
		} else if encoded.Set {
			expect("BodyBase64", encoded.Pos, string(bytes), asBytes)
		}
	})
}

// Differences has a text for each way in which a transcript is not as expected.
// A nil Expect has none.
func (e *Expect) Differences(t *Transcript) []string {
	if e == nil {
		return nil
	}
	var found []string
	if got := t.Result.Outcome.String(); e.outcome.Set && got != e.outcome.Value {
		found = append(found, fmt.Sprintf("Outcome is %s, want %s", got, e.outcome.Value))
	}
	found = append(found, e.compare(t.Result.Link, t.At, t.Result.Message)...)
	cause := t.Result.Properties.Get(xqueue.ErrorProperty)
	for _, want := range e.errorContains {
		if !strings.Contains(cause, want) {
			found = append(found, fmt.Sprintf("%s is %q, which lacks %q", xqueue.ErrorProperty, cause, want))
		}
	}
	if e.requests != nil && len(e.requests) != len(t.Requests) {
		found = append(found, fmt.Sprintf("there are %d sub-requests, want %d", len(t.Requests), len(e.requests)))
	}
	for i, r := range t.Requests[:min(len(t.Requests), len(e.requests))] {
		for _, text := range e.requests[i].compare(r.Link, r.At, r.Message) {
			found = append(found, fmt.Sprintf("sub-request #%d: %s", i, text))
		}
	}
	return found
}

func (e *Expect) compare(link string, at time.Duration, m xqueue.Message) (found []string) {
	differ := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	if e.link.Set && link != e.link.Value {
		differ("Link is %q, want %q", link, e.link.Value)
	}
	if e.at.Set && (at-e.at.Value).Abs() > time.Microsecond {
		differ("At is %v, want %v", at, e.at.Value)
	}
	for _, want := range e.properties {
		switch got, present := m.Properties.Lookup(want.Name); {
		case want.Value == nil && present:
			differ("%s is %q, want it absent", want.Name, got)
		case want.Value != nil && !present:
			differ("%s is absent, want %q", want.Name, *want.Value)
		case want.Value != nil && got != *want.Value:
			differ("%s is %q, want %q", want.Name, got, *want.Value)
		}
	}
	for _, want := range e.bodies {
		if got, err := want.canonical(m.Body); err != nil {
			differ("%s cannot be compared: %v, in %.200q", want.key, err, m.Body)
		} else if got != want.text {
			differ("%s %s", want.key, contrast(want.text, got))
		}
	}
	return found
}

// contrast shows two short texts whole, and longer ones as a diff of their lines.
func contrast(want, got string) string {
	const mostShown = 4000
	if !strings.Contains(want+got, "\n") && len(want+got) < mostShown {
		return fmt.Sprintf("is %q, want %q", got, want)
	}
	patch := diff.Diff("want", []byte(want+"\n"), "got", []byte(got+"\n"))
	_, lines, _ := strings.Cut(string(patch), "\n") // its first line repeats the next two
	return fmt.Sprintf("differs:\n%.*s", mostShown, strings.TrimSuffix(lines, "\n"))
}

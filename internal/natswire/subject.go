package natswire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// OwnPrefix begins each of qflow's own subjects, inboxes apart.
	OwnPrefix = "qflow."
	// SubmitHeader asks that a message be stored as the job of that id.
	SubmitHeader = "Qflow-Submit"
	// MaxSubject is the longest subject, in bytes. With a reply subject and two
	// sizes it fits the 4,096 bytes past which a server closes the connection.
	MaxSubject = 4000
)

// CheckToken returns an error unless the text is one plain token of a subject.
func CheckToken(token string) error {
	if token == "" {
		return errors.New("a subject token must not be empty")
	}
	if at := strings.IndexFunc(token, isSpecial); at >= 0 {
		r, _ := utf8.DecodeRuneInString(token[at:])
		return fmt.Errorf("a subject token must not hold %q", r)
	}
	return nil
}

func isSpecial(r rune) bool {
	return r == '.' || r == '*' || r == '>' || r == utf8.RuneError || unicode.IsSpace(r) || unicode.IsControl(r)
}

// CheckSubject returns an error unless a message can be sent to the subject.
func CheckSubject(subject string) error { return check(subject, false) }

// ParseFilter reads the subject of a subscription, which may have wildcards, from a flow file.
func ParseFilter(subject string) (string, error) {
	if err := check(subject, true); err != nil {
		return "", fmt.Errorf("%w; write tokens with dots between them, * for any token, and a last > for all the rest", err)
	}
	return subject, nil
}

// Overlap reports whether some subject matches both filters.
func Overlap(a, b string) bool {
	x, y := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(x), len(y)) {
		if x[i] == ">" || y[i] == ">" {
			return true
		} else if x[i] != y[i] && x[i] != "*" && y[i] != "*" {
			return false
		}
	}
	return len(x) == len(y)
}

func check(subject string, wildcards bool) error {
	if len(subject) > MaxSubject {
		return fmt.Errorf("a subject of %d bytes is above the limit of %d", len(subject), MaxSubject)
	}
	for more := true; more; {
		var token string
		token, subject, more = strings.Cut(subject, ".")
		if wildcards && (token == "*" || token == ">" && !more) {
			continue
		}
		if err := CheckToken(token); err != nil {
			return err
		}
	}
	return nil
}

// IsSystem reports whether a subject belongs to the server or to qflow.
func IsSystem(subject string) bool {
	return strings.HasPrefix(subject, "$") || strings.HasPrefix(subject, OwnPrefix)
}

// Answerable reports whether an answer may go to a reply subject. A caller
// chooses that subject, and must not be able to command the server or qflow
// with the daemon's permissions, or to have its connection closed.
func Answerable(reply string) bool {
	return reply != "" && len(reply) <= MaxSubject && !IsSystem(reply)
}

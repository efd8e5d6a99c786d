package xqueue

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// An Outcome is what the last node did with a message.
type Outcome uint8

// The outcomes. Pending is that of a message that no node has routed yet.
const (
	Pending Outcome = iota
	Done
	Failure
	NoHit
	Bypass
)

func (o Outcome) String() string {
	return [...]string{"pending", "done", "failure", "nohit", "bypass"}[o]
}

// A Status classifies a failure or a nohit for a caller, in HTTP's numbers.
// Any other result has none, which is 0.
type Status uint16

// The statuses.
const (
	StatusNoHit    Status = 404
	StatusTooLarge Status = 413
	StatusFailed   Status = 502
	StatusOverload Status = 503
	StatusTimeout  Status = 504
)

// An error that wraps one of these gives its failure the matching [Status].
var (
	ErrTooLarge = errors.New("too large")
	ErrOverload = errors.New("overload")
	ErrTimeout  = errors.New("timeout")
	// ErrStopping counts as overload: another daemon may well take the message.
	ErrStopping = errors.New("qflow is stopping")
)

// StatusOf classifies the cause of a failure.
func StatusOf(cause error) Status {
	switch {
	case errors.Is(cause, ErrTimeout):
		return StatusTimeout
	case errors.Is(cause, ErrOverload), errors.Is(cause, ErrStopping):
		return StatusOverload
	case errors.Is(cause, ErrTooLarge):
		return StatusTooLarge
	}
	return StatusFailed
}

// CheckBodySize returns an error that wraps [ErrTooLarge] for a size above [MaxBody].
func CheckBodySize(size int) error {
	if size > MaxBody {
		return fmt.Errorf("%w: a body of %d bytes is above the limit of %d (64 MiB)", ErrTooLarge, size, MaxBody)
	}
	return nil
}

// A Result is a message as it ended.
type Result struct {
	Message
	Link    string // where it ended
	Outcome Outcome
	Status  Status
	// Unhandled marks a failure that left no output: the last persister did not
	// take the message, or it was turned away before it reached an exit.
	Unhandled bool
}

// LocalCode is the return code of a failure that no responder gave a code for.
const LocalCode = "-1"

// ReturnCode reads a return code: whether it is an integer, and whether that is zero.
func ReturnCode(text string) (zero, integer bool) {
	if text == "0" {
		return true, true
	}
	code, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return err == nil && code == 0, err == nil || errors.Is(err, strconv.ErrRange)
}

// Failed returns the message marked as a failure, with a return code and its cause.
func (m Message) Failed(rcField, code string, cause error) Result {
	m.Properties = m.Properties.With(Property{rcField, code}, Property{ErrorProperty, oneLine(cause.Error())})
	return Result{Message: m, Outcome: Failure, Status: StatusOf(cause)}
}

// oneLine makes a cause, which may quote a responder, fit any header and log line.
func oneLine(text string) string {
	const limit = 1000
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	// A daemon under overload does little else than this, for plain words.
	odd := func(r rune) bool { return r < ' ' || r > '~' }
	if !strings.ContainsFunc(text, odd) && !strings.Contains(text, "  ") {
		return strings.TrimSpace(text)
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return strings.ToValidUTF8(strings.Join(words, " "), "\uFFFD")
}

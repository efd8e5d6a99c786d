package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"qflow/internal/jsonpath"
	"qflow/internal/msgfile"
	"qflow/xqueue"
)

// A Transcript is what happened to the message of a case.
type Transcript struct {
	Result   xqueue.Result
	At       time.Duration
	Requests []*Request
}

// A Request is a sub-request that left the flow.
type Request struct {
	xqueue.Message
	Link    string
	At      time.Duration
	Answers []Answer
}

// An Answer is a reply as it arrived.
type Answer struct {
	xqueue.Message
	At   time.Duration
	Late bool
}

// AppendJSON appends the result line, with the name, the time and the requests.
func (t *Transcript) AppendJSON(dst []byte, name string) []byte {
	dst = jsonpath.AppendString(append(dst, `{"Name":`...), name)
	dst = msgfile.AppendResultMembers(append(dst, ','), t.Result)
	dst = append(appendAt(dst, t.At), `,"Requests":[`...)
	for i, r := range t.Requests {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendAt(jsonpath.AppendString(append(dst, `{"Link":`...), r.Link), r.At)
		dst = append(msgfile.AppendMessageMembers(append(dst, ','), r.Message), '}')
	}
	return append(dst, "]}\n"...)
}

func appendAt(dst []byte, at time.Duration) []byte {
	return strconv.AppendFloat(append(dst, `,"At":`...), float64(at)/float64(time.Millisecond), 'f', -1, 64)
}

// Timeline has a line for each request, each reply and the ending, in order of time.
func (t *Transcript) Timeline() []string {
	const mostLines = 60
	type step struct {
		at   time.Duration
		text string
	}
	var steps []step
	for i, r := range t.Requests[:min(len(t.Requests), mostLines)] {
		steps = append(steps, step{r.At, fmt.Sprintf("#%d sent to %s  %s", i, r.Link, brief(r.Message))})
		for _, a := range r.Answers {
			verb := "answered by"
			if a.Late {
				verb = "answered late by"
			}
			steps = append(steps, step{a.At, fmt.Sprintf("#%d %s %s  %s", i, verb, r.Link, brief(a.Message))})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	if left := len(t.Requests) - mostLines; left > 0 {
		steps = append(steps, step{t.At, fmt.Sprintf("and %d more sub-requests", left)})
	}
	steps = append(steps, step{t.At, fmt.Sprintf("%s on %s  %s", t.Result.Outcome, t.Result.Link, brief(t.Result.Message))})
	lines := make([]string, len(steps))
	for i, s := range steps {
		lines[i] = fmt.Sprintf("%8v  %s", s.at, s.text)
	}
	return lines
}

func brief(m xqueue.Message) string {
	return fmt.Sprintf("%.400s %.80q", msgfile.AppendProperties(nil, m.Properties), m.Body)
}

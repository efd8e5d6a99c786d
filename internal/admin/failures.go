package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"qflow/internal/observe"
	"qflow/internal/timeline"
	"qflow/xqueue"
)

// The bounds on the failures that are kept.
const (
	mostFailures     = 100
	mostFailureBytes = 64 << 20
)

// failures are the most recent ones, oldest first.
type failures struct {
	mu     sync.Mutex
	kept   []*failure
	bytes  int
	lastID int
}

// A failure is concealed only when somebody looks, so that a storm of them costs little.
type failure struct {
	id, bytes int
	observed  *observe.Observation

	once    sync.Once
	summary failureSummary
}

// Observe keeps a message if it failed.
func (s *Server) Observe(o *observe.Observation) {
	if o.Result.Outcome != xqueue.Failure {
		return
	}
	f, all := &failure{observed: o.Clone(), bytes: o.Size()}, &s.failures
	all.mu.Lock()
	defer all.mu.Unlock()
	all.lastID++
	f.id = all.lastID
	all.kept, all.bytes = append(all.kept, f), all.bytes+f.bytes
	for len(all.kept) > mostFailures || all.bytes > mostFailureBytes && len(all.kept) > 1 {
		all.bytes -= all.kept[0].bytes
		all.kept[0], all.kept = nil, all.kept[1:]
	}
}

func (all *failures) list() []*failure {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Clone(all.kept)
}

type failureSummary struct {
	ID                   int
	Time                 time.Time
	Milliseconds         float64
	Node, Ruleset, Error string
	Status               xqueue.Status
}

func (f *failure) summarize() failureSummary {
	f.once.Do(func() {
		o := f.observed
		f.summary = failureSummary{
			ID: f.id, Time: o.Time(o.Ended), Milliseconds: milliseconds(o.Ended - o.Began), Status: o.Result.Status,
			Error: o.Concealed().Result.Properties.Get(xqueue.ErrorProperty),
		}
		// It is the ruleset where the message first failed, or else the last that it passed.
		for _, e := range o.Events {
			if e.Kind == timeline.Routed && e.Of == timeline.Root {
				if f.summary.Node, f.summary.Ruleset = e.Ruleset.Node, e.Ruleset.Name; e.Outcome == xqueue.Failure {
					break
				}
			}
		}
	})
	return f.summary
}

func (s *Server) listFailures(*http.Request) ([]failureSummary, error) {
	summaries := []failureSummary{}
	for _, f := range slices.Backward(s.failures.list()) {
		summaries = append(summaries, f.summarize())
	}
	return summaries, nil
}

func (s *Server) findFailure(r *http.Request) (*failure, error) {
	for _, f := range s.failures.list() {
		if strconv.Itoa(f.id) == r.PathValue("id") {
			return f, nil
		}
	}
	return nil, refusal{errors.New("that failure is not among the recent ones"), http.StatusNotFound}
}

type failureView struct {
	failureSummary
	Message  messageView
	Attempts []attemptView
	// Job is the one that it became, which has its attempts.
	Job string
	// Omitted counts the attempts that are not listed.
	Omitted int
	// Case comes along, since the failure may be gone by the time it is wanted.
	Case json.RawMessage
	// Doubt says why replay would not reproduce it.
	Doubt string
}

type attemptView struct {
	ID, Parent     timeline.ID
	Link           string
	Index, Attempt int32
	Hedge          bool
	// From and To are milliseconds since the message came.
	From, To       float64
	Outcome, Error string
	Replies        int
	Request, Reply messageView
}

// A messageView has the beginning of a body, and its whole size.
type messageView struct {
	Properties xqueue.Properties
	Body       string
	Size       int
}

func viewOf(m xqueue.Message) messageView {
	const mostShown = 2000
	return messageView{m.Properties, strings.ToValidUTF8(string(m.Body[:min(len(m.Body), mostShown)]), "\uFFFD"), len(m.Body)}
}

func (s *Server) showFailure(r *http.Request) (failureView, error) {
	f, err := s.findFailure(r)
	if err != nil {
		return failureView{}, err
	}
	o := f.observed.Concealed()
	all := o.Attempts(o.Ended)
	shown := worthShowing(all)
	view := failureView{failureSummary: f.summarize(), Message: viewOf(o.Message), Attempts: []attemptView{}, Omitted: o.Omitted + len(all) - len(shown)}
	view.Job = o.Job()
	for _, a := range shown {
		v := attemptView{
			ID: a.ID, Parent: a.Sent.Of, Link: a.Sent.Link, Index: a.Sent.Index, Attempt: a.Sent.Attempt, Hedge: a.Sent.Hedge,
			From: milliseconds(a.Sent.At - o.Began), To: milliseconds(a.End.At - o.Began),
			Outcome: a.End.Kind.String(), Replies: a.Replies, Request: viewOf(a.Sent.Message), Reply: viewOf(a.End.Message),
		}
		if a.End.Cause != nil {
			v.Error = a.End.Cause.Error()
		}
		view.Attempts = append(view.Attempts, v)
	}
	view.Case, view.Doubt = s.caseOf(o)
	return view, nil
}

// worthShowing cuts a long timeline down to its beginning, and the attempts that went wrong.
func worthShowing(attempts []timeline.Attempt) (shown []timeline.Attempt) {
	const mostOfEach = 100
	count := map[bool]int{}
	for _, a := range attempts {
		wrong := a.End.Kind.Faulty()
		if count[wrong]++; count[wrong] <= mostOfEach {
			shown = append(shown, a)
		}
	}
	return shown
}

func (s *Server) failureCase(r *http.Request) (json.RawMessage, error) {
	f, err := s.findFailure(r)
	if err != nil {
		return nil, err
	}
	text, _ := s.caseOf(f.observed.Concealed())
	return text, nil
}

func (s *Server) caseOf(o *observe.Observation) (text json.RawMessage, doubt string) {
	recalled := o.Case(fmt.Sprintf("the failure at %s", o.Time(o.Ended).UTC().Format(time.RFC3339)))
	recalled.Flow = s.options.FlowPath
	return recalled.AppendJSON(nil), recalled.Doubt
}

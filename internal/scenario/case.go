// Package scenario reads scenario files, and compares what happened in a
// replay with what a case expects.
package scenario

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"qflow/internal/config"
	"qflow/internal/jsonpath"
	"qflow/internal/msgfile"
	"qflow/internal/text"
	"qflow/xqueue"
)

// ErrNeverEnds is the fault of a case that waits for a reply without any time limit.
var ErrNeverEnds = errors.New("the message never ends: a sub-request has no reply, and its ruleset no TimeToLive")

// A Case is a message, the replies that its sub-requests get, and what should come of it.
type Case struct {
	Name string
	// Flow is a path, a flow, a node, or absent. OwnFlow says that it is not the file's.
	Flow    config.Value
	OwnFlow bool
	Message msgfile.Message
	// Replies are by link. A nil reply is silence.
	Replies map[string][]*Reply
	Expect  *Expect
	// Improvise, if it is set, may add to Replies just before each request is answered.
	Improvise func(r *Request, broadcast bool)

	scripted []config.Entry[[]*Reply] // Replies, as written
	// A case is at pos, or if it is a bare message, on a line of a file.
	pos  config.Pos
	file string
	line int
}

// A Reply comes some time after its sub-request was sent.
type Reply struct {
	xqueue.Message
	After time.Duration
}

func (c *Case) place() string {
	if c.file != "" {
		return fmt.Sprintf("%s:%d", c.file, c.line)
	}
	return c.pos.String()
}

// Title is the case's name, or else its place.
func (c *Case) Title() string {
	if c.Name != "" {
		return c.Name
	}
	return c.place()
}

// Fault puts the case's place before an error.
func (c *Case) Fault(err error) error { return fmt.Errorf("%s: %w", c.place(), err) }

// CheckLinks refuses replies for a link that no sub-request can go to.
func (c *Case) CheckLinks(known []string) error {
	var faults []error
	for _, link := range c.scripted {
		if !slices.Contains(known, link.Name) {
			known = slices.Compact(slices.Sorted(slices.Values(known)))
			faults = append(faults, fmt.Errorf("%s: Replies: %.100q is no link that leaves the flow; %s", link.Pos, link.Name, config.Suggest(link.Name, known)))
		}
	}
	return errors.Join(faults...)
}

var replyType = config.OrNull(config.Object("a reply", func(r *Reply, k *config.Keys) {
	config.Key(k, "After", &r.After, config.DurationOrZero, "How long after its sub-request it comes.")
	msgfile.DeclareContent(k, &r.Message)
}))

var caseType = config.Object("a case", func(c *Case, k *config.Keys) {
	var message *msgfile.Message
	config.Key(k, "Name", &c.Name, config.String, "What the case shows.")
	config.Key(k, "Description", new(string), config.String, "A note for readers.")
	config.Key(k, "Flow", &c.Flow, config.Raw, "A flow for this case alone.")
	config.Key(k, "Message", &message, config.Object("a message", (*msgfile.Message).Declare), "What is sent in.")
	config.Key(k, "Replies", &c.scripted, config.Map(config.OneOrList(replyType)), "For each link, the replies to its sub-requests in turn.")
	config.Key(k, "Expect", &c.Expect, expectType, "What should come of it.")
	k.Check(func(_ *config.Decoder, pos config.Pos) {
		c.pos, c.OwnFlow = pos, c.Flow.Kind() != config.Absent
		if message != nil {
			c.Message = *message
		}
		c.Replies = make(map[string][]*Reply, len(c.scripted))
		for _, link := range c.scripted {
			c.Replies[link.Name] = link.Value
		}
	})
})

// Read gives the cases of a file. A bad line of JSON Lines is an error, and the rest go on.
func Read(path string) iter.Seq2[*Case, error] {
	if IsLines(path) {
		return readLines(path)
	}
	return func(yield func(*Case, error) bool) {
		cases, err := readDocument(path)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, c := range cases {
			if !yield(c, nil) {
				return
			}
		}
	}
}

func readDocument(path string) (cases []*Case, err error) {
	var d config.Decoder
	file, err := d.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if file.Kind() == config.Absent {
		return nil, d.Err()
	}
	if !file.Has("Cases") && file.Has("Message") {
		c, _ := caseType.Decode(&d, file) // one case, as the console copies it
		if c != nil {
			c.OwnFlow = false // it is at the top of the file
		}
		return []*Case{c}, d.Err()
	}
	if isFlow(file) {
		d.Errorf(file.Pos(), "this is a flow, not a scenario: pass it as --flow, with a scenario or a .jsonl file of messages")
		return nil, d.Err()
	}
	var flow config.Value
	d.Object(file, "a scenario", func(k *config.Keys) {
		config.Key(k, "Flow", &flow, config.Raw, "The flow's file, relative to this one, or a flow or node written in place.")
		config.Key(k, "Cases", &cases, config.List(caseType), "It lists the cases.").Required()
		config.Key(k, "Description", new(string), config.String, "A note for readers.")
	})
	if cases != nil && len(cases) == 0 && d.ErrorCount() == 0 {
		d.Errorf(file.Member("Cases").Pos(), "Cases is empty, so nothing would be tested: add a case")
	}
	for _, c := range cases {
		if !c.OwnFlow {
			c.Flow = flow
		}
	}
	return cases, d.Err()
}

func readLines(path string) iter.Seq2[*Case, error] {
	return func(yield func(*Case, error) bool) {
		file, err := os.Stdin, error(nil)
		if path != standardInput {
			if file, err = os.Open(path); err != nil {
				yield(nil, err)
				return
			}
			defer file.Close()
		}
		for line := range msgfile.Objects(file) {
			if !yield(parseLine(path, line)) {
				return
			}
		}
	}
}

func parseLine(path string, line msgfile.Line) (*Case, error) {
	c, err := &Case{file: path, line: line.Number}, line.Err
	if err == nil {
		c.Message, err = msgfile.ParseLine(line.Text)
	}
	if err == nil {
		return c, nil
	}
	if line.Err != nil || !isCase(text.View(line.Text)) {
		return nil, c.Fault(err)
	}
	var d config.Decoder
	if value := d.Parse(path, line.Number, line.Text); value.Kind() != config.Absent {
		c, _ = caseType.Decode(&d, value)
	}
	return c, d.Err()
}

// isCase tells a case from a bare message.
func isCase(line string) bool {
	if jsonpath.Validate(line) != nil {
		return false
	}
	for name := range jsonpath.Members(strings.TrimSpace(line)) {
		if slices.Contains([]string{"name", "flow", "message", "replies", "expect"}, strings.ToLower(jsonpath.Text(name))) {
			return true
		}
	}
	return false
}

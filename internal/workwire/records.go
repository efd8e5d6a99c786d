package workwire

import (
	"fmt"
	"slices"
	"strconv"

	"qflow/internal/text"
	"qflow/xqueue"
)

// StderrProperty, on a failed result, is the end of a program's standard error.
// It may hold secrets, so the daemon passes it on only to the operator's own callers.
const StderrProperty = "Qflow-Stderr"

// A Mode says how a task is to be run.
type Mode string

// The modes.
const (
	Normal Mode = ""
	// Watched is for a task that has lost a worker: the next says when it starts.
	Watched Mode = "watched"
	// Alone is Watched for a task that may be what kills workers: nothing runs beside it.
	Alone Mode = "alone"
	// Adopt asks for the run or the result that the worker has under this id
	// from another daemon. If there is none, the task is given back.
	Adopt Mode = "adopt"
)

// Announced reports whether the worker says [Started] before the task runs.
func (m Mode) Announced() bool { return m == Watched || m == Alone }

// Content is a message as it travels.
type Content struct {
	xqueue.Message
	// Object, unless empty, names the value in the pool's bucket that stands for the message.
	Object string
}

// A Task is the fields of a [Run] record.
type Task struct {
	ID      string
	Attempt int
	Mode    Mode
	Content
}

// A Result is the fields of a [Done] record.
type Result struct {
	// Code is the return code; empty is 0.
	Code string
	Content
}

// Append appends the task as a record.
func (t *Task) Append(dst []byte, ticket uint64) []byte {
	return t.append(dst, Run, ticket, t.ID, strconv.Itoa(t.Attempt), string(t.Mode))
}

// Append appends the result as a record.
func (r *Result) Append(dst []byte, ticket uint64) []byte {
	return r.append(dst, Done, ticket, r.Code)
}

func (c *Content) append(dst []byte, verb Verb, number uint64, leading ...string) []byte {
	fields := append(append(make([]string, 0, 24), leading...), c.Object)
	if c.Object != "" {
		return Append(dst, verb, number, append(fields, "")...)
	}
	fields = append(fields, text.View(c.Body))
	for _, p := range c.Properties {
		fields = append(fields, p.Name, p.Value)
	}
	return Append(dst, verb, number, fields...)
}

// Overhead bounds what a frame of one record adds to its message's Size and its task's id.
const Overhead = 256

// Task decodes a [Run] record.
func (r *Record) Task() (Task, error) {
	content, err := r.content(3, 0)
	if err != nil {
		return Task{}, err
	}
	attempt, err := strconv.Atoi(r.Fields[1])
	return Task{r.Fields[0], attempt, Mode(r.Fields[2]), content}, err
}

// Result decodes a [Done] record. Its properties have room for two more.
func (r *Record) Result() (Result, error) {
	content, err := r.content(1, 2)
	if err != nil {
		return Result{}, err
	}
	return Result{r.Fields[0], content}, nil
}

func (r *Record) content(leading, spare int) (c Content, err error) {
	if n := len(r.Fields) - leading; n < 2 || n%2 != 0 {
		return c, fmt.Errorf("a %s record cannot have %d fields", r.Verb, len(r.Fields))
	}
	fields := r.Fields[leading:]
	c.Object, c.Body = fields[0], text.Bytes(fields[1])
	c.Properties = make(xqueue.Properties, 0, len(fields)/2-1+spare)
	for i := 2; i < len(fields); i += 2 {
		c.Properties = append(c.Properties, xqueue.Property{Name: fields[i], Value: fields[i+1]})
	}
	return c, nil
}

// A Probe asks a worker for its [Status], and tells it the pool's settings.
type Probe struct {
	// Replicas is for the bucket, should the worker have to create it.
	Replicas int `json:",omitempty"`
	// Pull is absent for push.
	Pull *Pull `json:",omitempty"`
}

// Pull says how to take tasks from the queue.
type Pull struct {
	PullSize int
	// QueueSize of 0 is [DefaultQueueSize], or the worker's concurrency if that is more.
	QueueSize int `json:",omitempty"`
	// KeepAlive is how often to report progress on a held message, in milliseconds.
	KeepAlive int
	// Bundle is the most tasks that a message may have. One with more is given back.
	Bundle int
	// Of the tickets up to Issued, only those in Queued are still wanted. They are in order.
	Issued uint64
	Queued []uint64 `json:",omitempty"`
}

// Wants reports whether a ticket that comes out of the queue may run.
func (p *Pull) Wants(ticket uint64) bool {
	_, queued := slices.BinarySearch(p.Queued, ticket)
	return queued || ticket > p.Issued
}

// DefaultQueueSize is how many tasks a worker holds for pull.
const DefaultQueueSize = 10

// Holds is how many tasks a worker with this concurrency may hold.
func (p *Pull) Holds(concurrency int) int {
	if p.QueueSize > 0 {
		return p.QueueSize
	}
	return max(DefaultQueueSize, concurrency)
}

// A Status is a worker's answer to a [Probe].
type Status struct {
	Host        string
	Concurrency int
	// Leaving says that it takes no more tasks.
	Leaving bool `json:",omitempty"`
	// Reconnected says that its connection is only seconds old, so that other
	// workers may still be on their way back.
	Reconnected bool `json:",omitempty"`
	// Running and Waiting count its tasks from all daemons, and so do Done and Failed.
	Running, Waiting int
	Done, Failed     uint64
	// Tickets are all that it holds of this daemon's, uncollected results included.
	Tickets []uint64
	// Orphans are the ids of the tasks that it holds for daemons that have gone quiet.
	Orphans []string `json:",omitempty"`
}

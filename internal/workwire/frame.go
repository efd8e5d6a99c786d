// Package workwire is the protocol between a WorkerPool and its workers, which
// docs/workers.md describes.
//
// The daemon owns each task, and knows it at a worker by a ticket that is new
// for every hand-over. No message is sent reliably. Instead the daemon probes
// each worker, the worker lists the tickets that it holds, and the daemon mends
// whatever differs from its own books.
package workwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"qflow/internal/text"
)

// Version is that of the protocol.
const Version = 1

// A Verb says what a record is.
type Verb string

// The verbs. A reader skips those that it does not know.
const (
	start Verb = "qflow" // begins a frame: the version, and the sender's id

	Hello Verb = "hello" // the sender is there
	Bye   Verb = "bye"   // the sender has left

	// From a daemon.
	Run    Verb = "run"    // a [Task]
	Drop   Verb = "drop"   // stop the task, or forget its result
	Keep   Verb = "keep"   // drop the task unless it has started, else hold it for whoever adopts it
	Recall Verb = "recall" // give back the tasks that have not started
	Ask    Verb = "ask"    // a [Probe]; its number is the round

	// From a worker.
	Done    Verb = "done"    // a [Result]
	Back    Verb = "back"    // the task is given back
	Started Verb = "started" // a task whose mode is announced is about to run
	Tell    Verb = "tell"    // a [Status]; its number is the round that it answers
)

// A Record is a line with a verb, a number and the sizes of its fields, followed
// by those fields. Unless the verb says otherwise, the number is a ticket.
type Record struct {
	Verb   Verb
	Number uint64
	Fields []string
}

// Append appends a record.
func Append(dst []byte, verb Verb, number uint64, fields ...string) []byte {
	dst = strconv.AppendUint(append(append(dst, verb...), ' '), number, 10)
	for _, field := range fields {
		dst = strconv.AppendInt(append(dst, ' '), int64(len(field)), 10)
	}
	dst = append(dst, '\n')
	for _, field := range fields {
		dst = append(dst, field...)
	}
	return dst
}

// AppendStart appends the record that every frame begins with.
func AppendStart(dst []byte, sender string) []byte { return Append(dst, start, Version, sender) }

// Frame is a frame that says one verb.
func Frame(sender string, verb Verb) []byte { return Append(AppendStart(nil, sender), verb, 0) }

// AppendJSON appends a record whose one field is a [Probe] or a [Status].
func AppendJSON[T Probe | Status](dst []byte, verb Verb, number uint64, value *T) []byte {
	document, _ := json.Marshal(value) // neither has anything that could fail
	return Append(dst, verb, number, text.View(document))
}

// JSON decodes the record's one field.
func (r *Record) JSON(into any) error {
	if len(r.Fields) == 0 {
		return fmt.Errorf("%s lacks its field", r.Verb)
	}
	return json.Unmarshal(text.Bytes(r.Fields[0]), into)
}

// A Reader reads the records of a frame, which is one NATS message. The fields
// share the frame's bytes.
type Reader struct {
	// Record is the one that Next read. Its list of fields is used again for the next.
	Record
	// Err is why the records ended early.
	Err  error
	rest []byte
}

// Open begins a frame, and returns its sender's id.
func (r *Reader) Open(frame []byte) (sender string, err error) {
	r.rest, r.Err = frame, nil
	switch {
	case !r.Next() || r.Verb != start || len(r.Fields) == 0 || CheckName(r.Fields[0]) != nil:
		return "", errors.New("not a frame of the worker protocol")
	case r.Number != Version:
		return "", fmt.Errorf("version %d of the worker protocol is unknown: this is version %d", r.Number, Version)
	}
	return r.Fields[0], nil
}

// Next reads a record, if there is one.
func (r *Reader) Next() bool {
	if len(r.rest) == 0 {
		return false
	}
	line, rest, ok := bytes.Cut(r.rest, []byte{'\n'})
	word, line := cutWord(line)
	r.Verb, r.Fields = Verb(word), r.Fields[:0]
	word, line = cutWord(line)
	number, err := strconv.ParseUint(word, 10, 64)
	for ok = ok && err == nil; ok && len(line) > 0; {
		word, line = cutWord(line)
		size, err := strconv.Atoi(word)
		if ok = err == nil && size >= 0 && size <= len(rest); ok {
			r.Fields, rest = append(r.Fields, text.View(rest[:size])), rest[size:]
		}
	}
	if r.Number, r.rest = number, rest; !ok {
		r.rest, r.Err = nil, fmt.Errorf("a record that begins with %.20q is malformed", r.Verb)
	}
	return ok
}

func cutWord(line []byte) (word string, rest []byte) {
	for i, c := range line {
		if c == ' ' {
			return text.View(line[:i]), line[i+1:]
		}
	}
	return text.View(line), nil
}

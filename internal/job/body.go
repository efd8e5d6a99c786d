package job

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/klauspost/compress/snappy"

	"qflow/internal/journal"
	"qflow/internal/text"
	"qflow/ruleset"
	"qflow/xqueue"
)

// This file is the format of an entry's body: a run of unsigned varints, and
// of texts that each follow their length.

var errDamaged = errors.New("an entry of its journal is damaged")

// A value is a message in an entry, or in the bucket, or none.
type value struct {
	encoded []byte
	object  string
}

const noValue, inlineValue, objectValue = 0, 1, 2

func appendNumber(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendText(dst []byte, s string) []byte { return append(appendNumber(dst, len(s)), s...) }

func encodeMessage(m xqueue.Message) []byte {
	dst := appendNumber(make([]byte, 0, m.Size()+1), len(m.Properties))
	for _, p := range m.Properties {
		dst = appendText(appendText(dst, p.Name), p.Value)
	}
	return append(dst, m.Body...)
}

func appendValue(dst []byte, v value) []byte {
	switch {
	case v.object != "":
		return appendText(append(dst, objectValue), v.object)
	case v.encoded != nil:
		return appendText(append(dst, inlineValue), text.View(v.encoded))
	}
	return append(dst, noValue)
}

// A taskEntry is a task's record as it is stored. Its Reply is in its value.
type taskEntry struct {
	journal.Record
	// Worker and Name repeat two of the reply's properties, so that a listing need not fetch it.
	Worker, Name string
	value        value
}

func appendTask(dst []byte, t *taskEntry) []byte {
	dst = appendNumber(appendText(dst, t.Parent), t.Index)
	dst = appendNumber(appendNumber(dst, int(t.State)), t.Attempts)
	dst = appendText(appendText(dst, t.Link), t.Worker)
	switch t.State {
	case journal.Branched:
		dst = appendText(appendNumber(dst, t.Children), t.Name)
	case journal.Failed:
		dst = appendNumber(appendText(dst, t.Code), int(t.Status))
		dst = appendText(appendText(dst, t.Cause), t.Item)
	}
	return appendValue(dst, t.value)
}

// largestBatch is far above what a batch can come to, and bounds what a damaged one may claim.
const largestBatch = 1 << 20

// packTasks compresses a batch. Records are much alike, so the server then stores and caches a fraction.
func packTasks(records []byte) []byte { return snappy.Encode(nil, records) }

func unpackTasks(body []byte) ([]byte, error) {
	if size, err := snappy.DecodedLen(body); err == nil && size <= largestBatch {
		if records, err := snappy.Decode(nil, body); err == nil {
			return records, nil
		}
	}
	return nil, errDamaged
}

// A decoder reads a body. Its texts share the body's memory. After a fault it
// gives zero values, and keeps the error.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) number(most int) int {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > uint64(most) {
		d.rest, d.err = nil, errDamaged
		return 0
	}
	d.rest = d.rest[size:]
	return int(n)
}

func (d *decoder) bytes() []byte {
	size := d.number(math.MaxInt32)
	if size > len(d.rest) {
		d.rest, d.err = nil, errDamaged
		return nil
	}
	taken := d.rest[:size:size]
	d.rest = d.rest[size:]
	return taken
}

func (d *decoder) text() string { return text.View(d.bytes()) }

func (d *decoder) value() (v value) {
	switch d.number(objectValue) {
	case inlineValue:
		v.encoded = d.bytes()
	case objectValue:
		v.object = d.text()
	}
	return v
}

func (d *decoder) task() (t taskEntry) {
	t.Parent, t.Index = d.text(), d.number(ruleset.MaxRequests)
	t.State, t.Attempts = journal.State(d.number(int(journal.Failed))), d.number(math.MaxInt32)
	t.Link, t.Worker = d.text(), d.text()
	switch t.State {
	case journal.Branched:
		t.Children, t.Name = d.number(ruleset.MaxRequests), d.text()
	case journal.Failed:
		t.Code, t.Status = d.text(), xqueue.Status(d.number(math.MaxUint16))
		t.Cause, t.Item = d.text(), d.text()
	}
	t.value = d.value()
	return t
}

func decodeMessage(encoded []byte) (m xqueue.Message, err error) {
	d := decoder{rest: encoded}
	m.Properties = make(xqueue.Properties, d.number(len(encoded)/2))
	for i := range m.Properties {
		m.Properties[i] = xqueue.Property{Name: d.text(), Value: d.text()}
	}
	m.Body = d.rest
	return m, d.err
}

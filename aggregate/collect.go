package aggregate

import (
	"errors"
	"strings"
	"unicode/utf8"

	"qflow/internal/jsonpath"
	"qflow/internal/text"
	"qflow/xqueue"
)

// A Status is how a sub-request ended.
type Status uint8

// The statuses.
const (
	Unanswered Status = iota
	OK
	Failed
)

func (s Status) String() string { return [...]string{"unanswered", "ok", "failed"}[s] }

// An Entry is what the operation collect lists of a sub-request.
type Entry struct {
	Link                   string
	Status                 Status
	ReturnCode, Body, Item Optional
}

// An Optional is a text that may be absent, as its zero value is.
type Optional struct {
	Text string
	Set  bool
}

// Some is a text that is present.
func Some(text string) Optional { return Optional{text, true} }

func (e *Entry) size() int {
	const fixed = 96
	return fixed + len(e.ReturnCode.Text) + len(e.Body.Text) + len(e.Item.Text)
}

// Describe gives a part its entry, if the reducer [Reducer.Collects]. For a
// success it comes after [Reducer.Read]; any other part needs only this.
func (p *Part) Describe(e Entry) {
	p.detail, p.succeeded = &e, p.succeeded && e.Status == OK
}

// collectBodies lists every sub-request in a JSON array.
type collectBodies struct{}

func (collectBodies) read(_ *Part, reply xqueue.Message, _ xqueue.Properties) error {
	if !utf8.Valid(reply.Body) {
		return errors.New("the body is not UTF-8, so collect cannot hold it as JSON text")
	}
	return nil
}

func (collectBodies) newFold(*Fold) bodyFold { return &collectFold{list: []byte("[")} }

type collectFold struct{ list []byte }

func (f *collectFold) add(p *Part) error {
	e, described := p.detail.(*Entry)
	if !described {
		return errors.New("collect was given a part without an entry")
	}
	if len(f.list) > 1 {
		f.list = append(f.list, ',')
	}
	f.member(`{"Link":`, Some(e.Link))
	f.member(`,"Status":`, Some(e.Status.String()))
	f.member(`,"ReturnCode":`, e.ReturnCode)
	f.member(`,"Body":`, Optional{strings.TrimPrefix(e.Body.Text, text.BOM), e.Body.Set})
	if e.Item.Set {
		f.member(`,"Item":`, e.Item)
	}
	f.list = append(f.list, '}')
	return xqueue.CheckBodySize(len(f.list) + len("]"))
}

func (f *collectFold) member(lead string, value Optional) {
	if f.list = append(f.list, lead...); value.Set {
		f.list = jsonpath.AppendString(f.list, value.Text)
	} else {
		f.list = append(f.list, "null"...)
	}
}

func (f *collectFold) size() int { return cap(f.list) }

func (f *collectFold) result() ([]byte, error) { return append(f.list, ']'), nil }

package job

import (
	"math/rand/v2"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/journal"
	"qflow/internal/natswire"
)

// FuzzBody holds that any body is refused, or is read back the same once it is written again.
func FuzzBody(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	var batch []byte
	for i := range 6 {
		t := taskEntry{Record: randomRecord(random, journal.Place{Index: i}), Worker: "w", value: value{object: "key/name"}}
		if t.Reply != nil {
			t.Reply.Body = []byte("42")
			t.value = value{encoded: encodeMessage(*t.Reply)}
		}
		batch = appendTask(batch, &t)
		f.Add(batch)
		f.Add(packTasks(batch))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if records, err := unpackTasks(body); err == nil {
			body = records
		}
		for d := (decoder{rest: body}); len(d.rest) > 0; {
			task := d.task()
			if again := (&decoder{rest: appendTask(nil, &task)}).task(); d.err == nil && !reflect.DeepEqual(again, task) {
				t.Fatalf("%+v came back as %+v", task, again)
			}
			if m, err := decodeMessage(task.value.encoded); err == nil {
				if again, _ := decodeMessage(encodeMessage(m)); !reflect.DeepEqual(again, m) {
					t.Fatalf("%+v came back as %+v", m, again)
				}
			}
		}
		l := lister{index: newIndex(nil, "j"), Query: Query{Limit: 100, Deep: true}}
		if l.apply(&Head{Status: Status{Run: 1}, Holds: someTasks, Roots: 8}, body) == nil {
			l.list()
			if tally := l.families[""].tally; tally.Succeeded+tally.Failed > tally.Total {
				t.Fatalf("a task counts twice: %+v", tally)
			}
		}
	})
}

// FuzzHead holds that a head is unreadable, or is the same once it is written again.
func FuzzHead(f *testing.F) {
	head := Head{Status: Status{ID: "j", State: Failed, Run: 2, Submitted: now(), Error: "<é>"}, Key: "k", Entry: 3, Roots: 5}
	header, _ := head.header()
	f.Add(header.Get(headHeader))
	f.Add(`{"ID": "j", "Run": 1, "State": "sleeping"}`)
	f.Fuzz(func(t *testing.T, text string) {
		write := func(head Head) nats.Header {
			header, _ := head.header()
			return header
		}
		read := func(header nats.Header) Head { return parseHead(subjectOf("j"), header, 7, time.Time{}) }
		switch head := read(nats.Header{formatHeader: {format}, headHeader: {text}}); {
		case head.ID != "j", head.State == Unreadable && head.Error == "":
			t.Fatalf("it is read as %+v", head)
		case head.State == Unreadable:
		case !head.State.Open() && !head.State.Finished() && head.State != Deleted:
			t.Fatalf("it has the state %q", head.State)
		case !reflect.DeepEqual(write(read(write(head))), write(head)):
			t.Fatalf("%+v came back as %+v", head, read(write(head)))
		}
	})
}

func FuzzID(f *testing.F) {
	for _, id := range []string{NewID(), "a.b", "*", ">", "%2E", "é+", "a b", ""} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if CheckID(id) != nil {
			return
		}
		token := strings.TrimPrefix(subjectOf(id), journalPrefix)
		if back, _ := url.PathUnescape(token); back != id || natswire.CheckToken(token) != nil {
			t.Fatalf("%q has the token %q", id, token)
		}
	})
}

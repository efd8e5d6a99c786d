package workwire

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"qflow/xqueue"
)

// Other languages depend on these bytes: a change needs a new Version.
func TestTheFormatOfVersionOne(t *testing.T) {
	content := Content{Message: xqueue.Message{Properties: xqueue.Props("k", "v w"), Body: []byte("a\nb")}}
	frame := AppendStart(nil, "me")
	frame = (&Task{"job/0", 2, Alone, content}).Append(frame, 7)
	frame = (&Result{"3", Content{Object: "big"}}).Append(frame, 8)
	frame = AppendJSON(Append(frame, Drop, 9), Ask, 4, &Probe{})
	want := "qflow 1 2\nme" + "run 7 5 1 5 0 3 1 3\njob/02alonea\nbkv w" + "done 8 1 3 0\n3big" + "drop 9\n" + "ask 4 2\n{}"
	if string(frame) != want {
		t.Errorf("got %q, want %q", frame, want)
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	for frame, want := range map[string]string{
		"":               "not a frame",
		"hello 0\n":      "not a frame",
		"qflow 1 3\na.>": "not a frame",
		"qflow 2 1\na":   "version 2",
	} {
		if _, err := new(Reader).Open([]byte(frame)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", frame, err, want)
		}
	}
}

func TestAnOutboxCutsFramesThatFit(t *testing.T) {
	const room, records = 100, 50
	outbox, batch := Outbox{Sender: "me", Room: room}, Batch{}
	for i := range uint64(records) {
		outbox.Say(Drop, i)
	}
	outbox.MoveTo(&batch)
	begin, next := 0, uint64(0)
	for _, m := range batch.messages {
		var r Reader
		if _, err := r.Open(batch.data[begin:m.end]); err != nil || m.end-begin > room {
			t.Fatalf("a frame of %d bytes: %v", m.end-begin, err)
		}
		for ; r.Next() && r.Number == next; next++ {
		}
		begin = m.end
	}
	if next != records || !outbox.Empty() {
		t.Errorf("%d records came out in order", next)
	}
}

// Whatever is read from a frame is the same when it is written and read again.
func FuzzReader(f *testing.F) {
	for _, records := range []string{
		"run 7 5 1 5 0 3 1 3\njob/02alonea\nbkv w", "done 8 1 3 0\n3big", "tell 1 15\n{\"Tickets\":[1]}", "drop 9\nlater 1 0\n",
		"run 1\n", "done 1 -1\n", "done 1 99999999999999999999\n", "ask 1  \n", "run 1 0 1 0 0 0\nx",
	} {
		f.Add([]byte("qflow 1 2\nme" + records))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		var r Reader
		if _, err := r.Open(frame); err != nil {
			return
		}
		for r.Next() {
			again := Reader{rest: Append(nil, r.Verb, r.Number, r.Fields...)}
			if !again.Next() || again.Verb != r.Verb || again.Number != r.Number || !slices.Equal(again.Fields, r.Fields) || again.Next() {
				t.Fatalf("%+v became %+v", r.Record, again.Record)
			}
			if task, err := r.Task(); err == nil {
				written := task.Append(nil, 1)
				again = Reader{rest: written}
				again.Next()
				if task, err = again.Task(); err != nil || !bytes.Equal(task.Append(nil, 1), written) {
					t.Fatalf("%q became %+v, %v", written, task, err)
				}
			}
			_, _ = r.Result()
			_, _ = r.JSON(new(Status)), r.JSON(new(Probe))
		}
	})
}

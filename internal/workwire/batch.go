package workwire

import "github.com/nats-io/nats.go"

// A Batch is NATS messages that were put together under a lock, to be
// published outside it.
type Batch struct {
	data     []byte
	messages []message
}

type message struct {
	subject, reply string
	end            int
}

// Add copies a message in.
func (b *Batch) Add(subject, reply string, data []byte) {
	b.data = append(b.data, data...)
	b.messages = append(b.messages, message{subject, reply, len(b.data)})
}

// Publish sends the messages and empties the batch. Without a connection they
// are dropped rather than sent late: the next probe mends that like any loss.
func (b *Batch) Publish(conn *nats.Conn) {
	if len(b.messages) > 0 && conn.IsConnected() {
		begin := 0
		for _, m := range b.messages {
			_ = conn.PublishMsg(&nats.Msg{Subject: m.subject, Reply: m.reply, Data: b.data[begin:m.end]})
			begin = m.end
		}
	}
	b.data, b.messages = reuse(b.data), b.messages[:0]
}

// An Outbox gathers the records for one subject into few frames.
type Outbox struct {
	Sender, Subject string
	// Room is the most that a frame may have.
	Room int

	data []byte
	// cuts are where the frames after the first begin.
	cuts []int
}

// frameSize bounds a frame of several records, since each keeps all its frame's bytes alive.
const frameSize = 32 << 10

// Add adds the record that add appends.
func (o *Outbox) Add(add func([]byte) []byte) {
	begin := 0
	if len(o.cuts) > 0 {
		begin = o.cuts[len(o.cuts)-1]
	}
	first := len(o.data) == 0
	if first {
		o.data = AppendStart(o.data, o.Sender)
	}
	end := len(o.data)
	if o.data = add(o.data); !first && len(o.data)-begin > min(o.Room, frameSize) {
		o.cuts = append(o.cuts, end)
		o.data = add(AppendStart(o.data[:end], o.Sender))
	}
}

// Say adds a record without fields.
func (o *Outbox) Say(verb Verb, number uint64) {
	o.Add(func(dst []byte) []byte { return Append(dst, verb, number) })
}

// Empty reports whether there is nothing to send.
func (o *Outbox) Empty() bool { return len(o.data) == 0 }

// MoveTo appends the frames to a batch, and empties the outbox.
func (o *Outbox) MoveTo(batch *Batch) {
	if o.Empty() {
		return
	}
	begin := 0
	for _, end := range o.cuts {
		batch.Add(o.Subject, "", o.data[begin:end])
		begin = end
	}
	batch.Add(o.Subject, "", o.data[begin:])
	o.data, o.cuts = reuse(o.data), o.cuts[:0]
}

// reuse empties a buffer, unless a burst has made it too large to keep.
func reuse(buffer []byte) []byte {
	if cap(buffer) > 256<<10 {
		return nil
	}
	return buffer[:0]
}

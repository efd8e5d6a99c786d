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

// A Signal wakes the one goroutine that sends. Signals that come while it is
// busy count as one, which is what makes batches grow with the load.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise does not block.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

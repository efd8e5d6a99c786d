package natstest

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// patience bounds every wait, so that a test fails rather than hangs.
const patience = 30 * time.Second

// A Client plays a flow's callers, services and publishers. An error fails its test.
type Client struct {
	*nats.Conn
	JS jetstream.JetStream
	t  testing.TB
}

// NewClient wraps a connection.
func NewClient(t testing.TB, conn *nats.Conn) *Client {
	t.Helper()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(2*time.Second))
	c := &Client{conn, js, t}
	c.must(err)
	return c
}

func (c *Client) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Message has a body, and headers as alternating names and values.
func Message(subject, body string, headers ...string) *nats.Msg {
	m := nats.NewMsg(subject)
	m.Data = []byte(body)
	for i := 0; i < len(headers); i += 2 {
		m.Header.Add(headers[i], headers[i+1])
	}
	return m
}

// Serve returns once the server has the subscription.
func (c *Client) Serve(subject string, handle nats.MsgHandler) {
	c.t.Helper()
	_, err := c.Subscribe(subject, handle)
	c.must(err)
	c.must(c.Flush())
}

// Listen gives what comes on a subject.
func (c *Client) Listen(subject string) <-chan *nats.Msg {
	c.t.Helper()
	messages := make(chan *nats.Msg, 10_000)
	c.Serve(subject, func(m *nats.Msg) { messages <- m })
	return messages
}

// Send publishes a message, and returns once the server has read it.
func (c *Client) Send(m *nats.Msg) {
	c.t.Helper()
	c.must(c.PublishMsg(m))
	c.must(c.Flush())
}

// Ask sends a request, and waits for its answer.
func (c *Client) Ask(subject, body string, headers ...string) *nats.Msg {
	c.t.Helper()
	answer, err := c.RequestMsg(Message(subject, body, headers...), patience)
	c.must(err)
	return answer
}

// Begin sends a request. All its answers come on the channel.
func (c *Client) Begin(subject, body string, headers ...string) <-chan *nats.Msg {
	c.t.Helper()
	m := Message(subject, body, headers...)
	m.Reply = c.NewInbox()
	answers := c.Listen(m.Reply)
	c.Send(m)
	return answers
}

// context is for a call that is made once, and so may take its time.
func (c *Client) context() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

// SetStream creates a stream, or changes it.
func (c *Client) SetStream(config jetstream.StreamConfig) {
	c.t.Helper()
	_, err := c.JS.CreateOrUpdateStream(c.context(), config)
	c.must(err)
}

// Store publishes a message, and waits until a stream has it.
func (c *Client) Store(subject, body string, headers ...string) {
	c.t.Helper()
	_, err := c.JS.PublishMsg(c.context(), Message(subject, body, headers...))
	c.must(err)
}

// Stored waits until a stream holds n messages, no more and no fewer, and returns them.
func (c *Client) Stored(name string, n int) (messages []*jetstream.RawStreamMsg) {
	c.t.Helper()
	var stream jetstream.Stream
	Eventually(c.t, "the stream "+name+" holds as many messages as it should", func() bool {
		var err error
		stream, err = c.JS.Stream(c.t.Context(), name)
		return err == nil && stream.CachedInfo().State.Msgs == uint64(n)
	})
	for sequence := uint64(0); len(messages) < n; {
		m, err := stream.GetMsg(c.context(), sequence+1, jetstream.WithGetMsgSubject(">"))
		c.must(err)
		messages, sequence = append(messages, m), m.Sequence
	}
	return messages
}

// Consumer describes a stream's consumer.
func (c *Client) Consumer(stream, name string) *jetstream.ConsumerInfo {
	c.t.Helper()
	consumer, err := c.JS.Consumer(c.context(), stream, name)
	c.must(err)
	return consumer.CachedInfo()
}

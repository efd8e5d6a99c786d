package natswire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"qflow/xqueue"
)

// Request sends one message on a connection that does nothing else, and waits
// for the first answer. Unlike the client's own request, it fails at once for a
// subject that the user may not publish to.
func Request(ctx context.Context, conn *nats.Conn, subject string, m xqueue.Message) (*nats.Msg, error) {
	sub, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = sub.Unsubscribe() }() // it fails only on a closed connection
	if err := new(Encoder).Publish(conn, subject, sub.Subject, m); err != nil {
		return nil, err
	}
	if conn.Flush() == nil && errors.Is(conn.LastError(), nats.ErrPermissionViolation) {
		return nil, conn.LastError()
	}
	answer, err := sub.NextMsgWithContext(ctx)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errors.New("no responders: nothing subscribes to that subject")
	} else if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return answer, nil
}

// Fault returns the error that an answer reports as a service or a stream would, or nil.
func Fault(answer *nats.Msg) error {
	if ack := ParseAck(answer); ack != nil {
		return ack.Err()
	}
	if !IsServiceError(answer) {
		return nil
	}
	words := cmp.Or(answer.Header.Get(micro.ErrorHeader), "the service reports an error")
	if code := answer.Header.Get(micro.ErrorCodeHeader); code != "" {
		return fmt.Errorf("%s (code %s)", words, code)
	}
	return errors.New(words)
}

// IsServiceError reports whether an answer has the error headers of a NATS service.
func IsServiceError(m *nats.Msg) bool {
	return m.Header[micro.ErrorHeader] != nil || m.Header[micro.ErrorCodeHeader] != nil
}

// An Ack is what JetStream answers a publish with.
type Ack struct {
	Error     *jetstream.APIError `json:"error"`
	Stream    string              `json:"stream"`
	Sequence  *uint64             `json:"seq"`
	Domain    string              `json:"domain"`
	Duplicate bool                `json:"duplicate"`
	Value     string              `json:"val"`
}

// ParseAck returns nil for any message but a stream's ack.
func ParseAck(m *nats.Msg) *Ack {
	if m.Header != nil || !bytes.HasPrefix(m.Data, []byte(`{"stream":`)) && !bytes.HasPrefix(m.Data, []byte(`{"error":{"code":`)) {
		return nil
	}
	ack := new(Ack)
	decoder := json.NewDecoder(bytes.NewReader(m.Data))
	decoder.DisallowUnknownFields()
	if decoder.Decode(ack) != nil || ack.Stream == "" || ack.Sequence == nil {
		return nil
	}
	return ack
}

// Err is nil if the stream has the message.
func (a *Ack) Err() error {
	if a.Error == nil {
		return nil
	}
	return fmt.Errorf("the stream %s refused the message: %s", a.Stream, a.Error.Description)
}

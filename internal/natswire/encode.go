package natswire

import (
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"qflow/xqueue"
)

// Header returns properties as headers, or an error that names one which a
// header cannot carry unchanged. It drops none: see [IsServerHeader].
func Header(props xqueue.Properties) (nats.Header, error) {
	var e Encoder
	err := e.load(props)
	return e.msg.Header, err
}

// An Encoder publishes messages. It keeps its header from one to the next, so
// the copies of a fan-out are checked once, and a message with the same names
// as the last allocates nothing. It is not safe for concurrent use.
type Encoder struct {
	msg    nats.Msg
	loaded xqueue.Properties // what the header holds
	values []string          // the header's values are slices of this
}

// Publish sends a message with all its properties. One above the server's
// limit gives an error that wraps [xqueue.ErrTooLarge].
func (e *Encoder) Publish(conn *nats.Conn, subject, reply string, m xqueue.Message) error {
	if err := e.load(m.Properties); err != nil {
		return err
	}
	if len(m.Body) == 0 && m.Properties.Get(statusHeader) == noRespondersStatus {
		return errStatus
	}
	e.msg.Subject, e.msg.Reply, e.msg.Data = subject, reply, m.Body
	err := conn.PublishMsg(&e.msg)
	if err != nil && errors.Is(err, nats.ErrMaxPayload) {
		size := e.msg.Size() - len(subject) - len(reply)
		err = fmt.Errorf("%w: a message of %d bytes, headers included, is above the server's max_payload of %d", xqueue.ErrTooLarge, size, conn.MaxPayload())
	}
	e.msg.Data = nil
	return err
}

var errStatus = errors.New("NATS clients take a message with the property Status and no body for one from the server: rename the property, or add a body")

// CheckStorable returns an error for a message that a stream would store, but
// that its consumers would never be given.
func CheckStorable(m xqueue.Message) error {
	if len(m.Body) == 0 && m.Properties.Get(statusHeader) != "" {
		return errStatus
	}
	return nil
}

func (e *Encoder) load(props xqueue.Properties) error {
	if len(props) != len(e.loaded) {
		return e.rebuild(props)
	}
	for i := range props {
		switch p, loaded := &props[i], &e.loaded[i]; {
		case p.Name == loaded.Name && p.Value == loaded.Value:
		case p.Name == loaded.Name && len(e.msg.Header) == len(props) && carriesValue(p.Value): // no name repeats
			e.values[i], loaded.Value = p.Value, p.Value
		default:
			return e.rebuild(props)
		}
	}
	return nil
}

func (e *Encoder) rebuild(props xqueue.Properties) error {
	for _, p := range props {
		if !carriesValue(p.Value) {
			return fmt.Errorf("the property %.100q has a line break or outer space, which a NATS header cannot carry", p.Name)
		}
		if p.Name == "" || strings.ContainsFunc(p.Name, illegalInName) {
			return fmt.Errorf(`the property name %.100q cannot be a NATS header: use ASCII without spaces or any of "()/,:;<=>?@[\]{}`, p.Name)
		}
	}
	// A map never shrinks, and walking a large one would slow each later message.
	if e.msg.Header == nil || len(e.msg.Header) > 8 {
		e.msg.Header = make(nats.Header, len(props))
	}
	clear(e.msg.Header)
	e.loaded = append(e.loaded[:0], props...)
	e.values = slices.Grow(e.values[:0], len(props))[:len(props)]
	for i, p := range props {
		e.values[i] = p.Value
		if earlier, repeated := e.msg.Header[p.Name]; repeated {
			e.msg.Header[p.Name] = append(earlier, p.Value)
		} else {
			e.msg.Header[p.Name] = e.values[i : i+1 : i+1]
		}
	}
	return nil
}

func illegalInName(r rune) bool {
	switch r {
	case '"', '(', ')', '/', ',', ':', ';', '<', '=', '>', '?', '@', '[', '\\', ']', '{', '}':
		return true
	}
	return r <= ' ' || r > '~'
}

func carriesValue(value string) bool {
	return len(textproto.TrimString(value)) == len(value) && strings.IndexByte(value, '\n') < 0 && strings.IndexByte(value, '\r') < 0
}

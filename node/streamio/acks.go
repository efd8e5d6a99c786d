package streamio

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
)

// What a client can say of a delivery.
const ack, nak, inProgress = "+ACK", "-NAK", "+WPI"

const (
	// An ack or a nak is said again until it is confirmed, and at most so often.
	// Without it the server delivers the message again, which loses nothing.
	confirmWait = time.Second
	confirmAsks = 10
)

// nakAfter always names a delay. The server keeps a plain nak only in memory, so
// after a restart or an election the message would wait out its AckWait.
func nakAfter(delay time.Duration) string {
	return fmt.Sprintf(`%s {"delay":%d}`, nak, max(delay, time.Millisecond))
}

// settle frees a message's room, and tells the server how it ended.
func (r *receiver) settle(m *message, verdict string) {
	r.open--
	r.bytes -= m.content.Size()
	m.verdict, m.content.Body = verdict, nil
	if r.held[m.sequence] == m {
		r.tell(m)
	}
}

// tell says a message's verdict or, while it has none, keeps it from being delivered again.
func (r *receiver) tell(m *message) {
	var err error
	if m.verdict == "" {
		err = r.conn.Publish(m.ackSubject, []byte(inProgress))
	} else if err = r.conn.PublishRequest(m.ackSubject, reply(r.confirmations, m.token()), []byte(m.verdict)); err == nil {
		m.asks++
	}
	if err == nil { // else the connection is down, and the next reminder tries again
		m.told = time.Now()
	}
}

// token names one delivery of a message in the subject of its confirmation.
func (m *message) token() string {
	return strconv.FormatUint(m.sequence, 10) + "-" + strconv.Itoa(m.delivered)
}

func (r *receiver) confirmed(confirmation *nats.Msg) {
	token := strings.TrimPrefix(confirmation.Subject, reply(r.confirmations, ""))
	digits, _, _ := strings.Cut(token, "-")
	sequence, _ := strconv.ParseUint(digits, 10, 64)
	if m := r.held[sequence]; m != nil && m.verdict != "" && m.token() == token && !natswire.IsNoResponders(confirmation) {
		delete(r.held, sequence)
	}
}

// reminderAge leaves time for a late tick, and for one reminder that is lost.
func (r *receiver) reminderAge() time.Duration { return r.consumer.shortestWait() / 4 }

func (r *receiver) remind() {
	now, reminderAge := time.Now(), r.reminderAge()
	for sequence, m := range r.held {
		switch age := now.Sub(m.told); {
		case m.verdict == "" && age < reminderAge, m.verdict != "" && m.asks > 0 && age < confirmWait:
		case m.asks == confirmAsks:
			delete(r.held, sequence)
		default:
			r.tell(m)
		}
	}
}

// disown says no more of the messages of a consumer that is gone. The server
// reads only the sequence of an ack, which a new stream gives to another message.
func (r *receiver) disown() { clear(r.held) }

package natsio

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
	"qflow/xqueue"
)

// heldAnswers are the answers to requests that came before an outage, so there
// are no more of them than the flow had in progress. Each is sent once the
// connection is back, with a reply subject: if its caller is not back yet the
// server says so there, and it is sent again until the outage has settled.
type heldAnswers struct {
	session *session

	mu      sync.Mutex
	answers map[uint64]*heldAnswer
	last    uint64
	encoder natswire.Encoder
}

type heldAnswer struct {
	subject string
	message xqueue.Message
	unsent  bool
}

// send returns an error only for an answer that can never be sent.
func (h *heldAnswers) send(subject string, m xqueue.Message) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last++
	answer := &heldAnswer{subject: subject, message: m}
	if err := h.publish(h.last, answer); err != nil {
		return err
	}
	if h.answers == nil {
		h.answers = map[uint64]*heldAnswer{}
		time.AfterFunc(retryWait, h.retry)
	}
	h.answers[h.last] = answer
	return nil
}

func (h *heldAnswers) publish(ticket uint64, answer *heldAnswer) error {
	reply := h.session.inbox.replyPrefix(0) + strconv.FormatUint(ticket, ticketBase)
	err := h.encoder.Publish(h.session.conn, answer.subject, reply, answer.message)
	if answer.unsent = isOutage(err); answer.unsent {
		return nil
	}
	return err
}

func (h *heldAnswers) receive(ticket uint64, m *nats.Msg) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if answer := h.answers[ticket]; answer != nil && natswire.IsNoResponders(m) {
		answer.unsent = true
	}
}

func (h *heldAnswers) retry() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session.conn.IsReconnecting() || h.resend() > 0 || h.session.settling() && h.answers != nil {
		time.AfterFunc(retryWait, h.retry)
		return
	}
	h.answers = nil
}

// resend returns the number of answers that an outage still holds up.
func (h *heldAnswers) resend() (unsent int) {
	for _, ticket := range slices.Sorted(maps.Keys(h.answers)) {
		answer := h.answers[ticket]
		if !answer.unsent {
			continue
		}
		if err := h.publish(ticket, answer); err != nil {
			h.session.log.Error("an answer is lost", "cause", err)
		} else if answer.unsent {
			unsent++
		}
	}
	return unsent
}

// flush is the last try, before the connection closes.
func (h *heldAnswers) flush() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if unsent := h.resend(); unsent > 0 {
		h.session.log.Error("answers are lost, as NATS is still away", "answers", unsent)
	}
	h.answers = nil
}

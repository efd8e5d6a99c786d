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
	if conn := h.session.conn; conn.IsClosed() || conn.IsConnected() && h.resend() && !h.session.settling() {
		h.answers = nil
		return
	}
	time.AfterFunc(retryWait, h.retry)
}

func (h *heldAnswers) resend() (allSent bool) {
	allSent = true
	for _, ticket := range slices.Sorted(maps.Keys(h.answers)) {
		if answer := h.answers[ticket]; answer.unsent {
			if err := h.publish(ticket, answer); err != nil {
				h.session.log.Error("an answer is lost", "cause", err)
			}
			allSent = allSent && !answer.unsent
		}
	}
	return allSent
}

// finish gives the server and the callers a last moment to come back.
func (h *heldAnswers) finish() {
	deadline := now() + settleTime
	// Two pauses without an unsent answer cover a retry and the server's word on it.
	for quiet := 0; quiet < 2; time.Sleep(retryWait) {
		held, unsent := h.count()
		switch {
		case held == 0:
			return
		case unsent == 0:
			quiet++
		case now() > deadline:
			h.session.log.Error("answers are lost, as NATS or their callers are still away", "answers", unsent)
			return
		default:
			quiet = 0
		}
	}
}

func (h *heldAnswers) count() (held, unsent int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, answer := range h.answers {
		if answer.unsent {
			unsent++
		}
	}
	return len(h.answers), unsent
}

package streamio

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
	"qflow/internal/secret"
	"qflow/internal/upload"
	"qflow/xqueue"
)

const (
	// A message that is turned away this often has the receiver to itself, which
	// shows whether it is the one that does not fit.
	soloAfter = 3
	// After this many it is handed over, so that those behind it get their turn.
	handOverAfter = 10
	// unheardLink is the only exit without a consumer that a flow lets a stream's message reach.
	unheardLink = "null"
)

// A message is one of the stream's, from its delivery until the server has
// confirmed its verdict.
type message struct {
	id       string
	job      string // the id of the job that it was submitted as, if it was
	sequence uint64
	content  xqueue.Message
	// delivered is the server's count, and attempt the one that MaxDeliver bounds.
	delivered, attempt int
	refusals           int   // for overload
	rejection          error // sends it straight to the failure link

	ackSubject string
	verdict    string    // an ack or a nak, once it has ended
	told       time.Time // when the server was last told of it
	asks       int       // for the verdict's confirmation
}

// A try is one passage of a message through the flow.
type try struct {
	receiver *receiver
	message  *message
	delivery xqueue.Delivery
	alone    bool // the flow held nothing when it began
}

func (t *try) Identity() (string, int) { return cmp.Or(t.message.job, t.message.id), t.message.attempt }

func (t *try) Ended(result xqueue.Result) {
	t.receiver.mail.post(func() { t.receiver.ended(t, result) })
}

func (r *receiver) arrive(raw *nats.Msg, meta *nats.MsgMetadata) {
	// The time of storing tells a message from that of an earlier stream with the same name.
	id := fmt.Sprintf("%s/%s/%d/%d", r.stream, r.durable, meta.Sequence.Stream, meta.Timestamp.UnixNano())
	delivered := int(meta.NumDelivered)
	if m := r.held[meta.Sequence.Stream]; m != nil && m.id == id && (m.verdict == "" || m.verdict == ack) {
		// An outage outlasted AckWait. It is running here, or has run.
		m.ackSubject, m.delivered, m.asks = raw.Reply, delivered, 0
		r.tell(m)
		return
	}
	props := append(natswire.Properties(raw.Header, natswire.InRequest), xqueue.Property{Name: xqueue.SubjectProperty, Value: raw.Subject})
	m := &message{
		id: id, job: raw.Header.Get(natswire.SubmitHeader), sequence: meta.Sequence.Stream, content: xqueue.Message{Properties: props, Body: raw.Data},
		delivered: delivered, attempt: 1, ackSubject: raw.Reply, told: time.Now(),
	}
	if err := natswire.CheckHeader(raw); err != nil {
		m.rejection = fmt.Errorf("the message: %w", err)
	} else if raw.Header.Get(upload.Header) != "" {
		m.rejection = upload.ErrThroughStream
	}
	r.held[m.sequence] = m
	r.open++
	r.bytes += m.content.Size()
	if delivered == 1 {
		r.queue = append(r.queue, m)
		return
	}
	go func() {
		handovers, err := r.handovers.count(r.life, id)
		r.mail.post(func() { r.redelivered(m, delivered-handovers, err) })
	}()
}

// redelivered takes a message whose deliveries have been counted, if they could be.
func (r *receiver) redelivered(m *message, attempt int, err error) {
	if m.attempt = max(attempt, 1); m.attempt > r.maxDeliver && err != nil {
		r.warn(m, "cannot tell whether a message has used up its deliveries, so it stays in the stream", err.Error())
		r.settle(m, nakAfter(r.consumer.AckWait))
		return
	} else if m.attempt > r.maxDeliver {
		m.rejection = r.usedUp("each time its daemon died, or its output was not confirmed")
	}
	r.queue = append(r.queue, m)
}

func (r *receiver) usedUp(why string) error {
	return fmt.Errorf("the message has used up its %d deliveries (MaxDeliver): %s", r.maxDeliver, why)
}

func (r *receiver) startQueued() {
	for free := r.window.free(len(r.running)); free > 0 && len(r.queue) > 0 && r.solo == nil; free-- {
		m := r.queue[0]
		t := &try{receiver: r, message: m}
		if m.refusals >= soloAfter {
			if len(r.running) > 0 {
				return
			}
			r.solo, t.alone = t, r.env.Budget.Held() == 0
		}
		r.queue[0], r.queue = nil, r.queue[1:]
		t.delivery.Message, t.delivery.Source, t.delivery.Durable = m.content, t, true
		t.delivery.Submission = m.job != ""
		r.running[t] = struct{}{}
		if m.rejection != nil {
			r.intake.Reject(&t.delivery, m.rejection)
		} else {
			r.intake.Put(&t.delivery)
		}
	}
}

func (r *receiver) ended(t *try, result xqueue.Result) {
	if _, running := r.running[t]; !running { // it was recalled
		return
	}
	delete(r.running, t)
	r.solo = nil
	m, cause := t.message, result.Properties.Get(xqueue.ErrorProperty)
	if !result.Unhandled {
		if result.Link == unheardLink && (result.Outcome == xqueue.Failure || result.Outcome == xqueue.NoHit) {
			r.warn(m, "a message ended as "+result.Outcome.String()+", and is dropped", cmp.Or(cause, "no ruleset matches the message"))
		}
		if m.job != "" && result.Properties.Get(xqueue.JobProperty) != m.job {
			words := m.job + " " + cmp.Or(cause, "it matches no ruleset that has a Job")
			_ = r.conn.Publish(natswire.RefusedSubject, []byte(words)) // its sender also has a timeout
		}
		r.window.success()
		r.settle(m, ack)
		return
	}
	r.window.setback(len(r.running))
	// What overloads an empty flow will never fit, so that try counts.
	if result.Status == xqueue.StatusOverload && (!t.alone || r.env.Budget.Held() > 0) {
		r.turnedAway(m, cause)
	} else if m.attempt >= r.maxDeliver && m.rejection == nil {
		m.rejection = r.usedUp(cause)
		r.queue = append(r.queue, m)
	} else {
		r.warn(m, "a message left no output, and stays in the stream", cause)
		r.settle(m, nakAfter(r.retryDelay(m.attempt)))
	}
}

// retryDelay doubles from a second, up to AckWait.
func (r *receiver) retryDelay(attempt int) time.Duration {
	return min(time.Second<<min(attempt-1, 20), r.consumer.AckWait)
}

// turnedAway keeps a message that met overload, and tries it again.
func (r *receiver) turnedAway(m *message, cause string) {
	r.notices.Do(func() { r.warn(m, "the flow has no room, so the stream's messages wait", cause) })
	if m.refusals++; m.refusals < handOverAfter {
		r.queue = append(r.queue, m)
	} else {
		r.handOver(m, r.retryDelay(m.attempt))
	}
}

// handOver gives a message back to the server without using up a delivery.
func (r *receiver) handOver(m *message, delay time.Duration) {
	handovers := m.delivered - m.attempt + 1
	go func() {
		err := r.handovers.record(r.life, m.id, handovers)
		r.mail.post(func() {
			if err != nil {
				r.warn(m, "cannot record that a message is handed on, so this delivery counts against MaxDeliver", err.Error())
			}
			r.settle(m, nakAfter(delay))
		})
	}()
}

func (r *receiver) warn(m *message, what, cause string) {
	r.env.Log.Warn(what, "stream", r.stream, "sequence", m.sequence, "subject", m.content.Properties.Get(xqueue.SubjectProperty), "attempt", m.attempt,
		"cause", secret.MaskCause(cause, m.content.Properties))
}

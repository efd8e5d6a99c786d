package natsio

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"qflow/internal/natswire"
	"qflow/internal/secret"
	"qflow/node"
	"qflow/xqueue"
)

// A receiver brings the messages of one subscription into a flow, and answers them.
type receiver struct {
	session        *session
	env            *node.Env
	intake         node.Intake
	subject, queue string

	sub     *nats.Subscription
	drained chan struct{} // closed when the subscription has ended
	// decoder and backlog are for the subscription's goroutine.
	decoder natswire.Decoder
	backlog backlog
	// encoders are its own, since answers mostly have the same names.
	encoders sync.Pool
	stopped  atomic.Bool
	stats    stats
}

// An arrival is a received message, and the source that hears how it ended.
type arrival struct {
	delivery xqueue.Delivery
	receiver *receiver
	original xqueue.Message
	reply    string // "" if it gets no answer
	came     time.Duration
	outages  uint32 // the session's, when it came
}

func (r *receiver) receive(m *nats.Msg) {
	// A leading wildcard would feed the daemon its own replies, and the server's traffic.
	if first := r.subject[0]; (first == '*' || first == '>') && isReserved(m.Subject) {
		return
	}
	props := append(r.decoder.Properties(m.Header, 1), xqueue.Property{Name: xqueue.SubjectProperty, Value: m.Subject})
	a := &arrival{receiver: r, original: xqueue.Message{Properties: props, Body: m.Data}, came: now(), outages: r.session.outages.Load()}
	if natswire.Answerable(m.Reply) {
		a.reply = m.Reply
	}
	a.delivery.Message, a.delivery.Source = a.original, a
	if err := natswire.CheckHeader(m); err != nil {
		r.intake.Reject(&a.delivery, fmt.Errorf("the message: %w", err))
	} else if r.stopped.Load() {
		a.Ended(a.failed(a.original, xqueue.ErrStopping))
	} else if err := r.backlog.check(m, r.env.Budget); err != nil && a.reply != "" {
		r.intake.Reject(&a.delivery, err)
	} else if r.decoder.Dropped() && m.Header[natswire.SubmitHeader] != nil {
		r.submit(a, m.Header)
	} else {
		r.intake.Put(&a.delivery)
	}
}

// Identity is none: core NATS delivers a message once.
func (*arrival) Identity() (string, int) { return "", 1 }

// Ended answers the caller. If the result cannot be sent, the answer is the
// request as a failure or, if that cannot be sent either, the failure alone.
func (a *arrival) Ended(result xqueue.Result) {
	r := a.receiver
	if a.reply == "" {
		if faultOf(result) != "" {
			a.warn("a message that has no reply subject ended as "+result.Outcome.String(), faultOf(result))
		}
	} else if err := a.answer(result); err != nil {
		err = fmt.Errorf("cannot send the answer: %w", err)
		if fault := faultOf(result); fault != "" {
			err = fmt.Errorf("%.500s; then %w", fault, err)
		}
		a.warn("a request failed", err.Error())
		if result = a.failed(a.original, err); a.answer(result) != nil {
			_ = a.answer(a.failed(xqueue.Message{}, err)) // only a closed connection refuses this
		}
	}
	r.stats.add(now()-a.came, faultOf(result))
}

func (a *arrival) warn(what, cause string) {
	a.receiver.env.Log.Warn(what, "subject", a.original.Properties.Get(xqueue.SubjectProperty), "cause", secret.MaskCause(cause, a.original.Properties))
}

func (a *arrival) failed(m xqueue.Message, cause error) xqueue.Result {
	rcField := xqueue.DefaultRCField
	if via := a.delivery.Via; via != nil {
		rcField = cmp.Or(via.RCField, rcField)
	}
	return m.Failed(rcField, xqueue.LocalCode, cause)
}

// faultOf says why a result is a failure or a nohit, and is "" for any other.
func faultOf(result xqueue.Result) string {
	switch result.Outcome {
	case xqueue.Failure:
		return cmp.Or(result.Properties.Get(xqueue.ErrorProperty), "the message failed")
	case xqueue.NoHit:
		return "no ruleset matches the message"
	}
	return ""
}

func (a *arrival) answer(result xqueue.Result) error {
	m := result.Message
	m.Properties = m.Properties.Without(natswire.IsServerHeader)
	if fault := faultOf(result); fault != "" {
		status := cmp.Or(result.Status, xqueue.StatusFailed)
		if result.Outcome == xqueue.NoHit {
			status = xqueue.StatusNoHit
		}
		m.Properties = m.Properties.With(xqueue.Props(micro.ErrorHeader, fault, micro.ErrorCodeHeader, strconv.Itoa(int(status)))...)
	}
	r, s := a.receiver, a.receiver.session
	if a.outages != s.outages.Load() && s.settling() {
		return s.held.send(a.reply, m)
	}
	e := r.encoders.Get().(*encoder)
	err := e.Publish(s.conn, a.reply, "", m)
	r.encoders.Put(e)
	if err != nil && isOutage(err) {
		return s.held.send(a.reply, m)
	}
	return err
}

// Stop leaves the queue group, and puts in the messages that were already on their way.
func (r *receiver) Stop(ctx context.Context) error {
	defer r.stopped.Store(true)
	r.session.discovery.remove(r)
	if r.session.conn.IsConnected() {
		_ = r.sub.Drain() // it fails only if the subscription has ended already
	} else {
		// A drain would wait for the server. Nothing comes now, so read what has come.
		_ = r.session.conn.Barrier(func() { r.session.unsubscribe(r.sub) })
	}
	select {
	case <-r.drained:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close gives a drain that Stop did not see out a moment to refuse what is left.
func (r *receiver) Close() error {
	r.session.discovery.remove(r)
	if r.stopped.Swap(true) {
		select {
		case <-r.drained:
		case <-time.After(time.Second):
		}
	}
	r.session.unsubscribe(r.sub)
	return nil
}

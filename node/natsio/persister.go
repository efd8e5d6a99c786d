package natsio

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/natswire"
	"qflow/internal/text"
	"qflow/node"
	"qflow/xqueue"
)

// An operation is what a persister waits for once it has sent a message.
type operation uint8

const (
	request operation = iota // a reply
	publish                  // nothing
	store                    // a stream's ack
)

// A persister sends a link's messages to NATS. Whoever removes a call from its
// table ends the delivery, and does so outside the lock.
type persister struct {
	session     *session
	env         *node.Env
	subject     subjectTemplate
	operation   operation
	replyPrefix string

	mu       sync.Mutex
	calls    calls
	retrying bool // a timer will run sendDelayed
}

// Consume sends the delivery now or, during an outage, once that is over.
func (p *persister) Consume(d *xqueue.Delivery) {
	subject, err := p.subject.render(d.Message)
	if err != nil {
		d.Fail(xqueue.LocalCode, err)
		return
	}
	message := p.outgoing(d)
	p.mu.Lock()
	ticket := p.calls.add(call{delivery: d, subject: subject, broadcast: d.Broadcast && p.operation == request})
	p.mu.Unlock()
	if !d.Hold(p, ticket) {
		p.Release(ticket)
		return
	}
	p.send(ticket, subject, message)
}

// outgoing is the delivery's message as it is sent.
func (p *persister) outgoing(d *xqueue.Delivery) xqueue.Message {
	m := d.Message
	m.Properties = m.Properties.Without(natswire.IsServerHeader)
	if p.operation == store {
		// A stream takes one id on two subjects for a duplicate, so each link has its own.
		if id, _ := d.Source.Identity(); id != "" {
			m.Properties = m.Properties.With(xqueue.Property{Name: nats.MsgIdHdr, Value: fmt.Sprintf("%s/%s/%s", id, p.env.Flow, p.env.LinkName)})
		}
	}
	return m
}

func (p *persister) send(ticket uint64, subject string, m xqueue.Message) {
	switch err := p.publish(ticket, subject, m); {
	case err == nil && p.operation != publish:
	case err == nil:
		if d := p.take(ticket); d != nil {
			d.Handled()
		}
	case isOutage(err):
		p.delay(ticket)
	default:
		p.fail(ticket, err)
	}
}

func (p *persister) publish(ticket uint64, subject string, m xqueue.Message) error {
	if p.operation == store {
		if err := natswire.CheckStorable(m); err != nil {
			return err
		}
	}
	e := p.session.encoders.Get().(*encoder)
	defer p.session.encoders.Put(e)
	e.reply = e.reply[:0]
	if p.operation != publish {
		e.reply = strconv.AppendUint(append(e.reply, p.replyPrefix...), ticket, ticketBase)
	}
	// The client has copied the reply subject by the time that it returns.
	return e.Publish(p.session.conn, subject, text.View(e.reply), m)
}

// An encoder has the buffers that sending a message needs.
type encoder struct {
	natswire.Encoder
	reply []byte
}

func newEncoder() any { return new(encoder) }

// Release forgets a cancelled delivery, so that it is never sent and its reply is late.
func (p *persister) Release(ticket uint64) { p.take(ticket) }

func (p *persister) take(ticket uint64) *xqueue.Delivery {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.calls.remove(ticket)
}

func (p *persister) fail(ticket uint64, cause error) {
	if d := p.take(ticket); d != nil {
		d.Fail(xqueue.LocalCode, cause)
	}
}

// delay keeps a call that reached nobody, to be sent again.
func (p *persister) delay(ticket uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.calls.find(ticket); c != nil {
		c.delayed, c.unsent = true, true
		if !p.retrying {
			p.retrying = true
			time.AfterFunc(retryWait, p.sendDelayed)
		}
	}
}

func (p *persister) sendDelayed() {
	if p.session.conn.IsReconnecting() {
		time.AfterFunc(retryWait, p.sendDelayed)
		return
	}
	p.mu.Lock()
	p.retrying = false
	p.mu.Unlock()
	for _, ticket := range p.tickets(func(c *call) bool { return c.unsent }) {
		var due call
		p.mu.Lock()
		if c := p.calls.find(ticket); c != nil && c.unsent {
			c.unsent = false
			due = *c
		}
		p.mu.Unlock()
		if due.delivery != nil {
			p.send(ticket, due.subject, p.outgoing(due.delivery))
		}
	}
}

// deny fails the calls to a subject that the server has refused.
func (p *persister) deny(subject string) {
	for _, ticket := range p.tickets(func(c *call) bool { return c.subject == subject }) {
		p.fail(ticket, fmt.Errorf("the NATS user may not publish to %s", subject))
	}
}

// tickets lists the open calls that pick picks, oldest first.
func (p *persister) tickets(pick func(*call) bool) []uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	var tickets []uint64
	for i := range p.calls.slots {
		if c := &p.calls.slots[i]; c.ticket != 0 && pick(c) {
			tickets = append(tickets, c.ticket)
		}
	}
	slices.Sort(tickets)
	return tickets
}

// Close stops the counting of its late replies.
func (p *persister) Close() error {
	p.session.inbox.remove(p)
	return nil
}

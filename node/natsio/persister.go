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
	closed      chan struct{}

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
	c := call{delivery: d, subject: subject, id: p.messageID(d), broadcast: d.Broadcast && p.operation == request, durable: d.Durable}
	message := c.message()
	p.mu.Lock()
	c.ticket = p.calls.add(c)
	p.mu.Unlock()
	if !d.Hold(p, c.ticket) {
		p.Release(c.ticket)
		return
	}
	p.send(&c, message)
}

// message is the delivery's, as it is sent. Only while the call is open may it be read.
func (c *call) message() xqueue.Message {
	m := c.delivery.Message
	m.Properties = m.Properties.Without(natswire.IsServerHeader)
	if c.id != "" {
		m.Properties = m.Properties.With(xqueue.Property{Name: nats.MsgIdHdr, Value: c.id})
	}
	return m
}

func (p *persister) send(c *call, m xqueue.Message) {
	var before connState
	confirm := c.durable && p.operation == publish
	if confirm {
		before = connState{p.session.conn.Stats().Reconnects, p.session.conn.LastError()}
	}
	switch err := p.publish(c.ticket, c.subject, m); {
	case err == nil && p.operation != publish:
	case err == nil && confirm:
		go p.confirmPublish(c.ticket, before)
	case err == nil:
		p.handled(c.ticket)
	case isOutage(err):
		p.delay(c.ticket)
	default:
		p.fail(c.ticket, err)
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

func (p *persister) handled(ticket uint64) {
	if d := p.take(ticket); d != nil {
		d.Handled()
	}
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
		var message xqueue.Message
		p.mu.Lock()
		if c := p.calls.find(ticket); c != nil && c.unsent {
			c.unsent = false
			due, message = *c, c.message()
		}
		p.mu.Unlock()
		if due.delivery != nil {
			p.send(&due, message)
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
	close(p.closed)
	return nil
}

package natsio

import (
	"time"

	"qflow/xqueue"
)

// resendWait is how long, at least, a stream has to confirm a message before it is sent again.
const resendWait = 2 * time.Second

// A connState is what a publish may change unseen.
type connState struct {
	reconnects uint64
	fault      error
}

// confirmPublish ends a plain publish once the server is known to have read it,
// as its source will then drop the message for good.
func (p *persister) confirmPublish(ticket uint64, before connState) {
	conn := p.session.conn
	if conn.FlushTimeout(ioTimeout) != nil || conn.Stats().Reconnects != before.reconnects {
		p.delay(ticket)
		return
	}
	if err := conn.LastError(); err != before.fault { //nolint:errorlint // a new error, even one with the same text
		if subject, denied := deniedSubject(err, "Publish"); denied {
			p.deny(subject) // the client's callback may come too late
		}
	}
	p.handled(ticket)
}

// resendUnconfirmed sends again what a stream has not confirmed within
// resendWait: a server that dies takes such messages with it. Only those with an id
// are sent, as the stream stores them once.
func (p *persister) resendUnconfirmed() {
	ticker := time.NewTicker(resendWait)
	defer ticker.Stop()
	for older := uint64(0); ; {
		select {
		case <-ticker.C:
		case <-p.closed:
			return
		}
		for _, ticket := range p.tickets(func(c *call) bool { return c.id != "" && c.ticket <= older }) {
			p.delay(ticket)
		}
		p.mu.Lock()
		older = p.calls.last
		p.mu.Unlock()
	}
}

// messageID is "" unless the message is one that may be sent twice and must count once.
func (p *persister) messageID(d *xqueue.Delivery) string {
	if p.operation != store && !d.Durable {
		return ""
	}
	id, _ := d.Source.Identity()
	if id == "" {
		return ""
	}
	// A stream takes one id on two subjects for a duplicate, so each link has its own.
	return id + "/" + p.env.Flow + "/" + p.env.LinkName
}

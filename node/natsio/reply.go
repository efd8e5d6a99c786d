package natsio

import (
	"cmp"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"qflow/internal/natswire"
	"qflow/xqueue"
)

// receive handles what came on the reply subject of a call.
func (p *persister) receive(ticket uint64, m *nats.Msg) {
	if natswire.IsNoResponders(m) {
		p.unheard(ticket)
		return
	}
	ack := natswire.ParseAck(m)
	if p.operation == store && ack == nil {
		return // from a plain subscriber to the stream's subject
	}
	var c call
	p.mu.Lock()
	if open := p.calls.find(ticket); open != nil {
		if c = *open; !c.broadcast {
			p.calls.remove(ticket)
		}
	}
	p.mu.Unlock()

	switch d := c.delivery; {
	case d == nil:
		p.env.Late.Add(1)
	case ack == nil:
		d.Answer(p.reply(m, d.Via.RCField))
	case c.broadcast: // a stream is not one of the responders
	case p.operation == request:
		d.Fail(xqueue.LocalCode, fmt.Errorf(`the stream %s answered on %s, not a service: to store messages set "Stream": true; to record requests give the stream no_ack`, ack.Stream, c.subject))
	case ack.Error != nil:
		d.Fail(xqueue.LocalCode, ack.Err())
	default:
		d.Handled()
	}
}

// unheard handles the server's word that nobody subscribes to a call's subject.
func (p *persister) unheard(ticket uint64) {
	var c call
	p.mu.Lock()
	if open := p.calls.find(ticket); open != nil {
		c = *open
	}
	p.mu.Unlock()
	switch {
	case c.delivery == nil:
	case c.delayed && p.session.settling():
		p.delay(ticket)
	case p.operation == store:
		p.fail(ticket, fmt.Errorf("no stream takes the subject %s", c.subject))
	default:
		p.fail(ticket, fmt.Errorf("no responders on %s", c.subject))
	}
}

// reply is the message that a responder sent. A service's error becomes a return code.
func (p *persister) reply(m *nats.Msg, rcField string) xqueue.Message {
	if err := natswire.CheckHeader(m); err != nil {
		return xqueue.Message{}.Failed(rcField, xqueue.LocalCode, fmt.Errorf("the reply: %w", err)).Message
	}
	decoder := &p.session.inbox.decoder
	reply := xqueue.Message{Properties: decoder.Properties(m.Header, 0), Body: m.Data}
	if !decoder.Dropped() || !natswire.IsServiceError(m) {
		return reply
	}
	code := cmp.Or(faultCode(reply.Properties.Get(rcField)), faultCode(m.Header.Get(micro.ErrorCodeHeader)), xqueue.LocalCode)
	words := cmp.Or(reply.Properties.Get(xqueue.ErrorProperty), m.Header.Get(micro.ErrorHeader), "the service reports an error")
	return reply.Failed(rcField, code, fmt.Errorf("%s", words)).Message
}

// faultCode returns a return code if it is an integer other than 0, and else "".
func faultCode(code string) string {
	if zero, integer := xqueue.ReturnCode(code); zero || !integer {
		return ""
	}
	return code
}

package natsio

import (
	"context"
	"crypto/sha256"
	"fmt"

	"qflow/internal/config"
	"qflow/internal/natswire"
	"qflow/node"
)

type receiverSettings struct {
	hub     *Hub
	subject string
	queue   config.At[string]
}

var queueType = config.Scalar(func(queue string) (string, error) {
	if queue != "" && (len(queue) > maxQueue || natswire.CheckSubject(queue) != nil) {
		return "", fmt.Errorf("write a name of up to %d bytes, without spaces or wildcards", maxQueue)
	}
	return queue, nil
})

// maxQueue lets the longest subject and queue group fit one protocol line.
const maxQueue = 80

func (s *receiverSettings) Declare(k *config.Keys) {
	config.Key(k, "Subject", &s.subject, config.Scalar(natswire.ParseFilter), "The subject to take messages from; it may have wildcards.").Required()
	config.Key(k, "QueueGroup", &s.queue, config.Located(queueType),
		"Daemons in one group share the messages. The default is the flow's name; with an empty one, each daemon gets them all.")
}

func (*receiverSettings) Traits() node.Traits { return node.Traits{} }

func (s *receiverSettings) Open(ctx context.Context, env *node.Env, intake node.Intake) (node.Receiver, error) {
	session, err := s.hub.session(ctx, env.NATS)
	if err != nil {
		return nil, err
	}
	r := &receiver{session: session, env: env, intake: intake, subject: s.subject, queue: s.queue.Value, drained: make(chan struct{})}
	if !s.queue.Set {
		r.queue = defaultQueue(env.Flow)
	}
	r.decoder.Keep, r.encoders.New = natswire.InRequest, newEncoder
	// Held answers use the inbox, but a user who may not subscribe to it can do without.
	if err := session.inbox.listen(env.Budget); err != nil {
		env.Log.Warn("an answer that an outage holds up may be lost", "cause", err)
	}
	if err = session.discovery.add(r); err == nil {
		r.sub, err = session.subscribe(r.subject, r.queue, env.Budget, r.receive, func(n int64) { env.Dropped.Add(n) })
	}
	if err != nil {
		session.discovery.remove(r)
		return nil, err
	}
	r.sub.SetClosedHandler(func(string) { close(r.drained) })
	return r, nil
}

// defaultQueue is the flow's name. One that cannot be a queue group is replaced
// by a hash, so that two flows never come to share a group.
func defaultQueue(flow string) string {
	if len(flow) <= maxQueue && natswire.CheckSubject(flow) == nil {
		return flow
	}
	return fmt.Sprintf("qflow-%.8x", sha256.Sum256([]byte(flow)))
}

type persisterSettings struct {
	hub       *Hub
	subject   subjectTemplate
	operation operation
}

func (s *persisterSettings) Declare(k *config.Keys) {
	var name config.At[string]
	var stream bool
	config.Key(k, "Subject", &s.subject, config.Scalar(parseSubject), "The subject to send to: a template, each of whose values must be one plain token.").Required()
	config.Key(k, "Operation", &name, config.Located(config.Enum("request", "publish")), "request (the default) waits for a reply; publish does not.")
	config.Key(k, "Stream", &stream, config.Bool, "Publish, and wait until a JetStream stream confirms the message.")
	k.Check(func(d *config.Decoder, _ config.Pos) {
		switch {
		case stream && name.Value == "request":
			d.Errorf(name.Pos, `Stream confirms a publish, and gives no reply: set Operation to "publish", or remove Stream`)
		case stream:
			s.operation = store
		case name.Value == "publish":
			s.operation = publish
		}
	})
}

func (s *persisterSettings) Traits() node.Traits {
	return node.Traits{MayLoseReplies: s.operation != publish, Unconfirmed: s.operation == publish}
}

func (s *persisterSettings) Open(ctx context.Context, env *node.Env) (node.Persister, error) {
	session, err := s.hub.session(ctx, env.NATS)
	if err != nil {
		return nil, err
	}
	if s.operation != publish {
		if err := session.inbox.listen(env.Budget); err != nil {
			return nil, err
		}
	}
	p := &persister{session: session, env: env, subject: s.subject, operation: s.operation, closed: make(chan struct{})}
	session.inbox.add(p)
	if s.operation == store {
		go p.resendUnconfirmed()
	}
	return p, nil
}

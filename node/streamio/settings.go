// Package streamio has the JetStreamReceiver, which brings the messages of a
// stream into a flow and acknowledges each once its output is safe.
package streamio

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"qflow/internal/config"
	"qflow/internal/natswire"
	"qflow/node"
	"qflow/node/natsio"
)

// Classes has JetStreamReceiver, on the hub's connection.
func Classes(hub *natsio.Hub) []node.Class {
	return []node.Class{{Names: []string{"JetStreamReceiver"}, NewReceiver: func() node.ReceiverSettings { return &settings{hub: hub} }}}
}

type settings struct {
	hub                      *natsio.Hub
	stream, subject, durable string
	ackWait                  config.At[time.Duration]
	maxDeliver, replicas     int
}

const (
	defaultAckWait = 30 * time.Second
	maxName        = 255 // the server's limit, as a name is also that of a folder
)

func parseName(name string) (string, error) {
	if len(name) > maxName || natswire.CheckToken(name) != nil || strings.ContainsAny(name, `/\`) {
		return "", errors.New("write a name of up to 255 bytes, without spaces, dots, slashes or wildcards")
	}
	return name, nil
}

func (s *settings) Declare(k *config.Keys) {
	config.Key(k, "Stream", &s.stream, config.Scalar(parseName), "The stream to take messages from. If it is missing, it is created as a work queue.").Required()
	config.Key(k, "Subject", &s.subject, config.Scalar(natswire.ParseFilter),
		"The subject to take, which may have wildcards; by default all of the stream's. A stream that is created stores this subject.")
	config.Key(k, "Durable", &s.durable, config.Scalar(parseName), "The name of the consumer, which daemons share. The default joins the names of the flow and the receiver.")
	config.Key(k, "AckWait", &s.ackWait, config.Located(config.Duration),
		"How soon the messages of a daemon that has died are delivered again; 30 seconds by default.")
	config.Key(k, "MaxDeliver", &s.maxDeliver, config.Count, "How often a message is tried before it goes to the failure link.").Default("5")
	config.Key(k, "Replicas", &s.replicas, config.Int(1, 5), "The copies of a stream that is created; by default 3 on a cluster, else 1.")
}

func (*settings) Traits() node.Traits { return node.Traits{Durable: true} }

func (s *settings) Open(ctx context.Context, env *node.Env, intake node.Intake) (node.Receiver, error) {
	conn, err := s.hub.Conn(ctx, env.NATS)
	if err != nil {
		return nil, err
	}
	source, err := newSource(conn, s, env)
	if err != nil {
		return nil, err
	}
	consumer, err := source.await(ctx, true)
	if err != nil {
		return nil, fmt.Errorf("the stream %s: %w", s.stream, err)
	}
	return start(source, consumer, intake)
}

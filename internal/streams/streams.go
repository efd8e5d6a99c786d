// Package streams creates qflow's own JetStream streams, and explains what
// JetStream refuses.
package streams

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/xqueue"
)

// ErrNoJetStream says that the server, or the account, has no JetStream.
var ErrNoJetStream = errors.New("the NATS server has no JetStream (start it with -js)")

// The server's error codes that the client has no names for.
const (
	accountFull  jetstream.ErrorCode = 10002
	noPeers      jetstream.ErrorCode = 10005
	unavailable  jetstream.ErrorCode = 10008
	serverFull   jetstream.ErrorCode = 10023
	messageLarge jetstream.ErrorCode = 10054
	notClustered jetstream.ErrorCode = 10074
	storeFailed  jetstream.ErrorCode = 10077
)

// Ensure creates a stream unless it exists, and changes none that does. For
// Replicas of 0, see [Replicated].
func Ensure(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = Replicated(js.Conn(), config.Replicas, func(replicas int) (jetstream.Stream, error) {
			config.Replicas = replicas
			return js.CreateStream(ctx, config)
		})
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another process was quicker
		stream, err = js.Stream(ctx, config.Name)
	}
	return stream, Explain(err)
}

// Replicated calls create with the wanted number of replicas. If that is 0, it
// takes three on a cluster that can hold them, else one.
func Replicated[T any](conn *nats.Conn, wanted int, create func(replicas int) (T, error)) (T, error) {
	if wanted == 0 && conn.ConnectedClusterName() != "" {
		created, err := create(3)
		if code := codeOf(err); code != noPeers && code != notClustered {
			return created, err
		}
	}
	return create(max(wanted, 1))
}

// Explain returns [ErrNoJetStream] where that is the cause, and makes the
// refusal of a full stream wrap [xqueue.ErrOverload].
func Explain(err error) error {
	switch code := codeOf(err); {
	case errors.Is(err, nats.ErrNoResponders), code == jetstream.JSErrCodeJetStreamNotEnabled,
		code == jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return ErrNoJetStream
	case code == accountFull, code == serverFull, code == storeFailed:
		return fmt.Errorf("%w: the stream is full: %w", xqueue.ErrOverload, err)
	case code == messageLarge:
		return fmt.Errorf("%w: %w", xqueue.ErrTooLarge, err)
	}
	return err
}

// Refused reports whether JetStream gave an error as its answer, so that
// trying again will not help. A timeout or an election is no refusal.
func Refused(err error) bool {
	switch code := codeOf(err); code {
	case 0:
		return errors.Is(err, ErrNoJetStream)
	case unavailable, jetstream.JSErrCodeStreamNotFound, jetstream.JSErrCodeConsumerNotFound:
		return false
	case noPeers, accountFull, serverFull, storeFailed, notClustered:
		return true
	}
	refusal, _ := errors.AsType[*jetstream.APIError](err)
	return refusal.Code == 400
}

func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

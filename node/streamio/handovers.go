package streamio

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/natswire"
	"qflow/internal/streams"
)

// handovers count, for each message, the deliveries that a daemon gave back
// through no fault of the message. The server's own count includes those.
//
// The record of a message is a decimal number. Its stream is made at the first
// handover, and is not a key-value bucket, whose reads may be stale.
type handovers struct {
	js       jetstream.JetStream
	replicas int
	// lookups bounds the calls of the server's API, which drops all that wait beyond a limit.
	lookups chan struct{}

	mu     sync.Mutex
	stream jetstream.Stream // nil until it is found
}

const (
	handoverStream = "QFLOW_HANDOVERS"
	// handoverPrefix has the version of the record's format.
	handoverPrefix = natswire.OwnPrefix + "handover.v1."
	handoverAge    = 30 * 24 * time.Hour
)

func newHandovers(s *source) *handovers {
	return &handovers{js: s.js, replicas: s.replicas, lookups: make(chan struct{}, 32)}
}

func handoverSubject(id string) string {
	return fmt.Sprintf("%s%.16x", handoverPrefix, sha256.Sum256([]byte(id)))
}

func (h *handovers) open(ctx context.Context, create bool) (stream jetstream.Stream, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.stream != nil:
	case create:
		h.stream, err = streams.Ensure(ctx, h.js, jetstream.StreamConfig{
			Name: handoverStream, Description: "qflow: the deliveries that do not count against MaxDeliver",
			Subjects: []string{handoverPrefix + "*"}, MaxMsgsPerSubject: 1, MaxAge: handoverAge, Replicas: h.replicas,
		})
	default:
		h.stream, err = h.js.Stream(ctx, handoverStream)
	}
	return h.stream, err
}

func (h *handovers) count(ctx context.Context, id string) (int, error) {
	h.lookups <- struct{}{}
	defer func() { <-h.lookups }()
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var record *jetstream.RawStreamMsg
	stream, err := h.open(ctx, false)
	if err == nil {
		record, err = stream.GetLastMsgForSubject(ctx, handoverSubject(id))
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(record.Data))
}

func (h *handovers) record(ctx context.Context, id string, count int) error {
	ctx, cancel := context.WithTimeout(ctx, closeWait-confirmWait)
	defer cancel()
	_, err := h.open(ctx, true)
	if err == nil {
		_, err = h.js.Publish(ctx, handoverSubject(id), []byte(strconv.Itoa(count)))
	}
	if errors.Is(err, jetstream.ErrNoStreamResponse) { // it was deleted: the next handover makes it again
		h.mu.Lock()
		defer h.mu.Unlock()
		h.stream = nil
	}
	return err
}

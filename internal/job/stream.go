package job

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/await"
	"qflow/internal/streams"
	"qflow/xqueue"
)

// This file is how entries get into the stream, and out of it.

const (
	tryTime  = 3 * time.Second
	tryPause = 100 * time.Millisecond
	// patience outlasts the restart of a server, and an election.
	patience = 20 * time.Second
	// mostConflicts is how often a refused append is tried again while the
	// journal looks unchanged, as it does while a cluster agrees on an entry.
	mostConflicts = 20
)

// The server's codes for an append whose condition failed.
const (
	wrongSequence = jetstream.JSErrCodeStreamWrongLastSequence
	stillAgreeing = jetstream.ErrorCode(10164)
)

// ErrOvertaken says that somebody else appended to the journal first.
var ErrOvertaken = errors.New("another writer came first")

// ErrNotFound says that no job has the id.
var ErrNotFound = errors.New("no such job")

// final reports whether trying again cannot help.
func final(err error) bool {
	return errors.Is(err, ErrOvertaken) || errors.Is(err, ErrNotFound) || errors.Is(err, errDamaged) ||
		errors.Is(err, nats.ErrMaxPayload) || errors.Is(err, nats.ErrConnectionClosed)
}

// persist tries until JetStream answers, or patience runs out. That last error
// counts as overload: nothing is wrong with the job.
func persist(ctx context.Context, try func(context.Context) error) error {
	for giveUp := time.Now().Add(patience); ; {
		bounded, cancel := context.WithTimeout(ctx, tryTime)
		err := try(bounded)
		cancel()
		switch {
		case err == nil || final(err):
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case streams.Refused(streams.Explain(err)):
			return streams.Explain(err)
		case time.Now().After(giveUp):
			return fmt.Errorf("%w: JetStream has not answered for %v: %w", xqueue.ErrOverload, patience, err)
		}
		if err := await.Sleep(ctx, tryPause); err != nil {
			return err
		}
	}
}

// stream is the jobs' stream. Until a daemon has created it, there is no job.
func (s *Store) stream(ctx context.Context) (jetstream.Stream, error) {
	if known := s.handle.Load(); known != nil {
		return *known, nil
	}
	stream, err := s.js.Stream(ctx, streamName)
	if err == nil {
		s.handle.Store(&stream)
	}
	return stream, absence(err)
}

func absence(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		return ErrNotFound
	}
	return err
}

// append stores an entry after the one whose sequence the head has, and then
// gives the head its own. It is safe to call again after any error.
func (s *Store) append(ctx context.Context, head *Head, body []byte) error {
	header, err := head.header()
	if err != nil {
		return err
	}
	m, conflicts := &nats.Msg{Subject: subjectOf(head.ID), Header: header, Data: body}, 0
	return persist(ctx, func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, m, jetstream.WithExpectLastSequencePerSubject(head.Sequence))
		if err == nil {
			head.stored(ack.Sequence, now())
			return nil
		}
		if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || refusal.ErrorCode != wrongSequence && refusal.ErrorCode != stillAgreeing {
			return err
		}
		// An earlier try may have been stored, and only its answer lost.
		last, err := s.lastRaw(ctx, m.Subject)
		switch conflicts++; {
		case err == nil && last.Header.Get(headHeader) == header.Get(headHeader):
			head.stored(last.Sequence, last.Time)
			return nil
		case err == nil && last.Sequence > head.Sequence, errors.Is(err, ErrNotFound) && head.Sequence > 0, conflicts > mostConflicts:
			return ErrOvertaken
		}
		return errors.New("the journal's last entry is not settled yet")
	})
}

// lastRaw asks the stream's leader, so it is never stale.
func (s *Store) lastRaw(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	stream, err := s.stream(ctx)
	if err != nil {
		return nil, err
	}
	m, err := stream.GetLastMsgForSubject(ctx, subject)
	return m, absence(err)
}

// last returns a job's last entry.
func (s *Store) last(ctx context.Context, id string) (head Head, body []byte, err error) {
	if CheckID(id) != nil {
		return head, nil, ErrNotFound
	}
	err = persist(ctx, func(ctx context.Context) error {
		m, err := s.lastRaw(ctx, subjectOf(id))
		if err == nil {
			head, body = parseHead(m.Subject, m.Header, m.Sequence, m.Time), m.Data
		}
		return err
	})
	return head, body, err
}

// body returns that of one of a job's entries.
func (s *Store) body(ctx context.Context, id string, sequence uint64) (body []byte, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		stream, err := s.stream(ctx)
		if err != nil {
			return err
		}
		m, err := stream.GetMsg(ctx, sequence)
		if err != nil {
			return absence(err)
		} else if m.Subject != subjectOf(id) {
			return errDamaged
		}
		body = m.Data
		return nil
	})
	return body, err
}

// inlineLimit bounds a message that stays in its entry, and is the size at
// which a batch of tasks is full. Twice that, and a head, fit one NATS message.
func (s *Store) inlineLimit() int { return int(min(128<<10, s.js.Conn().MaxPayload()/8)) }

// leastPayload is the smallest max_payload that every entry fits.
const leastPayload = 16 << 10

// put makes a value of a message. A large one goes to the bucket first, under
// the job's key and a name that no other writer has.
func (s *Store) put(ctx context.Context, key string, m xqueue.Message) (value, error) {
	encoded := encodeMessage(m)
	if len(encoded) <= s.inlineLimit() {
		return value{encoded: encoded}, nil
	}
	name := key + "/" + rand.Text()
	return value{object: name}, s.bucket.Put(ctx, name, encoded)
}

// get returns the message of a value, in memory of its own, or nil for none.
func (s *Store) get(ctx context.Context, v value) (m *xqueue.Message, err error) {
	encoded := bytes.Clone(v.encoded)
	if v.object != "" {
		encoded, err = s.bucket.Get(ctx, v.object)
	}
	if err != nil || encoded == nil {
		return nil, err
	}
	message, err := decodeMessage(encoded)
	return &message, err
}

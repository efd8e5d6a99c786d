package job

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/await"
	"qflow/internal/natswire"
	"qflow/internal/upload"
	"qflow/xqueue"
)

// Request asks whichever daemon receives on the subject to store a message as
// the job of this id, and returns that job.
func (s *Store) Request(ctx context.Context, subject, id string, m xqueue.Message) (Status, error) {
	// Longer than a daemon tries, so that its own answer comes first.
	const wait = 45 * time.Second
	m.Properties = m.Properties.With(xqueue.Property{Name: natswire.SubmitHeader, Value: id})
	m, err := upload.Send(ctx, s.js, m)
	if err != nil {
		return Status{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("no daemon has confirmed it within %v; to try again without a second job, use --id %s", wait, id))
	defer cancel()
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	refusals, err := s.js.Conn().Subscribe(natswire.RefusedSubject, func(notice *nats.Msg) {
		if cause, ours := strings.CutPrefix(string(notice.Data), id+" "); ours {
			refuse(errors.New(cause))
		}
	})
	if err != nil {
		return Status{}, err
	}
	defer func() { _ = refusals.Unsubscribe() }()
	answer, err := natswire.Request(ctx, s.js.Conn(), subject, m)
	if err == nil {
		err = natswire.Fault(answer)
	}
	if err != nil {
		return Status{}, fmt.Errorf("the submission to %s: %w", subject, err)
	}
	// A stream on the subject has only stored the message, for a daemon to take.
	viaStream := natswire.ParseAck(answer) != nil
	if !viaStream && answer.Header.Get(xqueue.JobProperty) != id {
		return Status{}, fmt.Errorf("the submission to %s was answered, but matched no ruleset that has a Job", subject)
	}
	if viaStream && m.Properties.Get(upload.Header) != "" {
		return Status{}, upload.ErrThroughStream
	}
	for {
		head, err := s.Get(ctx, id)
		if !viaStream || err == nil || !errors.Is(err, ErrNotFound) && ctx.Err() == nil {
			return head.Status, err
		}
		if err := await.Sleep(ctx, tryPause); err != nil {
			return Status{}, fmt.Errorf("a stream has stored the submission to %s, but it has not become a job: %w", subject, err)
		}
	}
}

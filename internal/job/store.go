package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/blob"
	"qflow/internal/natswire"
	"qflow/internal/streams"
	"qflow/ruleset"
	"qflow/xqueue"
)

// A Store is the jobs of one NATS account. It is safe for concurrent use. Its
// calls ride out a server restart or an election.
type Store struct {
	js     jetstream.JetStream
	bucket *blob.Store
	handle atomic.Pointer[jetstream.Stream]
	trees  treeCache
}

// New touches no server.
func New(conn *nats.Conn) (*Store, error) {
	js, err := jetstream.New(conn)
	return &Store{js: js, bucket: blob.New(js, blob.Config{Bucket: bucketName})}, err
}

// Create makes the stream if it is missing, and refuses one that could lose entries.
func (s *Store) Create(ctx context.Context) error {
	if most := s.js.Conn().MaxPayload(); most < leastPayload {
		return fmt.Errorf("jobs need a server whose max_payload is at least %d bytes, not %d", leastPayload, most)
	}
	var stream jetstream.Stream
	err := persist(ctx, func(ctx context.Context) (err error) {
		stream, err = streams.Ensure(ctx, s.js, jetstream.StreamConfig{
			Name: streamName, Description: "The journals of qflow's jobs", Subjects: []string{journalPrefix + "*"},
			Discard: jetstream.DiscardNew, Metadata: map[string]string{"qflow.format": format},
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("jobs need the stream %s: %w", streamName, err)
	}
	c := stream.CachedInfo().Config
	dropsOld := c.Discard == jetstream.DiscardOld && (c.MaxBytes > 0 || c.MaxMsgs > 0) || c.MaxMsgsPerSubject > 0 || c.MaxAge > 0
	refusesLarge := c.MaxMsgSize > 0 && int(c.MaxMsgSize) < 8*s.inlineLimit()
	if dropsOld || refusesLarge || c.Retention != jetstream.LimitsPolicy || c.AllowDirect || !slices.Contains(c.Subjects, journalPrefix+"*") {
		return fmt.Errorf("the stream %s could lose jobs: it needs the subject %s*, retention by limits, discard of new messages, "+
			"no limit by age, by subject or on a message's size, and no direct reads", streamName, journalPrefix)
	}
	return nil
}

// A Submission is all that it takes to run a job.
type Submission struct {
	// Source is a [ruleset.Job.Source].
	Source  string
	RCField string
	Message xqueue.Message
}

// Submit stores a job, unless one has the id already. Either way it returns the stored head.
func (s *Store) Submit(ctx context.Context, id, flow, node, rcField string, rule *ruleset.Rule, m xqueue.Message) (Head, error) {
	head := Head{
		Status: Status{ID: id, State: Queued, Flow: flow, Node: node, Ruleset: rule.Name, Run: 1, Submitted: now()},
		Key:    rand.Text()[:12], Entry: 1, Holds: aSubmission,
		Concurrency: rule.Job.Concurrency, History: rule.Job.History, Since: now(), TimeToLive: rule.TimeToLive,
	}
	if err := CheckID(id); err != nil {
		return head, err
	}
	source, sourceErr := s.put(ctx, head.Key, xqueue.Message{Body: []byte(rule.Job.Source)})
	message, err := s.put(ctx, head.Key, m)
	stored := head
	if err = cmp.Or(sourceErr, err); err == nil {
		stored, err = s.begin(ctx, head, appendValue(appendValue(appendText(nil, rcField), source), message))
	}
	if source.object+message.object != "" && (err != nil || stored.Key != head.Key) {
		s.discardUnused(ctx, head)
	}
	switch {
	case err != nil:
	case stored.State == Unreadable:
		err = fmt.Errorf("that id is taken by a job that cannot be read: %s", stored.Error)
	case stored.Flow != flow || stored.Node != node || stored.Ruleset != rule.Name:
		err = fmt.Errorf("that id is taken by a job of ruleset %s in flow %s: choose another", stored.Ruleset, stored.Flow)
	}
	return stored, err
}

// begin appends a job's first entry, or returns the head of the job that has its id.
func (s *Store) begin(ctx context.Context, head Head, body []byte) (Head, error) {
	for {
		if err := s.append(ctx, &head, body); !errors.Is(err, ErrOvertaken) {
			return head, err
		}
		first, _, err := s.last(ctx, head.ID)
		if err == nil && first.State == Deleted {
			err = cmp.Or(s.Delete(ctx, first), ErrNotFound)
		}
		if !errors.Is(err, ErrNotFound) { // else the id has just become free
			return first, err
		}
	}
}

// discardUnused removes the large values of a submission, if it is known not to have been stored.
func (s *Store) discardUnused(ctx context.Context, head Head) {
	if last, _, err := s.last(ctx, head.ID); errors.Is(err, ErrNotFound) || err == nil && last.Key != head.Key {
		_ = s.bucket.DeleteAll(ctx, head.Key+"/") // they only take room
	}
}

// Submission reads what a job was submitted with.
func (s *Store) Submission(ctx context.Context, head Head) (Submission, error) {
	body, err := s.body(ctx, head.ID, head.First)
	d := decoder{rest: body}
	rcField, sourceValue, messageValue := d.text(), d.value(), d.value()
	if err = cmp.Or(err, d.err); err != nil {
		return Submission{}, err
	}
	source, sourceErr := s.get(ctx, sourceValue)
	message, err := s.get(ctx, messageValue)
	if err = cmp.Or(sourceErr, err); err != nil || source == nil || message == nil {
		return Submission{}, cmp.Or(err, errDamaged)
	}
	return Submission{string(source.Body), rcField, *message}, nil
}

// Get returns where a job stands now. The error for an unknown id wraps [ErrNotFound].
func (s *Store) Get(ctx context.Context, id string) (Head, error) {
	head, _, err := s.readable(ctx, id)
	return head, err
}

func (s *Store) readable(ctx context.Context, id string) (Head, []byte, error) {
	head, body, err := s.last(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound) || head.State == Deleted:
		err = fmt.Errorf("%w: %.130q was never submitted, or has left its ruleset's History", ErrNotFound, id)
	case head.State == Unreadable:
		err = fmt.Errorf("cannot read job %s: %s", id, head.Error)
	}
	return head, body, err
}

// A StateError says that a job is in no state for what was asked.
type StateError struct{ text string }

func (e *StateError) Error() string { return e.text }

func stateErrorf(format string, args ...any) error { return &StateError{fmt.Sprintf(format, args...)} }

// Result returns the message of a finished job as it ended.
func (s *Store) Result(ctx context.Context, id string) (xqueue.Result, error) {
	head, body, err := s.readable(ctx, id)
	switch {
	case err != nil:
		return xqueue.Result{}, err
	case !head.State.Finished():
		return xqueue.Result{}, stateErrorf("job %s has no result yet: it is %s, with %d of %d tasks done", id, head.State, head.Succeeded, head.Total)
	case head.Holds != aResult: // it was ended from outside, and so reached no link
		submission, err := s.Submission(ctx, head)
		m := submission.Message
		m.Properties = m.Properties.With(xqueue.Props(xqueue.JobProperty, id, xqueue.RepliesProperty, fmt.Sprintf("%d/%d", head.Succeeded, head.Total))...)
		return m.Failed(submission.RCField, xqueue.LocalCode, errors.New(head.Error)), err
	}
	d := decoder{rest: body}
	result := xqueue.Result{Link: d.text(), Outcome: xqueue.Outcome(d.number(int(xqueue.Bypass))), Status: xqueue.Status(d.number(999))}
	m, err := s.get(ctx, d.value())
	if err = cmp.Or(err, d.err); err != nil || m == nil {
		return result, cmp.Or(err, errDamaged)
	}
	result.Message = *m
	return result, nil
}

// Kill ends a job for good, whether or not a daemon runs it. Its owner then cancels its tasks.
func (s *Store) Kill(ctx context.Context, id string) (Status, error) {
	for overtaken := false; ; overtaken = true {
		head, err := s.Get(ctx, id)
		if overtaken && err == nil && head.Owner != "" { // a busy owner leaves no gap unless it is asked to
			_ = s.callOwner(ctx, head.Owner, id)
			head, err = s.Get(ctx, id)
		}
		if err != nil || head.State == Killed {
			return head.Status, err
		} else if head.State.Finished() {
			return head.Status, stateErrorf("job %s cannot be killed: it has ended as %s", id, head.State)
		}
		head = head.next(nothing)
		head.finish(Killed, "ruleset "+head.Ruleset+": the job was killed")
		if err = s.append(ctx, &head, nil); err == nil {
			s.CancelTasks(head)
		}
		if !errors.Is(err, ErrOvertaken) {
			return head.Status, err
		}
	}
}

// CancelTasks tells the workers that jobs have ended, since their owners may be in no state to.
// A worker that does not hear it drops the tasks once nobody has adopted them.
func (s *Store) CancelTasks(ended ...Head) {
	conn := s.js.Conn()
	if len(ended) == 0 || !conn.IsConnected() { // it must not be sent later, after a retry
		return
	}
	for i := range ended {
		_ = conn.Publish(natswire.CancelSubject, []byte(ended[i].TaskRoot()+"/"))
	}
	_ = conn.FlushTimeout(time.Second)
}

// Retry puts a finished job at the end of the line, for a run of the tasks that did not succeed.
func (s *Store) Retry(ctx context.Context, id string) (Status, error) {
	head, err := s.Get(ctx, id)
	switch {
	case err != nil:
		return head.Status, err
	case !head.State.Finished():
		return head.Status, stateErrorf("job %s cannot be retried: it is still %s", id, head.State)
	case head.State == Done && head.Succeeded == head.Total:
		return head.Status, stateErrorf("job %s has nothing to retry: all its tasks succeeded", id)
	}
	head = head.next(nothing)
	head.requeue(now())
	head.Order, head.Retries, head.Error, head.Started = 0, 0, "", time.Time{}
	if err = s.append(ctx, &head, nil); errors.Is(err, ErrOvertaken) {
		if head, err = s.Get(ctx, id); err == nil { // by another retry, or by the claim that followed this one
			return head.Status, nil
		}
	}
	return head.Status, err
}

// Delete removes a finished job, unless it has changed since this head. It
// first marks it, so that a retry cannot begin on half a journal.
func (s *Store) Delete(ctx context.Context, head Head) error {
	if head.State != Deleted {
		head = head.next(nothing)
		head.State = Deleted
		if err := s.append(ctx, &head, nil); err != nil && !errors.Is(err, xqueue.ErrOverload) {
			return err
		} else if err != nil { // a full stream takes no mark, and no retry either
			if last, err := s.Get(ctx, head.ID); err != nil || last.Sequence != head.Sequence {
				return cmp.Or(err, ErrOvertaken)
			}
		}
	}
	if err := s.bucket.DeleteAll(ctx, head.Key+"/"); err != nil {
		return err
	}
	return persist(ctx, func(ctx context.Context) error {
		stream, err := s.stream(ctx)
		if err != nil {
			return err
		}
		return stream.Purge(ctx, jetstream.WithPurgeSubject(subjectOf(head.ID)), jetstream.WithPurgeSequence(head.Sequence+1))
	})
}

package job

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/await"
)

// A cursor reads entries in order. Unlike the client's ordered consumer it
// does not resume after a fault, since the stream may by then be another.
type cursor struct {
	stream    jetstream.Stream
	name      string
	messages  jetstream.MessagesContext
	delivered uint64
}

// errIdle says that no entry came for a while.
var errIdle = errors.New("no entry has come")

func (s *Store) openCursor(ctx context.Context, config jetstream.ConsumerConfig) (*cursor, error) {
	ctx, cancel := context.WithTimeout(ctx, tryTime)
	defer cancel()
	stream, err := s.stream(ctx)
	if err != nil {
		return nil, err
	}
	config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = jetstream.AckNonePolicy, true, 1, 30*time.Second
	consumer, err := stream.CreateConsumer(ctx, config)
	if err != nil {
		return nil, absence(err)
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(100), jetstream.PullHeartbeat(time.Second), jetstream.PullExpiry(10*time.Second))
	return &cursor{stream: stream, name: consumer.CachedInfo().Name, messages: messages}, err
}

func (c *cursor) close(ctx context.Context) {
	c.messages.Stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
	defer cancel()
	_ = c.stream.DeleteConsumer(ctx, c.name) // else it expires
}

func (c *cursor) next(ctx context.Context, wait time.Duration) (Head, []byte, error) {
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	m, err := c.messages.Next(jetstream.NextContext(bounded))
	if ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout)) {
		err = errIdle
	}
	if err != nil {
		return Head{}, nil, err
	}
	where, err := m.Metadata()
	if err != nil {
		return Head{}, nil, err
	}
	if c.delivered++; where.Sequence.Consumer != c.delivered {
		return Head{}, nil, errors.New("an entry was lost on its way")
	}
	return parseHead(m.Subject(), m.Headers(), where.Sequence.Stream, where.Timestamp), m.Data(), nil
}

// A Watcher hears of heads. If a method returns false, the watch ends.
type Watcher interface {
	// Reset has the last head of every job, oldest first. It comes first, and
	// again after each fault.
	Reset([]Head) bool
	// Update has each later head, in the order of the stream.
	Update(Head) bool
}

// Watch follows all jobs until the context ends, or the watcher has had enough.
func (s *Store) Watch(ctx context.Context, w Watcher) error {
	return s.watch(ctx, journalPrefix+"*", w)
}

func (s *Store) watch(ctx context.Context, filter string, w Watcher) error {
	for {
		var c *cursor
		var heads []Head
		// A try's own time is too short for a long history, so the snapshot sets its own.
		err := persist(ctx, func(context.Context) (err error) {
			c, heads, err = s.snapshot(ctx, filter)
			return err
		})
		if err != nil {
			return err
		}
		wanted := w.Reset(heads)
		for wanted && (err == nil || errors.Is(err, errIdle)) {
			var head Head
			if head, _, err = c.next(ctx, time.Hour); err == nil {
				wanted = w.Update(head)
			}
		}
		if c.close(ctx); !wanted {
			return nil
		}
	}
}

// snapshot reads as far as the stream's leader has come. It asks that once the
// cursor is open: a job that appended in between would else lie beyond the end.
func (s *Store) snapshot(ctx context.Context, filter string) (*cursor, []Head, error) {
	c, err := s.openCursor(ctx, jetstream.ConsumerConfig{FilterSubject: filter, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, HeadersOnly: true})
	if err != nil {
		return nil, nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, tryTime)
	defer cancel()
	var end uint64
	if last, err := s.lastRaw(bounded, filter); err == nil {
		end = last.Sequence
	} else if !errors.Is(err, ErrNotFound) {
		c.close(ctx)
		return nil, nil, err
	}
	byID := map[string]Head{}
	for reached := uint64(0); reached < end; {
		head, _, err := c.next(ctx, time.Second) // idle if the last job has just been deleted
		if err != nil {
			c.close(ctx)
			return nil, nil, err
		}
		byID[head.ID], reached = head, head.Sequence
	}
	return c, slices.SortedFunc(maps.Values(byID), func(a, b Head) int { return cmp.Compare(a.Order, b.Order) }), nil
}

// List returns every job, oldest first.
func (s *Store) List(ctx context.Context) ([]Status, error) {
	list := listing{}
	if err := s.Watch(ctx, &list); err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	return list, nil
}

type listing []Status

func (*listing) Update(Head) bool { return false }

func (l *listing) Reset(heads []Head) bool {
	for i := range heads {
		if heads[i].State != Deleted {
			*l = append(*l, heads[i].Status)
		}
	}
	return false
}

// Await tells of each change to an open job, and returns once it is no longer open.
// Once it has found the job, it outlasts any outage of the server.
func (s *Store) Await(ctx context.Context, id string, changed func(Status)) error {
	if head, err := s.Get(ctx, id); err != nil || !head.State.Open() {
		return err
	}
	for {
		err := s.watch(ctx, subjectOf(id), awaiting(changed))
		if err == nil || final(err) || ctx.Err() != nil {
			return err
		}
		if err := await.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

type awaiting func(Status)

func (a awaiting) Reset(heads []Head) bool { return len(heads) > 0 && a.Update(heads[0]) }

func (a awaiting) Update(head Head) bool {
	a(head.Status)
	return head.State.Open()
}

package streamio

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"qflow/internal/await"
	"qflow/internal/natswire"
	"qflow/internal/streams"
	"qflow/node"
)

const (
	// apiTimeout bounds one call of JetStream's API, which an election may swallow.
	apiTimeout = 5 * time.Second
	// findWait is the pause between tries to find or create the consumer.
	findWait = time.Second
)

// A source is a receiver's stream and consumer. It creates what is missing of
// them, and changes nothing that exists.
type source struct {
	settings
	conn *nats.Conn
	js   jetstream.JetStream
	env  *node.Env
}

// A consumer is the config that the server has, whoever made it.
type consumer struct {
	jetstream.ConsumerConfig
	created bool // by this call
}

// A misfit is a stream or a consumer that exists, and cannot serve.
type misfit struct{ error }

func misfitf(format string, args ...any) error { return misfit{fmt.Errorf(format, args...)} }

func newSource(conn *nats.Conn, s *settings, env *node.Env) (*source, error) {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(apiTimeout))
	src := &source{settings: *s, conn: conn, js: js, env: env}
	src.durable = cmp.Or(s.durable, defaultDurable(env.Flow+"_"+env.Name))
	return src, err
}

// defaultDurable replaces a name that a consumer cannot have by a hash, so that
// two flows never come to share one.
func defaultDurable(name string) string {
	if _, err := parseName(name); err != nil {
		return fmt.Sprintf("qflow_%.8x", sha256.Sum256([]byte(name)))
	}
	return name
}

// await waits out an outage or an election. Only at the start does it give up
// on a refusal, since a running daemon has nobody to tell but its log.
func (s *source) await(ctx context.Context, starting bool) (consumer, error) {
	notice := rate.Sometimes{Interval: 30 * time.Second}
	for {
		c, err := s.find(ctx)
		if err = streams.Explain(err); err == nil {
			if starting {
				s.noteDifferences(c)
			}
			return c, nil
		}
		if denied := s.conn.LastError(); errors.Is(denied, nats.ErrPermissionViolation) && strings.Contains(denied.Error(), `"$JS.API.`) {
			err = misfit{denied}
		}
		if _, final := errors.AsType[misfit](err); starting && (final || streams.Refused(err)) {
			return c, err
		}
		if s.conn.IsConnected() && ctx.Err() == nil {
			notice.Do(func() { s.env.Log.Warn("waiting for the stream", "stream", s.stream, "cause", err) })
		}
		if err := await.Sleep(ctx, findWait); err != nil {
			return c, err
		}
	}
}

func (s *source) find(ctx context.Context) (c consumer, err error) {
	found, err := s.js.Consumer(ctx, s.stream, s.durable)
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) {
		c.created = true
		if found, err = s.create(ctx); errors.Is(err, jetstream.ErrConsumerExists) { // another daemon was quicker
			found, err = s.js.Consumer(ctx, s.stream, s.durable)
		}
	}
	if errors.Is(err, jetstream.ErrNotPullConsumer) {
		return c, misfitf("its consumer %s pushes, and qflow pulls: set Durable to another name", s.durable)
	} else if err != nil {
		return c, err
	}
	c.ConsumerConfig = found.CachedInfo().Config
	switch {
	case c.AckPolicy != jetstream.AckExplicitPolicy:
		err = misfitf("its consumer %s does not wait for each message's own ack, so a crash would lose messages: set Durable to another name", s.durable)
	case c.HeadersOnly:
		err = misfitf("its consumer %s delivers no bodies: set Durable to another name", s.durable)
	case len(c.PriorityGroups) > 0:
		err = misfitf("its consumer %s has priority groups, which qflow does not join: set Durable to another name", s.durable)
	}
	return c, err
}

func (s *source) create(ctx context.Context) (jetstream.Consumer, error) {
	stream, err := s.js.Stream(ctx, s.stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if s.subject == "" {
			return nil, misfitf("it does not exist: create it, or set Subject and qflow will")
		}
		// At a limit, the default policy would drop work that was never done.
		stream, err = streams.Ensure(ctx, s.js, jetstream.StreamConfig{
			Name: s.stream, Subjects: []string{s.subject}, Replicas: s.replicas,
			Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew,
		})
	}
	if err != nil {
		return nil, err
	}
	if config := stream.CachedInfo().Config; s.subject != "" && !mayHold(config, s.subject) {
		return nil, misfitf("it stores %s, and nothing on %s: correct Subject, or add that subject to the stream", strings.Join(config.Subjects, ", "), s.subject)
	}
	// The room of each daemon is the limit on what is out, and qflow counts the deliveries.
	return stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: s.durable, FilterSubject: s.subject, AckPolicy: jetstream.AckExplicitPolicy,
		AckWait: cmp.Or(s.ackWait.Value, defaultAckWait), MaxDeliver: -1, MaxAckPending: -1,
	})
}

// mayHold reports whether a stream can get any message that a filter matches.
func mayHold(stream jetstream.StreamConfig, filter string) bool {
	if stream.Mirror != nil || len(stream.Sources) > 0 || stream.SubjectTransform != nil {
		return true
	}
	return slices.ContainsFunc(stream.Subjects, func(subject string) bool { return natswire.Overlap(subject, filter) })
}

// noteDifferences says where a consumer that was there already overrules the flow.
func (s *source) noteDifferences(c consumer) {
	log := s.env.Log.With("stream", s.stream, "consumer", s.durable)
	if filters := cmp.Or(c.FilterSubject, strings.Join(c.FilterSubjects, ", ")); s.subject != "" && filters != s.subject {
		log.Warn("the consumer exists, and keeps its own Subject", "has", cmp.Or(filters, ">"), "flow", s.subject)
	}
	if s.ackWait.Set && c.AckWait != s.ackWait.Value {
		log.Warn("the consumer exists, and keeps its own AckWait", "has", c.AckWait, "flow", s.ackWait.Value)
	}
	if c.MaxDeliver > 0 {
		log.Warn("the consumer limits its deliveries, so a message that uses them up may stay in the stream and reach no link", "limit", c.MaxDeliver)
	}
}

// shortestWait is the least time for which the server leaves a message with a daemon.
func (c consumer) shortestWait() time.Duration {
	return slices.Min(append([]time.Duration{c.AckWait}, c.BackOff...))
}

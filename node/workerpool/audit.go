package workerpool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/streams"
	"qflow/internal/workwire"
)

const (
	// callTime bounds one call of the JetStream API, and the wait for a receipt.
	callTime = 3 * time.Second
	// mostWaitingPulls is room for two requests from each of very many workers.
	mostWaitingPulls = 100_000
)

// open fails only if JetStream refuses. If it is merely unavailable, tasks wait for it.
func (q *queue) open(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	err := q.ensure(ctx)
	if streams.Refused(err) {
		return fmt.Errorf("pool %s cannot have a queue for pull: %w", q.name, err)
	}
	q.ready = err == nil
	return nil
}

func (q *queue) ensure(ctx context.Context) error {
	stream, err := streams.Ensure(ctx, q.js, jetstream.StreamConfig{
		Name: q.name.Stream(), Subjects: []string{q.name.Queue("*")}, Replicas: q.replicas,
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew,
	})
	if err != nil {
		return err
	}
	q.stream = stream
	q.consumer, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: workwire.Consumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: q.workerTimeout,
		MaxAckPending: q.globalConcurrency, MaxWaiting: mostWaitingPulls,
	})
	return streams.Explain(err)
}

// watch finds the tasks that left the queue and reached no living worker, and
// takes cancelled ones out of it.
func (q *queue) watch() {
	ticker := time.NewTicker(q.interval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ticker.C:
		case <-q.ctx.Done():
			return
		}
		if !q.conn.IsConnected() || q.idle() {
			continue
		}
		asked := time.Now()
		info, err := q.inspect(failing)
		if err != nil && !failing && q.ctx.Err() == nil {
			q.log.Warn("the queue is not available; tasks wait for it", "cause", err)
		}
		failing = err != nil
		var unwanted []uint64
		q.mu.Lock()
		if q.ready = !failing; q.ready {
			q.audit(info, asked)
			unwanted = q.takeUnwanted(info, asked)
		}
		q.unlock()
		q.send.Raise()
		q.delete(unwanted)
	}
}

func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready && len(q.tasks)+len(q.unwanted)+len(q.unconfirmed) == 0
}

// inspect returns the consumer's state. After a failure it may have to be created again.
func (q *queue) inspect(failing bool) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(q.ctx, callTime)
	defer cancel()
	if q.consumer == nil || failing {
		if err := q.ensure(ctx); err != nil {
			return nil, err
		}
	}
	return q.consumer.Info(ctx)
}

// audit sends a task again if it is not in the queue, and every worker has since
// told its status without it. The state is no older than asked.
func (q *queue) audit(info *jetstream.ConsumerInfo, asked time.Time) {
	told := q.round
	for _, m := range q.members {
		told = min(told, m.answered)
	}
	maps.DeleteFunc(q.unconfirmed, func(_ uint64, c *parcel) bool { return c.overdue(asked) })
	for _, t := range inOrder(q.tasks) {
		switch c := t.parcel; {
		case c.gone == 0:
			if c.deliveredIn(info) || c.overdue(asked) && (c.sequence == 0 || info.NumPending == 0) {
				c.gone = max(q.round, 1)
			}
		case told < c.gone+2: // in a cluster, the first probe may overtake a delivery
		case c.deliveredIn(info) && q.deaths > c.deaths:
			q.revoke(t, workwire.Drop)
			q.failOver(t, "a worker")
		default:
			q.revoke(t, workwire.Drop)
			q.enqueue(t, true)
		}
	}
}

func (c *parcel) deliveredIn(info *jetstream.ConsumerInfo) bool {
	return c.sequence != 0 && c.sequence <= info.Delivered.Stream
}

// overdue reports whether the stream has had time enough to take it.
func (c *parcel) overdue(now time.Time) bool { return now.Sub(c.sent) > callTime }

// takeUnwanted returns the sequences of the unwanted parcels that wait in the stream.
func (q *queue) takeUnwanted(info *jetstream.ConsumerInfo, now time.Time) (sequences []uint64) {
	q.unwanted = slices.DeleteFunc(q.unwanted, func(c *parcel) bool {
		if c.sequence > info.Delivered.Stream && c.gone == 0 {
			sequences = append(sequences, c.sequence)
		}
		return c.sequence != 0 || c.overdue(now)
	})
	return sequences
}

// delete keeps the stream from growing while no worker takes from it. A worker skips whatever stays.
func (q *queue) delete(sequences []uint64) {
	ctx, cancel := context.WithTimeout(q.ctx, callTime)
	defer cancel()
	for _, sequence := range sequences {
		_ = q.stream.DeleteMsg(ctx, sequence)
	}
}

// purge takes what is left of this daemon's out of the stream.
func (q *queue) purge() {
	if q.stream != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = q.stream.Purge(ctx, jetstream.WithPurgeSubject(q.subject))
	}
}

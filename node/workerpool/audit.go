package workerpool

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/streams"
	"qflow/internal/workwire"
)

const (
	// callTime bounds one call of the JetStream API.
	callTime = 3 * time.Second
	// receiptTime is how long a publish may go unconfirmed.
	receiptTime = 3 * time.Second
	// mostWaitingPulls is room for two requests from each of very many workers.
	mostWaitingPulls = 100_000
	mostDeletes      = 500
)

// handles are the pool's stream and consumer. Only the goroutine that watches them uses them.
type handles struct {
	stream   jetstream.Stream
	consumer jetstream.Consumer
	created  time.Time
	failing  bool
}

// open fails only if JetStream refuses. If it is merely unavailable, tasks wait for it.
func (q *queue) open(ctx context.Context) error {
	err := q.ensure(ctx)
	if streams.Refused(err) {
		return fmt.Errorf("pool %s cannot have a queue for pull: %w", q.name, err)
	}
	q.ready = err == nil
	return nil
}

func (q *queue) ensure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	stream, err := streams.Ensure(ctx, q.js, jetstream.StreamConfig{
		Name: q.name.Stream(), Subjects: []string{q.name.Queue("*")}, Replicas: q.replicas,
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew,
	})
	if err != nil {
		return err
	}
	consumer, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: workwire.Consumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: q.workerTimeout,
		MaxAckPending: q.globalConcurrency, MaxWaiting: mostWaitingPulls,
	})
	if err != nil {
		return streams.Explain(err)
	}
	if q.handles.stream, q.handles.consumer = stream, consumer; q.handles.created.IsZero() {
		q.handles.created = consumer.CachedInfo().Created
	}
	return nil
}

// watch finds the tasks that left the queue and reached no living worker, and
// takes cancelled ones out of it.
func (q *queue) watch() {
	ticker := time.NewTicker(q.interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-q.ctx.Done():
			return
		}
		if !q.conn.IsConnected() || !q.age() {
			continue
		}
		info, err := q.inspect()
		if failing := err != nil; failing && !q.handles.failing && q.ctx.Err() == nil {
			q.log.Warn("the queue is not available; tasks wait for it", "cause", err)
		}
		q.handles.failing = err != nil
		q.mu.Lock()
		var cancelled []parcel
		if q.ready = err == nil; q.ready {
			cancelled = q.audit(info)
		}
		q.unlock()
		q.send.Raise()
		q.delete(cancelled)
	}
}

// age drops the parcels that are accounted for, and reports whether the queue needs a look.
func (q *queue) age() (due bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.parcels = slices.DeleteFunc(q.parcels, func(c parcel) bool {
		for ticket := range c.tickets {
			if q.unclaimed[ticket] != nil || q.void[ticket] {
				return false
			}
		}
		return true
	})
	for i := range q.parcels {
		q.parcels[i].age++
		due = due || q.parcels[i].age > 1
	}
	return due || !q.ready
}

func (q *queue) inspect() (*jetstream.ConsumerInfo, error) {
	if q.handles.consumer == nil || q.handles.failing {
		if err := q.ensure(q.ctx); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(q.ctx, callTime)
	defer cancel()
	return q.handles.consumer.Info(ctx)
}

// audit compares the parcels with the consumer's state. It returns those that
// wait in the stream with nothing but a cancelled task.
func (q *queue) audit(info *jetstream.ConsumerInfo) (cancelled []parcel) {
	// A new leader may report another time for the same consumer, but not a lower position.
	renewed := !info.Created.Equal(q.handles.created) && info.Delivered.Stream+info.NumPending < q.lastStored.sequence
	if q.handles.created = info.Created; renewed {
		q.lastStored = parcel{}
	}
	// A worker lists a task in the second status after it was delivered, at the latest.
	told := q.round
	for _, m := range q.members {
		told = min(told, m.answered)
	}
	for i := range q.parcels {
		c := &q.parcels[i]
		if renewed && c.age > 0 {
			c.sequence, c.unsure = 0, true
		}
		if c.unsure && c.sequence == 0 && q.lastStored.first > c.first {
			c.sequence = q.lastStored.sequence
		}
		delivered := c.sequence != 0 && c.sequence <= info.Delivered.Stream
		switch {
		case c.gone != 0:
			if told >= c.gone+2 {
				q.recover(c, delivered || c.unsure && info.NumPending == 0)
			}
		case c.age <= 1: // the consumer's state may be older than it
		case delivered, c.unsure:
			c.gone = max(q.round, 1)
		case c.sequence == 0 && time.Duration(c.age)*q.interval > receiptTime, c.sequence != 0 && info.NumPending == 0:
			c.gone, c.sequence, c.unsure = max(q.round, 1), 0, true
		case c.sequence != 0 && c.count == 1 && q.void[c.first] && len(cancelled) < mostDeletes:
			cancelled = append(cancelled, *c)
		}
	}
	return cancelled
}

// recover sends the unclaimed tasks of a parcel again. Unless the parcel has
// surely left the queue, its tickets stay void.
func (q *queue) recover(c *parcel, left bool) {
	for ticket := range c.tickets {
		if t := q.unclaimed[ticket]; t != nil {
			if q.revoke(t); q.deaths != c.deaths && !c.unsure {
				q.failOver(t, "a worker")
			} else {
				q.enqueue(t, true)
			}
		} else if left {
			delete(q.void, ticket)
		}
	}
}

func (q *queue) delete(cancelled []parcel) {
	ctx, cancel := context.WithTimeout(q.ctx, q.interval)
	defer cancel()
	for _, c := range cancelled {
		if q.handles.stream.DeleteMsg(ctx, c.sequence) != nil {
			return // it stays void
		}
		q.mu.Lock()
		delete(q.void, c.first)
		q.mu.Unlock()
	}
}

// purge takes what is left of this daemon's out of the stream. Workers would drop it anyway.
func (q *queue) purge() {
	if q.handles.stream != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = q.handles.stream.Purge(ctx, jetstream.WithPurgeSubject(q.subject))
	}
}

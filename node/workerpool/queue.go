package workerpool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/streams"
	"qflow/internal/workwire"
)

// A queue is this daemon's part of the pool's work queue, for pull.
//
// GlobalConcurrency is the consumer's limit on unacked messages, so it is exact
// while each has one task. Several share a message only where that is far cheaper
// and changes nothing: the tasks are quick, and all the workers together cannot
// hold half as many as the limit allows.
type queue struct {
	*pool
	subject  string
	receipts string // with a ticket appended, the reply subject of a publish
	handles  handles

	// The rest is under the pool's lock.
	ready bool
	// unclaimed are the tasks that no worker has reported yet.
	unclaimed map[uint64]*task
	// void are the tickets that were taken back, but may still be in the stream.
	void map[uint64]bool
	// parcels are the messages that hold any of those, oldest first.
	parcels    []parcel
	lastStored parcel
	bundle     int // the most tasks in a message
	capacity   int // the tasks that all workers can hold
	pace       pace
	frame      []byte
}

// A parcel is a message in the stream, with the tickets from first on.
type parcel struct {
	first uint64
	count int
	// sequence is 0 until the stream has confirmed it.
	sequence uint64
	age      int // in audits since it was sent, or confirmed
	deaths   int // the pool's count when it was sent
	// gone is the round in which it was known to have left the queue, if it was.
	gone uint64
	// unsure says that it may or may not be in the stream. Its sequence is then that of a later message.
	unsure bool
}

func newQueue(p *pool) *queue {
	return &queue{
		pool: p, subject: p.name.Queue(p.id), receipts: p.name.Daemon(p.id) + ".",
		unclaimed: map[uint64]*task{}, void: map[uint64]bool{}, bundle: 1,
	}
}

func (q *queue) terms() *workwire.Pull {
	return &workwire.Pull{
		PullSize: q.pullSize, QueueSize: q.queueSize, Bundle: q.bundle,
		KeepAlive: int(q.workerTimeout / 4 / time.Millisecond), Void: slices.Collect(maps.Keys(q.void)),
	}
}

// resize follows a change in the workers.
func (q *queue) resize() {
	terms, bundle := workwire.Pull{QueueSize: q.queueSize}, 1
	q.capacity = 0
	for _, m := range q.ring {
		q.capacity += terms.Holds(m.status.Concurrency)
	}
	if q.capacity > 0 && q.capacity <= q.globalConcurrency/2 {
		bundle = min(q.pullSize, terms.Holds(0))
	}
	if bundle != q.bundle {
		q.bundle = bundle
		q.probeAll()
	}
}

// publish adds one message with the first of the backlog to the batch, if there is room.
func (q *queue) publish(batch *workwire.Batch) bool {
	const bundleBytes = 32 << 10
	want := 1
	if q.pace.quick {
		want = q.bundle
	}
	count := min(want, q.backlog.len(), q.globalConcurrency-q.out, q.room/ticketBytes-len(q.unclaimed)-len(q.void))
	if !q.ready || count <= 0 || count < want && len(q.unclaimed) > 2*q.capacity { // the workers have enough until a bundle is full
		return false
	}
	sent := parcel{first: q.ticket + 1, deaths: q.deaths}
	q.frame = workwire.AppendStart(q.frame[:0], q.id)
	for ; sent.count < count; sent.count++ {
		t := q.backlog.first()
		if sent.count > 0 && (len(q.frame)+t.size > min(q.room, bundleBytes) || q.orphans[t.ID] != nil) {
			break
		}
		q.issue(t)
		t.place, q.unclaimed[t.ticket] = inQueue, t
		q.out++
		q.frame = t.Append(q.frame, t.ticket)
	}
	q.parcels = append(q.parcels, sent)
	batch.Add(q.subject, q.receipts+strconv.FormatUint(sent.first, 10), q.frame)
	return true
}

// revoke keeps a task that is in the queue from running, or stops it at the worker that has just taken it.
func (q *queue) revoke(t *task) {
	q.void[t.ticket] = true
	for _, m := range q.members {
		m.outbox.Say(q.room, workwire.Drop, t.ticket)
	}
}

// hearReceipt takes the stream's answer to a publish. Without one that says
// what happened, the audit sends the tasks again.
func (q *queue) hearReceipt(m *nats.Msg) {
	var receipt struct {
		Sequence uint64              `json:"seq"`
		Error    *jetstream.APIError `json:"error"`
	}
	first, err := strconv.ParseUint(strings.TrimPrefix(m.Subject, q.receipts), 10, 64)
	if err != nil || json.Unmarshal(m.Data, &receipt) != nil {
		return
	}
	q.mu.Lock()
	defer q.unlock()
	at, found := slices.BinarySearchFunc(q.parcels, first, func(c parcel, first uint64) int { return cmp.Compare(c.first, first) })
	if receipt.Error == nil {
		q.lastStored = parcel{first: first, sequence: receipt.Sequence}
	}
	switch {
	case !found || q.parcels[at].unsure:
	case receipt.Error == nil:
		q.parcels[at].sequence, q.parcels[at].age = receipt.Sequence, 0
	case streams.Refused(receipt.Error):
		cause := fmt.Errorf("the queue %s refused the task: %w", q.name.Stream(), streams.Explain(receipt.Error))
		for ticket := range q.parcels[at].tickets {
			if delete(q.void, ticket); q.unclaimed[ticket] != nil {
				q.fail(q.unclaimed[ticket], cause)
			}
		}
		q.send.Raise()
	}
}

func (c *parcel) tickets(yield func(uint64) bool) {
	for i := 0; i < c.count && yield(c.first+uint64(i)); i++ {
	}
}

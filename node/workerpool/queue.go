package workerpool

import (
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

// bundleBytes bounds a message with several tasks.
const bundleBytes = 32 << 10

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
	// Only the goroutine that watches the queue uses these two.
	stream   jetstream.Stream
	consumer jetstream.Consumer

	// The rest is under the pool's lock.
	ready bool
	// tasks are those that no worker has reported yet.
	tasks map[uint64]*task
	bytes int // of those tasks
	// unconfirmed are the parcels that wait for a receipt, by their first ticket.
	unconfirmed map[uint64]*parcel
	// unwanted are the parcels all of whose tasks were taken back.
	unwanted []*parcel
	bundle   int // the most tasks in a message
	capacity int // the tasks that all workers can hold
	pace     pace
	frame    []byte
}

// A parcel is a message in the stream.
type parcel struct {
	count, revoked int // of its tasks, whose tickets are consecutive
	sent           time.Time
	// sequence is 0 until the stream has confirmed it.
	sequence uint64
	deaths   int // the pool's count when it was sent
	// gone is the round in which it was seen to have left the queue, if it was.
	gone uint64
}

func newQueue(p *pool) *queue {
	return &queue{
		pool: p, subject: p.name.Queue(p.id), receipts: p.name.Daemon(p.id) + ".",
		tasks: map[uint64]*task{}, unconfirmed: map[uint64]*parcel{}, bundle: 1,
	}
}

func (q *queue) terms() *workwire.Pull {
	return &workwire.Pull{
		PullSize: q.pullSize, QueueSize: q.queueSize, Bundle: q.bundle, KeepAlive: int(q.workerTimeout / 4 / time.Millisecond),
		Issued: q.ticket, Queued: slices.Sorted(maps.Keys(q.tasks)),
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

// due is how many tasks the next message may have.
func (q *queue) due() int {
	want := 1
	if q.pace.quick {
		want = q.bundle
	}
	count := min(want, q.backlog.len(), q.globalConcurrency-q.out, q.room/ticketBytes-len(q.tasks))
	canWait := count < want && len(q.tasks) > 2*q.capacity // for a full bundle, as the workers have enough
	if !q.ready || canWait || q.bytes >= windowBytes && len(q.tasks) >= q.capacity {
		return 0
	}
	return count
}

// publish adds one message with the first of the backlog to the batch, if there is room.
func (q *queue) publish(now time.Time, batch *workwire.Batch) bool {
	count := q.due()
	if count <= 0 {
		return false
	}
	first, c := q.ticket+1, &parcel{sent: now, deaths: q.deaths}
	q.frame = workwire.AppendStart(q.frame[:0], q.id)
	for ; c.count < count; c.count++ {
		t := q.backlog.first()
		if c.count > 0 && (len(q.frame)+t.size > min(q.room, bundleBytes) || q.orphans[t.ID] != nil) {
			break
		}
		q.issue(t)
		t.place, t.parcel, q.tasks[t.ticket] = inQueue, c, t
		q.bytes += t.size
		q.out++
		q.frame = t.Append(q.frame, t.ticket)
	}
	q.unconfirmed[first] = c
	batch.Add(q.subject, q.receipts+strconv.FormatUint(first, 10), q.frame)
	return true
}

// revoke keeps a task that is in the queue from running, and says the verb to
// any worker that has just taken it. Later probes do so by not listing it.
func (q *queue) revoke(t *task, verb workwire.Verb) {
	for _, m := range q.members {
		m.outbox.Say(verb, t.ticket)
	}
	if t.parcel.revoked++; t.parcel.revoked == t.parcel.count {
		q.unwanted = append(q.unwanted, t.parcel)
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
	c := q.unconfirmed[first]
	delete(q.unconfirmed, first)
	switch {
	case c == nil:
	case receipt.Error == nil:
		c.sequence = receipt.Sequence
	case streams.Refused(receipt.Error):
		cause := fmt.Errorf("the queue %s refused the task: %w", q.name.Stream(), streams.Explain(receipt.Error))
		for i := range uint64(c.count) {
			if t := q.tasks[first+i]; t != nil {
				q.fail(t, cause)
			}
		}
		q.send.Raise()
	}
}

package job

import (
	"context"
	"sync"
	"time"

	"qflow/internal/await"
	"qflow/internal/journal"
	"qflow/xqueue"
)

// This file is how a lease stores tasks: one batch at a time, of all those
// that ended while the last was on its way.

const (
	// With busyTasks out, waiting for lingerTime makes far larger batches, and holds nothing up.
	busyTasks  = 100
	lingerTime = 2 * time.Millisecond
	// planTime is how long the size of a plan waits for a batch to carry it.
	planTime = 20 * time.Millisecond
	// mostUploads bounds the large replies that are being copied at once.
	mostUploads = 2
)

// A queue holds the records that wait to be stored.
type queue struct {
	work    await.Signal
	news    await.Signal // of the plan
	uploads chan struct{}

	mu       sync.Mutex
	waiting  []write
	unstored int
	idle     chan struct{} // closed when unstored comes to 0
	planned  *int
}

type write struct {
	taskEntry
	stored func()
}

func (q *queue) init() {
	q.work, q.news, q.uploads = await.NewSignal(), await.NewSignal(), make(chan struct{}, mostUploads)
}

func (q *queue) roots() (tasks int, known bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.planned == nil {
		return 0, false
	}
	return *q.planned, true
}

func (q *queue) add(w write, counted bool) {
	q.mu.Lock()
	q.waiting = append(q.waiting, w)
	if !counted {
		q.unstored++
	}
	q.mu.Unlock()
	q.work.Raise()
}

// count changes the number of records that are not yet stored.
func (q *queue) count(change int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unstored += change; q.unstored == 0 && q.idle != nil {
		close(q.idle)
		q.idle = nil
	}
}

// Planned notes the size of the first level, which the next entry stores.
func (l *Lease) Planned(tasks int) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	l.queue.planned = &tasks
	l.queue.news.Raise()
}

// Write stores a task's ending, and then calls stored.
func (l *Lease) Write(r journal.Record, stored func()) {
	w := write{taskEntry{Record: r}, stored}
	if r.Reply == nil || r.Reply.Size() <= l.inlineLimit {
		l.queue.add(w, false)
		return
	}
	l.queue.count(1)
	go l.upload(w)
}

// upload runs apart from the batches, so that heartbeats go on meanwhile.
func (l *Lease) upload(w write) {
	l.queue.uploads <- struct{}{}
	defer func() { <-l.queue.uploads }()
	var err error
	if w.value, err = l.put(*w.Reply); err != nil {
		l.end(err)
		return
	}
	l.queue.add(w, true)
}

// Flush returns once all that was written is stored.
func (l *Lease) Flush() (journal.Tally, error) {
	q := &l.queue
	q.mu.Lock()
	if q.unstored > 0 && q.idle == nil {
		q.idle = make(chan struct{})
	}
	idle := q.idle
	q.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-l.ctx.Done():
		}
	}
	if err := l.takeTurn(); err != nil {
		return journal.Tally{}, err
	}
	defer func() { <-l.turn }()
	return l.plannedHead().Tally, context.Cause(l.ctx)
}

// serve appends what waits, and else a heartbeat. The first comes soon, to show what is out.
func (l *Lease) serve() {
	heartbeat := time.NewTimer(Heartbeat / 10)
	defer heartbeat.Stop()
	var writes []write
	for l.ctx.Err() == nil {
		select {
		case <-l.ctx.Done():
		case <-heartbeat.C:
			_ = l.Confirm() // an error ends the lease
			heartbeat.Reset(Heartbeat)
		case <-l.queue.news:
			heartbeat.Reset(planTime)
		case <-l.queue.work:
			if l.InFlight() >= busyTasks {
				time.Sleep(lingerTime)
			}
			l.queue.mu.Lock()
			writes, l.queue.waiting = l.queue.waiting, writes[:0]
			l.queue.mu.Unlock()
			for rest := writes; len(rest) > 0; heartbeat.Reset(Heartbeat) {
				rest = l.storeBatch(rest)
			}
			clear(writes)
		}
	}
}

// storeBatch stores as many of the writes as fit one entry, and returns the rest.
func (l *Lease) storeBatch(writes []write) (rest []write) {
	var body []byte
	count := 0
	for ; count < len(writes) && len(body) < l.inlineLimit; count++ {
		t := &writes[count].taskEntry
		if t.Reply != nil {
			t.Worker, t.Name = label(t.Reply, xqueue.WorkerProperty), label(t.Reply, xqueue.MapProperty)
			if t.value.object == "" {
				t.value.encoded = encodeMessage(*t.Reply)
			}
		}
		t.Code, t.Cause = t.Code[:min(len(t.Code), longestLabel)], t.Cause[:min(len(t.Cause), longestCause)]
		body = appendTask(body, t)
	}
	batch, inFlight := writes[:count], l.InFlight()
	err := l.change(someTasks, body, func(h *Head) {
		h.InFlight, h.Takeovers = max(0, inFlight-len(writes)), 0
		for i := range batch {
			h.Add(batch[i].Place, batch[i].Summary)
		}
	})
	if err != nil {
		return nil
	}
	l.queue.count(-count)
	for i := range batch {
		batch[i].stored()
	}
	return writes[count:]
}

// A responder chooses these texts, and must not be able to make a record too large to store.
const longestLabel, longestCause = 200, 1000

func label(reply *xqueue.Message, property string) string {
	text := reply.Properties.Get(property)
	return text[:min(len(text), longestLabel)]
}

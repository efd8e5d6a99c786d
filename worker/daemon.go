package worker

import (
	"hash/maphash"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/workwire"
)

// What a daemon's silence means.
const (
	// After quietAfter, another daemon may adopt its tasks.
	quietAfter = 4 * workwire.MaxProbeInterval
	// After goneAfter, none of its tasks starts any more: nobody could cancel it.
	goneAfter = 10 * workwire.MaxProbeInterval
	// Its running tasks and results are kept for keepUnadopted while another
	// daemon is up, and for keepAtMost in any case.
	keepUnadopted = time.Minute
	keepAtMost    = time.Hour
)

// A daemon is one sender of tasks.
type daemon struct {
	outbox workwire.Outbox
	tasks  map[uint64]*task
	// void are tickets that are cancelled, but may yet come out of the queue.
	void   map[uint64]bool
	pull   *workwire.Pull
	round  uint64
	probed time.Time
	// doubted lasts from a reconnect until its next probe.
	doubted, left bool
	unadopted     time.Duration
}

func (d *daemon) silentFor(limit time.Duration, now time.Time) bool {
	return d.doubted || d.left || now.Sub(d.probed) > limit
}

func (w *worker) daemon(id string) *daemon {
	d := w.daemons[id]
	if d == nil {
		d = &daemon{
			outbox: workwire.Outbox{Sender: w.id, Subject: w.pool.Daemon(id)},
			tasks:  map[uint64]*task{}, void: map[uint64]bool{}, probed: time.Now(), doubted: true,
		}
		w.daemons[id] = d
	}
	return d
}

// hear takes a daemon's frames, and what the queue answers.
func (w *worker) hear(m *nats.Msg) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.send.Raise()
	switch {
	case len(m.Data) == 0:
		w.puller.ended(m.Header)
	case m.Reply != "":
		w.unpack(m)
	default:
		w.obey(m.Data)
	}
	w.startTasks()
}

func (w *worker) obey(frame []byte) {
	var r workwire.Reader
	sender, err := r.Open(frame)
	if err != nil {
		w.complain(err)
		return
	}
	d := w.daemon(sender)
	for r.Next() {
		switch r.Verb {
		case workwire.Run:
			w.accept(d, &r.Record, nil)
		case workwire.Drop:
			if t := d.tasks[r.Number]; t != nil {
				w.drop(t)
			} else if d.pull != nil {
				d.void[r.Number] = true
			}
		case workwire.Recall:
			w.giveBackThose(d, waiting)
		case workwire.Ask:
			w.answer(d, &r.Record)
		case workwire.Bye:
			d.left = true
			w.giveBackThose(d, waiting)
		}
	}
	w.complain(r.Err)
}

// complain logs what could not be read, at most once a minute.
func (w *worker) complain(err error) {
	if err != nil && time.Since(w.complained) > time.Minute {
		w.complained = time.Now()
		w.log.Warn("ignored a message", "cause", err)
	}
}

func (w *worker) accept(d *daemon, r *workwire.Record, from *parcel) {
	spec, err := r.Task()
	switch {
	case err != nil:
		w.complain(err)
	case d.tasks[r.Number] != nil:
	case spec.Mode == workwire.Adopt:
		w.adopt(d, r.Number, &spec)
	case w.leaving || w.bucket == nil:
		d.outbox.Say(w.room, workwire.Back, r.Number)
	default:
		t := &task{Task: spec, owner: d, ticket: r.Number, parcel: from, print: fingerprint(&spec)}
		d.tasks[t.ticket] = t
		w.line = append(w.line, t)
		w.waiting++
		if from != nil {
			from.open++
		}
	}
}

var seed = maphash.MakeSeed()

// fingerprint tells a task from another that was given the same id.
func fingerprint(t *workwire.Task) uint64 { return maphash.Bytes(seed, t.Body) }

// adopt moves a quiet daemon's task to the daemon that took its work over.
func (w *worker) adopt(d *daemon, ticket uint64, spec *workwire.Task) {
	now, print := time.Now(), fingerprint(spec)
	for _, old := range w.daemons {
		if old == d || !old.silentFor(quietAfter, now) {
			continue
		}
		for _, t := range old.tasks {
			if t.ID != spec.ID || t.print != print {
				continue
			}
			delete(old.tasks, t.ticket)
			t.owner, t.ticket, d.tasks[ticket] = d, ticket, t
			if t.state == finished {
				w.report(t)
			}
			return
		}
	}
	d.outbox.Say(w.room, workwire.Back, ticket)
}

func (w *worker) answer(d *daemon, r *workwire.Record) {
	var probe workwire.Probe
	if err := r.JSON(&probe); err != nil {
		w.complain(err)
		return
	}
	now := time.Now()
	w.noteReconnect(now)
	d.probed, d.doubted, d.unadopted, d.round, d.pull = now, false, 0, r.Number, probe.Pull
	if w.bucket == nil {
		w.bucket = w.pool.Bucket(w.js, probe.Replicas)
	}
	clear(d.void)
	if d.pull != nil {
		for _, ticket := range d.pull.Void {
			d.void[ticket] = true
		}
		w.puller.settings = d.pull
		w.puller.keepAlive(now)
	}
	for _, t := range d.tasks {
		if t.state != finished {
			continue
		}
		if t.overdue { // it was sent before the last probe, so it was lost
			w.report(t)
		}
		t.overdue = !t.overdue
	}
	w.tell(d, r.Number)
}

func (w *worker) tell(d *daemon, round uint64) {
	now := time.Now()
	status := workwire.Status{
		Host: w.host, Concurrency: w.concurrency, Leaving: w.leaving, Reconnected: now.Sub(w.reconnected) < goneAfter,
		Running: w.running, Waiting: w.waiting, Done: w.done, Failed: w.failed, Tickets: make([]uint64, 0, len(d.tasks)),
	}
	for ticket := range d.tasks {
		status.Tickets = append(status.Tickets, ticket)
	}
	room := w.room / 8 // JSON may take six bytes for one
	for _, other := range w.daemons {
		if other == d || !other.silentFor(quietAfter, now) {
			continue
		}
		for _, t := range other.tasks {
			if room -= len(t.ID) + 1; room > 0 {
				status.Orphans = append(status.Orphans, t.ID)
			}
		}
	}
	d.outbox.Add(w.room, func(dst []byte) []byte { return workwire.AppendJSON(dst, workwire.Tell, round, &status) })
}

// expire lets go of what silent daemons left behind.
func (w *worker) expire(now time.Time) {
	anotherIsUp := false
	for _, d := range w.daemons {
		anotherIsUp = anotherIsUp || !d.silentFor(quietAfter, now)
	}
	for id, d := range w.daemons {
		if now.Sub(d.probed) <= goneAfter {
			continue
		}
		w.giveBackThose(d, waiting)
		if anotherIsUp {
			d.unadopted += tickInterval
		}
		if len(d.tasks) == 0 || d.unadopted > keepUnadopted || now.Sub(d.probed) > keepAtMost {
			w.forget(d)
			delete(w.daemons, id)
		}
	}
}

func (w *worker) forget(d *daemon) {
	for _, t := range d.tasks {
		w.drop(t)
	}
}

func (w *worker) giveBackThose(d *daemon, in state) {
	for _, t := range d.tasks {
		if t.state == in {
			w.giveBack(t)
		}
	}
}

func (w *worker) giveBack(t *task) {
	t.owner.outbox.Say(w.room, workwire.Back, t.ticket)
	w.drop(t)
}

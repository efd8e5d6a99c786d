package worker

import (
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/workwire"
)

// A daemon is one sender of tasks.
type daemon struct {
	outbox workwire.Outbox
	tasks  map[uint64]*task
	// void are the tickets that it has cancelled since its last probe, which may yet come out of the queue.
	void map[uint64]bool
	// killed is how the task ids of the jobs begin that were killed since it last spoke.
	killed []string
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
			outbox: workwire.Outbox{Sender: w.id, Subject: w.pool.Daemon(id), Room: w.room},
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
	case m.Reply != "":
		w.unpack(m)
	case len(m.Data) == 0:
		w.puller.ended(m.Header)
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
	d, orphaned := w.daemon(sender), false
	d.killed = nil // it lives, and so knows best
	for r.Next() {
		switch r.Verb {
		case workwire.Run:
			w.accept(d, &r.Record, nil)
		case workwire.Drop, workwire.Keep:
			switch t := d.tasks[r.Number]; {
			case t == nil:
				d.void[r.Number] = true
			case r.Verb == workwire.Keep && t.state != waiting:
				w.disown(t, sender)
				orphaned = true
			default:
				w.drop(t)
			}
		case workwire.Recall:
			w.giveBackThose(d, waiting)
		case workwire.Ask:
			w.answer(d, &r.Record)
		case workwire.Bye:
			d.left, orphaned = true, true
			w.giveBackThose(d, waiting)
		}
	}
	if orphaned {
		w.tellAll() // one of them may be about to take over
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
	case w.leaving || w.bucket == nil || d.wasKilled(spec.ID):
		d.outbox.Say(workwire.Back, r.Number)
	default:
		t := &task{Task: spec, owner: d, ticket: r.Number, parcel: from, fingerprint: fingerprint(&spec)}
		d.tasks[t.ticket] = t
		w.line = append(w.line, t)
		w.waiting++
		if from != nil {
			from.open++
		}
	}
}

func (w *worker) answer(d *daemon, r *workwire.Record) {
	var probe workwire.Probe
	if err := r.JSON(&probe); err != nil {
		w.complain(err)
		return
	}
	now := time.Now()
	w.noteReconnect(now)
	d.outbox.Room = w.room
	d.probed, d.doubted, d.unadopted, d.round, d.pull = now, false, 0, r.Number, probe.Pull
	if w.bucket == nil {
		w.bucket = w.pool.Bucket(w.js, probe.Replicas)
	}
	clear(d.void)
	if d.pull != nil {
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
	w.tell(d)
}

// tellAll gives the daemons news that cannot wait for their next probes.
func (w *worker) tellAll() {
	for _, d := range w.daemons {
		if !d.left {
			w.tell(d)
		}
	}
}

func (w *worker) tell(d *daemon) {
	now := time.Now()
	status := workwire.Status{
		Host: w.host, Concurrency: w.concurrency, Leaving: w.leaving, Reconnected: now.Sub(w.reconnected) < goneAfter,
		Running: w.running, Waiting: w.waiting, Done: w.done, Failed: w.failed,
		Tickets: slices.Collect(maps.Keys(d.tasks)),
	}
	room := w.room / 8 // JSON may take six bytes for one
	for t := range w.orphans(d) {
		if room -= len(t.ID) + 1; room < 0 {
			break
		}
		status.Orphans = append(status.Orphans, t.ID)
	}
	d.outbox.Add(func(dst []byte) []byte { return workwire.AppendJSON(dst, workwire.Tell, d.round, &status) })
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
	t.owner.outbox.Say(workwire.Back, t.ticket)
	w.drop(t)
}

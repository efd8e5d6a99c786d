package worker

import (
	"hash/maphash"
	"iter"
	"slices"
	"strings"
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

// orphans yields the tasks of quiet daemons that another may adopt. A failure
// is not among them: it may be that of an attempt which was counted already.
func (w *worker) orphans(heir *daemon) iter.Seq[*task] {
	return func(yield func(*task) bool) {
		now := time.Now()
		for _, d := range w.daemons {
			if d == heir || !d.silentFor(quietAfter, now) {
				continue
			}
			for _, t := range d.tasks {
				if t.result.Code == "" && !yield(t) {
					return
				}
			}
		}
	}
}

// disown makes an orphan of a live daemon's task, by moving it to a stand-in that has left.
func (w *worker) disown(t *task, sender string) {
	standIn := w.daemon(sender + "/left")
	standIn.left, standIn.probed, standIn.unadopted = true, time.Now(), 0
	t.move(standIn, t.ticket)
}

func (t *task) move(to *daemon, ticket uint64) {
	delete(t.owner.tasks, t.ticket)
	t.owner, t.ticket, to.tasks[ticket] = to, ticket, t
}

var seed = maphash.MakeSeed()

// fingerprint tells a task from another that was given the same id.
func fingerprint(t *workwire.Task) uint64 { return maphash.Bytes(seed, t.Body) }

// adopt moves an orphan to the daemon that took its work over.
func (w *worker) adopt(heir *daemon, ticket uint64, spec *workwire.Task) {
	for t := range w.orphans(heir) {
		if t.ID != spec.ID || t.fingerprint != fingerprint(spec) {
			continue
		}
		if t.move(heir, ticket); t.state == finished {
			w.report(t)
		}
		return
	}
	heir.outbox.Say(workwire.Back, ticket)
}

// cancelJob ends the tasks of a killed job, whose daemon may be dead. It keeps
// their results, for a retry to adopt.
func (w *worker) cancelJob(m *nats.Msg) {
	prefix := string(m.Data)
	if prefix == "" {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.send.Raise()
	for _, d := range w.daemons {
		if d.pull != nil && !d.wasKilled(prefix) {
			d.killed = append(d.killed, prefix)
		}
		for _, t := range d.tasks {
			if t.state != finished && strings.HasPrefix(t.ID, prefix) {
				w.drop(t)
			}
		}
	}
	w.startTasks()
}

func (d *daemon) wasKilled(id string) bool {
	return slices.ContainsFunc(d.killed, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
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

package flow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"qflow/xqueue"
)

// defaultPatience is for a message that reaches a persister through no ruleset.
const defaultPatience = time.Minute

// A watched persister cannot keep a message for ever. A node bounds the wait
// for its sub-requests; this bounds it for the messages that a node has let go
// of, as in a bypass to a proxy, or a result on its way to a log.
type watched struct {
	persister xqueue.Consumer
	waits     *waits
}

// waits are an engine's messages that are with a watched persister.
type waits struct {
	budget *xqueue.Budget

	mu      sync.Mutex
	open    map[*wait]struct{}
	stopped bool
}

// A wait stands between a message and its persister.
type wait struct {
	waits *waits
	outer *xqueue.Delivery
	inner xqueue.Delivery
	bytes int
	timer *time.Timer
}

func (p *watched) Consume(d *xqueue.Delivery) {
	const waitCost = 512
	if d.Deadline != 0 {
		p.persister.Consume(d)
		return
	}
	w := &wait{waits: p.waits, outer: d, bytes: waitCost + d.Size()}
	w.inner = xqueue.Delivery{Message: d.Message, Source: w, Via: d.Via, Outcome: d.Outcome, Status: d.Status, Durable: d.Durable}
	if err := w.begin(cmp.Or(d.Patience, defaultPatience)); err != nil {
		d.Fail(xqueue.LocalCode, err)
	} else if d.Hold(w, 0) {
		p.persister.Consume(&w.inner)
	} else {
		w.end()
	}
}

func (w *wait) begin(patience time.Duration) error {
	all := w.waits
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.stopped {
		return xqueue.ErrStopping
	}
	if err := all.budget.Take(w.bytes); err != nil {
		return err
	}
	if all.open == nil {
		all.open = map[*wait]struct{}{}
	}
	all.open[w] = struct{}{}
	w.timer = time.AfterFunc(patience, func() { w.giveUp(unanswered(patience)) })
	return nil
}

func unanswered(patience time.Duration) error {
	return fmt.Errorf("%w: no reply within %v (TimeToLive)", xqueue.ErrTimeout, patience)
}

// end reports whether the wait was still open: of a reply, a timeout and a
// cancellation, the first wins.
func (w *wait) end() bool {
	all := w.waits
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, open := all.open[w]; !open {
		return false
	}
	delete(all.open, w)
	w.timer.Stop()
	all.budget.Give(w.bytes)
	return true
}

func (w *wait) giveUp(cause error) {
	if w.end() {
		w.inner.Cancel()
		w.outer.Fail(xqueue.LocalCode, cause)
	}
}

func (w *wait) Ended(r xqueue.Result) {
	if w.end() {
		w.outer.End(r)
	}
}

func (w *wait) Identity() (string, int) { return w.outer.Source.Identity() }

func (w *wait) Release(uint64) {
	if w.end() {
		w.inner.Cancel()
	}
}

// stop fails every wait, now and from now on.
func (all *waits) stop() {
	all.mu.Lock()
	all.stopped = true
	open := slices.Collect(maps.Keys(all.open))
	all.mu.Unlock()
	for _, w := range open {
		w.giveUp(xqueue.ErrStopping)
	}
}

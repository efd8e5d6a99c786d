package jobio

import (
	"context"
	"time"

	"qflow/internal/job"
)

const (
	// tick is how often the passing of time is looked at.
	tick = 250 * time.Millisecond
	// suspicion is the silence after which an owner is looked for.
	suspicion = job.Heartbeat + time.Second
	// longestSilence is that of an owner which still answers. It is most likely
	// waiting for the store, as in an election, and so would its successor.
	longestSilence = time.Minute
	// Workers offer a daemon's tasks for adoption within orphanTime of its death,
	// and within handoverTime of its asking. An earlier claim would run them twice.
	orphanTime   = 3 * time.Second
	handoverTime = 500 * time.Millisecond
	// unfitTime is how long a job that this daemon cannot run is left for one
	// that can, as in a rolling deploy. Then it fails.
	unfitTime = 3 * job.LeaseTime
)

// look has the line gone through again soon.
func (c *coordinator) look() { c.changed.Raise() }

func (c *coordinator) schedule() {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	for {
		select {
		case <-c.changed:
		case <-timer.C:
		case <-c.ctx.Done():
			return
		}
		timer.Reset(c.claimDue())
	}
}

// claimDue tries for each job that may run and has no live owner. Of the
// daemons that try, the journal lets one succeed. It returns when to look again.
func (c *coordinator) claimDue() (wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wait = tick
	if c.closed || isClosed(c.leaving) {
		return wait
	}
	ahead, now, connected := map[group]int{}, time.Now(), c.conn.IsConnected()
	for _, k := range c.board.line {
		if !connected { // an owner's silence is not its own
			k.heard, k.vacated = now, time.Time{}
			continue
		}
		ahead[k.group()]++
		// One that is out of time is claimed only to be ended, so it need not wait its turn.
		if ahead[k.group()] > k.Concurrency && k.State != job.Running && !k.Expired() || c.board.running[k.ID] != nil {
			continue
		}
		if due := max(k.RetryAt.Sub(now), k.notBefore.Sub(now)); due > 0 {
			wait = min(wait, due)
		} else if c.vacant(k, now) {
			c.startRun(k)
		}
	}
	return wait
}

// vacant reports whether a job is nobody's, and looks for an owner that may be gone.
func (c *coordinator) vacant(k *known, now time.Time) bool {
	silence := now.Sub(k.heard)
	switch {
	case k.Owner == "":
		return k.InFlight == 0 || silence > handoverTime
	case k.Owner == c.owner.ID,
		silence > job.LeaseTime && (now.Sub(k.answered) > job.LeaseTime || silence > longestSilence),
		// It died before it was missed, and within a heartbeat of its last entry.
		!k.vacated.IsZero() && (now.Sub(k.vacated) > orphanTime || silence > job.Heartbeat+orphanTime):
		return true
	// A daemon that has just started may well be the successor of that owner.
	case k.asked.IsZero(), silence > suspicion && now.Sub(k.asked) > time.Second:
		k.asked = now
		head := k.Head
		c.loops.Go(func() { c.lookForOwner(k, head) })
	}
	return false
}

func (c *coordinator) lookForOwner(k *known, head job.Head) {
	alive, gone := c.store.Ping(c.ctx, head.Owner)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case k.Sequence != head.Sequence:
	case alive:
		k.answered, k.vacated = time.Now(), time.Time{}
	case gone && k.vacated.IsZero():
		k.vacated = time.Now()
		c.look()
	}
}

func (c *coordinator) startRun(k *known) {
	r := &run{coordinator: c, found: k.Head, log: c.env.Log.With("job", k.ID, "ruleset", k.Ruleset)}
	r.lastChance = !k.unfit.IsZero() && time.Since(k.unfit) > unfitTime
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(c.ctx)
	c.board.running[k.ID] = r
	c.runs.Go(func() {
		defer r.cancel()
		unfit, err := r.own(ctx)
		if err != nil {
			c.recheck(r.found)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.board.running, r.found.ID)
		c.look()
		if unfit != nil && k.unfit.IsZero() && c.board.byID[k.ID] == k {
			k.unfit = time.Now()
			r.log.Warn("this daemon cannot run the job, which fails unless another takes it", "within", unfitTime, "cause", unfit)
		}
		// Until the board shows what came of it, another try would only be refused.
		if unfit != nil || err != nil || k.Owner == c.owner.ID || k.Sequence == r.found.Sequence {
			k.notBefore = time.Now().Add(time.Second)
		}
	})
}

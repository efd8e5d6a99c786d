package jobio

import (
	"errors"
	"slices"
	"time"

	"qflow/internal/await"
	"qflow/internal/job"
	"qflow/ruleset"
)

// A board is what this daemon knows of its flow's jobs. It is always the state
// after some prefix of the stream. So it lists every job that is ahead of one
// that it lists, and at worst does not yet know that some have finished.
type board struct {
	byID map[string]*known
	// line has the open jobs in their order, and history the others as they ended.
	line, history []*known
	running       map[string]*run // this daemon's, by id
}

// A known job is one on the board.
type known struct {
	job.Head
	// heard is when its last entry came.
	heard time.Time
	// These are when its owner was last looked for, last answered, and was found to be gone.
	asked, answered, vacated time.Time
	// unfit is when this daemon found that it cannot run it, unless another has had it since.
	unfit time.Time
	// notBefore spaces this daemon's tries.
	notBefore time.Time
}

// A group is the jobs that share a Concurrency and a History.
type group struct{ node, ruleset string }

func (k *known) group() group { return group{k.Node, k.Ruleset} }

// Reset replaces the board.
func (c *coordinator) Reset(heads []job.Head) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := &c.board
	old := b.byID
	b.byID, b.line, b.history = map[string]*known{}, nil, nil
	for _, head := range heads {
		k := c.note(head)
		if k == nil {
			continue
		}
		if was := old[k.ID]; was != nil && was.Sequence == k.Sequence {
			*k = *was
		} else if was == nil { // the server's clock may be off, so a live owner is left time to speak
			k.heard = k.heard.Add(-min(max(0, time.Since(k.Time)), job.LeaseTime-suspicion))
		}
	}
	slices.SortStableFunc(b.history, func(a, b *known) int { return a.Ended.Compare(b.Ended) })
	for id, was := range old {
		if k := b.byID[id]; k == nil || k.Key != was.Key {
			c.answerWaiters(was.Head)
		}
	}
	return true
}

// Update takes in one more entry.
func (c *coordinator) Update(head job.Head) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note(head)
	return true
}

// note returns nil for a job that is not this flow's.
func (c *coordinator) note(head job.Head) *known {
	b := &c.board
	k := b.byID[head.ID]
	if k != nil && (k.Key != head.Key || k.Order != head.Order || k.State.Open() != head.State.Open()) {
		c.forget(k)
		k = nil
	}
	if head.State == job.Unreadable && k == nil {
		c.env.Log.Warn("a stored job is left alone", "job", head.ID, "cause", head.Error)
	}
	if head.Flow != c.env.Flow {
		return nil
	}
	if k == nil {
		k = new(known)
		if b.byID[head.ID] = k; head.State.Open() {
			b.line = append(b.line, k)
		} else {
			b.history = append(b.history, k)
		}
	}
	if k.State != head.State || k.Owner != head.Owner {
		k.notBefore, k.unfit = time.Time{}, time.Time{}
		c.look()
	}
	k.Head, k.heard, k.vacated = head, time.Now(), time.Time{}
	taken := head.State == job.Killed || head.Owner != "" && head.Owner != c.owner.ID
	if r := b.running[head.ID]; r != nil && taken && head.Sequence > r.found.Sequence {
		r.cancel() // sooner than its next append would tell it
	}
	if !head.State.Open() {
		c.answerWaiters(head)
	}
	return k
}

// forget takes a job off the board.
func (c *coordinator) forget(k *known) {
	b := &c.board
	if b.byID[k.ID] != k {
		return
	}
	delete(b.byID, k.ID)
	list := &b.history
	if k.State.Open() {
		list = &b.line
	}
	if i := slices.Index(*list, k); i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
	c.look()
}

// recheck drops a job that is no longer stored. The stream tells nobody of a
// purge, so a daemon that lags may never see a job's last entries.
func (c *coordinator) recheck(head job.Head) {
	last, err := c.store.Get(c.ctx, head.ID)
	if !errors.Is(err, job.ErrNotFound) && (err != nil || last.Key == head.Key) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.board.byID[head.ID]; k != nil && k.Key == head.Key {
		c.forget(k)
		c.answerWaiters(head)
	}
}

// repeatKills tells of recent kills again, for the workers that were still on
// their way back to a server that has restarted.
func (c *coordinator) repeatKills() {
	const recent = 15 * time.Second
	for await.Sleep(c.ctx, time.Second) == nil {
		var killed []job.Head
		c.mu.Lock()
		for _, k := range c.board.history {
			if k.State == job.Killed && !k.Started.IsZero() && time.Since(k.heard) < recent {
				killed = append(killed, k.Head)
			}
		}
		c.mu.Unlock()
		c.store.CancelTasks(killed...)
	}
}

// trimHistory deletes the finished jobs that History has no room for.
func (c *coordinator) trimHistory() {
	for await.Sleep(c.ctx, time.Second) == nil {
		for _, head := range c.outdated() {
			if err := c.store.Delete(c.ctx, head); err != nil && !errors.Is(err, job.ErrOvertaken) && c.ctx.Err() == nil {
				c.env.Log.Warn("cannot delete an old job", "job", head.ID, "cause", err)
				_ = await.Sleep(c.ctx, time.Minute)
				break
			}
			c.recheck(head)
		}
	}
}

// outdated goes by the History of each group's newest job, and lists the oldest first.
func (c *coordinator) outdated() (heads []job.Head) {
	// Whoever waits for a job has this long to fetch its result.
	const shortestStay = time.Second
	type shelf struct {
		ruleset.History
		kept int
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	shelves := map[group]*shelf{}
	for _, k := range slices.Backward(c.board.history) {
		if k.State == job.Deleted {
			heads = append(heads, k.Head)
			continue
		}
		s := shelves[k.group()]
		if s == nil {
			s = &shelf{History: k.History}
			shelves[k.group()] = s
		}
		s.kept++
		if (s.Count > 0 && s.kept > s.Count || s.Age > 0 && time.Since(k.Ended) > s.Age) && time.Since(k.heard) > shortestStay {
			heads = append(heads, k.Head)
		}
	}
	slices.Reverse(heads)
	return heads
}

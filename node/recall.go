package node

import (
	"errors"
	"fmt"

	"qflow/aggregate"
	"qflow/internal/journal"
	"qflow/ruleset"
	"qflow/xqueue"
)

// This file is what a job's gather writes to its journal, and reads back.

// store holds a task's final reply back until it is in the journal. Meanwhile
// the task keeps its place under MaxInFlight, so a slow store slows the job.
func (c *core) store(t *task, j judgement) {
	g := t.gather
	c.closeAttempts(t)
	if !c.charge(g, j.reply.Size()) {
		return
	}
	t.cost += j.reply.Size()
	round := g.round.Load()
	record := g.job.record(t, &j)
	j.stored, j.reply = true, xqueue.Message{}
	g.job.Journal.Write(record, func() {
		g.node.lock()
		if g.round.Load() == round {
			c.settle(t, &j)
		}
		g.node.driveAndUnlock(false)
	})
}

func (job *Job) record(t *task, j *judgement) journal.Record {
	g := job.gather
	r := journal.Record{Place: t.place(), Link: g.node.core.links[t.Link].Name}
	r.State, r.Attempts = journal.Succeeded, int(t.earlier+t.retries)+1
	needsBody := t.role != leaf || g.rule.Reducer != nil && g.rule.Reducer.ReadsBodies()
	switch {
	case j.fault != nil:
		r.State, r.Code, r.Status, r.Cause = journal.Failed, j.fault.code, j.fault.status, j.fault.cause.Error()
		r.Item = fmt.Sprintf("%.200s", t.Item)
		needsBody = g.rule.Reducer != nil && g.rule.Reducer.Collects() && len(j.reply.Body) <= xqueue.MaxBody
	case j.children != nil:
		r.State, r.Children, needsBody = journal.Branched, j.children.size, true
	}
	if j.answered {
		r.Reply = &xqueue.Message{Properties: j.reply.Properties}
		if needsBody {
			r.Reply.Body = j.reply.Body
		}
	}
	return r
}

var recalledSuccess = &judgement{stored: true}

// recall finds out whether a new task has ended in an earlier life of the job.
func (job *Job) recall(t *task) error {
	g, place := job.gather, t.place()
	known := job.Journal.Recall(place)
	t.earlier = int32(known.Attempts)
	switch {
	case known.State == journal.Pending:
		return nil
	case t.role == leaf && known.State == journal.Succeeded:
		t.recalled = recalledSuccess
		return nil
	case t.role == leaf && known.State == journal.Branched:
		t.recalled = &judgement{stored: true, children: t.offspring(known.Children)}
		return nil
	}
	record, err := job.Journal.Read(place)
	if err != nil {
		return err
	}
	j := judgement{fault: &fault{record.Code, record.Status, errors.New(record.Cause)}}
	if record.State != journal.Failed {
		j, err = g.read(t, replyOf(record))
	}
	j.stored, t.recalled = true, &j
	return err
}

func replyOf(r journal.Record) xqueue.Message {
	if r.Reply == nil {
		return xqueue.Message{}
	}
	return *r.Reply
}

// readPlan gives a family of children its plan, when their turn has come.
func (job *Job) readPlan(f *family) (err error) {
	if f.origin != nil && f.plan.Len() == 0 {
		f.plan, err = job.children(f.parent.placeOf(f.index), *f.origin)
	}
	return err
}

func (job *Job) children(parent journal.Place, request ruleset.Request) (ruleset.Plan, error) {
	record, err := job.Journal.Read(parent)
	if err != nil {
		return ruleset.Plan{}, err
	}
	plan, err := job.gather.rule.Children(request, replyOf(record))
	if err == nil && plan.Len() != record.Children {
		return ruleset.Plan{}, fmt.Errorf("the stored reply of task %s lists %d tasks, not %d", parent, plan.Len(), record.Children)
	}
	return plan, err
}

// recount takes a job's tally from its journal, which may hold results that
// the core had not come to when the map ended.
func (g *gather) recount() error {
	if g.job == nil {
		return nil
	}
	tally, err := g.job.Journal.Flush()
	if err == nil {
		g.succeeded, g.total = tally.Succeeded, tally.Total
	}
	return err
}

// A storedFold is the pass over a job's stored results, in sub-request order.
type storedFold struct {
	*gather
	taken int // bytes of the budget, for the fold
}

func (job *Job) foldStored() error {
	f := storedFold{gather: job.gather}
	defer func() { f.node.core.budget.Give(f.taken) }()
	return f.family("", &f.root.plan)
}

func (f *storedFold) family(parent string, plan *ruleset.Plan) error {
	for i := range plan.Len() {
		place := journal.Place{Parent: parent, Index: i}
		state := f.job.Journal.Recall(place).State
		if state != journal.Succeeded && state != journal.Branched && !f.rule.Reducer.Collects() {
			continue
		}
		request, err := plan.Request(i)
		if err != nil {
			return err
		}
		if state != journal.Branched {
			err = f.leaf(place, state, request)
		} else if children, readErr := f.job.children(place, request); readErr == nil {
			err = f.family(place.String(), &children)
		} else {
			err = readErr
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *storedFold) leaf(place journal.Place, state journal.State, request ruleset.Request) (err error) {
	var record journal.Record
	if state != journal.Pending {
		if record, err = f.job.Journal.Read(place); err != nil {
			return err
		}
	}
	part := aggregate.Part{Arrival: record.Order}
	switch state {
	case journal.Succeeded:
		err = f.readPart(&part, request, replyOf(record))
	case journal.Failed:
		f.describeFailure(&part, request, record.Code, record.Reply)
	default:
		part.Describe(f.describe(request, aggregate.Unanswered, nil))
	}
	if err == nil {
		err = f.fold.Add(&part)
	}
	const step = 1 << 20
	if more := f.fold.Size() - f.taken; err == nil && more > step {
		if err = f.node.core.budget.Take(more); err == nil {
			f.taken += more
		}
	}
	return err
}

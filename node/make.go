package node

import (
	"slices"

	"qflow/ruleset"
	"qflow/xqueue"
)

// makeBytes ends a batch of a split's tasks early, so that large ones are made as they are sent.
const makeBytes = 8 << 20

// lineOf is where a family waits while it has sub-requests to make.
func (g *gather) lineOf(f *family) *[]*family {
	if g.job == nil || f.parent == nil {
		return &g.unmade
	}
	for len(g.job.unmade) <= f.depth {
		g.job.unmade = append(g.job.unmade, nil)
	}
	return &g.job.unmade[f.depth]
}

// nextUnmade is the family whose turn it is, or nil. A job takes the deepest,
// so that however wide its tree is, few families are in memory.
func (g *gather) nextUnmade() *family {
	if g.job != nil {
		for _, line := range slices.Backward(g.job.unmade) {
			if len(line) > 0 {
				return line[0]
			}
		}
	}
	if len(g.unmade) == 0 {
		return nil
	}
	return g.unmade[0]
}

// allMade ends a family's turn.
func (g *gather) allMade(f *family) {
	line := g.lineOf(f)
	(*line)[0], *line = nil, (*line)[1:]
	if g.job != nil && f.parent != nil {
		f.plan = ruleset.Plan{}
	}
}

// makeTasks makes a run of a family's sub-requests, and takes their bytes from
// the budget. With an error it returns those that it made before.
func (g *gather) makeTasks(f *family, from, count int) (tasks []task, taken int, err error) {
	budget, round, plan := g.node.core.budget, g.round.Load(), &f.plan
	if g.job != nil {
		err = g.job.readPlan(f)
	}
	if err == nil {
		err = budget.Take(count * taskCost)
	}
	if err != nil {
		return nil, 0, err
	}
	tasks = make([]task, count)
	made := 0
	for ; made < count && g.round.Load() == round && (taken < makeBytes || !plan.Lazy()); made++ {
		t := &tasks[made]
		t.gather, t.family, t.index, t.cost = g, f, from+made, taskCost
		if err = g.fill(t, plan); err != nil {
			break
		}
		taken += t.cost
	}
	if made < count {
		budget.Give((count - made) * taskCost)
	}
	return tasks[:made], taken, err
}

// fill gives a task its request, and takes the bytes that taskCost does not cover.
func (g *gather) fill(t *task, plan *ruleset.Plan) (err error) {
	if t.Request, err = plan.Request(t.index); err != nil {
		return err
	}
	own := ownBytes(t.Request, g.original)
	if g.job != nil {
		if t.family.parent != nil { // nothing else counts the plan that the item is part of
			own += len(t.Item)
		}
		err = g.job.recall(t)
	}
	if err == nil && own > taskCost {
		if err = g.node.core.budget.Take(own); err == nil {
			t.cost += own
		}
	}
	return err
}

// singleTask makes the one request to a Split link or a ReduceLink.
func (g *gather) singleTask(role role, link int, m xqueue.Message) (tasks []task, err error) {
	tasks = []task{{Request: ruleset.Request{Message: m, Link: link}, gather: g, role: role}}
	if g.job != nil {
		err = g.job.recall(&tasks[0])
	}
	return tasks, err
}

// ownBytes is the size of what a sub-request shares with neither its message nor its item.
func ownBytes(r ruleset.Request, original xqueue.Message) (size int) {
	if !sameStart(r.Body, original.Body) && !sameStart(r.Body, r.Item) {
		size = len(r.Body)
	}
	if !sameStart(r.Properties, original.Properties) {
		size += xqueue.Message{Properties: r.Properties}.Size()
	}
	return size
}

func sameStart[T any](a, b []T) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

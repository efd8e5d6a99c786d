package job

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"qflow/internal/journal"
)

// A Query picks tasks of a job.
type Query struct {
	// Under is the place of the task whose children are wanted; "" for the first level.
	Under string
	// From is the index of the first of them to consider.
	From int
	// Limit is the most tasks to return.
	Limit int
	// Deep has each task followed by its own children.
	Deep bool
	// OnlyFailed leaves out the tasks that neither failed nor have a failure below them.
	OnlyFailed bool
}

// A Report is a job with some of its tasks.
type Report struct {
	Status
	// Workers are those that returned results, the busiest first.
	Workers []WorkerCount
	Tasks   []Task
	// More says that Limit cut the tasks short.
	More bool
}

// A WorkerCount is how many stored endings came from one worker.
type WorkerCount struct {
	Worker string
	Tasks  int
}

// A Task is one of a job's tree.
type Task struct {
	// Place is its index after those of its ancestors, as in "2.0.7"; or "plan", or "reduce".
	Place string
	// Index is its place among its siblings, and Depth counts from 0 below Under.
	Index, Depth int
	State        string
	Attempts     int
	// Name is its Qflow-Task.
	Name   string `json:",omitempty"`
	Link   string `json:",omitempty"`
	Worker string `json:",omitempty"`
	// Children is the number of its own, and Below counts all the leaves under it.
	Children int            `json:",omitempty"`
	Below    *journal.Tally `json:",omitempty"`
	// These are of a task that failed.
	ReturnCode string `json:",omitempty"`
	Error      string `json:",omitempty"`
	Item       string `json:",omitempty"`

	place journal.Place
}

// A treeCache keeps the indexes of the jobs last shown, so that showing one
// again reads only what is new.
type treeCache struct {
	mu     sync.Mutex
	recent []*tree
}

type tree struct {
	key string
	mu  sync.Mutex // for all of a Show
	*index
}

func (c *treeCache) of(s *Store, head Head) *tree {
	const mostKept = 3
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &tree{key: head.Key}
	if i := slices.IndexFunc(c.recent, func(t *tree) bool { return t.key == head.Key }); i >= 0 {
		t = c.recent[i]
		c.recent = slices.Delete(c.recent, i, i+1)
	} else {
		t.index = newIndex(s, head.ID)
	}
	c.recent = slices.Insert(c.recent[:min(len(c.recent), mostKept-1)], 0, t)
	return t
}

// Show returns a job and the tasks that the query picks, in the order of the tree.
// The first call for a job reads its whole journal.
func (s *Store) Show(ctx context.Context, id string, q Query) (Report, error) {
	head, err := s.Get(ctx, id)
	if err != nil {
		return Report{}, err
	}
	t := s.trees.of(s, head)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.catchUp(ctx, head); err != nil {
		return Report{}, fmt.Errorf("cannot read job %s: %w", id, err)
	}
	if t.families[q.Under] == nil || !(journal.Place{Parent: q.Under}).Counted() {
		return Report{}, stateErrorf("job %s has no task %.40q with children", id, q.Under)
	}
	l := lister{index: t.index, Query: q, report: Report{Status: t.read.Status, Workers: t.workers(), Tasks: []Task{}}}
	l.list()
	for i := range l.report.Tasks {
		if task := &l.report.Tasks[i]; task.State == journal.Failed.String() {
			e, err := t.entry(ctx, task.place)
			if err != nil {
				return Report{}, fmt.Errorf("cannot read job %s: %w", id, err)
			}
			task.ReturnCode, task.Error, task.Item = e.Code, e.Cause, e.Item
		}
	}
	return l.report, nil
}

func (x *index) workers() []WorkerCount {
	counts := map[string]int{}
	for i, o := range x.origins {
		if o.worker != "" {
			counts[o.worker] += x.endings[i]
		}
	}
	list := []WorkerCount{}
	for _, worker := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, WorkerCount{worker, counts[worker]})
	}
	slices.SortStableFunc(list, func(a, b WorkerCount) int { return cmp.Compare(b.Tasks, a.Tasks) })
	return list
}

type lister struct {
	*index
	Query
	report Report
}

func (l *lister) list() {
	asked := func(p journal.Place) {
		if l.Under == "" && l.slot(p).state != journal.Pending {
			l.add(p, 0)
		}
	}
	if l.From <= 0 {
		asked(journal.Place{Parent: journal.Plan})
	}
	l.family(l.Under, max(l.From, 0), 0)
	asked(journal.Place{Parent: journal.Reduce, Index: l.run - 1})
}

func (l *lister) family(parent string, from, depth int) {
	for i, size := from, l.families[parent].size; i < size && !l.report.More; i++ {
		l.add(journal.Place{Parent: parent, Index: i}, depth)
	}
}

func (l *lister) add(p journal.Place, depth int) {
	s := l.slot(p)
	var children *family
	if s.state == journal.Branched && p.Counted() {
		children = l.families[p.String()]
	}
	if l.OnlyFailed && s.state != journal.Failed && (children == nil || children.tally.Failed == 0) {
		return
	}
	if l.report.More = len(l.report.Tasks) >= l.Limit; l.report.More {
		return
	}
	from := l.origins[s.origin]
	task := Task{
		Place: p.String(), Index: p.Index, Depth: depth, State: s.state.String(), Attempts: int(s.attempts),
		Name: l.families[p.Parent].name, Link: from.link, Worker: from.worker, place: p,
	}
	if children != nil {
		task.Children, task.Below = children.size, new(children.tally)
	}
	l.report.Tasks = append(l.report.Tasks, task)
	if children != nil && l.Deep {
		l.family(task.Place, 0, depth+1)
	}
}

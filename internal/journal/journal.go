// Package journal is the contract between a node that runs a job and whatever
// stores the job's tasks.
package journal

import (
	"strconv"

	"qflow/xqueue"
)

// A Journal is the stored record of one job's tasks. It is safe for concurrent use.
type Journal interface {
	// Planned says how many tasks the first level has. It does not block.
	Planned(tasks int)
	// Write stores a task's ending, and then calls stored, unless the job has
	// been lost meanwhile. It neither blocks nor calls stored itself.
	Write(r Record, stored func())
	// Flush returns once all that was written is stored, with the counts.
	Flush() (Tally, error)
	// Recall is what is stored of a task. It does not block.
	Recall(Place) Summary
	// Read returns the whole record of a task that is not pending.
	Read(Place) (Record, error)
}

// A Place is where a task is in its message's tree.
type Place struct {
	// Parent is the place of its parent, as text; "" on the first level.
	Parent string
	Index  int
}

// The requests to a Split link and to a ReduceLink stand under these names, as
// if they were parents. Each run of a job has its own reduce.
const (
	Plan   = "plan"
	Reduce = "reduce"
)

// String gives the indexes of a task and its ancestors, as in "2.0.7".
func (p Place) String() string {
	switch {
	case p.Parent == "":
		return strconv.Itoa(p.Index)
	case p.Index == 0 && !p.Counted():
		return p.Parent
	}
	return p.Parent + "." + strconv.Itoa(p.Index)
}

// Counted reports whether the task is one of the tree.
func (p Place) Counted() bool { return p.Parent != Plan && p.Parent != Reduce }

// A State is how a task ended. A task that failed in an earlier run is pending again.
type State uint8

// The states. The numbers are part of the stored format.
const (
	Pending State = iota
	Succeeded
	Branched // its reply lists more tasks
	Failed
)

func (s State) String() string {
	return [...]string{"pending", "succeeded", "branched", "failed"}[s]
}

// A Summary is what a daemon keeps in memory of a task.
type Summary struct {
	State    State
	Attempts int // over all runs
	Children int
}

// A Record is the ending of a task.
type Record struct {
	Place
	Summary
	Link string
	// Code, Status and Cause say why it failed.
	Code   string
	Status xqueue.Status
	Cause  string
	// Item is the start of the item of a task that failed, for a person to see.
	Item string
	// Reply is nil if none came. Its body is left out if the ruleset needs none.
	Reply *xqueue.Message
	// Order is set by Read, and is higher for a record that was stored later.
	Order int
}

// A Tally counts the leaves of a job's tree.
type Tally struct{ Total, Succeeded, Failed int }

// Add counts the ending of a pending task.
func (t *Tally) Add(p Place, s Summary) {
	switch {
	case !p.Counted():
	case s.State == Succeeded:
		t.Succeeded++
	case s.State == Failed:
		t.Failed++
	case s.State == Branched:
		t.Total += s.Children - 1
	}
}

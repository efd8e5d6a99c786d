package node

import (
	"strconv"
	"sync/atomic"
	"time"

	"qflow/aggregate"
	"qflow/internal/journal"
	"qflow/internal/timeline"
	"qflow/ruleset"
	"qflow/xqueue"
)

// What the bookkeeping of a message, an open sub-request and a kept reply
// takes of the budget, in bytes.
const (
	gatherCost = 1536 // with what its receiver keeps
	taskCost   = 448
	slotCost   = 32
)

// A stage is how far a gather has come.
type stage uint8

const (
	arriving   stage = iota // not yet in the core
	queued                  // waits for room in its ruleset
	planning                // asks its Split link for the items
	mapping                 // sends sub-requests and takes replies
	reducing                // has its verdict, and the shell reduces
	forwarding              // asks its ReduceLink
	ended
)

// A gather is one message in progress under a ruleset that maps. The core owns
// its fields while it is between queued and ended, unless they say otherwise.
type gather struct {
	// These do not change.
	node     *Node
	rule     *rule
	delivery *xqueue.Delivery
	original xqueue.Message
	received time.Duration
	mark     timeline.Mark
	job      *Job // nil for a request

	stage     stage
	holdsRoom bool
	deadline  entry
	line      entry // its place while queued, then a broadcast's idle timer
	inFlight  gate  // MaxInFlight
	held      int   // bytes of the budget

	root      family
	ledger    ledger
	unmade    []*family // those with sub-requests still to make, in order
	first     []task    // made before it entered the core
	open      *task     // a list of the tasks without a final reply
	unstarted int       // open tasks that were never sent

	total, succeeded, failed int
	mayBranch                int // unanswered leaves that could still become several
	arrivals                 int
	lastFault                *fault // of an attempt
	lastLoss                 *fault // of a sub-request that has failed for good

	verdict   *fault          // nil for done
	partial   bool            // the verdict is a missed quorum, so ReduceOnFailure applies
	abandoned bool            // nobody waits for it any more
	reduced   *xqueue.Message // as the ReduceLink answered it

	// One goroutine at a time, its driver, does the gather's work outside the lock.
	driven     bool
	nextReady  *gather
	sends      attemptList
	cancels    *attempt
	concluding bool
	// round changes whenever all open tasks are dropped, so that a driver stops early.
	round atomic.Int32

	// These are the driver's.
	fold      *aggregate.Fold
	foldSize  int
	foldErr   error
	forwarded xqueue.Properties // those of the reduced message that went to the ReduceLink
}

// A fault is why a sub-request or a message failed.
type fault struct {
	code   string
	status xqueue.Status
	cause  error
}

func localFault(cause error) *fault {
	return &fault{xqueue.LocalCode, xqueue.StatusOf(cause), cause}
}

// A role is what a task is for.
type role uint8

const (
	leaf    role = iota // counted and reduced, unless its reply lists children
	planner             // asks the Split link
	reducer             // asks the ReduceLink
)

// A task is one sub-request, over all its attempts.
type task struct {
	ruleset.Request
	gather *gather
	family *family // of a leaf
	index  int     // in that family

	previous, next *task
	attempts       [2]*attempt // the current one, and its hedge
	recalled       *judgement  // its ending, if the job's journal has that already
	cost           int
	retries        int32
	earlier        int32 // attempts, in earlier runs of the job
	role           role
	started        bool // it holds a place under MaxInFlight
	hedged         bool

	// Most tasks need one attempt, which then costs no allocation.
	firstAttempt attempt
}

// An attempt is one sending of a task. It is the source of its own delivery.
type attempt struct {
	delivery         xqueue.Delivery
	task             *task
	entry            entry // its place at a gate, or its timer
	sentAt           time.Duration
	next, nextCancel *attempt // among the gather's sends, and its cancels
	number           int32
	round            int32 // its gather's, when it was sent
	event            timeline.ID
	state            attemptState
	inLane           bool
}

type attemptState uint8

const (
	delayed  attemptState = iota // for RetryInterval
	atGate                       // for room
	outgoing                     // has its room, and waits for the driver
	sent
	closed
)

type attemptList struct{ first, last *attempt }

func (l *attemptList) add(a *attempt) {
	if l.first == nil {
		l.first = a
	} else {
		l.last.next = a
	}
	l.last = a
}

// Identity names the task by its message and its place in the tree.
func (a *attempt) Identity() (string, int) {
	t, g := a.task, a.task.gather
	id, _ := g.delivery.Source.Identity()
	if id == "" {
		id = g.node.nonce + strconv.FormatUint(g.deadline.turn, 36)
	}
	return id + "/" + g.node.spec.Name.Value + "/" + t.place().String(), int(a.number)
}

func (t *task) place() journal.Place {
	switch {
	case t.role == leaf:
		return t.family.placeOf(t.index)
	case t.role == planner:
		return journal.Place{Parent: journal.Plan}
	case t.gather.job != nil:
		return journal.Place{Parent: journal.Reduce, Index: t.gather.job.Number - 1}
	}
	return journal.Place{Parent: journal.Reduce}
}

// offspring is the family of a task's children, without its plan.
func (t *task) offspring(size int) *family {
	f := &family{parent: t.family, index: t.index, place: t.place().String(), depth: t.family.depth + 1, size: size}
	if t.gather.job != nil {
		f.origin = &ruleset.Request{Message: xqueue.Message{Properties: t.Properties}, Link: t.Link}
	}
	return f
}

package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"qflow/internal/config"
	"qflow/internal/journal"
	"qflow/ruleset"
	"qflow/xqueue"
)

// A JobStore keeps the jobs of flows. Package jobio has the one on JetStream.
type JobStore interface {
	// Open returns once submissions can be stored. The context bounds only that.
	Open(context.Context, *Env) (Coordinator, error)
}

// A Coordinator stores a flow's submissions, and runs its share of the jobs.
type Coordinator interface {
	// Submit takes a message that matched a rule with a Job. It does not block.
	Submit(*Node, *ruleset.Rule, *xqueue.Delivery)
	// Serve begins to run jobs on these nodes.
	Serve([]*Node)
	// HandOn leaves its jobs to other daemons, and takes no more. Tasks that are
	// out get a short while to finish, or until the context ends. It may be called again.
	HandOn(context.Context)
	// Close fails the deliveries that it still has. It may be called again.
	Close()
}

// A JobRun is one run of a stored job: the first, or a retry.
type JobRun struct {
	// Ruleset is a [ruleset.Job.Source].
	Ruleset string
	Message xqueue.Message
	// ID begins the ids of its tasks.
	ID string
	// Number counts the runs from 1, and Retries those that its MaxRetry has given it.
	Number, Retries int
	Journal         journal.Journal
}

// A Job is a run on a node. It is a gather like any other, but one that keeps
// its replies in a journal, and skips the tasks that are there already.
type Job struct {
	JobRun
	gather *gather
	ended  func(xqueue.Result, error)

	// hadQuorum says that what was stored before the start would meet the quorum.
	hadQuorum bool

	// These are the core's.
	pausing, leaving bool
	unmade           [][]*family // of children, by their depth
}

// Name is the node's Name.
func (n *Node) Name() string { return n.spec.Name.Value }

// RCField is the property that holds a return code.
func (n *Node) RCField() string { return n.spec.RCField }

// NewJob returns an error if the run's ruleset does not fit this node, as when
// it names a link that is gone.
func (n *Node) NewJob(run JobRun) (*Job, error) {
	r, err := n.storedRule(run.Ruleset)
	if err != nil {
		return nil, err
	}
	j := &Job{JobRun: run}
	j.gather = &gather{node: n, rule: r, original: run.Message, job: j, delivery: &xqueue.Delivery{Source: jobSource(run.ID)}}
	return j, nil
}

// A jobSource only gives tasks their ids: a job's ending goes to its coordinator.
type jobSource string

func (jobSource) Ended(xqueue.Result)       {}
func (s jobSource) Identity() (string, int) { return string(s), 1 }

// storedRule compiles a ruleset once, so that its jobs share one Rate.
func (n *Node) storedRule(source string) (*rule, error) {
	if known, ok := n.jobRules.Load(source); ok {
		return known.(*rule), nil
	}
	var d config.Decoder
	var set *ruleset.Set
	if spec, ok := ruleset.Type.Decode(&d, d.Parse("the job's ruleset", 1, []byte(source))); ok {
		set = ruleset.Compile(&d, []*ruleset.Spec{spec}, n.spec.forRules)
	}
	if err := d.Err(); err != nil {
		return nil, err
	}
	if set == nil || set.Rules[0].Job == nil {
		return nil, errors.New("the stored ruleset is not that of a job")
	}
	known, _ := n.jobRules.LoadOrStore(source, n.newRule(set.Rules[0]))
	return known.(*rule), nil
}

// Rule is the job's own ruleset.
func (j *Job) Rule() *ruleset.Rule { return j.gather.rule.Rule }

// WillRetry reports whether another run follows if this one fails. Then a failure is not reduced.
func (j *Job) WillRetry() bool { return j.Retries < j.gather.rule.Job.MaxRetry }

// Start may block on the journal. Age is how much of the TimeToLive has passed.
// Ended is called once: with the result, or with an error if the run was cut
// short by a stop or for lack of memory, and may be started anew.
func (j *Job) Start(age time.Duration, ended func(xqueue.Result, error)) {
	g := j.gather
	j.ended, g.received = ended, g.node.clock.Now()-age
	if stored, err := j.Journal.Flush(); err == nil && stored.Total > 0 { // the run will meet an error too
		j.hadQuorum = stored.Succeeded >= g.rule.Quorum.Needed(stored.Total)
	}
	g.node.admit(g, false)
}

// Pause sends no more tasks. The run ends once those that are out have been stored.
func (j *Job) Pause() {
	j.change(func(c *core) {
		if j.pause(); j.gather.inFlight.used == 0 {
			c.fail(j.gather, localFault(xqueue.ErrStopping))
		}
	})
}

// Leave ends the run at once. Its tasks go on where the next owner can adopt them.
func (j *Job) Leave() { j.stop(true) }

// Cancel ends the run at once, and cancels its tasks.
func (j *Job) Cancel() { j.stop(false) }

func (j *Job) stop(leave bool) {
	j.change(func(c *core) {
		j.pause()
		j.leaving = leave && j.gather.stage != ended
		c.fail(j.gather, localFault(xqueue.ErrStopping))
	})
}

// overloaded reports whether a run ends for lack of memory. It then starts anew, and adopts its tasks.
func (g *gather) overloaded() bool {
	return g.verdict != nil && errors.Is(g.verdict.cause, xqueue.ErrOverload)
}

func (j *Job) pause() { j.pausing, j.gather.inFlight.limit = true, 0 }

func (g *gather) pausing() bool { return g.job != nil && g.job.pausing }

func (j *Job) change(do func(*core)) {
	n := j.gather.node
	n.lock()
	do(&n.core)
	n.driveAndUnlock(false)
}

// Running is the number of tasks that have been sent, and are not yet stored.
func (j *Job) Running() int {
	n := j.gather.node
	n.mu.Lock()
	defer n.mu.Unlock()
	return j.gather.inFlight.used
}

// Route puts the job's result on the node's done or failure link. Only a first attempt is counted.
func (j *Job) Route(d *xqueue.Delivery, result xqueue.Result) {
	g := j.gather
	counted := g.node.newRule(g.rule.Rule)
	_, attempt := d.Source.Identity()
	for _, current := range g.node.rules {
		if current.Name == g.rule.Name && attempt == 1 {
			counted = current
		}
	}
	g.node.emit(d, counted, exitOf(result), result, g.received)
}

func (j *Job) conclude(result xqueue.Result) {
	if verdict := j.gather.verdict; verdict != nil && (errors.Is(verdict.cause, xqueue.ErrStopping) || j.gather.overloaded()) {
		j.ended(result, verdict.cause)
		return
	}
	j.ended(result, nil)
}

// errNoJob refuses a submission before it is run as a plain request.
func errNoJob(r *rule) error {
	return fmt.Errorf("the submission matches ruleset %s, which has no Job: add one, or send it as a request", r.Name)
}

package node

import (
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"qflow/internal/timeline"
	"qflow/ruleset"
	"qflow/xqueue"
)

// A Clock is real time in a live flow, and virtual time in replay.
type Clock interface {
	// Now is the time since some fixed instant.
	Now() time.Duration
	// NewAlarm returns an alarm that is not set.
	NewAlarm(ring func()) Alarm
}

// An Alarm rings once, at the time that it was last set to.
type Alarm interface {
	// Set must not ring the alarm itself.
	Set(at time.Duration)
}

// Options are what a node needs from its flow.
type Options struct {
	Clock  Clock
	Budget *xqueue.Budget
	Log    *slog.Logger
	// Links has one for each of the spec's OutLinks.
	Links []*xqueue.Link
	// Spawn runs long work on another goroutine, so that it stalls no other
	// message. If it is nil, all work is done by the goroutine that causes it.
	Spawn func(func())
	// Observed has the rulesets timed, and events put on the timeline of each
	// delivery whose source has one.
	Observed bool
	// Submit takes the messages whose rule has a Job.
	Submit func(*Node, *ruleset.Rule, *xqueue.Delivery)
}

// heavyBytes is the size from which work on a body is worth another goroutine.
const heavyBytes = 1 << 20

// A Node is a running MapReduceNode: the consumer of its input link.
type Node struct {
	spec     *Spec
	rules    []*rule
	clock    Clock
	log      *slog.Logger
	spawn    func(func())
	submit   func(*Node, *ruleset.Rule, *xqueue.Delivery)
	jobRules sync.Map // of *rule, by its Job's Source
	mayStall bool
	observed bool
	nonce    string // begins the ids of messages that came without one
	// unmatched counts for the messages that no ruleset took.
	unmatched rule

	mu      sync.Mutex
	core    core
	alarm   Alarm
	alarmAt time.Duration
}

// New returns a node for a spec that was decoded without errors.
func New(spec *Spec, o Options) *Node {
	n := &Node{
		spec: spec, clock: o.Clock, log: o.Log, spawn: o.Spawn, submit: o.Submit, observed: o.Observed,
		mayStall: spec.Rules.MayStall(), nonce: rand.Text()[:16], alarmAt: never,
		unmatched: rule{Rule: &ruleset.Rule{}, title: timeline.Ruleset{Node: spec.Name.Value}},
		core:      core{capacity: spec.Capacity, budget: o.Budget, links: make([]link, len(o.Links))},
	}
	for i, l := range o.Links {
		n.core.links[i] = link{Link: l, room: gate{limit: spec.OutLinks[i].room(spec.Capacity)}}
	}
	for _, compiled := range spec.Rules.Rules {
		r := n.newRule(compiled)
		n.rules = append(n.rules, r)
		if r.Job != nil {
			n.jobRules.Store(r.Job.Source, r)
		}
	}
	n.alarm = o.Clock.NewAlarm(func() {
		n.lock()
		n.alarmAt = never
		n.driveAndUnlock(false)
	})
	return n
}

func (n *Node) newRule(compiled *ruleset.Rule) *rule {
	r := &rule{Rule: compiled, severalLinks: len(compiled.Links()) > 1}
	r.title = timeline.Ruleset{Node: n.Name(), Name: r.Name}
	r.rate.init()
	return r
}

// Consume takes a message, and in time puts it on one of the outlinks.
func (n *Node) Consume(d *xqueue.Delivery) {
	if err := xqueue.CheckBodySize(len(d.Body)); err != nil {
		n.Reject(d, err)
	} else if len(d.Body) < heavyBytes && !n.mayStall || n.spawn == nil {
		n.dispatch(d, n.clock.Now(), false)
	} else {
		received := n.clock.Now()
		if err := n.aside(d.Size(), func() { n.dispatch(d, received, true) }); err != nil {
			n.Reject(d, err)
		}
	}
}

// aside runs work on a goroutine of its own. The budget bounds their number.
func (n *Node) aside(bytes int, work func()) error {
	const goroutineCost = 8 << 10
	if err := n.core.budget.Take(bytes + goroutineCost); err != nil {
		return err
	}
	n.spawn(func() {
		n.core.budget.Give(bytes) // the work takes what it keeps
		defer n.core.budget.Give(goroutineCost)
		work()
	})
	return nil
}

// Reject puts a message on the failure link without trying any ruleset.
func (n *Node) Reject(d *xqueue.Delivery, cause error) {
	n.route(d, &n.unmatched, FailureLink, d.Failed(n.spec.RCField, xqueue.LocalCode, cause), n.clock.Now())
}

// Stop fails every message in progress with this cause, and those that come later.
func (n *Node) Stop(cause error) {
	n.lock()
	n.core.stop(cause)
	n.driveAndUnlock(true)
}

func (n *Node) dispatch(d *xqueue.Delivery, received time.Duration, aside bool) {
	matched, err := n.spec.Rules.Match(d.Message)
	r := &n.unmatched
	if matched != nil {
		r = n.rules[matched.Index]
	}
	switch {
	case err != nil:
		n.route(d, r, FailureLink, d.Failed(n.spec.RCField, xqueue.LocalCode, r.blame(err)), received)
	case matched == nil || r.Kind == ruleset.NoHit:
		n.route(d, r, NoHitLink, untouched(d, xqueue.NoHit, xqueue.StatusNoHit), received)
	case r.Kind == ruleset.Bypass:
		n.route(d, r, r.PreferredLink, untouched(d, xqueue.Bypass, 0), received)
	case r.Job != nil:
		n.submit(n, r.Rule, d)
	case d.Submission:
		n.route(d, r, FailureLink, d.Failed(n.spec.RCField, xqueue.LocalCode, errNoJob(r)), received)
	default:
		n.admit(&gather{node: n, rule: r, delivery: d, original: d.Message, received: received, mark: n.markOf(d)}, aside)
	}
}

func (n *Node) admit(g *gather, aside bool) {
	var refusal *fault
	if err := g.prepare(); err != nil {
		refusal = localFault(err)
	}
	wanted := g.delivery.Hold(g, 0)
	if aside || g.job != nil {
		n.lock()
	} else { // so little time has passed that it is not worth reading the clock
		n.lockAt(g.received)
	}
	g.abandoned = g.abandoned || !wanted
	n.core.admit(g, refusal)
	n.driveAndUnlock(aside)
}

// untouched is the result of passing a message on. That mends no earlier failure.
func untouched(d *xqueue.Delivery, outcome xqueue.Outcome, status xqueue.Status) xqueue.Result {
	if d.Outcome == xqueue.Failure {
		outcome, status = d.Outcome, d.Status
	}
	return xqueue.Result{Message: d.Message, Outcome: outcome, Status: status}
}

// prepare does all that can be done for a message before it enters the core.
func (g *gather) prepare() (err error) {
	r := g.rule
	g.inFlight.limit = r.MaxInFlight
	if r.SplitLink != ruleset.NoLink {
		if g.first, err = g.singleTask(planner, r.SplitLink, r.Copy(g.original)); err != nil {
			return err
		}
		return g.take(taskCost)
	}
	plan, err := r.Plan(g.original)
	if err != nil {
		return err
	}
	g.setPlan(plan)
	if err := g.take(plan.Size()); err != nil || plan.Lazy() {
		return err
	}
	if r.Reducer != nil {
		g.root.reserve() // here, since an allocation under the lock may be made to help the collector
	}
	var taken int
	g.first, taken, err = g.makeTasks(&g.root, 0, plan.Len())
	g.held += taken
	return err
}

// take claims the bytes of a message that has not yet entered the core, and some more.
func (g *gather) take(more int) error {
	bytes := gatherCost + g.original.Size() + more
	if err := g.node.core.budget.Take(bytes); err != nil {
		return err
	}
	g.held = bytes
	return nil
}

func (g *gather) setPlan(plan ruleset.Plan) {
	g.root = family{plan: plan, depth: 1, size: plan.Len()}
	g.ledger.cursor = &g.root
	if !g.rule.Broadcast {
		g.total = plan.Len()
	}
	if g.job != nil {
		g.job.Journal.Planned(plan.Len())
	}
}

// Release drops a message whose source no longer waits for it.
func (g *gather) Release(uint64) {
	n := g.node
	n.lock()
	n.core.abandon(g)
	n.driveAndUnlock(false)
}

// route puts a finished message on one of the outlinks.
func (n *Node) route(d *xqueue.Delivery, r *rule, exit int, result xqueue.Result, received time.Duration) {
	if d.Durable && result.Status == xqueue.StatusOverload {
		result.Unhandled = true
		d.End(result)
		return
	}
	n.emit(d, r, exit, result, received)
}

// emit is route for a message that its source will not bring again.
func (n *Node) emit(d *xqueue.Delivery, r *rule, exit int, result xqueue.Result, received time.Duration) {
	link := n.core.links[exit].Link
	r.counters[result.Outcome].Add(1)
	if n.observed {
		n.observeRouting(d, r, link.Name, result.Outcome, received)
	}
	if n.spec.debug != 0 {
		n.logRouting(r.Name, link.Name, result)
	}
	if n.spec.display.Mask != 0 {
		n.display(result.Outcome.String(), n.spec.display, r.Name, link.Name, result.Message)
	}
	d.Message, d.Outcome, d.Status, d.Patience = result.Message, result.Outcome, result.Status, r.TimeToLive
	link.Put(d)
}

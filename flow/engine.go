package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"qflow/internal/await"
	"qflow/internal/config"
	"qflow/internal/observe"
	"qflow/node"
	"qflow/xqueue"
)

// RunOptions say how a flow runs. The zero value suits a program that embeds one.
type RunOptions struct {
	// Log is slog.Default() if it is nil.
	Log *slog.Logger
	// Budget bounds the bytes held, and may be shared between engines. If it is
	// nil, the engine has its own, of 512 MiB.
	Budget *xqueue.Budget
	// NoReceivers leaves the receivers closed, so that all messages come from
	// this program. Failures then quote what a database said.
	NoReceivers bool
	// Jobs is needed by a flow that has a ruleset with a Job. See package jobio.
	Jobs node.JobStore
}

// An Engine is a running flow. It is safe for concurrent use.
type Engine struct {
	flow          *Flow
	options       RunOptions
	clock         *realClock
	consumers     map[string]consumer
	graph         *graph
	doors         []*door // once it has started, changed only under the lock of its line
	persisters    []node.Persister
	persisterEnvs []*node.Env
	jobs          node.Coordinator
	traffic       traffic
	waits         waits

	observer  *observe.Observer // nil if nothing watches
	described *observe.Flow
	log       *slog.Logger // that of the options, without the credentials

	line *line
	// replaced is closed when the engine before this one has stopped.
	replaced     <-chan struct{}
	hasSuccessor atomic.Bool

	heartbeats                  sync.WaitGroup
	stopped                     chan struct{}
	stopOnce, stopReceiversOnce sync.Once
}

// Start opens the flow's persisters, then its receivers, and returns once it
// takes messages. The context bounds only that, which includes the wait for a
// NATS server. A link that sub-requests go to must have a consumer.
func (f *Flow) Start(ctx context.Context, o RunOptions) (*Engine, error) { return f.start(ctx, o, nil) }

// start is [Flow.Start], in place of an old engine if that is not nil.
func (f *Flow) start(ctx context.Context, o RunOptions, old *Engine) (*Engine, error) {
	if err := f.checkRunnable(); err != nil {
		return nil, err
	}
	o.Log = cmp.Or(o.Log, slog.Default())
	o.Budget = cmp.Or(o.Budget, xqueue.NewBudget(xqueue.DefaultMaxBytes))
	e := &Engine{flow: f, options: o, jobs: noJobs{}, clock: &realClock{start: time.Now()}, stopped: make(chan struct{})}
	e.traffic.idle = await.NewSignal()
	e.waits.budget = o.Budget
	e.consumers, e.line, e.observer = f.consumers(nil), new(line), observe.From(ctx)
	if old != nil {
		e.line, e.observer = old.line, old.observer
	}
	e.described = e.describe(f.credentials())
	e.log = e.described.Credentials.HideFrom(o.Log)
	if err := e.open(ctx, old); err != nil {
		// The receivers that did open may have taken messages.
		return nil, errors.Join(err, e.Stop(ctx))
	}
	if e.line.join(e); old != nil {
		e.replaced = old.stopped
	}
	if e.observer != nil {
		e.observer.Newest.Store(e.described)
	}
	e.jobs.Serve(e.graph.nodes)
	for i, spec := range f.nodes {
		if spec.Heartbeat > 0 {
			e.heartbeats.Go(func() { e.beat(e.graph.nodes[i], spec.Heartbeat) })
		}
	}
	return e, nil
}

// checkRunnable finds the links that lead nowhere, or that were attached in vain.
func (f *Flow) checkRunnable() error {
	var d config.Decoder
	consumers, attachable := f.consumers(nil), map[string]bool{}
	for _, spec := range f.nodes {
		for i, out := range spec.OutLinks {
			name := out.Name.Value
			c, taken := consumers[name]
			if _, attached := f.attached[name]; i >= node.FirstCollectible && !taken && !attached {
				d.Errorf(out.Name.Pos, "link %q has no consumer: add a persister or a node whose LinkName is %q", name, name)
			}
			if c.node == nil {
				attachable[name] = true
			}
		}
	}
	for name := range f.attached {
		if !attachable[name] && consumers[name].persister == nil {
			d.Errorf(config.Pos{}, "cannot attach to %q, which is no link that leaves the flow; %s", name, config.Suggest(name, sortedKeys(attachable)))
		}
	}
	return d.Err()
}

func (e *Engine) open(ctx context.Context, old *Engine) error {
	f, outside := e.flow, map[string]xqueue.Consumer{}
	add := func(link string, p node.Persister, immediate bool) {
		e.persisters = append(e.persisters, p)
		outside[link] = p
		if !immediate {
			outside[link] = &watched{p, &e.waits}
		}
	}
	for link, a := range f.attached {
		add(link, a.open(), a.inline)
	}
	for _, p := range f.persisters {
		if outside[p.link.Value] != nil {
			continue
		}
		env := e.newEnv(p)
		e.persisterEnvs = append(e.persisterEnvs, env)
		opened, err := p.settings.(node.PersisterSettings).Open(ctx, env)
		if err != nil {
			return fmt.Errorf("persister %s: %w", p.name.Value, err)
		}
		add(p.link.Value, opened, p.traits().Immediate)
	}
	if err := e.openJobs(ctx); err != nil {
		return err
	}
	e.graph = f.wire(node.Options{
		Clock: e.clock, Budget: e.options.Budget, Log: e.log, Spawn: func(work func()) { go work() },
		Observed: e.observer != nil, Submit: e.jobs.Submit,
	}, func(link string, _ bool) xqueue.Consumer { return outside[link] })
	if e.options.NoReceivers {
		return nil
	}
	return e.openReceivers(ctx, old)
}

func (e *Engine) newEnv(of *endpoint) *node.Env {
	return &node.Env{
		Flow: e.flow.name, Name: of.name.Value, LinkName: of.link.Value, Dir: e.flow.dir, NATS: e.flow.nats,
		Local: e.options.NoReceivers, Log: e.log.With("endpoint", of.name.Value), Budget: e.options.Budget,
	}
}

func (e *Engine) beat(n *node.Node, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			n.LogCounters()
		case <-e.stopped:
			return
		}
	}
}

// Send puts a message on the first node's input, and returns it as it ended.
// A failure is a result like any other: see its Outcome. The error is that of
// the context, which also cancels the message, but not a job that it became.
func (e *Engine) Send(ctx context.Context, m Message) (Result, error) { return e.SendTo(ctx, "", m) }

// SendTo is [Engine.Send] to the node or persister that takes from a link.
func (e *Engine) SendTo(ctx context.Context, link string, m Message) (Result, error) {
	entry, err := e.graph.entry(link)
	if err != nil {
		return Result{}, err
	}
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	c := newCall(m)
	e.send(entry, c)
	return c.wait(ctx)
}

// lastWords is how long the failures of a stop have to reach a persister.
const lastWords = 2 * time.Second

// Stop takes no more messages, and lets those in progress finish until the
// context ends. Then it fails the rest, and closes the endpoints. Its jobs go
// on in another daemon, or after the next start.
func (e *Engine) Stop(ctx context.Context) (err error) {
	e.stopOnce.Do(func() { err = e.stop(ctx) })
	return err
}

func (e *Engine) stop(ctx context.Context) error {
	errs := []error{e.stopReceivers(ctx)}
	if e.hasSuccessor.Load() {
		e.jobs.HandOn(ctx)
	}
	// Without one, jobs go on while a message may be waiting for their results.
	drained := e.traffic.drain(ctx)
	e.jobs.HandOn(ctx)
	if e.jobs.Close(); !drained && e.graph != nil {
		for _, d := range e.doors {
			if r, ok := d.receiver.(node.Recaller); ok {
				r.Recall()
			}
		}
		for _, n := range e.graph.nodes {
			n.Stop(xqueue.ErrStopping)
		}
		briefly, cancel := context.WithTimeout(context.Background(), lastWords)
		defer cancel()
		if !e.traffic.drain(briefly) {
			e.waits.stop()
			e.traffic.drain(context.Background())
		}
	}

	if e.replaced != nil {
		<-e.replaced // it may still be answering through a receiver that this one took over
	}
	e.line.leave(e)
	close(e.stopped)
	e.heartbeats.Wait()
	e.clock.stop()
	for _, d := range e.doors {
		errs = append(errs, d.receiver.Close())
	}
	for _, p := range e.persisters {
		errs = append(errs, p.Close())
	}
	return errors.Join(errs...)
}

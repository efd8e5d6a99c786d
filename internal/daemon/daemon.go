// Package daemon keeps a flow running across reloads.
package daemon

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"qflow/flow"
	"qflow/internal/observe"
	"qflow/internal/secret"
)

// openTimeout bounds a reload, whose new flow may be waiting for a server.
const openTimeout = 30 * time.Second

// A Daemon runs a flow. Start, Reload and Stop are for one goroutine, and
// State for any.
type Daemon struct {
	// Observer, if it is set before the start, hears of each message.
	Observer *observe.Observer

	log *slog.Logger

	// Replaced engines finish their messages with no limit, until a stop sets one.
	retiring    sync.WaitGroup
	patience    context.Context
	endPatience context.CancelFunc

	mu     sync.Mutex
	engine *flow.Engine
	state  State
}

// A Phase is how far a daemon has come.
type Phase string

// The phases. It takes messages only while it is Running.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	Stopping Phase = "stopping"
)

// A State is what there is to know of a daemon.
type State struct {
	Phase                  Phase
	Started                time.Time
	Reloads, FailedReloads int
	// ReloadError is why the last reload failed, if it did.
	ReloadError string
	// Flow is empty while it is starting.
	Flow flow.Status
}

// New returns a daemon that runs nothing yet.
func New(log *slog.Logger) *Daemon {
	d := &Daemon{log: log, state: State{Phase: Starting, Started: time.Now()}}
	d.patience, d.endPatience = context.WithCancel(context.Background())
	return d
}

// Start is [flow.Flow.Start].
func (d *Daemon) Start(ctx context.Context, f *flow.Flow, o flow.RunOptions) (*flow.Engine, error) {
	engine, err := f.Start(observe.With(ctx, d.Observer), o)
	if err == nil {
		d.update(func() { d.engine, d.state.Phase = engine, Running })
	}
	return engine, err
}

func (d *Daemon) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// Reload puts the flow that load gives in place of the running one, and logs how that went.
func (d *Daemon) Reload(ctx context.Context, load func() (*flow.Flow, error)) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	old := d.engine
	var next *flow.Engine
	f, err := load()
	if err == nil {
		next, err = old.Replace(ctx, f)
	}
	if err != nil {
		d.update(func() { d.state.FailedReloads, d.state.ReloadError = d.state.FailedReloads+1, err.Error() })
		for fault := range strings.SplitSeq(err.Error(), "\n") {
			d.log.Error("reload failed, so the old flow runs on", "cause", fault)
		}
		return
	}
	d.update(func() { d.engine, d.state.Reloads, d.state.ReloadError = next, d.state.Reloads+1, "" })
	d.log.Info("reloaded", "flow", f.Name())
	d.retiring.Go(func() {
		if err := old.Stop(d.patience); err != nil {
			d.log.Warn("the old flow did not close cleanly", "cause", err)
		}
	})
}

// Stop is [flow.Engine.Stop], for the replaced engines too.
func (d *Daemon) Stop(ctx context.Context) error {
	d.update(func() { d.state.Phase = Stopping })
	defer d.endPatience()
	defer context.AfterFunc(ctx, d.endPatience)()
	defer d.retiring.Wait()
	return d.engine.Stop(ctx)
}

// State returns the state as it is now.
func (d *Daemon) State() State {
	d.mu.Lock()
	state, engine := d.state, d.engine
	d.mu.Unlock()
	if engine != nil {
		state.Flow = engine.Status()
	}
	return state
}

// Credentials are those of the running flow. Call it only once the daemon has started, with an Observer.
func (d *Daemon) Credentials() *secret.Set { return d.Observer.Newest.Load().Credentials.Clone() }

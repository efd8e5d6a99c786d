package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"qflow/internal/admin"
	"qflow/internal/listen"
	"qflow/internal/observe"
	"qflow/internal/record"
	"qflow/internal/timeline"
	"qflow/internal/tracing"
	"qflow/xqueue"
)

// operateFlags choose how a running flow can be watched.
type operateFlags struct {
	admin, adminToken string
	adminHosts        []string
	record            string
	recordLimit       int
}

func (f *operateFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.admin, "admin", "", "serve the console, metrics and health checks on this `address`: a port on loopback, or host:port")
	flags.StringVar(&f.adminToken, "admin-token", "", "what callers of --admin must send; required beyond loopback. Prefer $QFLOW_ADMIN_TOKEN")
	flags.StringSliceVar(&f.adminHosts, "admin-host", nil, "another host `name` by which --admin is reached, such as a proxy's")
	flags.StringVar(&f.record, "record", "", "write messages, with their replies and timing, to this new `file` as scenario cases")
	flags.IntVar(&f.recordLimit, "record-limit", 1000, "the `number` of cases after which --record stops")
}

// watchers are the admin server, the recorder and the tracer, where they are wanted.
type watchers struct {
	admin    *admin.Server
	recorder *record.Recorder
	tracer   *tracing.Tracer
}

// open leaves what it has opened to be closed, also after an error.
func (w *watchers) open(ctx context.Context, f *operateFlags, run *running) (err error) {
	log := run.options.Log
	if f.recordLimit < 1 {
		return errors.New("--record-limit: write a number from 1")
	}
	if f.admin == "" && (f.adminToken != "" || len(f.adminHosts) > 0) {
		return errors.New("--admin-token and --admin-host are for the admin server: add --admin PORT")
	}
	if w.tracer, err = tracing.FromEnvironment(ctx, run.flow.Name(), version(), log); err != nil {
		return err
	}
	if f.admin != "" {
		if w.admin, err = f.openAdmin(run); err != nil {
			return fmt.Errorf("--admin: %w", err)
		}
	}
	if f.record != "" {
		if w.recorder, err = record.Open(f.record, run.path, f.recordLimit, log); err != nil {
			return err
		}
	}
	if w.admin != nil {
		log.Info("serving the console", "url", "http://"+w.admin.Address().String())
	}
	return nil
}

func (f *operateFlags) openAdmin(run *running) (*admin.Server, error) {
	settings := listen.Settings{Token: cmp.Or(f.adminToken, os.Getenv("QFLOW_ADMIN_TOKEN")), Hosts: f.adminHosts, Log: run.options.Log}
	var err error
	if settings.Address, err = listen.ParseAddress(f.admin); err != nil {
		return nil, err
	}
	if err := settings.Address.CheckToken(settings.Token); err != nil {
		return nil, fmt.Errorf("%w (the token is $QFLOW_ADMIN_TOKEN, or --admin-token)", err)
	}
	path, err := filepath.Abs(run.path)
	if err != nil {
		return nil, err
	}
	return admin.Open(admin.Options{Listen: settings, Daemon: run.daemon, Hub: run.hub, Budget: run.options.Budget, FlowPath: path, Version: version()})
}

// observer is nil if nothing watches, and then messages have no timeline.
func (w *watchers) observer() *observe.Observer {
	if *w == (watchers{}) {
		return nil
	}
	observer := &observe.Observer{
		Limits: timeline.Limits{Events: 10_000, Bytes: 16 << 20, Shared: xqueue.NewBudget(128 << 20)},
		Ended: func(o *observe.Observation) {
			if w.admin != nil {
				w.admin.Observe(o)
			}
			if w.recorder != nil {
				w.recorder.Add(o)
			}
		},
	}
	if w.tracer != nil {
		observer.Trace = w.tracer.Trace
	}
	return observer
}

func (w *watchers) close() (err error) {
	if w.recorder != nil {
		err = w.recorder.Close()
	}
	if w.tracer != nil {
		w.tracer.Close()
	}
	if w.admin != nil {
		err = errors.Join(err, w.admin.Close())
	}
	return err
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"qflow/flow"
	"qflow/internal/daemon"
	"qflow/node/jobio"
	"qflow/node/natsio"
	"qflow/xqueue"
)

type runFlags struct {
	nats     natsFlags
	log      logFlags
	operate  operateFlags
	input    string
	profile  string
	grace    time.Duration
	maxBytes byteSize
}

func runCommand() *cobra.Command {
	flags := runFlags{grace: 30 * time.Second, maxBytes: xqueue.DefaultMaxBytes}
	cmd := &cobra.Command{
		Use:   "run FLOW",
		Short: "Run a flow as a daemon, or on the messages of a file",
		Long: `Run a flow as a daemon, or on the messages of a file.

SIGHUP reloads the flow, and SIGTERM stops the daemon once its messages have
ended. With OTEL_EXPORTER_OTLP_ENDPOINT set, it exports traces.`,
		Example: `  qflow run flow.json
  qflow run flow.json --nats nats://127.0.0.1:4222
  qflow run flow.json --admin 8080 --record traffic.json
  qflow run flow.json --input messages.jsonl`,
		Args: arguments(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0]) },
	}
	flags.nats.declareServer(cmd.Flags())
	flags.log.declare(cmd.Flags())
	flags.operate.declare(cmd.Flags())
	cmd.Flags().StringVar(&flags.input, "input", "", "take JSON Lines messages from this `file` (- for standard input), print their results, and exit")
	cmd.Flags().Var((*seconds)(&flags.grace), "grace", "how long a stop waits for the messages in progress")
	cmd.Flags().Var(&flags.maxBytes, "max-bytes", "the most bytes of messages and replies held at once")
	cmd.Flags().StringVar(&flags.profile, "cpu-profile", "", "write a CPU profile of the run to this `file`, for go tool pprof")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, path string) (err error) {
	stopProfile, err := startProfile(f.profile)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, stopProfile()) }()
	go boundGarbage(cmd.Context(), int64(f.maxBytes))
	log, err := f.log.logger(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	hub, closeHub := f.nats.hub(log)
	defer func() { err = cmp.Or(err, closeHub()) }()
	run := &running{path: path, hub: hub, daemon: daemon.New(log)}
	run.options = flow.RunOptions{Log: log, Budget: xqueue.NewBudget(int64(f.maxBytes)), Jobs: jobio.Store(hub)}
	if run.flow, err = run.load(); err != nil {
		return err
	}
	var w watchers
	defer func() { err = cmp.Or(err, w.close()) }()
	if err := w.open(cmd.Context(), &f.operate, run); err != nil {
		return err
	}
	run.daemon.Observer = w.observer()
	if cmd.Flags().Changed("input") { // an empty name, from an unset variable, must not start a daemon
		return f.feed(cmd, run)
	}
	return f.serve(cmd.Context(), run)
}

// running is what the command has to hand once its flow is loaded.
type running struct {
	path    string
	flow    *flow.Flow
	options flow.RunOptions
	hub     *natsio.Hub
	daemon  *daemon.Daemon
}

func (run *running) load() (*flow.Flow, error) { return flow.Load(run.path, flowOptions(run.hub)) }

func (f *runFlags) serve(ctx context.Context, run *running) error {
	// One that comes during the start or a reload is kept for afterwards.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	_, err := run.daemon.Start(ctx, run.flow, run.options)
	if ctx.Err() != nil && err != nil { // stopped while it waited for its server
		return nil
	} else if err != nil {
		return err
	}
	log := run.options.Log
	log.Info("ready", "flow", run.flow.Name(), "nats", cmp.Or(run.hub.Server(), "none"))
	for ctx.Err() == nil && err == nil {
		select {
		case <-hangups:
			run.daemon.Reload(ctx, run.load)
		case <-ctx.Done():
		case err = <-run.hub.Lost():
		}
	}
	log.Info("stopping", slog.Duration("grace", f.grace))
	grace, cancel := context.WithTimeout(context.Background(), f.grace)
	defer cancel()
	return errors.Join(err, run.daemon.Stop(grace))
}

func (f *runFlags) feed(cmd *cobra.Command, run *running) error {
	name, input := "standard input", cmd.InOrStdin()
	if f.input != "-" {
		file, err := os.Open(f.input)
		if err != nil {
			return err
		}
		defer file.Close()
		name, input = f.input, file
	}
	run.options.NoReceivers = true
	ctx := cmd.Context()
	engine, err := run.daemon.Start(ctx, run.flow, run.options)
	if err != nil {
		return err
	}
	badLines := 0
	failed, err := engine.Feed(ctx, input, cmd.OutOrStdout(), func(line int, err error) {
		badLines++
		fmt.Fprintf(cmd.ErrOrStderr(), "%s:%d: %v\n", name, line, err)
	})
	// Whatever is still in the flow has nobody to print it.
	now, cancel := context.WithCancel(ctx)
	cancel()
	switch err = errors.Join(err, run.daemon.Stop(now)); {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted, so the rest of %s %w", name, errFailed)
	case err == nil && failed+badLines > 0:
		return errFailed
	}
	return err
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"qflow/flow"
	"qflow/node/natsio"
	"qflow/xqueue"
)

type runFlags struct {
	nats     natsFlags
	log      logFlags
	input    string
	grace    time.Duration
	maxBytes byteSize
}

func runCommand() *cobra.Command {
	flags := runFlags{grace: 30 * time.Second, maxBytes: xqueue.DefaultMaxBytes}
	cmd := &cobra.Command{
		Use:   "run FLOW",
		Short: "Run a flow as a daemon, or on the messages of a file",
		Example: `  qflow run flow.json
  qflow run flow.json --nats nats://127.0.0.1:4222
  qflow run flow.json --input messages.jsonl`,
		Args: arguments(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error { return flags.run(cmd, args[0]) },
	}
	flags.nats.declareServer(cmd.Flags())
	flags.log.declare(cmd.Flags())
	cmd.Flags().StringVar(&flags.input, "input", "", "take JSON Lines messages from this `file` (- for standard input), print their results, and exit")
	cmd.Flags().Var((*seconds)(&flags.grace), "grace", "how long a stop waits for the messages in progress")
	cmd.Flags().Var(&flags.maxBytes, "max-bytes", "the most bytes of messages and replies held at once")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, path string) (err error) {
	log, err := f.log.logger(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	hub, closeHub := f.nats.hub(log)
	defer func() { err = cmp.Or(err, closeHub()) }()
	loaded, err := flow.Load(path, flowOptions(hub))
	if err != nil {
		return err
	}
	options := flow.RunOptions{Log: log, Budget: xqueue.NewBudget(int64(f.maxBytes))}
	if f.input != "" {
		return f.feed(cmd, loaded, options)
	}
	return f.serve(cmd.Context(), loaded, options, hub)
}

func (f *runFlags) serve(ctx context.Context, loaded *flow.Flow, options flow.RunOptions, hub *natsio.Hub) error {
	engine, err := loaded.Start(ctx, options)
	if ctx.Err() != nil && err != nil { // stopped while it waited for its server
		return nil
	} else if err != nil {
		return err
	}
	options.Log.Info("ready", "flow", loaded.Name(), "nats", cmp.Or(hub.Server(), "none"))
	select {
	case <-ctx.Done():
	case err = <-hub.Lost():
	}
	options.Log.Info("stopping", slog.Duration("grace", f.grace))
	grace, cancel := context.WithTimeout(context.Background(), f.grace)
	defer cancel()
	return errors.Join(err, engine.Stop(grace))
}

func (f *runFlags) feed(cmd *cobra.Command, loaded *flow.Flow, options flow.RunOptions) error {
	name, input := "standard input", cmd.InOrStdin()
	if f.input != "-" {
		file, err := os.Open(f.input)
		if err != nil {
			return err
		}
		defer file.Close()
		name, input = f.input, file
	}
	options.NoReceivers = true
	ctx := cmd.Context()
	engine, err := loaded.Start(ctx, options)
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
	switch err = errors.Join(err, engine.Stop(now)); {
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted, so the rest of %s %w", name, errFailed)
	case err == nil && failed+badLines > 0:
		return errFailed
	}
	return err
}

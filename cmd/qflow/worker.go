package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"qflow/internal/runner"
	"qflow/internal/workwire"
	"qflow/node"
	"qflow/node/execio"
	"qflow/worker"
)

type workerFlags struct {
	nats       natsFlags
	log        logFlags
	config     worker.Config
	persistent bool
}

func workerCommand() *cobra.Command {
	flags := workerFlags{config: worker.Config{Grace: worker.DefaultGrace}}
	cmd := &cobra.Command{
		Use:   "worker --pool NAME [flags] -- COMMAND...",
		Short: "Make any program a worker of a WorkerPool",
		Long: `Make any program a worker of a WorkerPool.

The program runs once for each task, with the body on standard input and the
properties in $QFLOW_PROPERTIES. Its output is the result, and its exit status
the return code. With --persistent it keeps running: it reads a JSON line for
each task, and writes one.`,
		Example: `  qflow worker --pool words -- wc -w
  qflow worker --pool scan --concurrency 8 --persistent -- python3 scan.py`,
		Args: arguments(cobra.MinimumNArgs(1)),
		RunE: flags.run,
	}
	cmd.Flags().SetInterspersed(false) // the program's flags are its own, even without --
	flags.nats.declareClient(cmd.Flags())
	flags.log.declare(cmd.Flags())
	cmd.Flags().StringVar(&flags.config.Pool, "pool", "", "the `name` that the WorkerPool has as its Pool")
	cmd.Flags().IntVar(&flags.config.Concurrency, "concurrency", worker.DefaultConcurrency, "how many tasks run at once")
	cmd.Flags().BoolVar(&flags.persistent, "persistent", false, "keep a process for each slot, and exchange tasks and results with it as JSON lines")
	cmd.Flags().Var((*seconds)(&flags.config.Grace), "grace", "how long a stop waits for running tasks, before it gives them back")
	return cmd
}

// check finds what is wrong before any wait for a server.
func (f *workerFlags) check(program string) error {
	if f.config.Pool == "" {
		return errors.New("name the pool with --pool")
	}
	if err := workwire.CheckName(f.config.Pool); err != nil {
		return fmt.Errorf("--pool %q: %w", f.config.Pool, err)
	}
	if f.config.Concurrency < 1 || f.config.Concurrency > worker.MaxConcurrency {
		return fmt.Errorf("--concurrency %d: use 1 to %d", f.config.Concurrency, worker.MaxConcurrency)
	}
	_, err := exec.LookPath(program)
	return err
}

func (f *workerFlags) run(cmd *cobra.Command, words []string) error {
	if err := f.check(words[0]); err != nil {
		return usageError(cmd, err)
	}
	log, err := f.log.logger(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	if f.persistent {
		processes := &runner.Persistent{Args: words, Stderr: os.Stderr, Log: log}
		defer processes.Close()
		return f.work(cmd.Context(), processes.Handle, log)
	}
	command, err := execio.ParseCommand(words)
	if err != nil {
		return err
	}
	return f.work(cmd.Context(), runner.PerTask(command.Fill, "", log), log)
}

func (f *workerFlags) work(ctx context.Context, handler worker.Handler, log *slog.Logger) (err error) {
	hub, closeHub := f.nats.hub(log)
	defer func() { err = cmp.Or(err, closeHub()) }()
	conn, err := hub.Conn(ctx, node.NATSSettings{})
	if ctx.Err() != nil { // stopped while it waited for its server
		return nil
	} else if err != nil {
		return err
	}
	f.config.Log, f.config.Grace = log, max(f.config.Grace, time.Nanosecond) // 0 would be the default
	if err = worker.Run(ctx, conn, f.config, handler); err != nil {
		select {
		case err = <-hub.Lost(): // it knows why the connection was closed
		default:
		}
	}
	return err
}

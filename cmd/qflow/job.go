package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"qflow/internal/job"
	"qflow/internal/msgfile"
	"qflow/xqueue"
)

// jobFlags are those that every job command takes.
type jobFlags struct {
	nats   natsFlags
	asJSON bool
}

func jobCommand() *cobra.Command {
	flags := new(jobFlags)
	cmd := &cobra.Command{
		Use:   "job",
		Short: "Submit, watch, kill and retry durable jobs",
		Example: `  qflow job submit scan -H max=1000000 --wait
  qflow job list
  qflow job show nightly-42`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return usageError(cmd, errors.New("name a command: submit, list, show, result, kill or retry"))
		},
	}
	flags.nats.declareClient(cmd.PersistentFlags())
	cmd.PersistentFlags().BoolVar(&flags.asJSON, "json", false, "print JSON, one object a line")
	cmd.AddCommand(flags.submitCommand(), flags.listCommand(), flags.showCommand(), flags.resultCommand(), flags.killCommand(), flags.retryCommand())
	return cmd
}

// A jobAction is a job command, once it is connected.
type jobAction func(ctx context.Context, out *jobPrinter, store *job.Store, args []string) error

// connected makes any error of the action one of exit status 1.
func (f *jobFlags) connected(action jobAction) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return f.nats.withConn(cmd.Context(), func(conn *nats.Conn) error {
			store, err := job.New(conn)
			if err == nil {
				err = action(cmd.Context(), &jobPrinter{cmd.OutOrStdout(), cmd.ErrOrStderr(), f.asJSON}, store, args)
			}
			if err != nil && !errors.Is(err, errFailed) {
				return fmt.Errorf("%s %w: %w", cmd.CommandPath(), errFailed, err)
			}
			return err
		})
	}
}

func (f *jobFlags) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the jobs, oldest first",
		Example: "  qflow job list --json",
		Args:    arguments(cobra.NoArgs),
		RunE: f.connected(func(ctx context.Context, out *jobPrinter, store *job.Store, _ []string) error {
			jobs, err := store.List(ctx)
			if err != nil {
				return err
			}
			return out.list(jobs)
		}),
	}
}

func (f *jobFlags) showCommand() *cobra.Command {
	query := job.Query{Deep: true}
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a job: its state, workers, errors and task tree",
		Example: `  qflow job show nightly-42
  qflow job show nightly-42 --failed --limit 1000
  qflow job show nightly-42 --under 2.0 --json`,
		Args: arguments(cobra.ExactArgs(1)),
		RunE: f.connected(func(ctx context.Context, out *jobPrinter, store *job.Store, args []string) error {
			report, err := store.Show(ctx, args[0], query)
			if err != nil {
				return err
			}
			return out.report(report)
		}),
	}
	cmd.Flags().IntVar(&query.Limit, "limit", 200, "the most tasks to show")
	cmd.Flags().IntVar(&query.From, "from", 0, "begin at the task of this `index`")
	cmd.Flags().StringVar(&query.Under, "under", "", "show only what is below this `task`, such as 2.0")
	cmd.Flags().BoolVar(&query.OnlyFailed, "failed", false, "show only the tasks that failed")
	return cmd
}

func (f *jobFlags) resultCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:     "result ID",
		Short:   "Print the result line of a finished job",
		Example: "  qflow job result nightly-42 --wait",
		Args:    arguments(cobra.ExactArgs(1)),
		RunE: f.connected(func(ctx context.Context, out *jobPrinter, store *job.Store, args []string) error {
			return printResult(ctx, out, store, args[0], wait)
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "show progress until the job has finished")
	return cmd
}

func printResult(ctx context.Context, out *jobPrinter, store *job.Store, id string, wait bool) error {
	if wait {
		progress := newJobProgress(out.errOut)
		err := store.Await(ctx, id, progress.show)
		if progress.close(); ctx.Err() != nil {
			return fmt.Errorf("interrupted; job %s goes on", id)
		} else if err != nil {
			return err
		}
	}
	result, err := store.Result(ctx, id)
	if err != nil {
		return err
	}
	if _, err := out.Write(msgfile.AppendResult(nil, result)); err != nil || result.Outcome != xqueue.Failure {
		return err
	}
	return errFailed
}

func (f *jobFlags) killCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "kill ID",
		Short:   "End a job, and cancel its tasks",
		Example: "  qflow job kill nightly-42",
		Args:    arguments(cobra.ExactArgs(1)),
		RunE: f.connected(func(ctx context.Context, out *jobPrinter, store *job.Store, args []string) error {
			status, err := store.Kill(ctx, args[0])
			if err != nil {
				return err
			}
			return out.brief(status)
		}),
	}
}

func (f *jobFlags) retryCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:     "retry ID",
		Short:   "Run the tasks of a finished job that did not succeed",
		Example: "  qflow job retry nightly-42 --wait",
		Args:    arguments(cobra.ExactArgs(1)),
		RunE: f.connected(func(ctx context.Context, out *jobPrinter, store *job.Store, args []string) error {
			status, err := store.Retry(ctx, args[0])
			if err != nil {
				return err
			} else if wait {
				return printResult(ctx, out, store, status.ID, true)
			}
			return out.brief(status)
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "show progress, then print the result line")
	return cmd
}

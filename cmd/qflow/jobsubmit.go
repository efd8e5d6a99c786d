package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"qflow/internal/job"
	"qflow/xqueue"
)

type submitFlags struct {
	message messageFlags
	id      string
	wait    bool
}

func (f *jobFlags) submitCommand() *cobra.Command {
	var flags submitFlags
	cmd := &cobra.Command{
		Use:   "submit SUBJECT [-H name=value]... [BODY]",
		Short: "Submit a job, and print its id once it is stored",
		Long: `Submit a job, and print its id once it is stored.

BODY is the text itself, @file for a file's bytes, or - for standard input.
With --wait the id and the progress go to standard error, and the result line
to standard output.`,
		Example: `  qflow job submit scan -H max=1000000
  qflow job submit scan --id nightly-42 --wait @request.json`,
		Args: arguments(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			subject, m, err := flags.message.read(cmd, args)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("id") {
				flags.id = job.NewID()
			} else if err := job.CheckID(flags.id); err != nil {
				return usageError(cmd, fmt.Errorf("--id: %w", err))
			}
			return f.connected(func(ctx context.Context, out *jobPrinter, store *job.Store, _ []string) error {
				return flags.submit(ctx, out, store, subject, m)
			})(cmd, args)
		},
	}
	flags.message.declare(cmd.Flags())
	cmd.Flags().StringVar(&flags.id, "id", "", "the job's id; a second submission with the same one is the same job")
	cmd.Flags().BoolVar(&flags.wait, "wait", false, "show progress, then print the result line")
	return cmd
}

func (f *submitFlags) submit(ctx context.Context, out *jobPrinter, store *job.Store, subject string, m xqueue.Message) error {
	status, err := store.Request(ctx, subject, f.id, m)
	switch {
	case err != nil:
		return err
	case f.wait:
		fmt.Fprintln(out.errOut, "job", status.ID)
		return printResult(ctx, out, store, status.ID, true)
	case out.asJSON:
		return out.json(status)
	}
	_, err = fmt.Fprintln(out, status.ID)
	return err
}

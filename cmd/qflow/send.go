package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"qflow/internal/natswire"
)

type sendFlags struct {
	nats    natsFlags
	message messageFlags
	timeout time.Duration
	include bool
}

func sendCommand() *cobra.Command {
	// Longer than a ruleset's default TimeToLive, so that the daemon's own answer comes first.
	flags := sendFlags{timeout: 90 * time.Second}
	cmd := &cobra.Command{
		Use:   "send SUBJECT [-H name=value]... [BODY]",
		Short: "Send one request over NATS, and print the answer",
		Long: `Send one request over NATS, and print the answer's body.

BODY is the text itself, @file for a file's bytes, or - for standard input.
If the request fails, the cause goes to standard error and the exit status is 1.`,
		Example: `  qflow send feed -H type=disk_io '{"Device":"sda"}'
  qflow send feed --include --timeout 5 @request.json`,
		Args: arguments(cobra.RangeArgs(1, 2)),
		RunE: flags.run,
	}
	flags.nats.declareClient(cmd.Flags())
	flags.message.declare(cmd.Flags())
	cmd.Flags().Var((*seconds)(&flags.timeout), "timeout", "how long to wait for the answer; 0 for no limit")
	cmd.Flags().BoolVarP(&flags.include, "include", "i", false, "print the answer's properties, and an empty line, before its body")
	return cmd
}

func (f *sendFlags) run(cmd *cobra.Command, args []string) error {
	subject, request, err := f.message.read(cmd, args)
	if err != nil {
		return err
	}
	return f.nats.withConn(cmd.Context(), func(conn *nats.Conn) error {
		ctx := cmd.Context()
		if f.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("no answer within %v (--timeout)", f.timeout))
			defer cancel()
		}
		answer, err := natswire.Request(ctx, conn, subject, request)
		if err == nil {
			if err := f.print(cmd.OutOrStdout(), answer); err != nil {
				return err
			}
			err = natswire.Fault(answer)
		}
		if err != nil {
			return fmt.Errorf("the request to %s %w: %w", subject, errFailed, err)
		}
		return nil
	})
}

// print writes the body's exact bytes. Only a terminal gets a final newline.
func (f *sendFlags) print(w io.Writer, answer *nats.Msg) error {
	var out []byte
	if f.include {
		for _, p := range natswire.Properties(answer.Header, func(string) bool { return true }) {
			out = fmt.Appendf(out, "%s: %s\n", p.Name, p.Value)
		}
		out = append(out, '\n')
	}
	out = append(out, answer.Data...)
	if isTerminal(w) && len(out) > 0 && out[len(out)-1] != '\n' {
		out = append(out, '\n')
	}
	_, err := w.Write(out)
	return err
}

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"

	"qflow/flow"
	"qflow/internal/msgfile"
	"qflow/internal/scenario"
)

func replayCommand() *cobra.Command {
	var options flow.ReplayOptions
	var logging logFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "replay PATH...",
		Short: "Test a flow against scripted replies, in virtual time",
		Example: `  qflow replay testdata
  qflow replay --flow flow.json --json messages.jsonl
  echo '{"Body": "hello"}' | qflow replay --flow flow.json -`,
		Args: arguments(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			signal.Reset() // there is nothing to finish, so a signal may end it at once
			if options.Log, err = logging.logger(cmd.ErrOrStderr()); err != nil {
				return err
			}
			files, err := scenario.Find(paths, options.Flow != "")
			if err != nil {
				return err
			}
			report := &replayReport{out: bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10), errOut: cmd.ErrOrStderr(), asJSON: asJSON}
			for _, file := range files {
				report.replay(file, options)
			}
			return report.close()
		},
	}
	cmd.Flags().StringVar(&options.Flow, "flow", "", "replay against this flow `file`, whatever the scenarios name")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a result line for each case, with its time and its sub-requests")
	logging.declare(cmd.Flags())
	return cmd
}

type replayReport struct {
	out    *bufio.Writer // it keeps the first error of a write, for close
	errOut io.Writer
	asJSON bool

	passed, failed, unreadable int
}

func (r *replayReport) replay(file string, options flow.ReplayOptions) {
	for c, err := range flow.Replay(file, options) {
		switch {
		case err != nil:
			r.unreadable++
			r.out.Flush()
			fmt.Fprintln(r.errOut, err)
		case r.asJSON:
			_, _ = r.out.Write(c.AppendJSON(r.out.AvailableBuffer()))
			r.judge(r.errOut, file, c)
		case !c.Checked():
			_, _ = r.out.Write(msgfile.AppendResult(r.out.AvailableBuffer(), c.Result()))
		default:
			r.judge(r.out, file, c)
		}
		if file == "-" { // somebody may be waiting for each answer
			r.out.Flush()
		}
	}
}

func (r *replayReport) judge(w io.Writer, file string, c flow.Replayed) {
	differences := c.Differences()
	if len(differences) == 0 {
		if r.passed++; !r.asJSON {
			fmt.Fprintf(w, "ok    %s: %s\n", file, c.Name())
		}
		return
	}
	r.failed++
	const indent = "\n      "
	text := strings.Join(differences, "\n") + "\ntimeline:\n" + strings.Join(c.Timeline(), "\n")
	fmt.Fprintf(w, "FAIL  %s: %s%s%s\n", file, c.Name(), indent, strings.ReplaceAll(text, "\n", indent))
}

func (r *replayReport) close() error {
	if !r.asJSON && r.passed+r.failed > 0 {
		fmt.Fprintf(r.out, "%d passed, %d failed\n", r.passed, r.failed)
	}
	switch err := r.out.Flush(); {
	case err != nil:
		return err
	case r.unreadable > 0:
		return errors.New("not every case could be replayed")
	case r.failed > 0:
		return errFailed
	}
	return nil
}

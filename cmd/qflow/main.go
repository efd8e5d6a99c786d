// Command qflow is the scatter-gather and map-reduce engine for NATS.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"qflow/flow"
	"qflow/node/execio"
	"qflow/node/formatter"
	"qflow/node/httpio"
	"qflow/node/logio"
	"qflow/node/natsio"
	"qflow/node/sqlio"
	"qflow/node/streamio"
	"qflow/node/workerpool"
)

// errFailed makes the exit status 1: a case, a message or a job failed. On its
// own it prints nothing; wrap it to say more. Any other error makes the status 2.
var errFailed = errors.New("failed")

func main() {
	tuneRuntime()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop, and a second ends the process.
	context.AfterFunc(ctx, stop)
	err := rootCommand().ExecuteContext(ctx)
	if err == nil {
		return
	}
	if err != errFailed { //nolint:errorlint // only the bare error has nothing to say
		fmt.Fprintln(os.Stderr, err)
	}
	if errors.Is(err, errFailed) {
		os.Exit(1)
	}
	os.Exit(2)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "qflow",
		Short: "Scatter-gather and map-reduce for NATS, configured by JSON rulesets",
		Example: `  qflow check flow.json
  qflow replay testdata
  qflow run flow.json`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		checkCommand(),
		jobCommand(),
		partitionCommand(),
		replayCommand(),
		runCommand(),
		schemaCommand(),
		sendCommand(),
		versionCommand(),
		workerCommand(),
	)
	root.SetVersionTemplate(versionLine() + "\n")
	completeBuiltIns(root)
	return root
}

// completeBuiltIns gives cobra's own commands an example, and has them refuse what they do not know.
func completeBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  qflow help run"
	help.Args = func(_ *cobra.Command, topic []string) error {
		_, _, err := root.Find(topic)
		return err
	}

	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = "  source <(qflow completion bash)"
	completion.RunE = func(cmd *cobra.Command, _ []string) error {
		return usageError(cmd, errors.New("name a shell: bash, fish, powershell or zsh"))
	}
	for _, shell := range completion.Commands() {
		shell.Example = fmt.Sprintf("  qflow completion %s > qflow.%[1]s", shell.Name())
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// arguments makes a wrong number of arguments show the command's usage.
func arguments(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return usageError(cmd, fmt.Errorf("usage: %s", cmd.UseLine()))
		}
		return nil
	}
}

// flowOptions has every class of endpoint. The hub connects only when one of them opens.
func flowOptions(hub *natsio.Hub) flow.Options {
	return flow.Options{Classes: slices.Concat(
		hub.Classes(),
		streamio.Classes(hub),
		httpio.Classes(),
		execio.Classes(),
		workerpool.Classes(hub),
		sqlio.Classes(),
		logio.Classes(),
		formatter.Classes(),
	)}
}

// offlineOptions are for the commands that open no endpoint.
func offlineOptions() flow.Options { return flowOptions(natsio.New(natsio.Options{})) }

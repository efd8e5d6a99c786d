package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"qflow/internal/qflowtest"
)

// TestScripts runs testdata/script. There "exits STATUS ARG..." runs qflow, and holds it to that status.
func TestScripts(t *testing.T) {
	binary := qflowtest.Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("CHECKOUT", qflowtest.Path(t))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				err := ts.Exec(binary, args[1:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					status, err = exit.ExitCode(), nil
				}
				if ts.Check(err); strconv.Itoa(status) != args[0] {
					ts.Fatalf("the exit status is %d", status)
				}
			},
			// "aswindows FROM TO" saves a file with a byte-order mark and CRLF.
			"aswindows": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte("\uFEFF"+strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n")), 0o600))
			},
		},
	})
}

func TestEveryHelpHasAnExample(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		var help bytes.Buffer
		root := rootCommand()
		root.SetOut(&help)
		root.SetArgs(append(strings.Fields(cmd.CommandPath())[1:], "--help"))
		err := root.Execute()
		if _, examples, _ := strings.Cut(help.String(), "\nExamples:\n"); err != nil || !strings.Contains(examples, cmd.CommandPath()+" ") && !strings.Contains(examples, cmd.CommandPath()+"\n") {
			t.Errorf("`%s --help` has no example of it: %v", cmd.CommandPath(), err)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
}

func BenchmarkStartUp(b *testing.B) {
	binary := qflowtest.Binary(b)
	for name, args := range map[string][]string{
		"version": {"version"},
		"input":   {"run", qflowtest.Path(b, "configs", "quotes.json"), "--input", qflowtest.Path(b, "testdata", "quotes.jsonl")},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := exec.Command(binary, args...).Run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"qflow/internal/bounded"
	"qflow/xqueue"
)

// exchange runs a command on some input, and collects its output.
func exchange(ctx context.Context, cmd *exec.Cmd, input []byte, budget *xqueue.Budget) (Exit, error) {
	process, pipes, err := startPiped(cmd)
	if err != nil {
		return Exit{}, err
	}
	var (
		exit       Exit
		stderr     tail
		copying    sync.WaitGroup
		outputRead = make(chan struct{})
		stderrRead = make(chan struct{})
	)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	copying.Go(func() {
		_, _ = pipes.stdin.Write(input) // a program need not read it
		pipes.stdin.Close()
	})
	copying.Go(func() {
		defer close(stderrRead)
		_, _ = io.Copy(&stderr, pipes.stderr) // it only explains a failure
	})
	copying.Go(func() {
		defer close(outputRead)
		var err error
		if exit.Body, err = bounded.Read(pipes.stdout, -1, budget); err != nil {
			abort(fmt.Errorf("its output: %w", err))
			pipes.stdout.Close() // a program that is blocked on writing must be able to end
		}
	})
	if err = supervise(ctx, process, outputRead); err == nil {
		closedInTime(ctx, stderrRead)
	}
	pipes.close()
	copying.Wait()
	if err != nil {
		return Exit{}, err
	}
	if err := process.Wait(); cmd.ProcessState == nil {
		return Exit{}, err
	}
	exit.Code, exit.State, exit.Stderr = exitCode(cmd.ProcessState), cmd.ProcessState.String(), stderr.String()
	return exit, nil
}

// supervise returns when the process group is gone. Without an error, the
// output has been read to its end.
func supervise(ctx context.Context, process *Process, outputRead <-chan struct{}) error {
	select {
	case <-ctx.Done():
		process.Stop()
		return context.Cause(ctx)
	case <-process.Exited():
	}
	closedInTime(ctx, outputRead) // a filter of its output may still be writing
	process.Kill()
	if !closedInTime(ctx, outputRead) && ctx.Err() == nil {
		return errors.New("a process that left its group keeps its output open: redirect that process's output")
	}
	return context.Cause(ctx)
}

func closedInTime(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(grace):
	}
	return false
}

// pipes are one side's ends of a program's standard streams. Those of
// [exec.Cmd] would be closed at its exit, with output still unread.
type pipes struct{ stdin, stdout, stderr *os.File }

func startPiped(cmd *exec.Cmd) (*Process, pipes, error) {
	var ours, theirs pipes
	var errs [3]error
	theirs.stdin, ours.stdin, errs[0] = os.Pipe()
	ours.stdout, theirs.stdout, errs[1] = os.Pipe()
	ours.stderr, theirs.stderr, errs[2] = os.Pipe()
	defer theirs.close()
	var process *Process
	err := errors.Join(errs[:]...)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs.stdin, theirs.stdout, theirs.stderr
		process, err = Start(cmd)
	}
	if err != nil {
		ours.close()
		return nil, pipes{}, fmt.Errorf("cannot start: %w", err)
	}
	return process, ours, nil
}

func (p pipes) close() {
	p.stdin.Close()
	p.stdout.Close()
	p.stderr.Close()
}

// A tail keeps the end of what is written to it, where programs say why they failed.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	const size = 600
	t.kept = append(t.kept, p[max(0, len(p)-size):]...)
	t.kept = t.kept[max(0, len(t.kept)-size):]
	return len(p), nil
}

func (t *tail) String() string { return strings.TrimSpace(strings.ToValidUTF8(string(t.kept), "")) }

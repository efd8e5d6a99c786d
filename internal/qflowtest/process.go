package qflowtest

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait, so that a test fails rather than hangs.
const patience = time.Minute

// A Process is a running program whose output a test can wait for.
type Process struct {
	*exec.Cmd
	t      testing.TB
	exited chan struct{}

	mu      sync.Mutex
	output  bytes.Buffer
	changed chan struct{}
}

// Start runs qflow in a fresh folder, and kills it when the test ends.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Dir = t.TempDir()
	return StartCommand(t, cmd)
}

// StartCommand is [Start] for a command that the test has set up. It gathers
// standard error, and standard output unless the command has its own.
func StartCommand(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, exited: make(chan struct{}), changed: make(chan struct{})}
	if cmd.Stderr = p; cmd.Stdout == nil {
		cmd.Stdout = p
	}
	cmd.WaitDelay = time.Second // a child that outlives it may hold its output open
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // the status is in ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited
		<-p.exited
		if t.Failed() {
			t.Logf("output of %v:\n%.20000s", cmd.Args[1:], p.Output())
		}
	})
	return p
}

// Write gathers the program's output.
func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.changed = make(chan struct{})
	return p.output.Write(b)
}

// Output is all that the program has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await waits until the program has printed a text.
func (p *Process) Await(text string) { p.t.Helper(); p.AwaitCount(text, 1) }

// AwaitCount waits until the program has printed a text n times.
func (p *Process) AwaitCount(text string, n int) {
	p.t.Helper()
	timeout := time.After(patience)
	for gone := false; ; {
		p.mu.Lock()
		changed := p.changed
		p.mu.Unlock()
		if strings.Count(p.Output(), text) >= n {
			return
		} else if gone {
			p.t.Fatalf("the program exited without printing %q", text)
		}
		select {
		case <-changed:
		case <-p.exited:
			gone = true
		case <-timeout:
			p.t.Fatalf("the program did not print %q within %v", text, patience)
		}
	}
}

// Signal sends a signal to the program.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

// Wait waits for the program to exit, and returns its status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("the program did not exit within %v", patience)
	}
	return p.ProcessState.ExitCode()
}

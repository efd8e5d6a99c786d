package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"qflow/internal/msgfile"
	"qflow/internal/program"
	"qflow/worker"
	"qflow/xqueue"
)

// The properties that a message line has beside the task's own.
const (
	idProperty      = "Qflow-Task-Id"
	attemptProperty = "Qflow-Attempt"
)

var errOneLine = errors.New("write exactly one line for each line read")

// exitTime is how long a process has to exit once its input or output has closed.
const exitTime = time.Second

// trialTime is how long a new process is watched after its first reply.
const trialTime = 20 * time.Millisecond

// Persistent keeps a process of a program for each task that runs at once. A
// process answers each line of input with one line. One that does anything
// else, or whose task is cancelled, is ended, and the next task starts another.
type Persistent struct {
	Args []string
	// Stderr gets the processes' standard error.
	Stderr *os.File
	Log    *slog.Logger

	mu   sync.Mutex
	idle []*process
}

type process struct {
	*program.Process
	stdin, stdout *os.File
	// replies is closed when the output ends.
	replies chan reply
	closed  chan struct{}
	// trusted is set once it has shown that it keeps in step.
	trusted bool
}

type reply struct {
	xqueue.Message
	err error
}

// Handle is a [worker.Handler].
func (s *Persistent) Handle(ctx context.Context, task worker.Task) (worker.Result, error) {
	p, err := s.take()
	if err != nil {
		return worker.Result{}, local(err)
	}
	answer, err := p.exchange(ctx, task)
	if err != nil {
		p.close()
		return worker.Result{}, local(fmt.Errorf("%s: %w", filepath.Base(s.Args[0]), err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, p)
	return judge(answer)
}

// Close ends the processes, first by closing their input. No task may be running.
func (s *Persistent) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var closing sync.WaitGroup
	for _, p := range s.idle {
		closing.Go(func() {
			p.stdin.Close()
			p.awaitExit()
			p.close()
		})
	}
	closing.Wait()
	s.idle = nil
}

// take returns an idle process that is still in step, or a new one.
func (s *Persistent) take() (*process, error) {
	for {
		s.mu.Lock()
		last := len(s.idle) - 1
		if last < 0 {
			s.mu.Unlock()
			return s.start()
		}
		p := s.idle[last]
		s.idle = s.idle[:last]
		s.mu.Unlock()
		select {
		case extra, open := <-p.replies:
			if open { // the next task would take that line for its own
				s.Log.Warn("replacing a process that wrote a second line for one task", "cause", cmp.Or(extra.err, errOneLine))
			}
		case <-p.Exited():
		default:
			return p, nil
		}
		p.close()
	}
}

func (s *Persistent) start() (*process, error) {
	input, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	stdout, output, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return nil, err
	}
	defer output.Close()
	cmd := exec.Command(s.Args[0], s.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, output, s.Stderr
	cmd.Env = append(cmd.Environ(), "PYTHONUNBUFFERED=1") // or a plain print would never arrive
	started, err := program.Start(cmd)
	if err != nil {
		stdin.Close()
		stdout.Close()
		return nil, err
	}
	p := &process{Process: started, stdin: stdin, stdout: stdout, replies: make(chan reply, 1), closed: make(chan struct{})}
	go p.read(stdout)
	return p, nil
}

func (p *process) read(stdout io.Reader) {
	defer close(p.replies)
	for line := range msgfile.Lines(stdout) {
		r := reply{err: line.Err}
		if line.Err == nil {
			parsed, err := msgfile.ParseLine(line.Text)
			if r.Message = parsed.Message; err != nil {
				r.err = fmt.Errorf("it printed %.100q, which is no reply line (log to standard error): %w", line.Text, err)
			}
		}
		select {
		case p.replies <- r:
		case <-p.closed:
			return
		}
	}
}

func (p *process) exchange(ctx context.Context, task worker.Task) (xqueue.Message, error) {
	line := msgfile.AppendMessage(nil, xqueue.Message{Body: task.Body, Properties: task.Properties.With(
		xqueue.Property{Name: idProperty, Value: task.ID}, xqueue.Property{Name: attemptProperty, Value: strconv.Itoa(task.Attempt)})})
	// A process that does not read must not block the wait below. Why a write failed shows in its output.
	const fitsPipe = 4096
	if len(line) <= fitsPipe {
		defer context.AfterFunc(ctx, func() { p.stdin.Close() })()
		_, _ = p.stdin.Write(line)
	} else {
		go func() { _, _ = p.stdin.Write(line) }()
	}
	var late <-chan time.Time
	for exited := p.Exited(); ; {
		select {
		case r, open := <-p.replies:
			if open {
				return p.check(r, task)
			}
		case <-exited: // its reply may still be in the pipe, which a child may hold open
			exited, late = nil, time.After(exitTime)
			continue
		case <-late:
		case <-ctx.Done():
			return xqueue.Message{}, ctx.Err()
		}
		return xqueue.Message{}, p.whySilent()
	}
}

// check refuses a program that writes two lines for a task at its first. Later
// it would be a matter of timing whether the second passed for the next task's reply.
func (p *process) check(r reply, task worker.Task) (xqueue.Message, error) {
	if id, echoed := r.Properties.Lookup(idProperty); echoed && id != task.ID {
		return xqueue.Message{}, fmt.Errorf("it answered another task: %w", errOneLine)
	}
	if !p.trusted && r.err == nil {
		select {
		case extra, open := <-p.replies:
			if open {
				return xqueue.Message{}, cmp.Or(extra.err, fmt.Errorf("it wrote a second reply line: %w", errOneLine))
			}
		case <-time.After(trialTime):
		}
		p.trusted = true
	}
	r.Properties = r.Properties.Without(func(name string) bool { return name == idProperty || name == attemptProperty })
	return r.Message, r.err
}

func (p *process) whySilent() error {
	if !p.awaitExit() {
		return errors.New("it closed its output without a reply line")
	}
	err := p.Wait()
	if err == nil {
		return errors.New("it exited without a reply line: it must go on reading until its input ends")
	}
	cause := fmt.Errorf("it ended without a reply line: %w", err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() < 0 { // by a signal
		return interruption(cause)
	}
	return cause
}

func (p *process) awaitExit() bool {
	select {
	case <-p.Exited():
		return true
	case <-time.After(exitTime):
		return false
	}
}

func (p *process) close() {
	close(p.closed)
	p.Stop()
	p.stdin.Close()
	p.stdout.Close()
}

package program

import (
	"os/exec"
	"runtime"
	"time"
)

// grace is how long a program has to end by itself: after it was asked to, and
// for what it left running with its output open.
const grace = time.Second

// A Process is a running program, with all the processes that it starts.
type Process struct {
	group  group
	exited chan struct{}
	err    error
}

// Start starts a command in a process group of its own. Its standard streams
// should be files or pipes, so that its exit waits for no copying. The caller
// must call [Process.Kill] or [Process.Stop], even once it has exited.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux kills the program when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		p.group, err = startGroup(cmd)
		if started <- err; err == nil {
			p.err = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Exited is closed when the program itself has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait waits until the program itself has ended, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Stop asks the group to end, and kills it once the program has or a second has passed.
func (p *Process) Stop() {
	p.group.terminate()
	select {
	case <-p.exited:
	case <-time.After(grace):
	}
	p.Kill()
}

// Kill ends the whole group at once, and waits for the program.
func (p *Process) Kill() {
	p.group.kill()
	<-p.exited
}

package program

import (
	"errors"
	"os"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A group is a job object, whose processes end when it is closed or qflow dies.
type group struct{ kill func() }

func startGroup(cmd *exec.Cmd) (group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return group{}, err
	}
	g := group{sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	if err := startInJob(cmd, job); err != nil {
		g.kill()
		return group{}, err
	}
	return g, nil
}

func startInJob(cmd *exec.Cmd, job windows.Handle) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var joinErr error
	if err = cmd.Process.WithHandle(func(process uintptr) {
		joinErr = windows.AssignProcessToJobObject(job, windows.Handle(process))
	}); err != nil || joinErr != nil {
		// A program that has exited already cannot join, and that is no fault.
		if cmd.Process.Kill() == nil {
			_ = cmd.Wait()
			return errors.Join(err, joinErr)
		}
	}
	return nil
}

// terminate kills, since Windows has no signal that asks.
func (g group) terminate() { g.kill() }

func exitCode(state *os.ProcessState) int { return state.ExitCode() }

//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	stopGrace = 3 * time.Second
	clockTick = 10 * time.Millisecond // the unit of the times in /proc
)

// An engine is the child process under test.
type engine struct {
	process *os.Process
	exited  chan struct{}
}

// startEngine runs the command, and calls onExit when it ends for any reason.
func startEngine(command []string, url string, onExit func(error)) (*engine, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "NATS_URL="+url)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	e := &engine{cmd.Process, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		onExit(fmt.Errorf("the engine ended: %v", cmd.ProcessState))
		close(e.exited)
	}()
	return e, nil
}

func (e *engine) stop() {
	_ = e.process.Signal(syscall.SIGTERM) // it may have ended
	select {
	case <-e.exited:
	case <-time.After(stopGrace):
		_ = e.process.Kill()
		<-e.exited
	}
}

// cpuTime is the user and system time of all threads of a process.
func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]) // from field 3 on
	return time.Duration(atoi(fields[11])+atoi(fields[12])) * clockTick, nil
}

// peakRSS is the most memory a process has had resident, in MiB.
func peakRSS(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kib float64
	_, err = fmt.Sscan(string(headerValue(status, "VmHWM")), &kib)
	return kib / 1024, err
}

// Package runner makes a worker's handler of any program.
package runner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"syscall"
	"time"

	"qflow/internal/program"
	"qflow/internal/workwire"
	"qflow/worker"
	"qflow/xqueue"
)

// PerTask runs a program once for each task, in a folder. Args gives the
// program and its arguments.
func PerTask(args func(xqueue.Message) ([]string, error), dir string, log *slog.Logger) worker.Handler {
	return func(ctx context.Context, task worker.Task) (worker.Result, error) {
		call := program.Call{
			Dir: dir, Message: xqueue.Message{Properties: task.Properties, Body: task.Body},
			Env: []string{"QFLOW_TASK_ID=" + task.ID, "QFLOW_ATTEMPT=" + strconv.Itoa(task.Attempt), "QFLOW_TASK=" + task.Name},
		}
		var err error
		if call.Args, err = args(call.Message); err != nil {
			return worker.Result{}, local(err)
		}
		exit, err := program.Run(ctx, call)
		switch {
		case err != nil:
			return worker.Result{}, local(err)
		case exit.Code == 0:
			return judge(exit.Message)
		}
		log.Warn("the program failed", "task", task.ID, "cause", exit.State, "stderr", exit.Stderr)
		reply := exit.Message
		if exit.Stderr != "" {
			reply.Properties = reply.Properties.With(xqueue.Property{Name: workwire.StderrProperty, Value: exit.Stderr})
		}
		cause := errors.New(exit.Reply(xqueue.DefaultRCField, false).Properties.Get(xqueue.ErrorProperty))
		if exit.Code == 128+int(syscall.SIGTERM) || exit.Code == 128+int(syscall.SIGINT) {
			cause = interruption(cause)
		}
		return reply, &worker.Error{Code: exit.Code, Err: cause}
	}
}

func local(err error) error { return &worker.Error{Code: -1, Err: err} }

// interruption is the error for a program that a signal ended. A service manager
// sends its signal to the worker and its programs at once, so this leaves the
// worker time to hear its own: the task is then given back, and does not fail.
func interruption(cause error) error {
	time.Sleep(250 * time.Millisecond)
	return interrupted{cause}
}

type interrupted struct{ error }

func (interrupted) Is(target error) bool { return target == worker.ErrGiveBack }

// judge fails a reply in which the program set a return code other than 0.
func judge(reply xqueue.Message) (worker.Result, error) {
	code, err := strconv.Atoi(reply.Properties.Get(xqueue.DefaultRCField))
	if err != nil || code == 0 {
		return reply, nil
	}
	cause := cmp.Or(reply.Properties.Get(xqueue.ErrorProperty), "the program set this code")
	return reply, &worker.Error{Code: code, Err: errors.New(cause)}
}

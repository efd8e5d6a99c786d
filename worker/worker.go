// Package worker makes a Go function a worker of a WorkerPool.
//
// A worker needs only a NATS connection and the pool's name. It learns from the
// daemons whether tasks are pushed or pulled, and may start before any of them.
package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"qflow/internal/workwire"
	"qflow/xqueue"
)

// The defaults and the limit of a [Config].
const (
	DefaultConcurrency = 5
	MaxConcurrency     = 10_000
	DefaultGrace       = 30 * time.Second
)

// Config says where and how a worker works. Only Pool is required.
type Config struct {
	// Pool is the Pool of the WorkerPool.
	Pool string
	// Concurrency is how many tasks run at once.
	Concurrency int
	// Grace is how long running tasks may take to finish once the worker is
	// stopped. Then they are cancelled, and given back.
	Grace time.Duration
	// Log defaults to [slog.Default].
	Log *slog.Logger
}

// A Task is one sub-request.
type Task struct {
	// ID is the same on every attempt, also after a failover or a takeover.
	ID string
	// Attempt counts from 1. A failover is no new attempt.
	Attempt int
	// Name is the one that [More] gave it, or empty for a task of the first level.
	Name       string
	Properties xqueue.Properties
	Body       []byte
}

// A Result is a task's reply. The handler must not change it after returning it.
type Result = xqueue.Message

// A Handler runs a task. It is called from several goroutines. Its context ends
// when nobody waits for the result any more. An error or a panic fails the
// task, with return code 1 unless it is an [Error]; the sender reads its text.
type Handler func(context.Context, Task) (Result, error)

// An Error fails a task with a return code of the handler's choice.
type Error struct {
	Code int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprint(e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// ErrGiveBack, as a handler's error, gives the task back to the pool without
// using up a retry. It does so only while the worker is stopping; before that
// it fails the task like any error.
var ErrGiveBack = errors.New("the task was interrupted")

// Tasks are more tasks under one name. Items is a slice, each of whose elements
// becomes a task's body: a string as it is, anything else as JSON.
type Tasks struct {
	Name  string `json:"Task"`
	Items any
}

// More is what a handler returns to replace its task with others. The ruleset's
// MaxDepth must allow another level.
func More(tasks ...Tasks) (Result, error) {
	groups := make([]Tasks, len(tasks))
	for i, group := range tasks {
		items, err := json.Marshal(group.Items)
		if string(items) == "null" { // a nil slice
			items = []byte("[]")
		}
		switch {
		case err != nil:
			return Result{}, fmt.Errorf("the items of %q: %w", group.Name, err)
		case items[0] != '[':
			return Result{}, fmt.Errorf("the items of %q must be a slice, not %T", group.Name, group.Items)
		case group.Name == "" || group.Name == severalNames:
			return Result{}, fmt.Errorf("more tasks need a name other than %q", group.Name)
		case len(tasks) == 1:
			return Result{Properties: xqueue.Props(xqueue.MapProperty, group.Name), Body: items}, nil
		}
		groups[i] = Tasks{group.Name, json.RawMessage(items)}
	}
	body, err := json.Marshal(groups)
	return Result{Properties: xqueue.Props(xqueue.MapProperty, severalNames), Body: body}, err
}

const severalNames = "*"

// Run works until the context ends. It then gives back the tasks that have not
// started, finishes the others within the grace, and returns nil.
//
// It fails for a wrong config, or when the connection is closed for good: give
// that one [nats.MaxReconnects] of -1.
func Run(ctx context.Context, conn *nats.Conn, config Config, handler Handler) error {
	config.Concurrency = cmp.Or(config.Concurrency, DefaultConcurrency)
	config.Grace = cmp.Or(config.Grace, DefaultGrace)
	config.Log = cmp.Or(config.Log, slog.Default())
	if err := workwire.CheckName(config.Pool); err != nil {
		return fmt.Errorf("the pool's name %q: %w", config.Pool, err)
	}
	if config.Concurrency < 1 || config.Concurrency > MaxConcurrency {
		return fmt.Errorf("a concurrency of %d: use 1 to %d", config.Concurrency, MaxConcurrency)
	}
	w, err := newWorker(ctx, conn, config, handler)
	if err != nil {
		return err
	}
	return w.serve(ctx)
}

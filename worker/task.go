package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"time"

	"qflow/internal/secret"
	"qflow/internal/workwire"
	"qflow/xqueue"
)

type state uint8

const (
	waiting state = iota
	started
	finished // its result is kept until the daemon has it
	dropped
)

type task struct {
	workwire.Task
	fingerprint uint64
	owner       *daemon
	ticket      uint64
	parcel      *parcel // for pull
	state       state
	cancel      context.CancelFunc
	result      workwire.Result
	// overdue says that a probe has come since the result was sent.
	overdue bool
}

// startTasks starts the waiting tasks in order, as far as they may run now.
func (w *worker) startTasks() {
	for ; len(w.line) > 0; w.line[0], w.line = nil, w.line[1:] {
		t := w.line[0]
		if t.state != waiting {
			continue
		}
		if w.alone || w.running == w.concurrency || t.Mode == workwire.Alone && w.running > 0 {
			return
		}
		w.waiting--
		w.running++
		w.alone = t.Mode == workwire.Alone
		ctx, cancel := context.WithCancel(w.base)
		t.state, t.cancel = started, cancel
		room := w.room
		w.background.Go(func() { w.run(ctx, t, room) })
	}
}

// run is a task's goroutine. Room is what its result may have in one message.
func (w *worker) run(ctx context.Context, t *task, room int) {
	if t.Mode.Announced() {
		w.announce(t)
	}
	reply, err := Result{}, errGoexit
	defer func() {
		result := w.pack(ctx, reply, err, room)
		t.cancel()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.finish(t, result, err)
		w.startTasks()
		w.send.Raise()
	}()
	reply, err = w.call(ctx, t)
}

var errGoexit = errors.New("the handler ended its goroutine")

// announce makes sure that the daemon knows whom to blame, should this process die now.
func (w *worker) announce(t *task) {
	w.mu.Lock()
	subject, frame := t.owner.outbox.Subject, workwire.Append(workwire.AppendStart(nil, w.id), workwire.Started, t.ticket)
	w.mu.Unlock()
	_ = w.conn.Publish(subject, frame)
	_ = w.conn.FlushTimeout(5 * time.Second)
}

func (w *worker) call(ctx context.Context, t *task) (_ Result, err error) {
	message := t.Message
	defer func() {
		if cause := recover(); cause != nil {
			words := secret.MaskOutput(fmt.Sprint(cause), message)
			w.log.Error("a handler panicked", "task", t.ID, "panic", words, "stack", string(debug.Stack()))
			err = errors.New("panic: " + words)
		}
	}()
	if t.Object != "" {
		if message, err = workwire.Fetch(ctx, w.bucket, t.Object); err != nil {
			return Result{}, localError(err)
		}
	}
	return w.handler(ctx, Task{t.ID, t.Attempt, message.Properties.Get(xqueue.TaskProperty), message.Properties, message.Body})
}

func localError(err error) error { return &Error{Code: -1, Err: err} }

// pack makes a handler's reply or error fit one message.
func (w *worker) pack(ctx context.Context, reply Result, err error, room int) workwire.Result {
	result := workwire.Result{Content: workwire.Content{Message: reply}}
	if err != nil {
		result.Code = "1"
		if coded, ok := errors.AsType[*Error](err); ok {
			result.Code = strconv.Itoa(cmp.Or(coded.Code, 1))
		}
		words := xqueue.Message{}.Failed("", "", err).Properties.Get(xqueue.ErrorProperty)
		result.Properties = reply.Properties.With(xqueue.Property{Name: xqueue.ErrorProperty, Value: words[:min(len(words), room/3)]})
	}
	if result.Size()+workwire.Overhead <= room || ctx.Err() != nil {
		return result
	}
	object, err := workwire.Store(ctx, w.bucket, result.Message, room)
	if err != nil {
		return w.pack(ctx, Result{}, localError(fmt.Errorf("the result: %w", err)), max(room, 1024)) // in which the refusal fits
	}
	result.Content = workwire.Content{Object: object}
	return result
}

func (w *worker) finish(t *task, result workwire.Result, err error) {
	w.running--
	w.alone = false
	w.puller.settle(t)
	t.Message, t.result = xqueue.Message{}, result
	if t.state == dropped {
		w.discardResult(t)
		return
	}
	t.state = finished
	switch {
	case w.leaving && errors.Is(err, ErrGiveBack):
		w.giveBack(t)
		return
	case result.Code == "":
		w.done++
	default:
		w.failed++
	}
	w.report(t)
}

func (w *worker) report(t *task) {
	if !t.owner.left {
		t.owner.outbox.Add(func(dst []byte) []byte { return t.result.Append(dst, t.ticket) })
	}
}

// drop ends a task that nobody wants any more, in whatever state.
func (w *worker) drop(t *task) {
	switch t.state {
	case waiting:
		w.waiting--
		w.puller.settle(t)
		t.Message = xqueue.Message{}
	case started:
		t.cancel()
	case finished:
		w.discardResult(t)
	}
	t.state = dropped
	delete(t.owner.tasks, t.ticket)
}

func (w *worker) discardResult(t *task) {
	if object := t.result.Object; object != "" {
		w.background.Go(func() { _ = w.bucket.Delete(w.base, object) })
	}
}

package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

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
	print  uint64
	owner  *daemon
	ticket uint64
	parcel *parcel // for pull
	state  state
	cancel context.CancelFunc
	result workwire.Result
	// overdue says that a probe has come since the result was sent.
	overdue bool
}

// A turn is what a slot needs to run a task outside the lock.
type turn struct {
	*task
	ctx  context.Context
	room int
}

func (w *worker) startTasks() {
	for {
		first, ok := w.next()
		if !ok {
			return
		}
		w.background.Go(func() {
			for t, ok := first, true; ok; {
				t, ok = w.take(t)
			}
		})
	}
}

// next starts the first waiting task, if it may run now.
func (w *worker) next() (turn, bool) {
	for len(w.line) > 0 && w.line[0].state != waiting {
		w.line[0], w.line = nil, w.line[1:]
	}
	if len(w.line) == 0 || w.alone || w.running == w.concurrency {
		return turn{}, false
	}
	t := w.line[0]
	if t.Mode == workwire.Alone {
		if w.running > 0 {
			return turn{}, false
		}
		w.alone = true
	}
	w.line[0], w.line = nil, w.line[1:]
	w.waiting--
	w.running++
	ctx, cancel := context.WithCancel(w.base)
	t.state, t.cancel = started, cancel
	return turn{t, ctx, w.room}, true
}

// compactLine frees the dropped tasks that wait behind one which cannot start.
func (w *worker) compactLine() {
	w.line = slices.DeleteFunc(w.line, func(t *task) bool { return t.state != waiting })
}

// take runs a task, and returns the slot's next one.
func (w *worker) take(t turn) (next turn, more bool) {
	if t.Mode == workwire.Alone {
		w.announce(t.task)
	}
	reply, err := Result{}, errors.New("the handler ended its goroutine")
	returned := false
	defer func() { // also after runtime.Goexit
		if cause := recover(); cause != nil {
			w.log.Error("a handler panicked", "task", t.ID, "panic", cause, "stack", string(debug.Stack()))
			err, returned = fmt.Errorf("panic: %v", cause), true
		}
		result := w.pack(t, reply, err)
		t.cancel()
		w.mu.Lock()
		defer w.mu.Unlock()
		wasAlone := w.alone
		w.finish(t.task, result, err)
		if returned {
			next, more = w.next()
		}
		if wasAlone || !returned {
			w.startTasks()
		}
		w.send.Raise()
	}()
	reply, err = w.call(t)
	returned = true
	return next, more
}

// announce makes sure that the daemon knows whom to blame, should this process die now.
func (w *worker) announce(t *task) {
	w.mu.Lock()
	subject, frame := t.owner.outbox.Subject, workwire.Append(workwire.AppendStart(nil, w.id), workwire.Started, t.ticket)
	w.mu.Unlock()
	_ = w.conn.Publish(subject, frame)
	_ = w.conn.FlushTimeout(5 * time.Second)
}

func (w *worker) call(t turn) (Result, error) {
	message := t.Message
	if t.Object != "" {
		var err error
		if message, err = workwire.Fetch(t.ctx, w.bucket, t.Object); err != nil {
			return Result{}, localError(err)
		}
	}
	return w.handler(t.ctx, Task{t.ID, t.Attempt, message.Properties.Get(xqueue.TaskProperty), message.Properties, message.Body})
}

func localError(err error) error { return &Error{Code: -1, Err: err} }

// pack makes a handler's reply or error fit one message.
func (w *worker) pack(t turn, reply Result, err error) workwire.Result {
	result := workwire.Result{Content: workwire.Content{Message: reply}}
	if err != nil {
		result.Code = "1"
		if coded, ok := errors.AsType[*Error](err); ok {
			result.Code = strconv.Itoa(cmp.Or(coded.Code, 1))
		}
		words := xqueue.Message{}.Failed("", "", err).Properties.Get(xqueue.ErrorProperty)
		result.Properties = reply.Properties.With(xqueue.Property{Name: xqueue.ErrorProperty, Value: words[:min(len(words), t.room/3)]})
	}
	if result.Size()+workwire.Overhead <= t.room || t.ctx.Err() != nil {
		return result
	}
	object, err := workwire.Store(t.ctx, w.bucket, result.Message, t.room)
	if err != nil {
		t.room = max(t.room, 1024) // so that the refusal itself fits
		return w.pack(t, Result{}, localError(fmt.Errorf("the result: %w", err)))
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
	t.owner.outbox.Add(w.room, func(dst []byte) []byte { return t.result.Append(dst, t.ticket) })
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

package flow

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"qflow/internal/await"
	"qflow/internal/msgfile"
	"qflow/xqueue"
)

// Feed sends in a message for each JSON line of input, and writes a result
// line for each, in the order of the input. It slows down so as not to
// overload the flow. A line that is no message is passed to bad with its
// number, in its turn, and the rest go on. Feed returns how many messages
// failed. If the context ends or a write fails, it cancels those in the flow.
func (e *Engine) Feed(ctx context.Context, input io.Reader, output io.Writer, bad func(line int, err error)) (failed int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	f := &feed{engine: e, pace: e.newPace(), progress: await.NewSignal(), bad: bad}
	f.calls = make(chan *fedCall, f.pace.most)
	// A read cannot be interrupted, so it is not waited for once the context ends.
	go func() {
		defer close(f.calls)
		f.readErr = f.read(ctx, input)
	}()
	buffered := bufio.NewWriterSize(output, 64<<10)
	err = f.write(ctx, buffered)
	cancel()
	f.cancelUnwritten()
	return f.failed, cmp.Or(err, buffered.Flush())
}

type feed struct {
	engine   *Engine
	pace     *pace
	calls    chan *fedCall // in order, from the reader to the writer; the pace leaves it room
	progress await.Signal
	bad      func(int, error)
	failed   int
	readErr  error // set before calls is closed

	// sending is held from a look at the context until the call is in calls.
	sending                   sync.Mutex
	unwritten, unwrittenBytes atomic.Int64
}

// A fedCall is a line of the input: a message, or else a fault.
type fedCall struct {
	call
	feed  *feed
	link  *xqueue.Link
	sent  time.Duration
	bytes int64
	line  int
	fault error
}

func (f *feed) read(ctx context.Context, input io.Reader) error {
	for line := range msgfile.Objects(input) {
		if line.Err != nil && xqueue.StatusOf(line.Err) != xqueue.StatusTooLarge {
			return line.Err
		}
		c := &fedCall{feed: f, line: line.Number}
		c.fault = c.parse(line)
		for !f.hasRoom(c.bytes) && ctx.Err() == nil {
			f.awaitProgress(ctx)
		}
		if err := f.send(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (c *fedCall) parse(line msgfile.Line) error {
	if line.Err != nil {
		return line.Err
	}
	message, err := msgfile.ParseLine(line.Text)
	if err != nil {
		return err
	}
	c.visit.source, c.visit.inner.Message, c.bytes = c, message.Message, int64(message.Size())
	c.link, err = c.feed.engine.graph.entry(message.Link)
	return err
}

// hasRoom leaves most of the budget to the replies of the messages already sent.
func (f *feed) hasRoom(bytes int64) bool {
	unwritten, share := f.unwritten.Load(), f.pace.bytes
	return unwritten == 0 ||
		unwritten < f.pace.window.Load() && f.unwrittenBytes.Load()+bytes < share && f.engine.options.Budget.Held() < share
}

func (f *feed) awaitProgress(ctx context.Context) {
	var impatient <-chan time.Time
	if f.pace.window.Load() < f.pace.guess {
		impatient = time.After(nudgeEvery)
	}
	select {
	case <-f.progress:
	case <-ctx.Done():
	case <-impatient:
		f.pace.nudge()
	}
}

func (f *feed) send(ctx context.Context, c *fedCall) error {
	f.sending.Lock()
	defer f.sending.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	f.unwritten.Add(1)
	f.unwrittenBytes.Add(c.bytes)
	if c.fault == nil {
		c.sent = f.engine.clock.Now()
		f.engine.send(c.link, &c.call)
	}
	f.calls <- c
	return nil
}

func (c *fedCall) Ended(r xqueue.Result) {
	c.feed.pace.observe(c.feed.engine.clock.Now()-c.sent, len(r.Body))
	c.call.Ended(r)
}

// write flushes before each wait, so that whoever reads the output never waits longer.
func (f *feed) write(ctx context.Context, out *bufio.Writer) error {
	for {
		if len(f.calls) == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case c, more := <-f.calls:
			if !more {
				return f.readErr
			}
			if err := f.writeOne(ctx, out, c); err != nil {
				c.cancel()
				return err
			}
			f.unwritten.Add(-1)
			f.unwrittenBytes.Add(-c.bytes)
		}
		f.progress.Raise()
	}
}

func (f *feed) writeOne(ctx context.Context, out *bufio.Writer, c *fedCall) error {
	if c.fault != nil || c.pending() != nil {
		if err := out.Flush(); err != nil {
			return err
		}
	}
	if c.fault != nil {
		f.bad(c.line, c.fault)
		return nil
	}
	result, err := c.wait(ctx)
	if err != nil {
		return err
	}
	if result.Outcome == xqueue.Failure {
		f.failed++
	}
	_, err = out.Write(msgfile.AppendResult(out.AvailableBuffer(), result))
	return err
}

// cancelUnwritten is called once the context has ended, so no more are sent.
func (f *feed) cancelUnwritten() {
	f.sending.Lock()
	defer f.sending.Unlock()
	for len(f.calls) > 0 {
		(<-f.calls).cancel()
	}
}

func (c *fedCall) cancel() {
	if c.fault == nil {
		c.visit.Release(0)
	}
}

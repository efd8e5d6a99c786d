package flow

import (
	"bufio"
	"context"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"qflow/internal/msgfile"
	"qflow/ruleset"
	"qflow/xqueue"
)

// Feed sends in a message for each JSON line of input, and writes a result
// line for each, in the order of the input. It waits for room rather than
// overload the flow. A line that is no message is passed to bad with its
// number, and the rest go on. Feed returns how many messages failed.
func (e *Engine) Feed(ctx context.Context, input io.Reader, output io.Writer, bad func(line int, err error)) (failed int, err error) {
	f := &feed{engine: e, pace: e.newPace(), progress: make(chan struct{}, 1)}
	f.calls = make(chan *fedCall, f.pace.most)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		failed, err = f.write(ctx, output)
		return err
	})
	// A read cannot be interrupted, so it is not waited for once the context ends.
	var readErr error
	go func() {
		defer close(f.calls)
		readErr = f.read(ctx, input, bad)
	}()
	if err := group.Wait(); err != nil {
		return failed, err
	}
	return failed, readErr
}

type feed struct {
	engine   *Engine
	pace     *pace
	calls    chan *fedCall // in order, from the reader to the writer
	progress chan struct{}

	unwritten, unwrittenBytes atomic.Int64
}

type fedCall struct {
	call
	pace  *pace
	sent  time.Duration
	bytes int64
}

func (f *feed) read(ctx context.Context, input io.Reader, bad func(int, error)) error {
	for line := range msgfile.Lines(input) {
		if line.Err != nil && xqueue.StatusOf(line.Err) != xqueue.StatusTooLarge {
			return line.Err
		}
		link, message, err := f.parse(line)
		if err != nil {
			bad(line.Number, err)
			continue
		}
		c := &fedCall{pace: f.pace, bytes: int64(message.Size())}
		for !f.hasRoom(c.bytes) {
			select {
			case <-f.progress:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		f.unwritten.Add(1)
		f.unwrittenBytes.Add(c.bytes)
		c.visit.source, c.visit.inner.Message, c.sent = c, message, f.engine.clock.Now()
		f.engine.send(link, &c.call)
		f.calls <- c
	}
	return nil
}

func (f *feed) parse(line msgfile.Line) (*xqueue.Link, Message, error) {
	if line.Err != nil {
		return nil, Message{}, line.Err
	}
	message, err := msgfile.ParseLine(line.Text)
	if err != nil {
		return nil, Message{}, err
	}
	link, err := f.engine.graph.entry(message.Link)
	return link, message.Message, err
}

// hasRoom leaves most of the budget to the replies of the messages already sent.
func (f *feed) hasRoom(bytes int64) bool {
	budget, unwritten := f.engine.options.Budget, f.unwritten.Load()
	share := budget.Limit() / 8
	return unwritten == 0 ||
		unwritten < f.pace.window.Load() && f.unwrittenBytes.Load()+bytes < share && budget.Held() < share
}

func (f *feed) write(ctx context.Context, output io.Writer) (failed int, err error) {
	buffered := bufio.NewWriterSize(output, 64<<10)
	for {
		if len(f.calls) == 0 {
			if err := buffered.Flush(); err != nil {
				return failed, err
			}
		}
		var c *fedCall
		select {
		case c = <-f.calls:
		case <-ctx.Done():
			return failed, ctx.Err()
		}
		if c == nil {
			return failed, buffered.Flush()
		}
		if c.pending() != nil {
			if err := buffered.Flush(); err != nil {
				return failed, err
			}
		}
		result, err := c.wait(ctx)
		if err != nil {
			return failed, err
		}
		if result.Outcome == xqueue.Failure {
			failed++
		}
		if _, err := buffered.Write(msgfile.AppendResult(buffered.AvailableBuffer(), result)); err != nil {
			return failed, err
		}
		f.unwritten.Add(-1)
		f.unwrittenBytes.Add(-c.bytes)
		select {
		case f.progress <- struct{}{}:
		default:
		}
	}
}

func (c *fedCall) Ended(r xqueue.Result) {
	c.pace.observe(c.pace.clock.Now()-c.sent, len(r.Body))
	c.call.Ended(r)
}

// A pace is how many messages a feed keeps in the flow. Waiting counts towards
// a TimeToLive, so a whole file at once would time out behind a slow persister
// or a Rate. The window starts small, and grows while answers come quickly.
type pace struct {
	clock       *realClock
	window      atomic.Int64
	least, most int64
	timeToLive  time.Duration // the shortest
	bytes       int64         // the most that the results in the window should come to
}

func (e *Engine) newPace() *pace {
	p := &pace{clock: e.clock, least: 32, most: 1 << 16, timeToLive: defaultPatience, bytes: e.options.Budget.Limit() / 8}
	for _, spec := range e.flow.nodes {
		p.most = min(p.most, int64(spec.Capacity))
		for _, rule := range spec.Rules.Rules {
			if rule.Kind == ruleset.Map && rule.TimeToLive > 0 {
				p.timeToLive = min(p.timeToLive, rule.TimeToLive)
			}
			if rule.Spacing > 0 {
				p.least = 1
			}
		}
	}
	p.least = min(p.least, p.most)
	p.window.Store(p.least)
	return p
}

// observe adjusts the window to how long a message took, and how large its result is.
// One that took all its time met a silent link, which a smaller window would not help.
func (p *pace) observe(took time.Duration, size int) {
	window := p.window.Load()
	if took > p.timeToLive/8 && took < p.timeToLive || window*int64(size) > p.bytes {
		p.window.Store(max(p.least, window-1))
	} else if window < p.most {
		p.window.Store(window + 1)
	}
}

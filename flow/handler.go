package flow

import (
	"context"
	"math"

	"qflow/internal/pool"
	"qflow/node"
	"qflow/xqueue"
)

// A Handler answers the messages of a link, in process. An error or a panic
// makes a failed reply. Its context ends when the reply is no longer wanted.
// It must edit neither the message, nor its reply once that is returned.
type Handler func(context.Context, Message) (Message, error)

type attachment struct {
	handler Handler
	inline  bool
}

// Attach makes a function the consumer of a link, in place of any persister
// that the file has for it. Each call has its own goroutine, and the link's
// Capacity bounds their number. Attach before [Flow.Start].
func (f *Flow) Attach(link string, h Handler) { f.attached[link] = attachment{h, false} }

// AttachInline is [Flow.Attach] for a function that never blocks. It is called
// by the goroutine that sends the sub-request, which costs much less; but the
// message waits for it, even past its TimeToLive, and its context never ends.
func (f *Flow) AttachInline(link string, h Handler) { f.attached[link] = attachment{h, true} }

func (a attachment) open() node.Persister {
	if a.inline {
		return inlineHandler(a.handler.serve)
	}
	return pool.New(math.MaxInt, a.handler.serve)
}

func (h Handler) serve(ctx context.Context, d *xqueue.Delivery) {
	if reply, err := h(ctx, d.Message); err != nil {
		d.Fail(xqueue.LocalCode, err)
	} else {
		d.Answer(reply)
	}
}

type inlineHandler func(context.Context, *xqueue.Delivery)

func (h inlineHandler) Consume(d *xqueue.Delivery) { pool.Call(context.Background(), d, h) }

func (inlineHandler) Close() error { return nil }

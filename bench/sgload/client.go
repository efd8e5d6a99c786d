//go:build linux

package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const inboxPrefix = "_INBOX.sgload."

// A client sends the requests and checks and times the answers.
type client struct {
	wire   *wire
	check  *checker
	faults *faults
	body   []byte

	mu            sync.Mutex
	header, inbox []byte // the fixed beginnings, with room for Seq
	sent          int    // also the next Seq
	answered      int
	pending       map[int]time.Time // by Seq: when it was due to be sent
	refill        bool              // closed loop: each answer sends a request
	from, until   time.Time         // requests due in this span are timed
	latencies     []time.Duration
	samples       *sampler
}

func newClient(addr string, w workload, f *faults) (*client, error) {
	c := &client{faults: f, body: w.requestBody(), pending: map[int]time.Time{}, samples: newSampler()}
	c.inbox = append(make([]byte, 0, 64), inboxPrefix...)
	c.header = append(make([]byte, 0, 128), "NATS/1.0\r\n"...)
	for _, h := range ruleHeaders {
		c.header = fmt.Appendf(c.header, "%s: %s\r\n", h[0], h[1])
	}
	c.header = append(c.header, "Seq: "...)
	var err error
	if c.check, err = newChecker(w); err != nil {
		return nil, err
	}
	c.wire, err = dial(addr, inboxPrefix+"*")
	return c, err
}

// enqueue buffers the next request. The caller holds mu.
func (c *client) enqueue(due time.Time) {
	inbox := strconv.AppendInt(c.inbox, int64(c.sent), 10)
	header := append(append(c.header, inbox[len(inboxPrefix):]...), "\r\n\r\n"...)
	c.pending[c.sent] = due
	c.sent++
	c.wire.publish([]byte(feedSubject), inbox, header, c.body)
}

func (c *client) handle(m message) {
	now := time.Now()
	seq := atoi(m.subject[len(inboxPrefix):])
	c.mu.Lock()
	defer c.mu.Unlock()
	due, ok := c.pending[seq]
	if !ok {
		c.faults.add(1, fmt.Errorf("answer %d: repeated or never asked for", seq))
		return
	}
	delete(c.pending, seq)
	c.answered++
	if !due.Before(c.from) && due.Before(c.until) {
		c.latencies = append(c.latencies, now.Sub(due))
	}
	if err := c.check.quick(seq, m.header, m.body); err != nil {
		c.faults.add(1, fmt.Errorf("answer %d: %w", seq, err))
	} else {
		c.samples.offer(seq, m.body)
	}
	if c.refill && now.Before(c.until) {
		c.enqueue(time.Now())
	}
}

// send sends n requests now.
func (c *client) send(n int) {
	c.mu.Lock()
	for range n {
		c.enqueue(time.Now())
	}
	c.mu.Unlock()
	c.wire.flush()
}

// load offers the load until the given time, and times what is due from the first.
func (c *client) load(ctx context.Context, o options, from, until time.Time) {
	c.mu.Lock()
	c.from, c.until, c.refill = from, until, o.rate == 0
	c.mu.Unlock()
	if o.rate == 0 {
		c.send(o.inflight)
		return
	}
	start := time.Now()
	for n := 0.0; ctx.Err() == nil; n++ {
		due := start.Add(time.Duration(n / o.rate * float64(time.Second)))
		if !due.Before(until) {
			break
		}
		for time.Now().Before(due) && ctx.Err() == nil {
			c.wire.flush()
			// Go's timers can be a millisecond late, which would count as latency.
			pause := syscall.NsecToTimespec(int64(min(time.Until(due), 100*time.Millisecond)))
			_ = syscall.Nanosleep(&pause, nil) // cut short, it goes round again
		}
		c.mu.Lock()
		c.enqueue(due)
		c.mu.Unlock()
	}
	c.wire.flush()
}

func (c *client) counts() (sent, answered int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sent, c.answered
}

func (c *client) idle() bool {
	sent, answered := c.counts()
	return sent == answered
}

// checkSamples checks in full the answers kept so far and returns their number.
func (c *client) checkSamples() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for seq, body := range c.samples.bodies {
		if err := c.check.full(seq, body); err != nil {
			c.faults.add(1, fmt.Errorf("answer %d: %w", seq, err))
		}
	}
	return len(c.samples.bodies)
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	startTimeout  = 30 * time.Second
	answerTimeout = 10 * time.Second
)

// A bench is everything around the engine: the server, the shards and the client.
type bench struct {
	server    *server.Server
	responder *responder
	client    *client
	faults    faults
}

// measure runs one engine through one workload.
func measure(ctx context.Context, w workload, o options) (*report, error) {
	debug.SetGCPercent(400) // the harness only; the engine keeps its own setting
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	b, err := startBench(w, abort)
	if err != nil {
		return nil, err
	}
	defer b.server.Shutdown()
	e, err := startEngine(o.command, b.server.ClientURL(), abort)
	if err != nil {
		return nil, err
	}
	defer e.stop()
	if err := b.awaitFirstAnswer(ctx); err != nil {
		return nil, err
	}

	from := time.Now().Add(o.warmup)
	until := from.Add(o.window)
	offered := make(chan struct{})
	go func() {
		b.client.load(ctx, o, from, until)
		close(offered)
	}()
	first, err := b.readAt(ctx, from, e)
	if err != nil {
		return nil, err
	}
	last, err := b.readAt(ctx, until, e)
	if err != nil {
		return nil, err
	}
	<-offered
	_ = poll(ctx, answerTimeout, b.client.idle) // requests may stay unanswered
	rss, err := peakRSS(e.process.Pid)
	if err := errors.Join(context.Cause(ctx), err); err != nil {
		return nil, err
	}

	b.checkCounts(w)
	if last.answered == first.answered {
		b.faults.add(1, errors.New("no answer in the measured window"))
	}
	r := &report{Workload: w.name, Seed: w.seed, Inflight: o.inflight, Rate: o.rate, PeakRSS: rss}
	r.FullChecks = b.client.checkSamples()
	r.setWindow(first, last)
	b.client.mu.Lock()
	r.setLatency(b.client.latencies)
	b.client.mu.Unlock()
	r.Errors, r.FirstError = b.faults.summary()
	return r, nil
}

func startBench(w workload, abort func(error)) (b *bench, err error) {
	b = new(bench)
	b.server, err = server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, MaxPayload: 8 << 20, NoLog: true, NoSigs: true,
	})
	if err != nil {
		return nil, err
	}
	b.server.Start()
	if !b.server.ReadyForConnections(startTimeout) {
		return nil, errors.New("the NATS server did not start")
	}
	addr := b.server.Addr().String()
	if b.responder, err = newResponder(addr, w, &b.faults); err != nil {
		return nil, err
	}
	if b.client, err = newClient(addr, w, &b.faults); err != nil {
		return nil, err
	}
	go func() { abort(fmt.Errorf("responder: %w", b.responder.wire.serve(b.responder.handle))) }()
	go func() { abort(fmt.Errorf("client: %w", b.client.wire.serve(b.client.handle))) }()
	return b, nil
}

// awaitFirstAnswer waits for the engine to subscribe, then checks one answer in full.
func (b *bench) awaitFirstAnswer(ctx context.Context) error {
	subscribed := func() bool { return b.server.GlobalAccount().SubscriptionInterest(feedSubject) }
	if err := poll(ctx, startTimeout, subscribed); err != nil {
		return fmt.Errorf("waiting for a subscriber on %s: %w", feedSubject, err)
	}
	b.client.send(1)
	err := poll(ctx, answerTimeout, b.client.idle)
	b.client.checkSamples()
	if count, first := b.faults.summary(); count > 0 {
		return errors.New(first)
	}
	if err != nil {
		return fmt.Errorf("waiting for the first answer: %w", err)
	}
	return nil
}

// checkCounts wants every request answered, from exactly its own sub-requests.
func (b *bench) checkCounts(w workload) {
	sent, answered := b.client.counts()
	if answered < sent {
		b.faults.add(sent-answered, fmt.Errorf("%d of %d requests were not answered", sent-answered, sent))
	} else if got, want := int(b.responder.served.Load()), sent*w.fanOut(); got != want {
		b.faults.add(1, fmt.Errorf("the shards got %d sub-requests, want %d", got, want))
	}
}

// readAt waits for the given time and reads the counters.
func (b *bench) readAt(ctx context.Context, when time.Time, e *engine) (r reading, err error) {
	select {
	case <-ctx.Done():
		return r, context.Cause(ctx)
	case <-time.After(time.Until(when)):
	}
	_, r.answered = b.client.counts()
	r.at = time.Now()
	if r.engineCPU, err = cpuTime(e.process.Pid); err != nil {
		return r, err
	}
	r.harnessCPU, err = cpuTime(os.Getpid())
	return r, err
}

func poll(ctx context.Context, limit time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("nothing in %v", limit))
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

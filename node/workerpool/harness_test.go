package workerpool_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/config"
	"qflow/internal/natstest"
	"qflow/node"
	"qflow/node/natsio"
	"qflow/node/workerpool"
	"qflow/worker"
	"qflow/xqueue"
)

const (
	poolName = "p"
	push     = `"Distribution": "push"`
	pull     = `"Distribution": "pull"`
	// patience bounds a wait for something that must happen.
	patience = 40 * time.Second
)

// TestMain runs more tests at once than there are cores, since they mostly wait for timeouts.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12")
	m.Run()
}

func testLog() *slog.Logger {
	if os.Getenv("QFLOW_TEST_LOG") != "" {
		return slog.Default()
	}
	return slog.New(slog.DiscardHandler)
}

// A rig is a test's servers.
type rig struct {
	testing.TB
	url    string
	server *natstest.Server
}

func newRig(t testing.TB, serverSettings ...string) *rig {
	server := natstest.Start(t, serverSettings...)
	return &rig{t, server.URL, server}
}

// parallel is newRig for a test that mostly waits.
func parallel(t *testing.T, serverSettings ...string) *rig {
	t.Parallel()
	return newRig(t, serverSettings...)
}

// bothWays runs a test for push and for pull.
func bothWays(t *testing.T, test func(r *rig, distribution string), serverSettings ...string) {
	t.Parallel()
	t.Run("push", func(t *testing.T) { test(parallel(t, serverSettings...), push) })
	t.Run("pull", func(t *testing.T) { test(parallel(t, serverSettings...), pull) })
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	natstest.Eventually(r, what, holds)
}

func (r *rig) connect() *nats.Conn {
	r.Helper()
	conn, err := nats.Connect(r.url, nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	r.must(err)
	r.Cleanup(conn.Close)
	return conn
}

func (r *rig) jetStream() jetstream.JetStream {
	js, err := jetstream.New(r.connect())
	r.must(err)
	return js
}

// awaitStored waits until a stream has so many messages.
func (r *rig) awaitStored(name string, want uint64) {
	r.Helper()
	js := r.jetStream()
	r.until(fmt.Sprintf("%s has %d messages", name, want), func() bool {
		stream, err := js.Stream(r.Context(), name)
		return err == nil && stream.CachedInfo().State.Msgs == want
	})
}

// A daemon is an open WorkerPool on a connection of its own.
type daemon struct {
	*rig
	hub  *natsio.Hub
	env  *node.Env
	link *xqueue.Link
	// close stops it cleanly.
	close func()
}

func decode(hub *natsio.Hub, source string) (node.PersisterSettings, *config.Decoder) {
	settings, d := workerpool.Classes(hub)[0].NewPersister(), new(config.Decoder)
	d.Object(d.Parse("flow.json", 1, []byte(source)), "a persister", settings.Declare)
	return settings, d
}

func (r *rig) open(keys string) (*daemon, error) {
	r.Helper()
	d := &daemon{rig: r, hub: natsio.New(natsio.Options{URL: r.url, Log: testLog()}), env: &node.Env{Log: testLog(), Dir: r.TempDir()}}
	r.Cleanup(func() { _ = d.hub.Close() })
	settings, decoder := decode(d.hub, fmt.Sprintf(`{"Pool": %q, %s}`, poolName, keys))
	r.must(decoder.Err())
	persister, err := settings.Open(r.Context(), d.env)
	if err == nil {
		d.link = &xqueue.Link{Name: "work", RCField: "RC", Consumer: persister}
		d.close = sync.OnceFunc(func() { _ = persister.Close() })
		r.Cleanup(d.close)
	}
	return d, err
}

func (r *rig) daemon(keys string) *daemon {
	r.Helper()
	d, err := r.open(keys)
	r.must(err)
	return d
}

// die leaves the workers without another word.
func (d *daemon) die() { _ = d.hub.Close() }

func (d *daemon) awaitWorkers(n int) {
	d.Helper()
	d.until(fmt.Sprintf("there are %d workers", n), func() bool { return len(workerpool.Workers(d.hub)) == n })
}

// awaitHeld waits until the workers report so many tasks, running or waiting.
func (d *daemon) awaitHeld(n int) {
	d.Helper()
	d.until(fmt.Sprintf("the workers hold %d tasks", n), func() bool { return d.held() == n })
}

func (d *daemon) held() (n int) {
	for _, w := range workerpool.Workers(d.hub) {
		n += w.Running + w.Waiting
	}
	return n
}

// A call is a sub-request whose id is its body.
type call struct {
	*xqueue.Delivery
	rig     *rig
	id      string
	attempt int
	endings atomic.Int32
	ended   chan xqueue.Result
}

func (c *call) Identity() (string, int) { return c.id, c.attempt }

func (c *call) Ended(result xqueue.Result) {
	if c.endings.Add(1) > 1 {
		c.rig.Errorf("task %s ended twice", c.id)
		return
	}
	c.ended <- result
}

func (d *daemon) prepare(id string, m xqueue.Message) *call {
	c := &call{rig: d.rig, id: id, attempt: 1, ended: make(chan xqueue.Result, 1)}
	c.Delivery = &xqueue.Delivery{Message: m, Source: c}
	return c
}

func (d *daemon) sendMessage(id string, m xqueue.Message) *call {
	c := d.prepare(id, m)
	d.link.Put(c.Delivery)
	return c
}

func (d *daemon) send(id string) *call { return d.sendMessage(id, xqueue.Message{Body: []byte(id)}) }

func (d *daemon) sendMany(prefix string, n int) []*call {
	calls := make([]*call, n)
	for i := range calls {
		calls[i] = d.send(fmt.Sprint(prefix, i))
	}
	return calls
}

func (c *call) result() xqueue.Result {
	c.rig.Helper()
	select {
	case result := <-c.ended:
		return result
	case <-time.After(patience):
		c.rig.Fatalf("task %s did not end", c.id)
		return xqueue.Result{}
	}
}

// succeed waits for each call to be echoed, and counts the answers of each worker.
func succeed(calls ...*call) map[string]int {
	byWorker := map[string]int{}
	for _, c := range calls {
		c.rig.Helper()
		result := c.result()
		if result.Properties.Get("RC") != "0" || string(result.Body) != c.id {
			c.rig.Fatalf("task %s: %v %.100q", c.id, result.Properties, result.Body)
		}
		byWorker[result.Properties.Get(xqueue.WorkerProperty)]++
	}
	return byWorker
}

// A goWorker is a worker in this process.
type goWorker struct {
	conn *nats.Conn
	// stop returns once it has left.
	stop func()
}

func (r *rig) workerWith(config worker.Config, handler worker.Handler) *goWorker {
	config.Pool, config.Log = poolName, testLog()
	if config.Grace == 0 {
		config.Grace = time.Millisecond
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w := &goWorker{r.connect(), func() { cancel(); running.Wait() }}
	running.Go(func() { _ = worker.Run(ctx, w.conn, config, handler) })
	r.Cleanup(w.stop)
	return w
}

func (r *rig) worker(concurrency int, handler worker.Handler) *goWorker {
	return r.workerWith(worker.Config{Concurrency: concurrency}, handler)
}

func echo(_ context.Context, task worker.Task) (worker.Result, error) {
	return worker.Result{Properties: task.Properties, Body: task.Body}, nil
}

// A gate holds tasks until it is opened, then echoes them, and counts their runs.
type gate struct {
	opened chan struct{}

	mu                       sync.Mutex
	runs                     map[string]int
	running, most, cancelled int
}

func newGate() *gate { return &gate{opened: make(chan struct{}), runs: map[string]int{}} }

func (g *gate) open() *gate {
	close(g.opened)
	return g
}

func (g *gate) handle(ctx context.Context, task worker.Task) (worker.Result, error) {
	g.mu.Lock()
	g.runs[task.ID]++
	g.running++
	g.most = max(g.most, g.running)
	g.mu.Unlock()
	select {
	case <-g.opened:
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running--; ctx.Err() != nil {
		g.cancelled++
		return worker.Result{}, ctx.Err()
	}
	return echo(ctx, task)
}

func (g *gate) read(field *int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return *field
}

func (g *gate) awaitRunning(r *rig, n int) {
	r.Helper()
	r.until(fmt.Sprintf("%d tasks run", n), func() bool { return g.read(&g.running) == n })
}

// ranOnce checks that so many tasks ran, none of them twice.
func (g *gate) ranOnce(r *rig, n int) {
	r.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, runs := range g.runs {
		if runs != 1 {
			r.Errorf("task %s ran %d times", id, runs)
		}
	}
	if len(g.runs) != n {
		r.Errorf("%d tasks ran, want %d", len(g.runs), n)
	}
}

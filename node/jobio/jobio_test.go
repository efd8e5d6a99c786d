package jobio_test

import (
	"context"
	"log"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"qflow/flow"
	"qflow/internal/embedded"
	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/node/jobio"
	"qflow/node/natsio"
	"qflow/xqueue"
)

var quiet = slog.New(slog.DiscardHandler)

// TestMain gives the example its server.
func TestMain(m *testing.M) {
	data, err := os.MkdirTemp("", "jobio")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(data)
	server, err := embedded.Start(embedded.Options{Listen: "0", Data: data, Log: quiet})
	if err == nil {
		defer server.Close()
		err = os.Setenv("NATS_URL", server.URL())
	}
	if err != nil {
		log.Print(err) // and the example fails
	}
	m.Run()
}

// A program runs shoutFlow, one task at a time. Each task comes on its channel, and is answered once it is let through.
type program struct {
	*testing.T
	hub     *natsio.Hub
	budget  *xqueue.Budget
	started chan string
	through chan struct{}
}

func newProgram(t *testing.T) *program {
	others := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, others) })
	p := &program{t, natsio.New(natsio.Options{URL: natstest.Start(t).URL, Log: quiet}), xqueue.NewBudget(1 << 20), make(chan string, 10), make(chan struct{})}
	t.Cleanup(func() {
		if err := p.hub.Close(); err != nil || p.budget.Held() != 0 {
			t.Errorf("closing: %v, with %d bytes still held", err, p.budget.Held())
		}
	})
	return p
}

func (p *program) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *program) flow() *flow.Flow {
	f, err := flow.Parse("shout.json", []byte(strings.Replace(shoutFlow, `"Job"`, `"MaxInFlight": 1, "Job"`, 1)), flow.Options{})
	p.must(err)
	f.Attach("work", func(ctx context.Context, m flow.Message) (flow.Message, error) {
		p.started <- string(m.Body)
		select {
		case <-p.through:
		case <-ctx.Done():
		}
		return shout(ctx, m)
	})
	return f
}

func (p *program) start(f *flow.Flow) *flow.Engine {
	engine, err := f.Start(p.Context(), flow.RunOptions{Jobs: jobio.Store(p.hub), Budget: p.budget, Log: quiet})
	p.must(err)
	p.Cleanup(func() { p.must(engine.Stop(context.Background())) })
	return engine
}

// send returns once the job's first task has started.
func (p *program) send(engine *flow.Engine, body string) <-chan flow.Result {
	ended := make(chan flow.Result, 1)
	go func() {
		result, _ := engine.Send(p.Context(), flow.Message{Body: []byte(body)})
		ended <- result
	}()
	endpointtest.Next(p, p.started)
	return ended
}

func (p *program) wantShouted(ended <-chan flow.Result, want string) {
	p.Helper()
	close(p.through)
	if result := endpointtest.Next(p, ended); result.Outcome != xqueue.Done || string(result.Body) != want {
		p.Errorf("got %q with %v", result.Body, result.Properties)
	}
}

func TestStopLetsAJobFinishForItsCaller(t *testing.T) {
	p := newProgram(t)
	engine := p.start(p.flow())
	ended := p.send(engine, `["hey", "ho"]`)
	go engine.Stop(context.Background()) //nolint:errcheck // the test's end waits for it
	natstest.Eventually(t, "it is stopping", func() bool {
		result, _ := engine.Send(t.Context(), flow.Message{Body: make([]byte, 2<<20)})
		// Until then it is refused for its size.
		return strings.Contains(result.Properties.Get(xqueue.ErrorProperty), "stopping")
	})
	p.wantShouted(ended, "HEY HO")
}

func TestAJobOutlivesItsCallerAndItsEngine(t *testing.T) {
	p := newProgram(t)
	engine := p.start(p.flow())
	ended := p.send(engine, `["hey"]`)
	now, cancel := context.WithCancel(t.Context())
	cancel()
	p.must(engine.Stop(now))
	failure := endpointtest.Next(t, ended).Properties
	if !strings.Contains(failure.Get(xqueue.ErrorProperty), "job "+failure.Get(xqueue.JobProperty)+" was stored") {
		t.Errorf("the caller got %v", failure)
	}

	f, done := p.flow(), make(chan flow.Result, 1)
	f.Attach("done", func(_ context.Context, m flow.Message) (flow.Message, error) {
		done <- flow.Result{Message: m, Outcome: xqueue.Done}
		return m, nil
	})
	p.start(f)
	p.wantShouted(done, "HEY")
}

func TestACallerGetsItsResultFromTheEngineThatReplacedItsOwn(t *testing.T) {
	p := newProgram(t)
	old := p.start(p.flow())
	ended := p.send(old, `["hey"]`)
	next, err := old.Replace(t.Context(), p.flow())
	p.must(err)
	defer func() { p.must(next.Stop(context.Background())) }()
	go old.Stop(context.Background()) //nolint:errcheck // the test's end waits for it
	endpointtest.Next(t, p.started)   // a function's work cannot be adopted
	p.wantShouted(ended, "HEY")
}

func TestAJobNeedsAStore(t *testing.T) {
	p := newProgram(t)
	if _, err := p.flow().Start(t.Context(), flow.RunOptions{}); err == nil || !strings.Contains(err.Error(), "see package jobio") {
		t.Errorf("got %v", err)
	}
}

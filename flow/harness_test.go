package flow_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"qflow/flow"
	"qflow/node/formatter"
	"qflow/xqueue"
)

// nodeWith is a node with one ruleset that has these keys, and the collectibles east and west.
func nodeWith(keys string) string {
	return `{"Name": "n", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "east", "west"], "Ruleset": [{"Name": "r", ` + keys + `}]}`
}

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func parse(t testing.TB, text string) *flow.Flow {
	t.Helper()
	f, err := flow.Parse("flow.json", []byte(text), flow.Options{Classes: formatter.Classes()})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// send sends a body, and describes the result.
func send(t testing.TB, engine *flow.Engine, body string) string {
	t.Helper()
	r, err := engine.Send(t.Context(), flow.Message{Body: []byte(body)})
	if err != nil {
		t.Error(err)
	}
	return describe(r)
}

func describe(r flow.Result) string {
	if r.Outcome == xqueue.Failure {
		return fmt.Sprintf("failure %d on %s: %s", r.Status, r.Link, r.Properties.Get(xqueue.ErrorProperty))
	}
	return fmt.Sprintf("%v on %s: %s", r.Outcome, r.Link, r.Body)
}

// slowly answers as next does, after a time, unless it is cancelled.
func slowly(wait time.Duration, next flow.Handler) flow.Handler {
	return func(ctx context.Context, m flow.Message) (flow.Message, error) {
		select {
		case <-time.After(wait):
			return next(ctx, m)
		case <-ctx.Done():
			return flow.Message{}, ctx.Err()
		}
	}
}

func start(t testing.TB, f *flow.Flow) *flow.Engine {
	t.Helper()
	return startWithin(t, f, xqueue.DefaultMaxBytes)
}

// startWithin starts a flow. When the test ends it stops the flow, and holds that all bytes were given back.
func startWithin(t testing.TB, f *flow.Flow, maxBytes int64) *flow.Engine {
	t.Helper()
	budget := xqueue.NewBudget(maxBytes)
	engine, err := f.Start(t.Context(), flow.RunOptions{Budget: budget, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := engine.Stop(context.Background()); err != nil {
			t.Error(err)
		}
		if held := budget.Held(); held != 0 {
			t.Errorf("%d bytes are still held", held)
		}
	})
	return engine
}

package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"qflow/internal/natstest"
	"qflow/worker"
)

// What a worker does with tasks is tested beside its daemon, in node/workerpool.

func TestMoreRefusesWhatIsNoListOfTasks(t *testing.T) {
	for want, tasks := range map[string]worker.Tasks{
		"must be a slice, not int":     {Name: "page", Items: 1},
		"must be a slice, not []uint8": {Name: "page", Items: []byte("[1]")},
		`the items of "page"`:          {Name: "page", Items: []any{t.Name}},
		`a name other than ""`:         {Items: []int{1}},
		`a name other than "*"`:        {Name: "*", Items: []int{1}},
	} {
		if _, err := worker.More(tasks); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func nothing(context.Context, worker.Task) (worker.Result, error) { return worker.Result{}, nil }

func TestRunRefusesAWrongConfig(t *testing.T) {
	conn := natstest.Start(t).Connect()
	for want, config := range map[string]worker.Config{
		`name ""`:           {},
		`name "a.>"`:        {Pool: "a.>"},
		"concurrency of -1": {Pool: "p", Concurrency: -1},
	} {
		if err := worker.Run(t.Context(), conn, config, nothing); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRunEndsWithItsConnection(t *testing.T) {
	conn := natstest.Start(t).Connect()
	if _, err := conn.Subscribe("qflow.pool.p.daemons", func(*nats.Msg) { conn.Close() }); err != nil {
		t.Fatal(err)
	}
	err := worker.Run(t.Context(), conn, worker.Config{Pool: "p", Log: slog.New(slog.DiscardHandler)}, nothing)
	if !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("got %v", err)
	}
}

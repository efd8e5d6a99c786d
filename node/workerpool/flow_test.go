package workerpool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"qflow/flow"
	"qflow/node/natsio"
	"qflow/node/workerpool"
	"qflow/worker"
	"qflow/xqueue"
)

// flow starts a flow with one ruleset, whose link leads to a pool, and waits for its workers.
func (r *rig) flow(ruleset, keys string, workers int) *flow.Engine {
	r.Helper()
	hub := natsio.New(natsio.Options{URL: r.url, Log: testLog()})
	r.Cleanup(func() { _ = hub.Close() })
	loaded, err := flow.Parse("flow.json", fmt.Appendf(nil, `{
		"Node": [{"Name": "n", "LinkName": "in", "OutLink": ["done", "failure", "nohit", "work"], "Ruleset": [{"Name": "r", %s}]}],
		"Persister": [{"Name": "pool", "ClassName": "WorkerPool", "LinkName": "work", "Pool": %q, %s}]
	}`, ruleset, poolName, keys), flow.Options{Classes: workerpool.Classes(hub)})
	r.must(err)
	engine, err := loaded.Start(r.Context(), flow.RunOptions{Log: testLog()})
	r.must(err)
	r.Cleanup(func() { _ = engine.Stop(r.Context()) })
	r.until("the workers have joined", func() bool { return len(workerpool.Workers(hub)) == workers })
	return engine
}

func TestAHandlerReturnsMoreTasks(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		r.worker(0, func(_ context.Context, task worker.Task) (worker.Result, error) {
			switch {
			case task.Name == "":
				return worker.More(worker.Tasks{Name: "table", Items: []string{"orders", "empty"}}, worker.Tasks{Name: "view", Items: []int{7}})
			case string(task.Body) == "empty":
				return worker.More(worker.Tasks{Name: "page", Items: []int(nil)})
			case task.Name == "table":
				return worker.More(worker.Tasks{Name: "page", Items: []struct{ Start int }{{0}, {10}}})
			case task.Attempt == 1:
				return worker.Result{}, errors.New("try again")
			}
			place := task.ID[strings.LastIndexByte(task.ID, '/')+1:]
			return worker.Result{Body: fmt.Appendf(nil, "%s %s %s", place, task.Name, task.Body)}, nil
		})
		engine := r.flow(`"MaxDepth": 3, "MaxRetry": 1, "BodyAggregation": {"Operation": "append", "Delimiter": "; "}`, way, 1)
		result, err := engine.Send(r.Context(), flow.Message{})
		if want := `0.0.0 page {"Start":0}; 0.0.1 page {"Start":10}; 0.2 view 7`; err != nil || string(result.Body) != want {
			r.Errorf("got %s %v %v, want %s", result.Body, result.Properties, err, want)
		}
	})
}

func TestATimeoutCancelsTheHandlersContext(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		g := newGate()
		r.worker(0, g.handle)
		result, err := r.flow(`"SelectedOutLink": ["work"], "TimeToLive": "2s"`, way, 1).Send(r.Context(), flow.Message{})
		if err != nil || result.Status != xqueue.StatusTimeout {
			r.Errorf("got %+v, %v", result, err)
		}
		r.until("the task is cancelled", func() bool { return g.read(&g.cancelled) == 1 })
	})
}

package workerpool_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"qflow/node/workerpool"
	"qflow/worker"
)

// withOneStuckWorker sends 40 tasks to a worker that is stuck and one that is
// not, each with one slot, and checks how many the stuck one gets.
func withOneStuckWorker(r *rig, keys string, want int) {
	const tasks = 40
	d, stuck, free := r.daemon(keys), newGate(), newGate()
	r.worker(1, stuck.handle)
	r.worker(1, free.handle)
	d.awaitWorkers(2)
	calls := d.sendMany("t", tasks)
	stuck.awaitRunning(r, 1)
	free.awaitRunning(r, 1)
	free.open()
	r.until("the free worker has done its share", func() bool {
		return slices.ContainsFunc(workerpool.Workers(d.hub), func(w workerpool.Worker) bool { return int(w.Done) == tasks-want })
	})
	stuck.open()
	succeed(calls...)
	stuck.ranOnce(r, want)
}

func TestOneSlowWorker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys  string
		share int
	}{
		"the default is round robin": {`"Failover": true`, 20},
		"least load":                 {`"Policy": "leastload"`, 1},
		"pull holds ten":             {pull, 10},
		"pull with a QueueSize":      {pull + `, "QueueSize": 3`, 3},
	} {
		t.Run(name, func(t *testing.T) { withOneStuckWorker(parallel(t), c.keys, c.share) })
	}
}

func TestLeastLoadCountsSlotsAndOtherDaemons(t *testing.T) {
	r := parallel(t)
	first, second := r.daemon(`"Policy": "leastload"`), r.daemon(`"Policy": "leastload"`)
	busy, idle := newGate(), newGate()
	r.worker(4, busy.handle)
	first.sendMany("a", 3)
	second.awaitHeld(3)
	r.worker(8, idle.handle)
	second.awaitWorkers(2)
	second.sendMany("b", 6)
	second.awaitHeld(9)
	busy.ranOnce(r, 3)
	idle.ranOnce(r, 6)
}

func TestAWorkerThatJoinsGetsItsShare(t *testing.T) {
	r := parallel(t)
	d, old, joined := r.daemon(push), newGate(), newGate().open()
	r.worker(1, old.handle)
	calls := d.sendMany("t", 21)
	d.awaitHeld(21)
	r.worker(1, joined.handle)
	d.awaitHeld(11)
	old.open()
	succeed(calls...)
	joined.ranOnce(r, 10)
}

func TestPullSize(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]int{"": 5, `, "PullSize": 2`: 2} {
		r := newRig(t)
		observer := r.connect()
		requests, err := observer.SubscribeSync("$JS.API.CONSUMER.MSG.NEXT.>")
		r.must(err)
		r.must(observer.Flush())
		r.daemon(pull + keys)
		r.worker(0, echo)
		m, err := requests.NextMsg(patience)
		r.must(err)
		var request struct{ Batch int }
		if r.must(json.Unmarshal(m.Data, &request)); request.Batch != want {
			t.Errorf("%s: the worker asks for %d tasks, want %d", keys, request.Batch, want)
		}
	}
}

func TestGlobalConcurrencyHoldsOverDaemons(t *testing.T) {
	t.Parallel()
	for keys, limit := range map[string]int{"": 1000, `, "GlobalConcurrency": 7`: 7} {
		r, g := newRig(t), newGate()
		first, second := r.daemon(pull+keys), r.daemon(pull+keys)
		r.worker(limit, g.handle)
		r.worker(limit, g.handle)
		calls := append(first.sendMany("a", limit), second.sendMany("b", limit)...)
		r.awaitStored("QFLOW_POOL_p", uint64(2*limit))
		first.awaitHeld(limit)
		g.open()
		succeed(calls...)
		if g.ranOnce(r, 2*limit); g.read(&g.most) != limit {
			t.Errorf("%d tasks ran at once, want %d", g.read(&g.most), limit)
		}
	}
}

func TestGlobalConcurrencyHoldsForQuickTasks(t *testing.T) {
	r, keys := parallel(t), pull+`, "GlobalConcurrency": 3`
	var running, excess atomic.Int32
	handler := func(ctx context.Context, task worker.Task) (worker.Result, error) {
		defer running.Add(-1)
		if running.Add(1) > 3 {
			excess.Add(1)
		}
		time.Sleep(50 * time.Microsecond)
		return echo(ctx, task)
	}
	r.worker(0, handler)
	r.worker(0, handler)
	first, second := r.daemon(keys), r.daemon(keys)
	succeed(append(first.sendMany("a", 1000), second.sendMany("b", 1000)...)...)
	if excess.Load() > 0 {
		t.Errorf("%d tasks started above the limit", excess.Load())
	}
}

func TestConcurrencyDefaultsToFive(t *testing.T) {
	r, g := parallel(t), newGate()
	d := r.daemon(push)
	r.worker(0, g.handle)
	d.sendMany("t", 8)
	d.awaitHeld(8)
	g.ranOnce(r, 5)

	withCommand := newRig(t).daemon(`"Command": ["cat"]`)
	withCommand.awaitWorkers(1)
	if got := workerpool.Workers(withCommand.hub)[0].Concurrency; got != 5 {
		t.Errorf("the daemon's own worker has %d slots", got)
	}
}

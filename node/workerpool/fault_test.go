package workerpool_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"qflow/internal/natstest"
	"qflow/node/workerpool"
	"qflow/worker"
	"qflow/xqueue"
)

func TestWorkerTimeoutDefaultsToTenSeconds(t *testing.T) {
	r, g := parallel(t), newGate()
	d, w := r.daemon(`"Failover": false`), r.worker(0, g.handle)
	c := d.send("t")
	g.awaitRunning(r, 1)
	w.conn.Close()
	died := time.Now()
	if c.fails("-1", "died"); time.Since(died) < 9*time.Second {
		t.Errorf("it counted as dead after %v", time.Since(died))
	}
}

func TestATaskMayOutlastWorkerTimeout(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		const timeout = 1500 * time.Millisecond
		d, g := r.daemon(fmt.Sprintf(`%s, "GlobalConcurrency": 4, "WorkerTimeout": %q`, way, timeout)), newGate()
		r.worker(1, g.handle)
		r.worker(1, g.handle)
		d.awaitWorkers(2)
		calls := d.sendMany("t", 6) // some run, some are held, and for pull two stay in the queue
		time.Sleep(3 * timeout)
		if held := d.held(); way == pull && held != 4 {
			r.Errorf("the workers hold %d tasks: some have expired", held)
		}
		g.open()
		succeed(calls...)
		g.ranOnce(r, 6)
	})
}

func TestTheNextDaemonAdoptsTasks(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		old, early, late := r.daemon(way), newGate(), newGate()
		r.worker(0, func(ctx context.Context, task worker.Task) (worker.Result, error) {
			if task.ID == "running" {
				return late.handle(ctx, task)
			}
			result, err := early.handle(ctx, task)
			if task.ID == "failed" && task.Attempt == 1 {
				return result, errors.New("the first attempt")
			}
			return result, err
		})
		large := xqueue.Message{Body: random(2 << 20)}
		for _, id := range []string{"running", "finished", "failed", "other"} {
			old.send(id)
		}
		old.sendMessage("large", large)
		early.awaitRunning(r, 4)
		late.awaitRunning(r, 1)
		old.die()
		early.open()
		time.Sleep(2500 * time.Millisecond) // silence is what makes them orphans

		heir := r.daemon(way)
		r.until("four have finished", func() bool { return heir.held() == 1 })
		running, retried := heir.send("running"), heir.prepare("failed", xqueue.Message{Body: []byte("failed")})
		retried.attempt = 2
		heir.link.Put(retried.Delivery)
		succeed(heir.send("finished"), retried)
		if got := heir.sendMessage("other", xqueue.Message{Body: []byte("new")}).result(); string(got.Body) != "new" {
			r.Errorf("a different task with the same id got %q", got.Body)
		}
		if got := heir.sendMessage("large", large).result(); !bytes.Equal(got.Body, large.Body) {
			r.Errorf("the large task got %v", got.Properties)
		}
		late.open()
		succeed(running)
		late.ranOnce(r, 1)
		if got := fmt.Sprint(early.runs); got != "map[failed:2 finished:1 large:1 other:2]" {
			r.Errorf("the runs are %s", got)
		}
	})
}

func TestADaemonThatStopsLeavesItsTasksToAnother(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		old, heir, g := r.daemon(way), r.daemon(way), newGate()
		r.worker(0, g.handle)
		left := old.sendMany("t", 30)
		g.awaitRunning(r, 5)
		heir.awaitWorkers(1)
		old.close()
		r.until("the waiting tasks are dropped", func() bool { return heir.held() == 5 })
		calls := heir.sendMany("t", 30)
		g.open()
		succeed(calls...)
		g.ranOnce(r, 30)
		for _, c := range left {
			if c.endings.Load() != 0 {
				r.Errorf("task %s ended as its daemon stopped", c.id)
			}
		}
	})
}

func TestADaemonHandsTasksOnAndStaysUp(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		old, heir, g := r.daemon(way), r.daemon(way), newGate()
		r.worker(0, g.handle)
		left := old.sendMany("t", 30)
		g.awaitRunning(r, 5)
		for _, c := range slices.Backward(left) {
			c.Leave()
		}
		r.until("the waiting tasks are dropped", func() bool { return old.held() == 5 && heir.held() == 5 })
		calls := old.sendMany("t", 2) // as after a reload
		for i := 2; i < 30; i++ {
			calls = append(calls, heir.send(left[i].id))
		}
		g.open()
		succeed(calls...)
		g.ranOnce(r, 30)
	})
}

func TestADaemonThatStopsLeavesNothingStored(t *testing.T) {
	d := parallel(t).daemon(pull)
	d.sendMessage("large", xqueue.Message{Body: random(2 << 20)})
	d.awaitStored("QFLOW_POOL_p", 1)
	d.close()
	d.awaitStored("QFLOW_POOL_p", 0)
	d.awaitStored("OBJ_QFLOW_POOL_p", 0)
}

func TestADeadDaemonsQueuedTasksDoNotRun(t *testing.T) {
	r, g := parallel(t), newGate().open()
	dead := r.daemon(pull)
	dead.sendMany("dead", 20)
	r.awaitStored("QFLOW_POOL_p", 20)
	dead.die()
	r.worker(0, g.handle)
	succeed(r.daemon(pull).send("alive"))
	r.awaitStored("QFLOW_POOL_p", 0)
	g.ranOnce(r, 1)
}

func TestAServerRestartRunsNothingTwice(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, g := r.daemon(way), newGate()
		r.worker(0, g.handle)
		calls := d.sendMany("before", 30)
		g.awaitRunning(r, 5)
		r.server.Stop()
		g.open() // these results have nowhere to go
		g.awaitRunning(r, 0)
		calls = append(calls, d.sendMany("meanwhile", 10)...)
		r.server.Start()
		succeed(calls...)
		g.ranOnce(r, 40)
	})
}

func TestTasksOutliveTheirQueue(t *testing.T) {
	r, g := parallel(t), newGate().open()
	d := r.daemon(pull)
	calls := d.sendMany("before", 10)
	r.awaitStored("QFLOW_POOL_p", 10)
	r.must(r.jetStream().DeleteStream(t.Context(), "QFLOW_POOL_p"))
	calls = append(calls, d.sendMany("after", 10)...)
	r.worker(0, g.handle)
	succeed(calls...)
	g.ranOnce(r, 20)
}

func TestAClusterLosesAServer(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]string{"push": push, "pull": pull} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := natstest.StartCluster(t)
			r, g := &rig{TB: t, url: cluster.URL}, newGate()
			first, second := r.daemon(way), r.daemon(way)
			conn := r.worker(0, g.handle).conn
			r.worker(0, g.handle)
			large := xqueue.Message{Body: random(2 << 20)}
			largeCall := first.sendMessage("large", large)
			g.awaitRunning(r, 1)
			calls := append(first.sendMany("a", 300), second.sendMany("b", 300)...)
			g.awaitRunning(r, 10)

			victim := slices.IndexFunc(cluster.Servers, func(s *natstest.Server) bool { return s.URL == conn.ConnectedUrl() })
			g.open()
			cluster.Servers[victim].Kill()
			succeed(append(calls, second.sendMany("c", 300)...)...)
			if got := largeCall.result(); !bytes.Equal(got.Body, large.Body) {
				t.Errorf("the large task got %v", got.Properties)
			}
		})
	}
}

// Workers die, stop and join, and tasks are cancelled, while tasks flow.
func TestEveryTaskEndsUnderRandomFaults(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, random := r.daemon(way+`, "WorkerTimeout": "1s"`), rand.New(rand.NewPCG(5, 1))
		handler := func(ctx context.Context, task worker.Task) (worker.Result, error) {
			time.Sleep(time.Duration(len(task.ID)%3) * time.Millisecond)
			return echo(ctx, task)
		}
		workers := []*goWorker{r.worker(0, handler), r.worker(0, handler), r.worker(0, handler)}
		var wanted []*call
		for round := range 12 {
			calls := d.sendMany(fmt.Sprint(round, "/"), 200)
			succeed(calls[random.IntN(20)])
			victim := random.IntN(len(workers))
			if round%3 == 0 {
				workers[victim].conn.Close()
			} else {
				workers[victim].stop()
			}
			workers[victim] = r.worker(1+random.IntN(8), handler)
			for _, c := range calls[20:] {
				if random.IntN(10) == 0 {
					c.Cancel()
				} else {
					wanted = append(wanted, c)
				}
			}
		}
		succeed(wanted...)
		r.until("three idle workers remain", func() bool { return len(workerpool.Workers(d.hub)) == 3 && d.held() == 0 })
	})
}

func TestRubbishOnThePoolsSubjectsIsIgnored(t *testing.T) {
	r := parallel(t)
	d, conn := r.daemon(pull), r.connect()
	r.worker(0, echo)
	d.awaitWorkers(1)
	for _, subject := range []string{"daemons", "workers", "queue.x", "worker." + workerpool.Workers(d.hub)[0].ID} {
		for _, frame := range []string{"", "hello", "qflow 2 1\nx", "qflow 1 1\nxdone 1 99\n", "qflow 1 1\nxrun 1\ntell 1 1\n{ask 1\n"} {
			r.must(conn.Publish("qflow.pool.p."+subject, []byte(frame)))
		}
	}
	r.must(conn.Flush())
	succeed(d.sendMany("t", 10)...)
	r.awaitStored("QFLOW_POOL_p", 0)
}

func TestTasksThatOnlyWaitedAtDeadWorkersDoNotRunAlone(t *testing.T) {
	r := parallel(t)
	d := r.daemon(push + quickDeath)
	calls := d.sendMany("t", 9)
	for range 3 {
		g := newGate()
		w := r.worker(1, g.handle)
		g.awaitRunning(r, 1)
		w.conn.Close()
		g.open()
		d.awaitWorkers(0)
	}
	g := newGate()
	r.worker(8, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		if task.ID == calls[0].id { // it ran at each death
			return echo(ctx, task)
		}
		return g.handle(ctx, task)
	})
	g.awaitRunning(r, 8)
	g.open()
	succeed(calls...)
}

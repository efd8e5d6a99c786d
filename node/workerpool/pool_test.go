package workerpool_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/natstest"
	"qflow/internal/streams"
	"qflow/node/workerpool"
	"qflow/worker"
	"qflow/xqueue"
)

func (c *call) fails(code string, words ...string) xqueue.Result {
	c.rig.Helper()
	result := c.result()
	if got := result.Properties.Get("RC"); got != code {
		c.rig.Errorf("task %s has code %q, want %s: %v", c.id, got, code, result.Properties)
	}
	for _, word := range words {
		if cause := result.Properties.Get(xqueue.ErrorProperty); !strings.Contains(cause, word) {
			c.rig.Errorf("task %s: the cause %q lacks %q", c.id, cause, word)
		}
	}
	return result
}

func TestATaskAndItsResultTravelUnchanged(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, seen := r.daemon(way), make(chan worker.Task, 1)
		// None of these would pass as a NATS header.
		props := xqueue.Props("a b:", " x\r\n", "twice", "1", "twice", "2", "Status", "404", xqueue.TaskProperty, "page")
		c := d.prepare("any text\n*.>", xqueue.Message{Properties: props, Body: []byte("\x00\xff\n")})
		c.attempt = 3
		d.link.Put(c.Delivery) // it waits for a worker
		r.worker(0, func(ctx context.Context, task worker.Task) (worker.Result, error) {
			seen <- task
			return echo(ctx, task)
		})
		result := c.result()
		if task := <-seen; task.ID != c.id || task.Attempt != 3 || task.Name != "page" {
			r.Errorf("the handler got %+v", task)
		}
		want := append(props, xqueue.Props("RC", "0", xqueue.WorkerProperty, workerpool.Workers(d.hub)[0].ID)...)
		if !slices.Equal(result.Properties, want) || string(result.Body) != "\x00\xff\n" {
			r.Errorf("got %q %q", result.Properties, result.Body)
		}
	})
}

func TestAFaultFailsOneTask(t *testing.T) {
	d := parallel(t).daemon(push)
	d.worker(1, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		switch task.ID {
		case "error":
			return worker.Result{}, errors.New("no such\nrow")
		case "code":
			return worker.Result{}, &worker.Error{Code: 42, Err: errors.New("coded")}
		case "own":
			return worker.Result{Properties: xqueue.Props("RC", "7")}, nil
		case "panic":
			panic("boom at postgres://app:swordfish@db")
		case "exit":
			runtime.Goexit()
		case "back":
			return worker.Result{}, worker.ErrGiveBack
		case "huge":
			return worker.Result{Body: make([]byte, xqueue.MaxBody+1)}, nil
		}
		return echo(ctx, task)
	})
	d.send("error").fails("1", "no such row")
	d.send("code").fails("42", "coded")
	d.send("own").fails("7")
	d.send("panic").fails("1", "panic: boom at postgres://app:***@db")
	d.send("exit").fails("1", "goroutine")
	d.send("back").fails("1", "interrupted")
	d.send("huge").fails("-1", "too large", "64 MiB")
	succeed(d.send("fine"))
	d.until("the counts are reported", func() bool {
		w := workerpool.Workers(d.hub)[0]
		return w.Pool == poolName && w.Host != "" && w.Concurrency == 1 && w.Done == 2 && w.Failed == 6
	})
}

func TestManyQuickTasksRunOnce(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		g := newGate().open()
		r.worker(0, g.handle)
		r.worker(0, g.handle)
		first, second := r.daemon(way), r.daemon(way)
		succeed(append(first.sendMany("a", 5000), second.sendMany("b", 5000)...)...)
		g.ranOnce(r, 10_000)
		if way == pull {
			r.awaitStored("QFLOW_POOL_p", 0)
		}
	})
}

func TestCancelStopsATaskWhereverItIs(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, g := r.daemon(way+`, "QueueSize": 3, "GlobalConcurrency": 6`), newGate()
		d.send("before any worker").Cancel()
		r.worker(2, g.handle)
		calls := d.sendMany("t", 10)
		g.awaitRunning(r, 2)
		for _, c := range slices.Backward(calls) {
			c.Cancel()
		}
		r.until("both are cancelled", func() bool { return g.read(&g.cancelled) == 2 })
		g.open()
		succeed(d.send("last"))
		g.ranOnce(r, 3)
		for _, c := range calls {
			if c.endings.Load() != 0 {
				r.Errorf("task %s ended after it was cancelled", c.id)
			}
		}
	})
}

func TestCancelledTasksLeaveTheQueueWithoutAWorker(t *testing.T) {
	d := parallel(t).daemon(pull)
	calls := d.sendMany("t", 20)
	d.awaitStored("QFLOW_POOL_p", 20)
	for _, c := range calls[1:] {
		c.Cancel()
	}
	d.awaitStored("QFLOW_POOL_p", 1)
	g := newGate().open()
	d.worker(0, g.handle)
	succeed(calls[0])
	g.ranOnce(d.rig, 1)
}

func TestARoutedMessageWaitsOnlyForItsTimeToLive(t *testing.T) {
	d := parallel(t).daemon(push)
	c := d.prepare("routed", xqueue.Message{})
	c.Outcome, c.Patience = xqueue.Bypass, 50*time.Millisecond
	d.link.Put(c.Delivery)
	if result := c.fails("-1", "no worker of pool p answered"); result.Status != xqueue.StatusTimeout {
		t.Errorf("status %d", result.Status)
	}
}

func random(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	return value
}

func TestTenMegabytesEachWayLeaveNothing(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, g, body := r.daemon(way), newGate(), random(10<<20)
		r.worker(0, g.handle)
		message := xqueue.Message{Properties: xqueue.Props("kept", "yes"), Body: body}
		large, cancelled := d.sendMessage("large", message), d.sendMessage("cancelled", message)
		d.sendMessage("cancelled at once", message).Cancel()
		g.awaitRunning(r, 2)
		cancelled.Cancel()
		g.open()
		if result := large.result(); !bytes.Equal(result.Body, body) || result.Properties.Get("kept") != "yes" {
			r.Errorf("got %d bytes and %v", len(result.Body), result.Properties)
		}
		r.awaitStored("OBJ_QFLOW_POOL_p", 0)
	})
}

// Together these are more than a connection may have pending.
func TestManyTasksJustBelowMaxPayload(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d, g, message := r.daemon(way), newGate().open(), xqueue.Message{Body: random(900 << 10)}
		r.worker(0, g.handle)
		calls := make([]*call, 100)
		for i := range calls {
			calls[i] = d.sendMessage(strconv.Itoa(i), message)
		}
		for _, c := range calls {
			if result := c.result(); !bytes.Equal(result.Body, message.Body) {
				r.Errorf("task %s: %v", c.id, result.Properties)
			}
		}
		g.ranOnce(r, len(calls))
	})
}

func TestEverySizeAroundMaxPayload(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d := r.daemon(way)
		r.worker(0, echo)
		var calls []*call
		for size := 2900; size < 4200; size += 31 {
			calls = append(calls, d.sendMessage("t", xqueue.Message{Body: random(size)}))
		}
		for _, c := range calls {
			if result := c.result(); !bytes.Equal(result.Body, c.Body) {
				r.Errorf("%d bytes: %v", len(c.Body), result.Properties)
			}
		}
		succeed(d.sendMany("small", 2000)...)
	}, "max_payload: 4096")
}

func TestWithoutJetStreamOnlyPushWorks(t *testing.T) {
	r := parallel(t, "jetstream: disabled")
	if _, err := r.open(pull); !errors.Is(err, streams.ErrNoJetStream) {
		t.Errorf("pull: %v", err)
	}
	d := r.daemon(`"Failover": true`) // push is the default
	r.worker(0, func(ctx context.Context, task worker.Task) (worker.Result, error) {
		if task.ID == "large result" {
			task.Body = random(2 << 20)
		}
		return echo(ctx, task)
	})
	succeed(d.send("small"))
	d.sendMessage("large task", xqueue.Message{Body: random(2 << 20)}).fails("-1", "the task", "too large", "no JetStream")
	d.send("large result").fails("-1", "the result", "too large", "no JetStream")
}

func TestAFullQueueRefusesAndLosesNothing(t *testing.T) {
	r := parallel(t)
	_, err := r.jetStream().CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "QFLOW_POOL_p", Subjects: []string{"qflow.pool.p.queue.*"},
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, MaxMsgs: 3,
	})
	r.must(err)
	calls := r.daemon(pull).sendMany("t", 4)
	if result := calls[3].fails("-1", "QFLOW_POOL_p", "full"); result.Status != xqueue.StatusOverload {
		t.Errorf("status %d", result.Status)
	}
	r.worker(0, echo)
	succeed(calls[:3]...)
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	replicas := func(r *rig, keys string) int {
		r.daemon(pull + keys).die()
		js := r.jetStream()
		stream, err := js.Stream(t.Context(), "QFLOW_POOL_p")
		r.must(err)
		r.must(js.DeleteStream(t.Context(), "QFLOW_POOL_p"))
		return stream.CachedInfo().Config.Replicas
	}
	single, cluster := newRig(t), &rig{TB: t, url: natstest.StartCluster(t).URL}
	if got := []int{replicas(single, ""), replicas(cluster, ""), replicas(cluster, `, "Replicas": 2`)}; !slices.Equal(got, []int{1, 3, 2}) {
		t.Errorf("got %v", got)
	}
	if _, err := single.open(pull + `, "Replicas": 3`); err == nil || !strings.Contains(err.Error(), "replicas") {
		t.Errorf("three replicas on one server: %v", err)
	}
}

func TestCommandMakesTheDaemonAWorker(t *testing.T) {
	bothWays(t, func(r *rig, way string) {
		d := r.daemon(way + `, "Command": ["sh", "-c", "cat; [ $1 = fine ] || { echo secret >&2; exit 3; }", "sh", "##mood|fine##"], "Concurrency": 2`)
		succeed(d.sendMany("t", 4)...)
		if workers := workerpool.Workers(d.hub); len(workers) != 1 || workers[0].Concurrency != 2 {
			r.Errorf("the workers are %+v", workers)
		}
		bad := xqueue.Message{Properties: xqueue.Props("mood", "bad")}
		for _, p := range d.sendMessage("remote", bad).fails("3", "exit status 3").Properties {
			if strings.Contains(p.Value, "secret") {
				r.Errorf("a remote caller reads %v", p)
			}
		}
		d.env.Local = true
		d.sendMessage("local", bad).fails("3", "exit status 3: secret")
	})
}

func TestConfigFaults(t *testing.T) {
	for source, want := range map[string]string{
		`{}`:                                    "lacks Pool",
		`{"Pool": "a.b"}`:                       "letters, digits",
		`{"Pool": "p", "Policy": "fastest"}`:    "roundrobin",
		`{"Pool": "p", "WorkerTimeout": "1ms"}`: "at least 100ms",
		`{"Pool": "p", "QueueSize": 0}`:         "from 1",
		`{"Pool": "p", "Command": "cat -n"}`:    "as a list",
		`{"Pool": "p", "PullSize": 2}`:          "note: PullSize has no effect with push",
		`{"Pool": "p", "Concurrency": 2}`:       "note: Concurrency has no effect",
		`{"Pool": "p", "Policy": "leastload", "Distribution": "PULL"}`: "note: Policy has no effect",
	} {
		_, d := decode(nil, source)
		got := strings.Join(d.Notes(), "\n")
		if err := d.Err(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

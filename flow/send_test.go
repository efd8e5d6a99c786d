package flow_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"qflow/flow"
	"qflow/xqueue"
)

// The tests that use synctest run the live engine on a fake clock, and fail if a goroutine is left.

const appendBodies = `"BodyAggregation": {"Operation": "append", "Delimiter": "+"}`

// nestedNodes is an outer node whose link east leads to an inner one, with links a and b.
func nestedNodes(outerKeys, innerKeys string) string {
	return flowOf(nodeWith(outerKeys)+`, {"Name": "inner", "LinkName": "east", "OutLink": ["null", "null", "null", "a", "b"],
		"Ruleset": [{"Name": "i", `+innerKeys+`}]}`, "")
}

func TestEndingsOfAMessage(t *testing.T) {
	failing := func(context.Context, flow.Message) (flow.Message, error) { return flow.Message{}, errors.New("down") }
	panicking := func(context.Context, flow.Message) (flow.Message, error) { panic("oh") }
	silent := slowly(1000*time.Hour, nil)
	type links map[string]flow.Handler
	for name, c := range map[string]struct {
		flow  string
		links links
		want  string
		took  time.Duration
	}{
		"a gather": {nodeWith(appendBodies), links{"east": slowly(time.Second, greeter("e"))}, "done on done: eq+wq", time.Second},
		"an error": {nodeWith(appendBodies), links{"east": failing}, "failure 502 on failure: ruleset r: link east: down", 0},
		"a panic":  {nodeWith(appendBodies), links{"east": panicking}, "failure 502 on failure: ruleset r: link east: panic: oh", 0},
		"silence":  {nodeWith(appendBodies), links{"east": silent}, "failure 504 on failure: ruleset r: timeout", time.Minute},

		"a proxy":         {nodeWith(`"PreferredOutLink": "west"`), links{"east": failing}, "bypass on west: wq", 0},
		"a failing proxy": {nodeWith(`"PreferredOutLink": "east"`), links{"east": failing}, "failure 502 on east: link east: down", 0},
		"a silent proxy":  {nodeWith(`"PreferredOutLink": "east"`), links{"east": silent}, "failure 504 on east: link east: timeout", time.Minute},

		"a persister after done":    {nodeWith(appendBodies), links{"east": greeter("e"), "done": greeter("d")}, "done on done: deq+wq", 0},
		"a persister after failure": {nodeWith(appendBodies), links{"east": failing, "failure": greeter("f")}, "failure 502 on failure: ruleset r: link east: down", 0},
		"done, and then lost":       {nodeWith(appendBodies), links{"east": greeter("e"), "done": failing}, "failure 502 on done: link done: down", 0},

		"a nested result": {nestedNodes(appendBodies, appendBodies), links{"a": greeter("a"), "b": greeter("b")}, "done on done: aq+bq+wq", 0},
		"a nested failure": {nestedNodes(appendBodies, appendBodies), links{"a": failing, "b": silent},
			"failure 502 on failure: ruleset r: link east: ruleset i: link a: down", 0},
		"a nested nohit": {nestedNodes(appendBodies, `"PatternGroup": {"Pattern": "other"}, `+appendBodies), links{"a": failing, "b": failing},
			"failure 502 on failure: ruleset r: link east: ", 0},
		"a nested proxy": {nestedNodes(appendBodies, `"PreferredOutLink": "b"`), links{"a": failing, "b": greeter("b")}, "done on done: bq+wq", 0},
		"a nested node has its caller's time": {nestedNodes(`"TimeToLive": 2, `+appendBodies, appendBodies), links{"a": silent, "b": silent},
			"failure 504 on failure: ruleset r: ", 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := parse(t, c.flow)
				f.AttachInline("west", greeter("w"))
				for link, handler := range c.links {
					f.Attach(link, handler)
				}
				began := time.Now()
				if got := send(t, start(t, f), "q"); !strings.HasPrefix(got, c.want) || time.Since(began) != c.took {
					t.Errorf("got %q after %v, want %q after %v", got, time.Since(began), c.want, c.took)
				}
			})
		})
	}
}

func TestSendTo(t *testing.T) {
	engine := start(t, parse(t, flowOf(nodeWith(appendBodies), formatPersister("east", "e")+","+formatPersister("west", "w"))))
	if r, err := engine.SendTo(t.Context(), "west", flow.Message{}); err != nil || describe(r) != "bypass on west: w" {
		t.Errorf("got %s, %v", describe(r), err)
	}
	if _, err := engine.SendTo(t.Context(), "wets", flow.Message{}); !strings.Contains(fmt.Sprint(err), `did you mean "west"?`) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingReachesHandlersBehindNestedNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := parse(t, nestedNodes(appendBodies, appendBodies))
		var cancelled atomic.Int32
		for _, link := range []string{"a", "b", "west"} {
			f.Attach(link, func(ctx context.Context, m flow.Message) (flow.Message, error) {
				<-ctx.Done()
				cancelled.Add(1)
				return m, nil
			})
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := start(t, f).Send(ctx, flow.Message{})
		if synctest.Wait(); !errors.Is(err, context.DeadlineExceeded) || cancelled.Load() != 3 {
			t.Errorf("got %v, with %d handlers cancelled", err, cancelled.Load())
		}
	})
}

func TestStopFinishesWhatItCanAndFailsTheRest(t *testing.T) {
	for grace, want := range map[time.Duration]string{time.Hour: "done on done: eq+wq", time.Second: "failure 503 on failure: "} {
		synctest.Test(t, func(t *testing.T) {
			f := parse(t, nodeWith(appendBodies))
			f.Attach("east", slowly(5*time.Second, greeter("e")))
			f.Attach("west", greeter("w"))
			engine, result, began := start(t, f), make(chan string), time.Now()
			go func() { result <- send(t, engine, "q") }()
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), grace)
			defer cancel()
			if err := engine.Stop(ctx); err != nil || time.Since(began) != min(grace, 5*time.Second) {
				t.Errorf("stopped after %v: %v", time.Since(began), err)
			}
			if got := <-result; !strings.HasPrefix(got, want) {
				t.Errorf("got %s, want %s", got, want)
			}
			if got := send(t, engine, "q"); got != "failure 503 on in: qflow is stopping" {
				t.Errorf("after the stop: %s", got)
			}
		})
	}
}

// Callers come and give up, handlers fail and stall, room and bytes run out, and the engine stops in the middle.
func TestStress(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	const keys = `"TimeToLive": "200ms", "RequestTimeout": "50ms", "HedgeAfter": "1ms", "MaxRetry": 1, ` + appendBodies
	f := parse(t, strings.ReplaceAll(nestedNodes(keys, keys), `"OutLink"`, `"Capacity": 6, "OutLink"`))
	for _, link := range []string{"a", "b", "west", "done"} {
		f.Attach(link, func(ctx context.Context, m flow.Message) (flow.Message, error) {
			switch rand.N(20) {
			case 0:
				return m, errors.New("down")
			case 1:
				return slowly(2*time.Millisecond, greeter(""))(ctx, m)
			}
			return m, nil
		})
	}
	engine := startWithin(t, f, 48<<10)
	var callers sync.WaitGroup
	var done atomic.Int32
	for caller := range 16 {
		callers.Go(func() {
			for i, stopped := 0, false; !stopped; i++ {
				body := fmt.Sprint(caller, "/", i)
				ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{100 * time.Microsecond, time.Minute, time.Minute}[i%3])
				r, err := engine.Send(ctx, flow.Message{Body: []byte(body)})
				cancel()
				cause := r.Properties.Get(xqueue.ErrorProperty)
				switch stopped = strings.Contains(cause, "stopping"); {
				case err != nil && i%3 == 0, r.Outcome == xqueue.Failure && cause != "":
				case err != nil || string(r.Body) != body+"+"+body+"+"+body:
					t.Errorf("%s got %s, %v", body, describe(r), err)
				case done.Add(1) == 1000:
					if err := engine.Stop(ctx); err != nil {
						t.Error(err)
					}
				}
				if r.Status == xqueue.StatusOverload {
					time.Sleep(time.Millisecond) // or the refused would keep the cores to themselves
				}
			}
		})
	}
	callers.Wait()
}

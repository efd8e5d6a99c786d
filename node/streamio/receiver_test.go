package streamio

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"qflow/flow"
	"qflow/internal/endpointtest"
	"qflow/internal/natstest"
	"qflow/xqueue"
)

func TestEachOutcomeIsAcked(t *testing.T) {
	r := newRig(t)
	r.Serve("work", func(m *nats.Msg) {
		_ = m.RespondMsg(natstest.Message("", "answer", "ReturnCode", m.Header.Get("code")))
	})
	r.start(variant{})
	r.Store("in.good", "a", "code", "0", "Qflow-Error", "forged", nats.MsgIdHdr, "theirs", nats.ExpectedStreamHdr, "IN")
	r.Store("in.bad", "b", "code", "7")
	r.Store("in.other", "c", "skip", "yes")

	done, failed := r.Stored("DONE", 1)[0], r.Stored("FAILED", 1)[0]
	if h := done.Header; string(done.Data) != "answer" || h.Get("Qflow-Subject") != "in.good" || h.Get("Qflow-Error") != "" ||
		!strings.HasPrefix(h.Get(nats.MsgIdHdr), "IN/shop_in/1/") {
		t.Errorf("done is %q with %v", done.Data, h)
	}
	if string(failed.Data) != "b" || failed.Header.Get("ReturnCode") != "7" {
		t.Errorf("the failure is %q with %v", failed.Data, failed.Header)
	}
	r.Stored("IN", 0)
	endpointtest.WantText(r.t, r.log.String(), "ended as nohit, and is dropped", "in.other")
	if n := r.consumer().Delivered.Consumer; n != 3 {
		t.Errorf("3 messages had %d deliveries", n)
	}
}

func TestItPullsOnlyWhatTheNodeHasRoomFor(t *testing.T) {
	r := newRig(t)
	requests := r.Listen("work")
	r.start(variant{node: `"Capacity": 3,`})
	for i := range 10 {
		r.Store("in.a", strconv.Itoa(i))
	}
	open := []*nats.Msg{endpointtest.Next(t, requests), endpointtest.Next(t, requests)}
	for i := range 8 {
		open = append(open, endpointtest.Next(t, requests))
		if c := r.consumer(); c.Delivered.Consumer != uint64(3+i) || c.NumWaiting != 0 {
			t.Fatalf("with %d ended, it has had %d and has %d pulls out", i, c.Delivered.Consumer, c.NumWaiting)
		}
		r.must(open[i].Respond(nil))
	}
	r.Stored("DONE", 8)
}

func TestItPullsOnlyAShareOfTheBytes(t *testing.T) {
	r := newRig(t)
	requests := r.Listen("work")
	r.start(variant{maxBytes: 1 << 20})
	for range 8 {
		r.Store("in.a", strings.Repeat("x", 100<<10))
	}
	r.Store("in.a", strings.Repeat("x", 400<<10)) // more than the share, and still taken
	for i := range uint64(9) {
		request := endpointtest.Next(t, requests)
		if c := r.consumer(); c.Delivered.Stream > i+3 {
			t.Fatalf("with %d ended, it has had %d", i, c.Delivered.Stream)
		}
		r.must(request.Respond(nil))
	}
	r.Stored("DONE", 9)
}

func TestAMessageInProgressIsKeptAlive(t *testing.T) {
	r := newRig(t)
	requests, reminders := r.Listen("work"), r.Listen("$JS.ACK.>")
	r.start(variant{receiver: `"AckWait": 1,`})
	r.Store("in.a", "slow")
	request := endpointtest.Next(t, requests)
	for began := time.Now(); time.Since(began) < 2500*time.Millisecond; {
		endpointtest.Next(t, reminders)
	}
	r.must(request.Respond(nil))
	r.Stored("IN", 0)
	if n := r.consumer().Delivered.Consumer; n != 1 {
		t.Errorf("it had %d deliveries", n)
	}
}

func TestAFullOutputStreamLosesNothing(t *testing.T) {
	r := newRig(t)
	r.echo()
	output := jetstream.StreamConfig{Name: "DONE", Subjects: []string{"done"}, MaxMsgs: 2, Discard: jetstream.DiscardNew}
	r.SetStream(output)
	r.start(variant{receiver: `"MaxDeliver": 100,`})
	for range 5 {
		r.Store("in.a", "x")
	}
	r.log.Await(r.t, "the stream DONE refused the message: maximum messages exceeded")
	r.Stored("IN", 3)

	output.MaxMsgs = -1
	r.SetStream(output)
	r.Stored("DONE", 5)
	r.Stored("IN", 0)
	r.Stored("FAILED", 0)
}

func TestAMessageThatUsesUpItsDeliveriesGoesToFailure(t *testing.T) {
	for keys, want := range map[string]int{"": 5, `"MaxDeliver": 2,`: 2} {
		t.Run(strconv.Itoa(want), func(t *testing.T) {
			r := newRig(t)
			r.echo()
			var tries atomic.Int64
			r.start(variant{receiver: keys + `"AckWait": 1,`, attach: map[string]flow.Handler{
				"done": func(_ context.Context, m flow.Message) (flow.Message, error) {
					if string(m.Body) != "poison" {
						return flow.Message{}, nil
					}
					tries.Add(1)
					return flow.Message{}, errors.New("cannot digest it")
				},
			}})
			r.Store("in.a", "poison")
			r.Store("in.a", "good")
			failed := r.Stored("FAILED", 1)[0]
			endpointtest.WantText(r.t, fmt.Sprint(failed.Header), fmt.Sprintf("used up its %d deliveries", want), "link done: cannot digest it")
			r.Stored("IN", 0)
			if string(failed.Data) != "poison" || tries.Load() != int64(want) {
				t.Errorf("%q was tried %d times", failed.Data, tries.Load())
			}
		})
	}
}

func TestAFailureStaysUntilTheFailureLinkTakesIt(t *testing.T) {
	r := newRig(t)
	var tries atomic.Int64
	r.start(variant{receiver: `"MaxDeliver": 1, "AckWait": 0.5,`, attach: map[string]flow.Handler{
		"failed": func(_ context.Context, m flow.Message) (flow.Message, error) {
			if tries.Add(1) < 4 {
				return flow.Message{Properties: xqueue.Props("ReturnCode", "3")}, nil
			}
			return m, nil // an echo of the failure is no refusal
		},
	}})
	r.Store("in.a", "nobody serves this")
	r.Stored("IN", 0)
	if n := tries.Load(); n != 4 {
		t.Errorf("it left the stream after %d tries of the failure link", n)
	}
}

func TestAPlainPublishThatIsDeniedIsNoOutput(t *testing.T) {
	r := newRig(t, `no_auth_user: admin`, `authorization { users: [{user: admin, password: a}, {user: app, password: b, permissions: {publish: {deny: done}}}] }`)
	r.echo()
	r.start(variant{receiver: `"MaxDeliver": 1,`, done: `"Operation": "publish",`, url: strings.Replace(r.server.URL, "//", "//app:b@", 1)})
	r.Store("in.a", "x")
	endpointtest.WantText(r.t, fmt.Sprint(r.Stored("FAILED", 1)[0].Header), "may not publish to done")
}

func TestARedeliveryWritesNoSecondResult(t *testing.T) {
	for _, keys := range []string{`"Stream": true,`, `"Operation": "publish",`} {
		t.Run(keys, func(t *testing.T) {
			r := newRig(t)
			r.echo()
			outputs := r.Listen("done")
			r.SetStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
			r.Store("in.a", "x")
			for range 2 {
				stop := r.start(variant{done: keys})
				endpointtest.Next(t, outputs)
				natstest.Eventually(t, "it is acked", func() bool { return r.consumer().AckFloor.Stream == 1 })
				stop()
				r.must(r.JS.DeleteConsumer(t.Context(), "IN", "shop_in"))
			}
			r.Stored("DONE", 1)
		})
	}
}

func TestAStopUsesUpNoDelivery(t *testing.T) {
	r := newRig(t)
	requests, v := r.Listen("work"), variant{receiver: `"MaxDeliver": 1, "AckWait": "1h",`}
	const messages = 500
	for round := range 3 {
		stop := r.start(v)
		for range messages {
			if round == 0 {
				r.Store("in.a", "x")
			}
			endpointtest.Next(t, requests)
		}
		stop()
	}
	r.echo()
	r.start(v)
	r.Stored("DONE", messages)
	r.Stored("FAILED", 0)
}

func TestAStopDuringTheOutputUsesUpNoDelivery(t *testing.T) {
	r := newRig(t)
	r.echo()
	began := make(chan bool, 1)
	stop := r.start(variant{receiver: `"MaxDeliver": 1,`, attach: map[string]flow.Handler{
		"done": func(ctx context.Context, _ flow.Message) (flow.Message, error) {
			began <- true
			<-ctx.Done()
			return flow.Message{}, ctx.Err()
		},
	}})
	r.Store("in.a", "x")
	endpointtest.Next(t, began)
	stop()
	r.start(variant{receiver: `"MaxDeliver": 1,`})
	r.Stored("DONE", 1)
	r.Stored("FAILED", 0)
}

func TestOverloadUsesUpNoDelivery(t *testing.T) {
	r := newRig(t)
	// The budget holds a few messages: each costs more than its one byte.
	requests := r.Listen("work")
	r.start(variant{receiver: `"MaxDeliver": 1,`, maxBytes: 16 << 10})
	const messages = 100
	for range messages {
		r.Store("in.a", "x")
	}
	r.log.Await(r.t, "the flow has no room")
	for range messages {
		r.must(endpointtest.Next(t, requests).Respond(nil))
	}
	r.Stored("DONE", messages)
	r.Stored("FAILED", 0)
}

func TestAMessageThatCanNeverFitGoesToFailure(t *testing.T) {
	r := newRig(t)
	r.Serve("work", func(m *nats.Msg) {
		size, _ := strconv.Atoi(string(m.Data))
		_ = m.Respond(make([]byte, size))
	})
	r.start(variant{receiver: `"MaxDeliver": 2,`, maxBytes: 256 << 10})
	r.Store("in.a", "500000")
	for range 20 {
		r.Store("in.a", "1")
	}
	endpointtest.WantText(r.t, fmt.Sprint(r.Stored("FAILED", 1)[0].Header), "used up its 2 deliveries", "--max-bytes")
	r.Stored("DONE", 20)
	r.Stored("IN", 0)
}

func TestAMessageThatLooksLikeAStatusIsAMessage(t *testing.T) {
	r := newRig(t)
	r.start(variant{attach: map[string]flow.Handler{"work": func(_ context.Context, m flow.Message) (flow.Message, error) {
		return flow.Message{Body: []byte(m.Properties.Get("Status"))}, nil
	}}})
	for _, status := range []string{"404", "408", "ok"} {
		r.Store("in.a", "", "Status", status)
	}
	r.Stored("DONE", 3)
	r.Stored("IN", 0)
}

func TestAnOutageLongerThanAckWaitRunsNothingTwice(t *testing.T) {
	r := newRig(t)
	var runs atomic.Int64
	began, finish := make(chan bool, 10), make(chan bool)
	r.start(variant{receiver: `"AckWait": 0.3, "MaxDeliver": 1,`, attach: map[string]flow.Handler{
		"work": func(context.Context, flow.Message) (flow.Message, error) {
			runs.Add(1)
			began <- true
			<-finish
			return flow.Message{}, nil
		},
	}})
	for range 2 {
		r.Store("in.a", "x")
		endpointtest.Next(t, began)
	}
	r.server.Stop()
	r.log.Await(r.t, "disconnected")
	finish <- true // one ends during the outage, and one after it
	time.Sleep(400 * time.Millisecond)
	r.server.Start()
	r.Stored("DONE", 1)
	r.Store("in.a", "x")
	endpointtest.Next(t, began)
	close(finish)
	r.Stored("DONE", 3)
	r.Stored("IN", 0)
	r.Stored("FAILED", 0)
	if n := runs.Load(); n != 3 {
		t.Errorf("3 messages ran %d times", n)
	}
}

func TestAnOutputThatIsLostIsSentAgain(t *testing.T) {
	r := newRig(t)
	r.echo()
	r.must(r.JS.DeleteStream(t.Context(), "DONE"))
	swallowed := r.Listen("done")
	r.start(variant{receiver: `"MaxDeliver": 1,`})
	r.Store("in.a", "x")
	endpointtest.Next(t, swallowed)
	r.SetStream(jetstream.StreamConfig{Name: "DONE", Subjects: []string{"done"}})
	r.Stored("DONE", 1)
	r.Stored("IN", 0)
}

// BenchmarkBacklog takes messages from a stream through a ruleset into another stream.
func BenchmarkBacklog(b *testing.B) {
	r := newRig(b)
	r.SetStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}, Retention: jetstream.WorkQueuePolicy})
	for range b.N {
		r.Store("in.a", `{"id":1}`)
	}
	b.ResetTimer()
	r.start(variant{attach: map[string]flow.Handler{"work": func(_ context.Context, m flow.Message) (flow.Message, error) { return m, nil }}})
	r.Stored("IN", 0)
}

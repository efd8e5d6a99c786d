package workerpool_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/flow"
	"qflow/worker"
	"qflow/xqueue"
)

// inFlight is a ruleset's default MaxInFlight, and a consumer's default MaxAckPending.
const inFlight = 1000

var trivial = []byte(`{"Start":1000,"End":2000}`)

var ways = [][2]string{{"pull", pull}, {"roundrobin", push}, {"leastload", `"Policy": "leastload"`}}

// BenchmarkTasks splits a range into trivial tasks for two workers with default
// settings and sums their results, beside a bare JetStream loop of publish, pull
// and ack on a file stream. The server is in the same process.
func BenchmarkTasks(b *testing.B) {
	b.Run("bare", bare)
	for _, way := range ways {
		b.Run(way[0], func(b *testing.B) {
			count(b, way[1])(b.N)
			report(b, b.N)
		})
	}
}

// BenchmarkTenTasks is the time that a message with ten tasks takes on an idle pool.
func BenchmarkTenTasks(b *testing.B) {
	for _, way := range ways {
		b.Run(way[0], func(b *testing.B) {
			run := count(b, way[1])
			for b.Loop() {
				run(10)
			}
		})
	}
}

// count returns a function that has a pool count to n.
func count(b *testing.B, keys string) func(n int) {
	r := newRig(b)
	one := func(context.Context, worker.Task) (worker.Result, error) {
		return worker.Result{Properties: xqueue.Props("rows", "1")}, nil
	}
	r.worker(0, one)
	r.worker(0, one)
	engine := r.flow(`"Split": {"Range": {"From": 1, "To": "##n##", "Size": 1}}, "TimeToLive": 600,
		"Aggregation": [{"FieldName": "rows", "Operation": "sum"}]`, keys, 2)
	b.ReportAllocs()
	b.ResetTimer()
	return func(n int) {
		result, err := engine.Send(b.Context(), flow.Message{Properties: xqueue.Props("n", strconv.Itoa(n))})
		if err != nil || result.Properties.Get("rows") != strconv.Itoa(n) {
			b.Fatalf("counting to %d: %v, %v", n, result.Properties, err)
		}
	}
}

func report(b *testing.B, tasks int) {
	b.StopTimer()
	b.ReportMetric(float64(tasks)/b.Elapsed().Seconds(), "tasks/s")
}

func bare(b *testing.B) {
	r := newRig(b)
	publisher, err := jetstream.New(r.connect(), jetstream.WithPublishAsyncMaxPending(2*inFlight))
	r.must(err)
	stream, err := r.jetStream().CreateStream(b.Context(), jetstream.StreamConfig{Name: "bare", Retention: jetstream.WorkQueuePolicy})
	r.must(err)
	consumer, err := stream.CreateConsumer(b.Context(), jetstream.ConsumerConfig{Durable: "bare"})
	r.must(err)
	var acked atomic.Int64
	window, done := make(chan struct{}, inFlight), make(chan struct{})
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		_ = m.Ack()
		if <-window; acked.Add(1) == int64(b.N) {
			close(done)
		}
	})
	r.must(err)
	defer consuming.Stop()
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N {
		window <- struct{}{}
		if _, err := publisher.PublishAsync("bare", trivial); err != nil {
			b.Fatal(err)
		}
	}
	<-done
	report(b, b.N)
}

package workerpool_test

import (
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/xqueue"
)

// inFlight is a ruleset's default MaxInFlight, and a consumer's default MaxAckPending.
const inFlight = 1000

var trivial = []byte(`{"Start":1000,"End":2000}`)

// BenchmarkTasks runs trivial tasks through two workers with default settings,
// beside a bare JetStream loop of publish, pull and ack on a file stream.
func BenchmarkTasks(b *testing.B) {
	b.Run("bare", bare)
	for _, way := range [][2]string{{"pull", pull}, {"roundrobin", push}, {"leastload", `"Policy": "leastload"`}} {
		b.Run(way[0], func(b *testing.B) { flood(b, way[1], inFlight, 1) })
	}
}

// BenchmarkTenTasks is the time that ten tasks take on an idle pool.
func BenchmarkTenTasks(b *testing.B) {
	b.Run("push", func(b *testing.B) { flood(b, push, 10, 10) })
	b.Run("pull", func(b *testing.B) { flood(b, pull, 10, 10) })
}

type counted struct {
	xqueue.Delivery
	id   string
	room chan struct{}
}

func (c *counted) Identity() (string, int) { return c.id, 1 }
func (c *counted) Ended(xqueue.Result)     { c.room <- struct{}{} }

// flood sends b.N groups of tasks, each as soon as the window has room for it.
func flood(b *testing.B, keys string, window, group int) {
	r := newRig(b)
	r.worker(0, echo)
	r.worker(0, echo)
	d, room := r.daemon(keys), make(chan struct{}, window)
	d.awaitWorkers(2)
	for range window {
		room <- struct{}{}
	}
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		for range group {
			<-room
		}
		for j := range group {
			c := &counted{id: strconv.Itoa(i*group + j), room: room}
			c.Body, c.Source = trivial, c
			d.link.Put(&c.Delivery)
		}
	}
	for range window {
		<-room
	}
	report(b, b.N*group)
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

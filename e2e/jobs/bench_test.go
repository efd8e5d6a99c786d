//go:build unix

package jobs

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"qflow/internal/job"
	"qflow/xqueue"
)

// The benchmarks run a real daemon with its embedded server, and two workers
// with default settings in the benchmark's process.

var ways = []string{"push", "pull"}

func benchSite(b *testing.B, way string) *site {
	s := embedded(b)
	s.deploy(sumFlow{pool: fmt.Sprintf(`"Distribution": %q,`, way)}.String())
	s.daemon()
	s.work(0, echo)
	s.work(0, echo)
	s.sum(10) // the workers have joined after this
	return s
}

// sum does what qflow job submit --wait does.
func (s *site) sum(n int) {
	status, err := s.store.Request(s.Context(), "in", job.NewID(), xqueue.Message{Properties: xqueue.Props("n", strconv.Itoa(n))})
	s.must(err)
	s.must(s.store.Await(s.Context(), status.ID, func(job.Status) {}))
	result, err := s.store.Result(s.Context(), status.ID)
	if s.must(err); result.Properties.Get("sum") != strconv.Itoa(sumTo(n)) {
		s.Fatalf("the sum to %d: %v", n, result.Properties)
	}
}

// BenchmarkJob is one job of trivial tasks, from its submission to its result,
// beside a bare JetStream loop on such a server. Run it with -benchtime 1x.
func BenchmarkJob(b *testing.B) {
	for _, tasks := range []int{100_000, 1_000_000} {
		measure := func(b *testing.B, s *site, run func(int)) {
			for b.Loop() {
				run(tasks)
			}
			b.ReportMetric(float64(b.N*tasks)/b.Elapsed().Seconds(), "tasks/s")
			daemon := s.daemons[0]
			b.ReportMetric(float64(daemon.Memory("VmHWM")>>20), "daemon-peak-MiB")
			s.stop(daemon, syscall.SIGTERM)
			b.ReportMetric((daemon.ProcessState.UserTime() + daemon.ProcessState.SystemTime()).Seconds(), "daemon-cpu-s")
		}
		b.Run(fmt.Sprint(tasks, "/bare"), func(b *testing.B) {
			s := benchSite(b, "push")
			measure(b, s, s.bareLoop())
		})
		for _, way := range ways {
			b.Run(fmt.Sprint(tasks, "/", way), func(b *testing.B) {
				s := benchSite(b, way)
				measure(b, s, s.sum)
			})
		}
	}
}

// bareLoop returns a function that publishes messages to a work queue on file,
// pulls and acks them, with as many in flight as a job has.
func (s *site) bareLoop() func(messages int) {
	const inFlight = 1000
	publisher, err := jetstream.New(s.dial(), jetstream.WithPublishAsyncMaxPending(2*inFlight))
	s.must(err)
	stream, err := s.client.JS.CreateStream(s.Context(), jetstream.StreamConfig{Name: "bare", Retention: jetstream.WorkQueuePolicy})
	s.must(err)
	consumer, err := stream.CreateConsumer(s.Context(), jetstream.ConsumerConfig{Durable: "bare"})
	s.must(err)
	var unacked atomic.Int64
	window, done := make(chan struct{}, inFlight), make(chan struct{})
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		_ = m.Ack()
		if <-window; unacked.Add(-1) == 0 {
			done <- struct{}{}
		}
	})
	s.must(err)
	s.Cleanup(consuming.Stop)
	return func(messages int) {
		unacked.Store(int64(messages))
		for range messages {
			window <- struct{}{}
			if _, err := publisher.PublishAsync("bare", []byte(`{"Start":1000,"End":1001}`)); err != nil {
				s.Fatal(err)
			}
		}
		<-done
	}
}

// BenchmarkTenTasks is a job of ten tasks on an idle system, from its submission to its result.
func BenchmarkTenTasks(b *testing.B) {
	for _, way := range ways {
		b.Run(way, func(b *testing.B) {
			s := benchSite(b, way)
			var slowest time.Duration
			for b.Loop() {
				b.StopTimer()
				time.Sleep(100 * time.Millisecond) // to be idle
				b.StartTimer()
				began := time.Now()
				s.sum(10)
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
		})
	}
}

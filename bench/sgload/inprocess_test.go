//go:build linux

package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"qflow/flow"
	"qflow/node/natsio"
	"qflow/xqueue"
)

// These benchmarks run the workloads through the Go API, with no network. Their
// cpu-ns/op includes the collector's work on other cores, as sgload's figures do.

func startFlow(b *testing.B, f *flow.Flow) *flow.Engine {
	engine, err := f.Start(b.Context(), flow.RunOptions{NoReceivers: true})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = engine.Stop(b.Context()) })
	return engine
}

func parseNode(b *testing.B, outLinks string, rulesets ...string) *flow.Flow {
	text := fmt.Sprintf(`{"Name": "n", "LinkName": "in", "Capacity": 100000, "OutLink": ["done", "failure", "nohit" %s], "Ruleset": [%s]}`, outLinks, strings.Join(rulesets, ","))
	f, err := flow.Parse("node.json", []byte(text), flow.Options{})
	if err != nil {
		b.Fatal(err)
	}
	return f
}

func answering(reply flow.Message) flow.Handler {
	return func(context.Context, flow.Message) (flow.Message, error) { return reply, nil }
}

// startWorkload runs the daemon's own flow file, with functions in place of the shards.
func startWorkload(b *testing.B, w workload, attach func(*flow.Flow, string, flow.Handler)) (*flow.Engine, flow.Message) {
	f, err := flow.Load("qflow/"+strings.TrimSuffix(w.name, "-large")+".json", flow.Options{Classes: natsio.New(natsio.Options{}).Classes()})
	if err != nil {
		b.Fatal(err)
	}
	for k := range w.shards {
		reply := flow.Message{Properties: xqueue.Props("ReturnCode", "0", "SQLResult", strconv.Itoa(w.sum()/w.fanOut())), Body: w.replyBody(k)}
		if w.split {
			reply.Body = []byte(w.format.open + w.list(0, 1, blankStamp) + w.format.close)
		}
		attach(f, "shard"+strconv.Itoa(k), answering(reply))
	}
	return startFlow(b, f), flow.Message{Properties: xqueue.Props("type", "disk_io", "Device", "sda", "Count", "42", "Seq", "1"), Body: w.requestBody()}
}

func send(b *testing.B, engine *flow.Engine, m flow.Message, want xqueue.Outcome) {
	if result, err := engine.Send(context.Background(), m); err != nil || result.Outcome != want {
		b.Error(result.Outcome, result.Properties, err)
	}
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func loop(b *testing.B, op func()) {
	b.ReportAllocs()
	before := processCPU()
	for b.Loop() {
		op()
	}
	b.ReportMetric(float64(processCPU()-before)/float64(b.N), "cpu-ns/op")
}

func BenchmarkWorkload(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			engine, m := startWorkload(b, w, (*flow.Flow).AttachInline)
			loop(b, func() { send(b, engine, m, xqueue.Done) })
		})
	}
	b.Run("json-merge-on-goroutines", func(b *testing.B) {
		engine, m := startWorkload(b, workloads[0], (*flow.Flow).Attach)
		loop(b, func() { send(b, engine, m, xqueue.Done) })
	})
}

// Run it with -cpu 1,2. A program with next to no heap of its own is collected
// every few hundred requests; the other has as much as the daemon keeps.
func BenchmarkCores(b *testing.B) {
	for _, megabytes := range []int{0, 12} {
		b.Run(fmt.Sprintf("heap=%dMiB", megabytes), func(b *testing.B) {
			heap := make([]byte, megabytes<<20)
			engine, m := startWorkload(b, workloads[0], (*flow.Flow).AttachInline)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					send(b, engine, m, xqueue.Done)
				}
			})
			runtime.KeepAlive(heap)
		})
	}
}

// The message matches the last ruleset.
func BenchmarkRouting(b *testing.B) {
	for _, count := range []int{32, 500} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			var rulesets []string
			for i := range count {
				rulesets = append(rulesets, fmt.Sprintf(
					`{"Name": "r%d", "JMSPropertyGroup": [{"type": "^kind%[1]d$", "Device": "^sd", "Count": "^\\d+$"}], "PreferredOutLink": "done"}`, i))
			}
			engine := startFlow(b, parseNode(b, "", rulesets...))
			m := flow.Message{Properties: xqueue.Props("type", "kind"+strconv.Itoa(count-1), "Device", "sda", "Count", "42"), Body: []byte(plainBody)}
			loop(b, func() { send(b, engine, m, xqueue.Bypass) })
		})
	}
}

func reportPerItem(b *testing.B, items int) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*items), "ns/item")
}

func BenchmarkFanOut(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			var links string
			for i := range count {
				links += fmt.Sprintf(`, "l%d"`, i)
			}
			f := parseNode(b, links, `{"Name": "r", "BodyAggregation": {"Operation": "merge", "JSONPath": "Record"}}`)
			for i := range count {
				f.AttachInline("l"+strconv.Itoa(i), answering(flow.Message{Body: []byte(`{"Record":[{"n":1}]}`)}))
			}
			engine := startFlow(b, f)
			loop(b, func() { send(b, engine, flow.Message{}, xqueue.Done) })
			reportPerItem(b, count)
		})
	}
}

func BenchmarkSplit(b *testing.B) {
	for _, count := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			f := parseNode(b, `, "a"`, `{"Name": "r", "Split": {"Buckets": "##n##"}, "Aggregation": [{"FieldName": "sum", "Operation": "sum", "Of": "body.Bucket"}]}`)
			f.AttachInline("a", func(_ context.Context, m flow.Message) (flow.Message, error) { return m, nil })
			engine := startFlow(b, f)
			loop(b, func() { send(b, engine, flow.Message{Properties: xqueue.Props("n", strconv.Itoa(count))}, xqueue.Done) })
			reportPerItem(b, count)
		})
	}
}

// All the messages wait at once, on a link that never answers, and time out.
func BenchmarkSilentLink(b *testing.B) {
	for _, count := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			f := parseNode(b, `, {"Name": "a", "Capacity": 100}`, `{"Name": "r", "SelectedOutLink": ["a"], "TimeToLive": 2}`)
			f.Attach("a", func(ctx context.Context, m flow.Message) (flow.Message, error) {
				<-ctx.Done()
				return m, ctx.Err()
			})
			engine, before := startFlow(b, f), processCPU()
			for b.Loop() {
				ended := make(chan struct{}, count)
				for range count {
					go func() {
						send(b, engine, flow.Message{}, xqueue.Failure)
						ended <- struct{}{}
					}()
				}
				for range count {
					<-ended
				}
			}
			b.ReportMetric(float64(processCPU()-before)/float64(b.N*count), "cpu-ns/item")
		})
	}
}

// It gives the latency of small requests while 20 MB merges follow each other.
func BenchmarkBesideALargeMerge(b *testing.B) {
	small, large := workloads[0], workloads[1]
	large.records = 70_000
	f := parseNode(b, `, "small", "large"`,
		`{"Name": "large", "JMSPropertyGroup": {"large": "."}, "SelectedOutLink": ["large", "large", "large"], "BodyAggregation": {"Operation": "merge", "JSONPath": "Record"}}`,
		`{"Name": "small", "SelectedOutLink": ["small", "small", "small"], "BodyAggregation": {"Operation": "merge", "JSONPath": "Record"}}`)
	f.AttachInline("small", answering(flow.Message{Body: small.replyBody(0)}))
	f.AttachInline("large", answering(flow.Message{Body: large.replyBody(0)}))
	engine, stop, merges := startFlow(b, f), make(chan struct{}), make(chan int)
	go func() {
		for count := 0; ; count++ {
			select {
			case <-stop:
				merges <- count
				return
			default:
				send(b, engine, flow.Message{Properties: xqueue.Props("large", "yes")}, xqueue.Done)
			}
		}
	}()
	var latencies []time.Duration
	for ticks := time.Tick(time.Millisecond); b.Loop(); <-ticks {
		start := time.Now()
		send(b, engine, flow.Message{}, xqueue.Done)
		latencies = append(latencies, time.Since(start))
	}
	close(stop)
	slices.Sort(latencies)
	b.ReportMetric(float64(latencies[len(latencies)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(float64(b.Elapsed().Milliseconds())/float64(max(1, <-merges)), "ms/merge")
}

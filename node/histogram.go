package node

import (
	"sync/atomic"
	"time"
)

// LatencyBounds are the upper bounds of a [Histogram]'s buckets.
var LatencyBounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute,
}

// A Histogram counts latencies. Its last bucket has those above every bound.
type Histogram struct {
	Buckets [len(LatencyBounds) + 1]int64
	// Seconds is their sum, which would overflow a Duration within weeks.
	Seconds float64
}

func bucketOf(latency time.Duration) int {
	i := 0
	for i < len(LatencyBounds) && latency > LatencyBounds[i] {
		i++
	}
	return i
}

func (h *Histogram) add(latency time.Duration) {
	h.Buckets[bucketOf(latency)]++
	h.Seconds += float64(latency) * 1e-9
}

func (h *Histogram) merge(other *Histogram) {
	for i, count := range other.Buckets {
		h.Buckets[i] += count
	}
	h.Seconds += other.Seconds
}

// A sharedHistogram is for latencies that are known only outside the lock.
type sharedHistogram struct {
	buckets      [len(LatencyBounds) + 1]atomic.Int64
	microseconds atomic.Int64
}

func (h *sharedHistogram) add(latency time.Duration) {
	h.buckets[bucketOf(latency)].Add(1)
	h.microseconds.Add(latency.Microseconds())
}

func (h *sharedHistogram) load() Histogram {
	loaded := Histogram{Seconds: float64(h.microseconds.Load()) * 1e-6}
	for i := range h.buckets {
		loaded.Buckets[i] = h.buckets[i].Load()
	}
	return loaded
}

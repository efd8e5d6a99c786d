package endpointtest

import (
	"slices"
	"testing"
	"time"
)

// Race runs the two in turn, so that they suffer the same noise. It reports the
// ratio of their total times, and the median ratio, which a busy machine moves less.
func Race(b *testing.B, bare, ours func()) {
	var bareTime, ourTime time.Duration
	var ratios []float64
	for b.Loop() {
		start := time.Now()
		bare()
		middle := time.Now()
		ours()
		bareTook, oursTook := middle.Sub(start), time.Since(middle)
		bareTime, ourTime, ratios = bareTime+bareTook, ourTime+oursTook, append(ratios, float64(oursTook)/float64(bareTook))
	}
	slices.Sort(ratios)
	b.ReportMetric(float64(ourTime.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(bareTime.Nanoseconds())/float64(b.N), "bare-ns/op")
	b.ReportMetric(float64(ourTime)/float64(bareTime), "x-bare")
	b.ReportMetric(ratios[len(ratios)/2], "x-bare-median")
}

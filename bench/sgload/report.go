//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
)

// A reading is the counters at one edge of the measured window.
type reading struct {
	at                    time.Time
	answered              int
	engineCPU, harnessCPU time.Duration
}

type report struct {
	Workload   string  `json:"workload"`
	Seed       int     `json:"seed"`
	Inflight   int     `json:"inflight,omitempty"`
	Rate       float64 `json:"rate,omitempty"`
	Seconds    float64 `json:"seconds"`
	Requests   int     `json:"requests"`
	PerSecond  float64 `json:"requests_per_second"`
	P50        float64 `json:"p50_ms"`
	P99        float64 `json:"p99_ms"`
	EngineCPU  float64 `json:"engine_cpu_us_per_request"`
	HarnessCPU float64 `json:"harness_cpu_us_per_request"`
	PeakRSS    float64 `json:"engine_peak_rss_mib"`
	FullChecks int     `json:"full_checks"`
	Errors     int     `json:"errors"`
	FirstError string  `json:"first_error,omitempty"`
}

func (r *report) setWindow(first, last reading) {
	r.Seconds = last.at.Sub(first.at).Seconds()
	r.Requests = last.answered - first.answered
	if n := float64(r.Requests); n > 0 {
		r.PerSecond = n / r.Seconds
		r.EngineCPU = float64((last.engineCPU - first.engineCPU).Microseconds()) / n
		r.HarnessCPU = float64((last.harnessCPU - first.harnessCPU).Microseconds()) / n
	}
}

func (r *report) setLatency(all []time.Duration) {
	if len(all) == 0 {
		return
	}
	slices.Sort(all)
	r.P50 = float64(all[len(all)/2]) / float64(time.Millisecond)
	r.P99 = float64(all[len(all)*99/100]) / float64(time.Millisecond)
}

func (r *report) print(out io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(r)
	}
	_, err := fmt.Fprintf(out,
		"%s: %.0f req/s, p50 %.2f ms, p99 %.2f ms, engine %.1f CPU-µs/req, peak RSS %.0f MiB, harness %.1f CPU-µs/req, %d full checks, %d errors\n",
		r.Workload, r.PerSecond, r.P50, r.P99, r.EngineCPU, r.PeakRSS, r.HarnessCPU, r.FullChecks, r.Errors)
	return err
}

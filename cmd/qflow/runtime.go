package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"runtime/pprof"
	"time"
)

// heapFloor is memory that the collector counts as live, but that is never
// touched, and so never resident. The live heap is mostly tiny, and Go
// would collect it hundreds of times a second; it has no setting for a least heap.
var heapFloor []byte //nolint:unused // holding it is its use

// tuneRuntime leaves the collector alone if the operator has set it.
func tuneRuntime() {
	runtime.MemProfileRate = 0 // nothing reads the heap's profile
	if !collectorIsSet() {
		heapFloor = make([]byte, 12<<20)
	}
}

func collectorIsSet() bool { return os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" }

// boundGarbage has Go collect before the process passes maxBytes, rather than
// let the heap double. If what is live leaves no room for that, the limit
// follows it: a fixed one would have the collector run without a pause.
func boundGarbage(ctx context.Context, maxBytes int64) {
	if collectorIsSet() {
		return
	}
	// The program's own pages are not Go's to count, and its tables are not in the heap.
	const program, tables = 32 << 20, 16 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for current := int64(0); ; {
		metrics.Read(samples)
		live, stacks := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
		// Setting it stops the world, so small changes are left out.
		if limit := max(maxBytes-program, live+live/2+stacks+tables); limit > current+current/20 || limit < current-current/10 {
			current = limit
			debug.SetMemoryLimit(limit)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// startProfile does nothing without a path.
func startProfile(path string) (stop func() error, err error) {
	if path == "" {
		return func() error { return nil }, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("--cpu-profile: %w", err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}

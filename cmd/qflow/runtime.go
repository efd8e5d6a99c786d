package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
)

// heapFloor is memory that the collector counts as live, but that is never
// touched, and so never resident. The live heap is mostly tiny, and Go
// would collect it hundreds of times a second; it has no setting for a least heap.
var heapFloor []byte //nolint:unused // holding it is its use

// tuneRuntime leaves the collector alone if the operator has set it.
func tuneRuntime() {
	runtime.MemProfileRate = 0 // nothing reads the heap's profile
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		heapFloor = make([]byte, 12<<20)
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

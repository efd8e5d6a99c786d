package qflowtest

import (
	"os"
	"syscall"
)

// PeakMemory is the most bytes that a process had resident, or 0 where that is not known.
func PeakMemory(state *os.ProcessState) int64 {
	return int64(state.SysUsage().(*syscall.Rusage).Maxrss) << 10 //nolint:unconvert // it has 32 bits on some machines
}

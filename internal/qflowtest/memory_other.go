//go:build !linux

package qflowtest

import "os"

// PeakMemory is the most bytes that a process had resident, or 0 where that is not known.
func PeakMemory(*os.ProcessState) int64 { return 0 }

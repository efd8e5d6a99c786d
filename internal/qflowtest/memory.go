package qflowtest

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// Memory reads a field of the program's status, such as VmRSS, in bytes. It is
// 0 once the program has exited, and on a system without /proc.
func (p *Process) Memory(field string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	var kiB int
	_, _ = fmt.Sscan(rest, &kiB)
	return kiB << 10
}

// WaitForPeak waits for the program to exit, and returns the most bytes that it
// was seen to have resident. The system's own figure for a child that has
// exited will not do: that starts from the peak of its parent.
func (p *Process) WaitForPeak() (peak int) {
	for timeout := time.After(patience); ; {
		peak = max(peak, p.Memory("VmHWM"))
		select {
		case <-p.exited:
			return peak
		case <-timeout:
			return peak
		case <-time.After(2 * time.Millisecond):
		}
	}
}

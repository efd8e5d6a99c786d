//go:build unix && !linux

package program

import "syscall"

// dieWithParent does nothing: these systems have no such setting.
func dieWithParent(*syscall.SysProcAttr) {}

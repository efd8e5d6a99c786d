//go:build !unix

package dbtest

import "syscall"

// asNobody has no use where there is no root.
func asNobody() *syscall.SysProcAttr { return nil }

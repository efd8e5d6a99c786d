package program

import "syscall"

// dieWithParent has the program killed even if qflow is.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

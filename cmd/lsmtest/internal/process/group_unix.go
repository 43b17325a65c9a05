//go:build unix

package process

import (
	"os/exec"
	"syscall"
)

// isolate gives cmd a process group, which is asked to end when cmd is cancelled.
// It returns a function that kills what is left of the group.
func isolate(cmd *exec.Cmd) (kill func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // mostly nothing is left
	}
}

//go:build !unix

package process

import "os/exec"

// isolate does nothing where there are no process groups: only cmd itself is killed.
func isolate(*exec.Cmd) (kill func()) { return func() {} }

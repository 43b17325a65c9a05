//go:build unix

package vfs

import (
	"errors"
	"syscall"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
)

func TestFullDiskErrors(t *testing.T) {
	for errno, full := range map[syscall.Errno]bool{syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EIO: false} {
		if err := pathError("write", "f", errno); errors.Is(err, errs.ErrNoSpace) != full || !errors.Is(err, errno) {
			t.Errorf("%v: wrong kind", err)
		}
	}
}

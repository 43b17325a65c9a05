package vfs

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func syncData(f *os.File) error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

func writeBack(f *os.File, off, n int64, wait bool) error {
	flags := unix.SYNC_FILE_RANGE_WRITE
	if wait {
		flags |= unix.SYNC_FILE_RANGE_WAIT_AFTER
	}
	err := unix.SyncFileRange(int(f.Fd()), off, n, flags)
	for _, unavailable := range []error{errors.ErrUnsupported, unix.EINVAL, unix.EPERM, unix.ESPIPE, unix.EINTR} {
		if errors.Is(err, unavailable) {
			return nil
		}
	}
	return err
}

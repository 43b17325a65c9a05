//go:build !linux

package vfs

import "os"

// syncData is F_FULLFSYNC on macOS and FlushFileBuffers on Windows.
func syncData(f *os.File) error { return f.Sync() }

func writeBack(*os.File, int64, int64, bool) error { return nil }

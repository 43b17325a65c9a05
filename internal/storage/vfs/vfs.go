// Package vfs is the file system under the local store and the log: the
// operating system's, or for tests one in memory that can lose power. It knows
// paths and bytes, and leaves the order of writes and syncs to its callers.
package vfs

import "io"

// An FS is a tree of files. Errors match fs.ErrNotExist, fs.ErrExist and
// errs.ErrNoSpace where those are the cause. A file's bytes are durable after
// File.Sync, and its name after SyncDir of its directory.
type FS interface {
	Open(path string, mode Mode) (File, error)

	// Map returns a file's bytes, read-only and 8-byte aligned. The file must
	// not change while it is mapped, but may be removed.
	Map(path string) (data []byte, unmap func() error, err error)

	// Lock creates a file if it is absent and takes it exclusively, until
	// unlock or the end of the process. It returns errs.ErrLocked at once if
	// the file is taken.
	Lock(path string) (unlock func() error, err error)

	// Link gives a file a second name, which must be free.
	Link(from, to string) error

	// Rename moves a file within its directory, replacing what has that name.
	Rename(from, to string) error

	Remove(path string) error
	Mkdir(path string) error

	// RemoveDir removes a directory if it is empty.
	RemoveDir(path string) error

	// ReadDir returns a directory's entries, sorted by name.
	ReadDir(path string) ([]Entry, error)

	SyncDir(path string) error
}

// A Mode says how to open a file.
type Mode int

// The modes.
const (
	Read   Mode = iota
	Write       // an existing file, to read and write
	Create      // a new file, to read and write
)

// A File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error

	// Sync makes the file's bytes and size durable. After a failure the bytes
	// may still be readable and yet be skipped by every later Sync.
	Sync() error

	// WriteBack starts to write a range to the device, where the system allows,
	// and may wait until that is done. It makes nothing durable. An error that
	// it returns is one that Sync will not repeat.
	WriteBack(off, n int64, wait bool) error
}

// An Entry is a file or directory in a directory.
type Entry struct {
	Name string
	Size int64
	Dir  bool
}

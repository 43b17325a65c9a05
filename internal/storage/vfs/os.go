package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
)

// OS is the operating system's file system.
type OS struct{}

// Open implements FS.
func (OS) Open(path string, mode Mode) (File, error) {
	flag := os.O_RDONLY
	switch mode {
	case Write:
		flag = os.O_RDWR
	case Create:
		flag = os.O_RDWR | os.O_CREATE | os.O_EXCL
	}
	f, err := os.OpenFile(path, flag, 0o666)
	if err != nil {
		return nil, classify(err)
	}
	return osFile{f}, nil
}

// Map implements FS.
func (OS) Map(path string) ([]byte, func() error, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, classify(err)
	}
	defer f.Close()
	size, err := osFile{f}.Size()
	if err != nil {
		return nil, nil, err
	}
	if size == 0 {
		return []byte{}, func() error { return nil }, nil
	}
	data, unmap, err := mapFile(f, int(size))
	if err != nil {
		return nil, nil, pathError("map", path, err)
	}
	forget := parallel.Name(data, path)
	return data, sync.OnceValue(func() error {
		forget()
		return unmap()
	}), nil
}

// Lock implements FS.
func (OS) Lock(path string) (func() error, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, classify(err)
	}
	if err := lockFile(f); err != nil {
		f.Close()
		return nil, pathError("lock", path, err)
	}
	// Closing alone would leave the lock with a child that is between fork and exec.
	return sync.OnceValue(func() error { return errors.Join(unlockFile(f), f.Close()) }), nil
}

// Link implements FS.
func (OS) Link(from, to string) error { return classify(os.Link(from, to)) }

// Rename implements FS.
func (OS) Rename(from, to string) error { return classify(os.Rename(from, to)) }

// Remove implements FS.
func (OS) Remove(path string) error { return classify(os.Remove(path)) }

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return classify(os.Mkdir(path, 0o777)) }

// RemoveDir implements FS.
func (OS) RemoveDir(path string) error { return pathError("rmdir", path, syscall.Rmdir(path)) }

// ReadDir implements FS. It follows symbolic links.
func (OS) ReadDir(path string) ([]Entry, error) {
	found, err := os.ReadDir(path)
	if err != nil {
		return nil, classify(err)
	}
	entries := make([]Entry, 0, len(found))
	for _, e := range found {
		info, err := os.Stat(filepath.Join(path, e.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, classify(err)
		}
		entries = append(entries, Entry{Name: e.Name(), Size: info.Size(), Dir: info.IsDir()})
	}
	return entries, nil
}

// SyncDir implements FS.
func (OS) SyncDir(path string) error { return classify(syncDir(path)) }

type osFile struct{ f *os.File }

func (f osFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.f.ReadAt(p, off)
	return n, classify(err)
}

func (f osFile) WriteAt(p []byte, off int64) (int, error) {
	n, err := f.f.WriteAt(p, off)
	return n, classify(err)
}

func (f osFile) Size() (int64, error) {
	info, err := f.f.Stat()
	if err != nil {
		return 0, classify(err)
	}
	if info.IsDir() {
		return 0, pathError("open", f.f.Name(), syscall.EISDIR)
	}
	return info.Size(), nil
}

func (f osFile) Truncate(size int64) error { return classify(f.f.Truncate(size)) }
func (f osFile) Sync() error               { return classify(syncData(f.f)) }
func (f osFile) Close() error              { return classify(f.f.Close()) }

func (f osFile) WriteBack(off, n int64, wait bool) error {
	return pathError("write back", f.f.Name(), writeBack(f.f, off, n, wait))
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return classify(&fs.PathError{Op: op, Path: path, Err: err})
}

// OutOfDescriptors reports whether a file or folder could not be opened because too
// many are. Nothing was then done to it, and the same call may soon succeed.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// classify makes an error of the system match the kinds that FS promises.
func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case isFull(err):
		return errs.New(errs.ErrNoSpace, "%w", err)
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR):
		return errs.New(fs.ErrNotExist, "%w", err)
	}
	return err
}

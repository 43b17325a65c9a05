package fault

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/store"
)

const root = "db"

// A Disk is a local disk in memory. The real local store and log run on it, and
// each of their file operations passes through an Injector.
type Disk struct {
	*Injector
	mem   *vfs.Mem
	store *disk.Store
}

// NewDisk returns an empty disk. The seed drives every random choice.
func NewDisk(seed uint64) *Disk { return newDisk(vfs.NewMem(), seed) }

func newDisk(mem *vfs.Mem, seed uint64) *Disk {
	in := newInjector(seed)
	return &Disk{in, mem, disk.New(faultyFS{in, mem}, root)}
}

// Store returns the local store on the disk.
func (d *Disk) Store() store.Store { return d.store }

// CrashCopy returns a healthy disk with what a loss of power now might leave:
// all that was synced, and a seeded share of the other sectors, file sizes and
// directory entries. d goes on working, unless Crash is called.
func (d *Disk) CrashCopy(seed uint64) *Disk { return newDisk(d.mem.CrashCopy(seed), seed) }

// KillCopy returns a healthy disk as the next process would find it if this one
// were killed now: everything is there, but no more durable than it was.
func (d *Disk) KillCopy(seed uint64) *Disk { return newDisk(d.mem.Clone(), seed) }

// SetCapacity limits the total size of the files, beyond which writes give
// store.ErrNoSpace. Deleting frees space. A negative size lifts the limit.
// Copies start with none.
func (d *Disk) SetCapacity(size int64) { d.mem.SetCapacity(size) }

// Used returns the total size of the files.
func (d *Disk) Used() int64 { return d.mem.Used() }

// Handles returns the number of open files, mappings and locks.
func (d *Disk) Handles() int { return d.mem.Handles() }

type faultyFS struct {
	in  *Injector
	mem *vfs.Mem
}

func objectName(path string) string { return strings.TrimPrefix(filepath.ToSlash(path), root+"/") }

func (f faultyFS) do(kind Op, path string, apply func() error) error {
	return f.in.do(context.Background(), operation{
		kind: kind, name: objectName(path), apply: func() (int, error) { return 0, apply() },
	})
}

// acquire is do for an operation that takes a handle, which is given back if
// the reply is lost.
func (f faultyFS) acquire(kind Op, path string, apply func() (func() error, error)) (func() error, error) {
	var release func() error
	err := f.do(kind, path, func() (err error) {
		release, err = apply()
		return err
	})
	if err != nil && release != nil {
		_ = release()
		return nil, err
	}
	return release, err
}

func (f faultyFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	kind := Open
	if mode == vfs.Create {
		kind = CreateFile
	}
	var file vfs.File
	_, err := f.acquire(kind, path, func() (_ func() error, err error) {
		if file, err = f.mem.Open(path, mode); err != nil {
			return nil, err
		}
		return file.Close, nil
	})
	if err != nil {
		return nil, err
	}
	return faultyFile{file.(*vfs.MemFile), f.in, objectName(path)}, nil
}

func (f faultyFS) Map(path string) ([]byte, func() error, error) {
	var data []byte
	unmap, err := f.acquire(Map, path, func() (unmap func() error, err error) {
		data, unmap, err = f.mem.Map(path)
		return unmap, err
	})
	if err != nil {
		return nil, nil, err
	}
	return data, unmap, nil
}

func (f faultyFS) Lock(path string) (func() error, error) {
	return f.acquire(Lock, path, func() (func() error, error) { return f.mem.Lock(path) })
}

func (f faultyFS) ReadDir(path string) (entries []vfs.Entry, err error) {
	err = f.do(ReadDir, path, func() (err error) {
		entries, err = f.mem.ReadDir(path)
		return err
	})
	return entries, err
}

func (f faultyFS) Link(from, to string) error {
	return f.do(Link, to, func() error { return f.mem.Link(from, to) })
}

func (f faultyFS) Rename(from, to string) error {
	return f.do(Rename, to, func() error { return f.mem.Rename(from, to) })
}

func (f faultyFS) Remove(path string) error {
	return f.do(Remove, path, func() error { return f.mem.Remove(path) })
}

func (f faultyFS) RemoveDir(path string) error {
	return f.do(Remove, path, func() error { return f.mem.RemoveDir(path) })
}

func (f faultyFS) Mkdir(path string) error {
	return f.do(Mkdir, path, func() error { return f.mem.Mkdir(path) })
}

func (f faultyFS) SyncDir(path string) error {
	return f.do(SyncDir, path, func() error { return f.mem.SyncDir(path) })
}

// A faultyFile lets Size and Close through, even after a crash.
type faultyFile struct {
	*vfs.MemFile
	in   *Injector
	name string
}

func (f faultyFile) do(kind Op, apply func() (int, error), spoil func(Effect)) error {
	return f.in.do(context.Background(), operation{kind, f.name, apply, spoil})
}

func (f faultyFile) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.do(Read, func() (_ int, err error) {
		n, err = f.MemFile.ReadAt(p, off)
		return n, err
	}, nil)
	return n, err
}

func (f faultyFile) WriteAt(p []byte, off int64) (n int, err error) {
	err = f.do(Write, func() (_ int, err error) {
		n, err = f.MemFile.WriteAt(p, off)
		return n, err
	}, func(e Effect) {
		if e == ShortWrite && len(p) > 0 {
			f.in.random(func(rng *rand.Rand) { n = rng.IntN(len(p)) })
			n, _ = f.MemFile.WriteAt(p[:n], off)
		}
	})
	return n, err
}

func (f faultyFile) Truncate(size int64) error {
	return f.do(Truncate, func() (int, error) { return 0, f.MemFile.Truncate(size) }, nil)
}

func (f faultyFile) Sync() error {
	return f.do(Sync, func() (int, error) { return 0, f.MemFile.Sync() }, func(Effect) { f.FailSync() })
}

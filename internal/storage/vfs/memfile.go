package vfs

import (
	"io"
	"io/fs"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// sector is the unit that reaches the device whole or not at all.
const sector = 512

// content is a file as the page cache and as the device have it.
type content struct {
	data   []byte
	synced []byte
	dirty  []bool // for each sector of data
	kept   int    // the least size since the last sync
}

func resize[T any](s []T, n int) []T {
	if n <= len(s) {
		return s[:n]
	}
	return append(s, make([]T, n-len(s))...)
}

func (c *content) resize(size int) {
	c.data = resize(c.data, size)
	c.dirty = resize(c.dirty, (size+sector-1)/sector)
	c.kept = min(c.kept, size)
}

// copySector copies the i-th sector of data to its place in dst, as far as both reach.
func (c *content) copySector(dst []byte, i int) {
	if from := i * sector; from < len(dst) {
		copy(dst[from:], c.data[from:min(from+sector, len(c.data))])
	}
}

func (c *content) sync() {
	c.synced = resize(c.synced[:c.kept], len(c.data))
	for i, dirty := range c.dirty {
		if dirty {
			c.copySector(c.synced, i)
		}
	}
	clear(c.dirty)
	c.kept = len(c.data)
}

// A MemFile is an open file of a Mem.
type MemFile struct {
	fs       *Mem
	node     *node // nil once closed
	path     string
	writable bool
}

// with runs fn on the open file, under the file system's lock.
func (f *MemFile) with(op string, writes bool, fn func(*node) error) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	switch {
	case f.node == nil:
		return pathError(op, f.path, fs.ErrClosed)
	case writes && !f.writable:
		return pathError(op, f.path, fs.ErrPermission)
	}
	return fn(f.node)
}

// setSize resizes the file as far as there is space.
func (f *MemFile) setSize(op string, size int64) (err error) {
	old := int64(len(f.node.data))
	if room := f.fs.room(); size-old > room {
		size, err = old+room, pathError(op, f.path, errs.ErrNoSpace)
	}
	f.node.resize(int(size))
	return err
}

// ReadAt implements File.
func (f *MemFile) ReadAt(p []byte, off int64) (done int, err error) {
	err = f.with("read", false, func(n *node) error {
		if off < int64(len(n.data)) {
			done = copy(p, n.data[off:])
		}
		if done < len(p) {
			return io.EOF
		}
		return nil
	})
	return done, err
}

// WriteAt implements File. On a full disk it writes what fits.
func (f *MemFile) WriteAt(p []byte, off int64) (done int, err error) {
	err = f.with("write", true, func(n *node) (err error) {
		if end := off + int64(len(p)); len(p) > 0 && end > int64(len(n.data)) {
			err = f.setSize("write", end)
		}
		if len(p) > 0 && off < int64(len(n.data)) {
			done = copy(n.data[off:], p)
			for i := int(off) / sector; i*sector < int(off)+done; i++ {
				n.dirty[i] = true
			}
		}
		return err
	})
	return done, err
}

// Size implements File.
func (f *MemFile) Size() (size int64, err error) {
	err = f.with("stat", false, func(n *node) error { size = int64(len(n.data)); return nil })
	return size, err
}

// Truncate implements File.
func (f *MemFile) Truncate(size int64) error {
	return f.with("truncate", true, func(*node) error { return f.setSize("truncate", size) })
}

// Sync implements File.
func (f *MemFile) Sync() error {
	return f.with("sync", false, func(n *node) error { n.sync(); return nil })
}

// FailSync does what a failed fsync does on Linux: it marks the unwritten
// sectors clean. They stay readable, and are lost in a crash unless they are
// written again.
func (f *MemFile) FailSync() {
	_ = f.with("sync", false, func(n *node) error { clear(n.dirty); return nil })
}

// WriteBack implements File.
func (f *MemFile) WriteBack(int64, int64, bool) error { return nil }

// Close implements File.
func (f *MemFile) Close() error {
	return f.with("close", false, func(n *node) error {
		f.fs.drop(n)
		f.node = nil
		return nil
	})
}

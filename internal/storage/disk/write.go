package disk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/vfs"
)

// Large files are written in aligned chunks of a huge page. Linux then caches and
// maps them as huge pages where it can, which spares random reads their page walks.
const chunkSize = 2 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// ErrNotBegun marks a Create that surely stored nothing, for want of a descriptor.
// Its caller could not learn that by reading the object back, which takes one too.
var ErrNotBegun = errors.New("not begun")

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	if err := s.calls.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.calls.Release(1)
	temp, err := s.writeTemp(ctx, name, true, writeAll(data))
	if vfs.OutOfDescriptors(err) {
		return errs.New(ErrNotBegun, "%w", err)
	} else if err != nil {
		return err
	}
	err = s.fs.Link(temp, s.Path(name))
	_ = s.fs.Remove(temp) // what stays is debris
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The loser syncs too: it will build on an object whose maker may not have yet.
	if err := s.SyncDir(path.Dir(name)); err != nil {
		s.unsynced.Store(name, nil)
		return err
	}
	if err != nil {
		return errs.New(errs.ErrExist, "%s already exists", s.Path(name))
	}
	return nil
}

// Turn implements store.Disk.
func (s *Store) Turn(ctx context.Context) (done func(), err error) {
	if err := s.uploads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { s.uploads.Release(1) }, nil
}

// Upload implements store.Store.
func (s *Store) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := s.replace(ctx, name, true, write); err != nil {
		return err
	}
	return s.SyncDir(path.Dir(name))
}

// Put implements store.Store. A loss of power may leave the object garbled.
func (s *Store) Put(ctx context.Context, name string, data []byte) error {
	if err := s.calls.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.calls.Release(1)
	return s.replace(ctx, name, false, writeAll(data))
}

// Delete implements store.Store. It also removes the folders that it leaves empty.
func (s *Store) Delete(ctx context.Context, name string) error {
	if err := s.calls.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.calls.Release(1)
	if err := CheckCall(ctx, name); err != nil {
		return err
	}
	if err := unlessMissing(s.fs.Remove(s.Path(name))); err != nil {
		return err
	}
	dir := path.Dir(name)
	err := s.fs.SyncDir(s.Path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return s.SyncDir(dir) // another call pruned it
	}
	for err == nil && dir != "." && s.fs.RemoveDir(s.Path(dir)) == nil {
		dir = path.Dir(dir)
	}
	return err
}

func (s *Store) replace(ctx context.Context, name string, durable bool, write func(io.Writer) error) error {
	temp, err := s.writeTemp(ctx, name, durable, write)
	if err != nil {
		return err
	}
	if err = s.fs.Rename(temp, s.Path(name)); err != nil {
		_ = s.fs.Remove(temp)
	}
	return err
}

// writeTemp fills a temporary file beside name and returns its path.
func (s *Store) writeTemp(ctx context.Context, name string, durable bool, write func(io.Writer) error) (temp string, err error) {
	if err := CheckCall(ctx, name); err != nil {
		return "", err
	}
	name = tempName(name)
	f, err := s.CreateFile(name)
	if err != nil {
		return "", err
	}
	buf := buffers.Get().(*[]byte)
	w := &chunkWriter{ctx: ctx, file: f, buf: (*buf)[:0]}
	if err = write(w); err == nil {
		err = w.flush()
	}
	*buf = w.buf
	buffers.Put(buf)
	if err == nil && durable {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = s.fs.Remove(s.Path(name))
		return "", err
	}
	return s.Path(name), nil
}

func writeAll(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// A chunkWriter appends to a file a chunk at a time.
type chunkWriter struct {
	ctx  context.Context
	file vfs.File
	size int64 // of the file
	buf  []byte
	err  error
}

func (w *chunkWriter) Write(p []byte) (done int, err error) {
	for done < len(p) && w.err == nil {
		n := min(len(p)-done, chunkSize-len(w.buf))
		w.buf, done = append(w.buf, p[done:done+n]...), done+n
		if len(w.buf) == chunkSize {
			w.err = w.flush()
		}
	}
	return done, w.err
}

// flush writes the buffer. A sync of the log queues behind whatever the device has
// been given, so a full chunk goes to it at once, but only after the one before.
func (w *chunkWriter) flush() error {
	if err := cmp.Or(w.err, w.ctx.Err()); err != nil || len(w.buf) == 0 {
		return err
	}
	at := w.size
	n, err := w.file.WriteAt(w.buf, at)
	w.size, w.buf = at+int64(n), w.buf[:0]
	if err != nil || n < chunkSize {
		return err
	}
	if at > 0 {
		if err := w.file.WriteBack(at-chunkSize, chunkSize, true); err != nil {
			return err
		}
	}
	return w.file.WriteBack(at, chunkSize, false)
}

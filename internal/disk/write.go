package disk

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"

	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/vfs"
)

// A sync of the log queues behind whatever the device has been given. So large
// files go to it a chunk at a time, with at most maxPending bytes outstanding.
const (
	chunkSize  = 256 << 10
	maxPending = 4 * chunkSize
)

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, chunkSize) }}

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	temp, err := s.writeTemp(ctx, name, true, writeAll(data))
	if err != nil {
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

// Upload implements store.Store.
func (s *Store) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	err := s.replace(ctx, name, true, func(w io.Writer) error {
		buf := buffers.Get().(*bufio.Writer)
		defer func() { buf.Reset(nil); buffers.Put(buf) }()
		buf.Reset(w)
		if err := write(buf); err != nil {
			return err
		}
		return buf.Flush()
	})
	if err != nil {
		return err
	}
	return s.SyncDir(path.Dir(name))
}

// Put implements store.Store. A loss of power may leave the object garbled.
func (s *Store) Put(ctx context.Context, name string, data []byte) error {
	return s.replace(ctx, name, false, writeAll(data))
}

// Delete implements store.Store. It also removes the folders that it leaves empty.
func (s *Store) Delete(ctx context.Context, name string) error {
	if err := check(ctx, name); err != nil {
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
	if err := check(ctx, name); err != nil {
		return "", err
	}
	name = tempName(name)
	f, err := s.CreateFile(name)
	if err != nil {
		return "", err
	}
	err = write(&chunkWriter{ctx: ctx, file: f})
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

// A chunkWriter appends to a file, and writes back each full chunk.
type chunkWriter struct {
	ctx  context.Context
	file vfs.File
	size int64
}

func (w *chunkWriter) Write(p []byte) (done int, err error) {
	for done < len(p) {
		if err := w.ctx.Err(); err != nil {
			return done, err
		}
		room := int(chunkSize - w.size%chunkSize)
		n, err := w.file.WriteAt(p[done:min(done+room, len(p))], w.size)
		done += n
		w.size += int64(n)
		if err == nil && n == room {
			err = w.writeBack(w.size - chunkSize)
		}
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

func (w *chunkWriter) writeBack(off int64) error {
	if err := w.file.WriteBack(off, chunkSize, false); err != nil || off < maxPending {
		return err
	}
	return w.file.WriteBack(off-maxPending, chunkSize, true)
}

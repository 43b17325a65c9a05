// Package disk is the store of a local directory, and has the rules for the names in
// every store. It reaches files only through a vfs.FS, and never looks into them.
//
// An object is written as "<name>.tmp-<random>" and then given its name. List
// shows such files and Delete removes them, so that collection clears up after
// a crash.
package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/vfs"
)

// Object is the same type as store.Object, whose package imports this one.
type Object = struct {
	Name string
	Size int64
}

// maxOpen bounds a store's open files, whatever the number of callers: so many for the
// uploads that have a Turn, and as many for all other calls. Uploads are counted apart
// since they last long, and may make other calls meanwhile.
const maxOpen = 16

// A Store is a store.Disk.
type Store struct {
	fs       vfs.FS
	root     string
	anchored atomic.Bool // the root's own name is known to be durable
	unsynced sync.Map    // names that a Create gave and then failed to sync

	uploads, calls *semaphore.Weighted // of maxOpen each
}

// Files is the part of store.Disk that is no promise to users. Only a Store has it.
type Files interface {
	files() *Store
}

func (s *Store) files() *Store { return s }

// Of returns the Store within a store.Disk, for the log, which appends to its files.
func Of(d Files) *Store { return d.files() }

// New returns the store in dir, which is made by the first write.
func New(fs vfs.FS, dir string) *Store {
	return &Store{fs: fs, root: filepath.Clean(dir), uploads: semaphore.NewWeighted(maxOpen), calls: semaphore.NewWeighted(maxOpen)}
}

// FS returns the file system, for the log.
func (s *Store) FS() vfs.FS { return s.fs }

// Path returns where an object or folder lies in the file system.
func (s *Store) Path(name string) string { return filepath.Join(s.root, filepath.FromSlash(name)) }

// String returns the directory.
func (s *Store) String() string { return s.root }

// Lock takes the named file against other processes and other calls, or
// returns errs.ErrLocked. It needs no space if the file exists.
func (s *Store) Lock(name string) (unlock func() error, err error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	err = s.inFolder(name, func() (err error) {
		unlock, err = s.fs.Lock(s.Path(name))
		return err
	})
	return unlock, err
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, name string) ([]byte, error) {
	if err := s.calls.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.calls.Release(1)
	f, err := s.open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, readError(name, err)
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil {
		return nil, readError(name, err)
	}
	return data, nil
}

// ReadAt implements store.Store.
func (s *Store) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	if err := s.calls.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.calls.Release(1)
	if off < 0 {
		return errs.Invalid("read %s at the negative offset %d", name, off)
	}
	f, err := s.open(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.ReadAt(p, off)
	return readError(name, err)
}

// Map implements store.Mapper.
func (s *Store) Map(ctx context.Context, name string) ([]byte, func() error, error) {
	if err := s.calls.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer s.calls.Release(1)
	if err := CheckCall(ctx, name); err != nil {
		return nil, nil, err
	}
	data, unmap, err := s.fs.Map(s.Path(name))
	return data, unmap, readError(name, err)
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir string) ([]Object, error) {
	if err := s.calls.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.calls.Release(1)
	prefix, err := CheckDir(dir)
	if err != nil {
		return nil, err
	}
	return s.list(ctx, nil, prefix)
}

func (s *Store) list(ctx context.Context, objects []Object, prefix string) ([]Object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entries, err := s.fs.ReadDir(s.Path(prefix))
	if err != nil {
		return objects, unlessMissing(err)
	}
	for _, e := range entries {
		if !e.Dir {
			objects = append(objects, Object{Name: prefix + e.Name, Size: e.Size})
		} else if objects, err = s.list(ctx, objects, prefix+e.Name+"/"); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (s *Store) open(ctx context.Context, name string) (vfs.File, error) {
	if err := CheckCall(ctx, name); err != nil {
		return nil, err
	}
	// Reading an object back after a failed Create must prove that it is durable.
	if _, ok := s.unsynced.Load(name); ok {
		if err := s.SyncDir(path.Dir(name)); err != nil {
			return nil, err
		}
		s.unsynced.Delete(name)
	}
	f, err := s.fs.Open(s.Path(name), vfs.Read)
	return f, readError(name, err)
}

// CheckCall refuses a call whose context has ended, or whose name CheckName refuses.
func CheckCall(ctx context.Context, name string) error { return cmp.Or(ctx.Err(), CheckName(name)) }

func readError(name string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errs.New(errs.ErrNotFound, "%w", err)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("read %s: %w", name, io.ErrUnexpectedEOF)
	}
	return err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

const tempMark = ".tmp-"

// CheckName refuses what is not a clean, relative, slash-separated path. Every
// store applies it, so that a database can move between them.
func CheckName(name string) error {
	if name == "." || !fs.ValidPath(name) || strings.ContainsAny(name, "\\\x00") || !filepath.IsLocal(name) {
		return errs.Invalid("object name %q is not a clean path inside the store", name)
	}
	return nil
}

// CheckDir is CheckName for a folder, which may be empty or end in a slash. It
// returns the prefix of the names below it.
func CheckDir(dir string) (prefix string, err error) {
	if dir == "" {
		return "", nil
	}
	dir = strings.TrimSuffix(dir, "/")
	return dir + "/", CheckName(dir)
}

// FinalName returns the name that a temporary file was to get, and any other
// name unchanged.
func FinalName(name string) string {
	if i := strings.LastIndex(name, tempMark); i > 0 && !strings.Contains(name[i:], "/") {
		return name[:i]
	}
	return name
}

func tempName(final string) string { return fmt.Sprintf("%s%s%016x", final, tempMark, rand.Uint64()) }

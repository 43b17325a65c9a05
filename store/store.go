// Package store defines where a database keeps its objects, and implements
// that for a local directory and for memory. A store knows names and bytes, and
// nothing of what they mean.
package store

import (
	"context"
	"io"
	"path/filepath"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
)

// Errors that a Store returns, for use with errors.Is.
var (
	ErrNotFound = errs.ErrNotFound
	ErrExist    = errs.ErrExist
	ErrNoSpace  = errs.ErrNoSpace
)

// A Store holds named, immutable objects. Names are relative, slash-separated
// paths. An object appears whole or not at all, and every call sees the effect
// of the calls that returned before it. All methods are safe for concurrent use.
type Store interface {
	// Get returns a whole object, or ErrNotFound.
	Get(ctx context.Context, name string) ([]byte, error)

	// ReadAt fills p from the object's bytes at off. It returns ErrNotFound, or
	// io.ErrUnexpectedEOF if the object ends too soon.
	ReadAt(ctx context.Context, name string, p []byte, off int64) error

	// Create durably stores an object if the name is free, and otherwise
	// returns ErrExist. One call takes effect at most once: after an attempt
	// that may have landed it returns an error and does not try again. The
	// caller learns the outcome by reading the object back.
	Create(ctx context.Context, name string, data []byte) error

	// Upload durably stores what write produces, under a name that no other
	// content ever has. If write fails, nothing is stored.
	Upload(ctx context.Context, name string, write func(io.Writer) error) error

	// Put replaces an object. It need not be durable.
	Put(ctx context.Context, name string, data []byte) error

	// Delete durably removes an object. A missing object is no error.
	Delete(ctx context.Context, name string) error

	// List returns the objects at any depth below dir, in any order. The empty
	// dir is the whole store.
	List(ctx context.Context, dir string) ([]Object, error)
}

// An Object is an entry of a listing.
type Object = struct {
	Name string // as given to Get
	Size int64
}

// A Mapper is a Store whose objects can be read in place.
type Mapper interface {
	// Map returns an object's bytes, which must not be written to. They stay
	// valid until unmap is called, even if the object is deleted.
	Map(ctx context.Context, name string) (data []byte, unmap func() error, err error)
}

// A Disk is a Store in a folder of a file system. A database on one keeps its log in
// appendable files, and its writers apart by a lock. On any other Store it keeps an object
// for each group of writes, and fences earlier writers. The two logs have different formats,
// so a database must always be opened as the one or the other.
//
// To wrap a Disk and have it stay one, embed this interface, which has hidden methods. The wrapper then sees every
// object, though not the appends to the log. One that embeds Store makes it an object store.
type Disk interface {
	Store
	Mapper

	// Path returns where an object or a folder lies in the file system.
	Path(name string) string
	// Lock takes the named file against other processes and other calls, or returns an
	// error that matches freshet.ErrLocked.
	Lock(name string) (unlock func() error, err error)
	// SyncDir makes the names in a folder durable, and the folders that lead to it.
	SyncDir(dir string) error
	// Turn waits until few enough uploads hold a file open. It is for a caller that starts
	// very many, none of which waits for another. Upload cannot know that, and never waits.
	Turn(ctx context.Context) (done func(), err error)

	disk.Files // for the log
}

var _ Disk = (*disk.Store)(nil)

// NewLocal returns the store in a directory, which the first write creates. It is a
// [Disk], and several processes may share it. The file system must have hard links.
func NewLocal(dir string) Store {
	// The process may change its working directory later.
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return disk.New(vfs.OS{}, dir)
}

// Package store defines where a database keeps its objects, and implements
// that for a local directory and for memory. A store knows names and bytes, and
// nothing of what they mean.
package store

import (
	"context"
	"io"

	"github.com/freshet-db/freshet/internal/base/errs"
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

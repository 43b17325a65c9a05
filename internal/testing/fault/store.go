package fault

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"

	"github.com/freshet-db/freshet/store"
)

// A Store is an object store: it wraps another, shuffles its listings, and
// passes each request through an Injector. It is not a store.Mapper. Give each
// simulated process its own Store over one shared store.
type Store struct {
	*Injector
	inner store.Store
}

// NewStore wraps a store. The seed drives every random choice.
func NewStore(inner store.Store, seed uint64) *Store { return &Store{newInjector(seed), inner} }

// CrashCopy returns a healthy Store in memory with the same objects. Call it
// after Crash, or while nothing writes.
func (s *Store) CrashCopy(ctx context.Context, seed uint64) (*Store, error) {
	objects, err := s.inner.List(ctx, "")
	if err != nil {
		return nil, err
	}
	clone := store.NewMemory()
	for _, o := range objects {
		data, err := s.inner.Get(ctx, o.Name)
		if err == nil {
			err = clone.Put(ctx, o.Name, data)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return NewStore(clone, seed), nil
}

func (s *Store) request(ctx context.Context, kind Op, name string, apply func() (int, error)) error {
	return s.do(ctx, operation{kind: kind, name: name, apply: apply})
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, name string) ([]byte, error) {
	var data []byte
	err := s.request(ctx, Get, name, func() (_ int, err error) {
		data, err = s.inner.Get(ctx, name)
		return len(data), err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// ReadAt implements store.Store.
func (s *Store) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	return s.request(ctx, ReadAt, name, func() (int, error) { return len(p), s.inner.ReadAt(ctx, name, p, off) })
}

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	return s.request(ctx, Create, name, func() (int, error) { return len(data), s.inner.Create(ctx, name, data) })
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, name string, data []byte) error {
	return s.request(ctx, Put, name, func() (int, error) { return len(data), s.inner.Put(ctx, name, data) })
}

// Upload implements store.Store. It counts as one request, whatever its size.
func (s *Store) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	return s.request(ctx, Upload, name, func() (int, error) {
		var written counter
		err := s.inner.Upload(ctx, name, func(w io.Writer) error { return write(io.MultiWriter(w, &written)) })
		return int(written), err
	})
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.request(ctx, Delete, name, func() (int, error) { return 0, s.inner.Delete(ctx, name) })
}

// List implements store.Store. It counts as one request, whatever its length.
func (s *Store) List(ctx context.Context, dir string) ([]store.Object, error) {
	var objects []store.Object
	err := s.request(ctx, List, dir, func() (_ int, err error) {
		objects, err = s.inner.List(ctx, dir)
		return 0, err
	})
	if err != nil {
		return nil, err
	}
	s.random(func(rng *rand.Rand) {
		rng.Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
	})
	return objects, nil
}

// A counter counts the bytes that are written to it.
type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// Package pqfile reads Parquet files from a store: in order through arrow-go,
// and by row number through a page reader of its own, which finds a value in a
// page without decoding the others. Either way, a page that has a checksum is
// compared with it first. ReadFooter and Group do that for other readers too.
//
// Columns have the types that Parquet declares. A stored Arrow schema is
// ignored, so that files of different writers agree.
//
// The package knows one file at a time. Tables, logs and deleted rows are the caller's.
package pqfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/store"
)

// A File is an open Parquet file. It is safe for concurrent use.
type File struct {
	// Fields describes the top-level columns.
	Fields []arrow.Field
	// Bounds holds the first row of each row group, then the number of rows.
	Bounds []int64

	store  store.Store
	object store.Object
	cache  *Cache
	mapped []byte
	unmap  func() error

	meta    *metadata.FileMetaData
	columns []pqarrow.SchemaField
	chunks  []atomic.Pointer[chunk] // by row group, then field
}

// Open reads the footer of a file. Files that share a cache share its bounds.
func Open(ctx context.Context, st store.Store, object store.Object, cache *Cache) (*File, error) {
	f := &File{store: st, object: object, cache: cache}
	if m, ok := st.(store.Mapper); ok && cache.mappings.Load() < maxMappings {
		var err error
		if f.mapped, f.unmap, err = m.Map(ctx, object.Name); err != nil {
			return nil, fmt.Errorf("reading %q: %w", object.Name, err)
		}
		cache.mappings.Add(1)
		if int64(len(f.mapped)) != object.Size {
			err := errs.New(errs.ErrConflict, "%q has %d bytes, but was listed with %d", object.Name, len(f.mapped), object.Size)
			return nil, errors.Join(err, f.Close())
		}
	}
	if err := f.guard(func() error { return f.readFooter(ctx) }); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *File) readFooter(ctx context.Context) (err error) {
	if f.meta, err = ReadFooter(f.section(ctx)); err != nil {
		return err
	}
	f.meta.FileMetaData.KeyValueMetadata = nil
	manifest, err := pqarrow.NewSchemaManifest(f.meta.Schema, nil, nil)
	if err != nil {
		return err
	}
	f.columns = manifest.Fields
	for _, c := range f.columns {
		f.Fields = append(f.Fields, plainField(*c.Field))
	}
	f.Bounds = []int64{0}
	for _, group := range f.meta.RowGroups {
		f.Bounds = append(f.Bounds, f.Rows()+group.NumRows)
	}
	f.chunks = make([]atomic.Pointer[chunk], f.Groups()*len(f.Fields))
	return nil
}

// Rows returns the number of rows.
func (f *File) Rows() int64 { return f.Bounds[len(f.Bounds)-1] }

// Groups returns the number of row groups.
func (f *File) Groups() int { return len(f.Bounds) - 1 }

// Close releases the file. Arrays read from it stay valid.
func (f *File) Close() error {
	for i := range f.chunks {
		if c := f.chunks[i].Swap(nil); c != nil {
			f.cache.forget(c)
		}
	}
	if f.unmap == nil {
		return nil
	}
	f.cache.mappings.Add(-1)
	return f.unmap()
}

// A storeError is a failure to get at bytes, as opposed to a fault in them.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// guard runs a decoder and names the file in its error. Decoders meet damage by
// going out of bounds, and a mapped file that its owner truncates faults: both
// become errors here.
func (f *File) guard(decode func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		switch {
		case err == nil:
		case errors.As(err, new(storeError)), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
			err = fmt.Errorf("reading %q: %w", f.object.Name, err)
		default:
			err = errs.New(errs.ErrCorrupt, "%q cannot be read as Parquet: %w", f.object.Name, err)
		}
	}()
	return decode()
}

// bytes returns a part of the file, which must not outlive it or be changed.
func (f *File) bytes(ctx context.Context, from, to int64) ([]byte, error) {
	if from < 0 || from > to || to > f.object.Size {
		return nil, fmt.Errorf("bytes %d to %d lie outside the file", from, to)
	}
	if f.unmap != nil {
		return f.mapped[from:to:to], nil
	}
	p := make([]byte, to-from)
	_, err := readerAt{ctx, f}.ReadAt(p, from)
	return p, err
}

func (f *File) section(ctx context.Context) *io.SectionReader {
	return io.NewSectionReader(readerAt{ctx, f}, 0, f.object.Size)
}

type readerAt struct {
	ctx context.Context
	*File
}

func (r readerAt) ReadAt(p []byte, off int64) (int, error) {
	if r.unmap != nil {
		return copy(p, r.mapped[off:]), nil
	}
	if err := r.store.ReadAt(r.ctx, r.object.Name, p, off); err != nil {
		return 0, storeError{err}
	}
	return len(p), nil
}

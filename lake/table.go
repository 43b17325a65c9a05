// Package lake reads Parquet files and Delta tables where they lie, and
// searches their vectors through an index that copies none of their rows.
// [Publish] goes the other way, and mirrors a Freshet table to a Delta table.
//
// A [Table] is a Parquet file, a folder of them, or a Delta table. It offers
// scans and row fetches. An [Index] over one of its columns adds single searches
// and a bulk nearest-neighbour join. Every call reads the table as it is when
// the call starts, so neither handle goes stale.
//
// Beside the table's own columns, a call may ask for _file and _row, which make
// up a [RowID]. Errors match those of package freshet. Batches live on the Go
// heap, and stay valid after the reader moves on or the table is closed.
package lake

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// An Origin says where a table is.
type Origin struct {
	// Location is the URL or absolute path of the store's root. It is needed to
	// follow absolute paths in a Delta log, and an index records it. A local
	// store supplies its own.
	Location string
	// File, if set, names the one Parquet file in the store that is the table.
	File string
}

// A Table is a handle on a Parquet file, a folder of them, or a Delta table. It
// never writes, and is safe for concurrent use.
type Table struct {
	store  store.Store
	origin Origin
	cache  pqfile.Cache
	latest atomic.Pointer[snapshot] // with a use of its own; nil once closed
}

// Open opens the table at a local path.
func Open(ctx context.Context, path string) (*Table, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errs.New(errs.ErrNotFound, "%q does not exist", path)
	case err != nil:
		return nil, err
	case info.IsDir():
		return OpenStore(ctx, store.NewLocal(path), Origin{})
	}
	return OpenStore(ctx, store.NewLocal(filepath.Dir(path)), Origin{File: filepath.Base(path)})
}

// OpenStore opens the table at the root of a store: a Delta table if there is a
// log, and otherwise all files named *.parquet, at any depth.
func OpenStore(ctx context.Context, st store.Store, origin Origin) (*Table, error) {
	if st == nil {
		return nil, errs.Invalid("the store is nil")
	}
	if local, ok := st.(store.Disk); ok && origin.Location == "" {
		origin.Location = local.Path("")
	}
	t := &Table{store: st, origin: origin}
	s, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	t.latest.Store(s)
	return t, nil
}

// Close releases the table's files once the calls under way have ended. Later
// calls, those of its indexes too, return ErrClosed.
func (t *Table) Close() error { return t.latest.Swap(nil).close() }

// Schema returns the table's columns.
func (t *Table) Schema(ctx context.Context) (*arrow.Schema, error) {
	s, err := t.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer s.release()
	return arrow.NewSchema(s.fields[:s.stored], nil), nil
}

func (t *Table) log() delta.Table { return delta.Table{Store: t.store, Location: t.origin.Location} }

// snapshot returns the table as it is now, for the caller to release.
func (t *Table) snapshot(ctx context.Context) (*snapshot, error) {
	old := t.latest.Load()
	for old != nil && !old.Acquire() { // it has just been replaced
		old = t.latest.Load()
	}
	if old == nil {
		return nil, errs.New(errs.ErrClosed, "the table is closed")
	}
	current, err := old.isLatest(ctx)
	if err == nil && current {
		return old, nil
	}
	old.release()
	if err != nil {
		return nil, err
	}
	s, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	// A rival may set its snapshot first. If that is older, the next call finds out.
	s.Acquire()
	if t.latest.CompareAndSwap(old, s) {
		old.release()
	} else {
		s.release()
	}
	return s, nil
}

func (t *Table) load(ctx context.Context) (*snapshot, error) {
	if t.origin.File == "" {
		log, err := t.log().Load(ctx)
		if err != nil {
			return nil, err
		}
		if log != nil {
			return t.loadDelta(log)
		}
	}
	return t.loadParquet(ctx)
}

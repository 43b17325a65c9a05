package index

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/index/extsort"
	"github.com/freshet-db/freshet/internal/index/ordindex"
	"github.com/freshet-db/freshet/internal/index/textindex"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

// Store finishes the index over the whole of src, which has rows, and writes it to the pool's
// store. Name gives names for that and for temporary files. It returns the entry for a manifest.
// The codebook of that may have been superseded meanwhile, but a layout that has it is in use,
// so it is held.
func (x *Index) Store(ctx context.Context, src scan.Source, col, workers int, pool *blob.Pool, name func() string) (entry manifest.Index, err error) {
	defer x.claim.Release() // x is about to leave its layout, or else be counted there
	rows := rowsOf(src)
	switch covered := x.Covered(rows); {
	case x.Spec.Kind == schema.Vector:
		err = x.Extend(ctx, src, col, rows, workers)
	case x.Spec.Kind == schema.Text && covered > 0,
		x.Spec.Kind == schema.Ordered && covered > rows/4*3: // sorting afresh beats more inserts
		err = x.Grow(ctx, pool, src, col, rows)
	}
	if err != nil {
		return entry, err
	}
	if x.Partitioned {
		entry.Codebook = new(x.Codebook.object.File)
	}
	if x.Spec.Kind == schema.Vector || x.Covered(rows) == rows {
		entry.File, err = blob.UploadFrom(ctx, pool.Store, name(), x.builder())
	} else {
		entry.File, err = sorter{x.Spec, x.dt, feed{pool, src, col, x.value, new(budget.Claim)}, name}.store(ctx)
	}
	return entry, err
}

func rowsOf(src scan.Source) int { return src.Bounds()[len(src.Bounds())-1] }

// A sorter stores a text or ordered index of a source of any size, within the budget. It indexes
// a batch of rows at a time, and unless the first takes them all, merges the batches through
// temporary files. The stored bytes are the same either way.
type sorter struct {
	spec schema.Index
	dt   arrow.DataType
	feed
	name func() string
}

// A batch is an index of consecutive rows, which no reader sees.
type batch interface {
	adder
	Run(first int) extsort.Run
}

// memory returns what a batch may always take, and what it may while the budget has room.
// The indexer and the compactor each have one at a time.
func (s sorter) memory() (least, most int64) {
	most = min(s.pool.Budget.IndexLimit()/2, sizes.Of(s.pool).SortBytes)
	return most / 2, most
}

func (s sorter) store(ctx context.Context) (blob.File, error) {
	defer s.claim.Release()
	b, err := s.batch(ctx, 0)
	if err != nil {
		return blob.File{}, err
	}
	if b.Covered() == rowsOf(s.src) {
		return blob.UploadFrom(ctx, s.pool.Store, s.name(), b)
	}
	sorted, err := s.sort(ctx, b)
	if err != nil {
		return blob.File{}, err
	}
	defer sorted.Remove(ctx)
	return blob.Upload(ctx, s.pool.Store, s.name(), func(w *blob.Writer) (err error) {
		if s.spec.Kind == schema.Text {
			_, err = textindex.WriteSorted(w, s.spec.Language, sizes.Of(s.pool), sorted.Records(ctx))
		} else {
			_, err = ordindex.WriteSorted(w, rowsOf(s.src), sorted.Records(ctx))
		}
		return cmp.Or(sorted.Err(), err)
	})
}

// sort merges the first batch with those of all the other rows.
func (s sorter) sort(ctx context.Context, b batch) (*extsort.File, error) {
	least, _ := s.memory()
	return extsort.Space{Pool: s.pool, Name: s.name, Memory: least}.Sort(ctx, func(add func(extsort.Run) error) (err error) {
		for from := 0; from < rowsOf(s.src) && err == nil; b = nil {
			if b == nil {
				b, err = s.batch(ctx, from)
			}
			if err == nil {
				err = add(b.Run(from))
			}
			from += b.Covered()
		}
		s.claim.Release()
		s.claim.Add(s.pool.Budget, least) // for the merges
		return err
	})
}

// batch indexes the rows from a position onward that there is memory for: at least one.
// The batch before it must be done with.
func (s sorter) batch(ctx context.Context, from int) (b batch, _ error) {
	s.claim.Release()
	if s.spec.Kind == schema.Text {
		b = textindex.NewBuilder(s.spec.Language, sizes.Of(s.pool))
	} else {
		bulk := ordindex.NewBulk(s.dt)
		bulk.Carrier, b = s.pool.Carrier, bulk
	}
	least, most := s.memory()
	return b, s.add(ctx, b, from, rowsOf(s.src), func() bool {
		return b.Size() > most || b.Size() > least && s.pool.Budget.Indexes.Load() >= s.pool.Budget.IndexLimit()
	})
}

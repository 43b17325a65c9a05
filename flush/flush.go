// Package flush writes generations: from a memtable, or by merging others.
//
// A flush writes rows in forward order, replaced ones included. So a position means the
// same row in the memtable and in the generation, and an index begun on the one carries
// on over the other. A merge copies the live rows alone, and keeps their row ids.
//
// The package only makes files, under names that are not in use. Choosing what to merge,
// recording which files make up a table, and deleting the old ones are the caller's.
package flush

import (
	"context"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// Write is [Memtable] for a caller that will open the generation by its name.
func Write(ctx context.Context, st store.Store, name string, view *memtable.View) error {
	_, err := Memtable(ctx, st, name, view)
	return err
}

// Memtable stores a view of a memtable as a generation. The rows that the memtable
// replaced itself go into the generation's own deletion vector.
func Memtable(ctx context.Context, st store.Store, name string, view *memtable.View) (generation.Info, error) {
	return write(ctx, st, name, view, 0, 0)
}

// WriteAt is Memtable with the ids of the rows and the deletes moved up.
//
// Deprecated: Give the ids to [memtable.Start].
func WriteAt(ctx context.Context, st store.Store, name string, view *memtable.View, firstRow, firstDelete uint64) (generation.Info, error) {
	return write(ctx, st, name, view, firstRow, firstDelete)
}

func write(ctx context.Context, st store.Store, name string, view *memtable.View, rowShift, deleteShift uint64) (generation.Info, error) {
	table := view.Table()
	span := table.Span(view.Writes())
	return genfile.Write(ctx, st, name, table.Definition(), func(w *genfile.Writer) (err error) {
		w.Range = rowid.Range{First: span.FirstID + rowShift, End: span.EndID + rowShift}
		w.IDs = rowid.Dense(w.Range.First, span.Rows)
		if w.Live, err = view.Live(ctx); err != nil {
			return err
		}
		for block := range len(view.Bounds()) - 1 {
			cols, err := column.ReadBlock(ctx, view, block, definition.Table(table.Definition()).All)
			if err != nil {
				return err
			}
			if err := w.WriteBlock(cols); err != nil {
				return err
			}
		}
		// The newest write of each key makes the generation's block-list.
		w.ExpectKeys(span.Writes)
		for key := range view.Keys() {
			if !key.Ref.IsDelete() {
				w.AddKey(key.Key, key.Hash, key.Ref)
				continue
			}
			d, err := table.DeleteAt(ctx, key.Ref)
			if err != nil {
				return err
			}
			d.ID += deleteShift
			if err := w.WriteDelete(d); err != nil {
				return err
			}
		}
		return nil
	})
}

// Deletions stores the live masks of some generations in one object, and returns what
// [generation.Options] takes for each. Where a mask is nil, so is the result, and if
// all are, nothing is stored.
//
// A flush that stores the masks which its writes have changed lets the next stack count
// its generation as resolved. See [scan.StackOptions].
func Deletions(ctx context.Context, st store.Store, name string, masks []*scan.Mask) ([]*generation.Deletions, error) {
	return genfile.WriteVectors(ctx, st, name, masks, (*scan.Mask).Dead)
}

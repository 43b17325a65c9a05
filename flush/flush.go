// Package flush turns the rows of a memtable into a generation.
//
// Rows are written in forward order, replaced ones included, so a position
// means the same row in the memtable and in the generation, and an index begun
// on the one carries on over the other. The replaced and deleted positions go
// into the generation's own deletion vector.
package flush

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/writelog"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/store"
)

// Write stores a view of a memtable in st, under a name that is not in use.
func Write(ctx context.Context, st store.Store, name string, view *memtable.View) error {
	_, err := WriteAt(ctx, st, name, view, 0, 0)
	return err
}

// WriteAt is Write for the engine, which numbers a table's rows and deletes.
func WriteAt(ctx context.Context, st store.Store, name string, view *memtable.View, firstRow, firstDelete uint64) (genfile.Info, error) {
	log := writelog.Of(view)
	return genfile.Write(ctx, st, name, log.Def, log.Hasher, log.Sizes, func(w *genfile.Writer) (err error) {
		if err := writeRows(ctx, w, view); err != nil {
			return err
		}
		if w.Live, err = view.Live(ctx); err != nil {
			return err
		}
		rows := w.Live.Len()
		w.IDs = rowid.Dense(firstRow, rows)
		w.Range = rowid.Range{First: firstRow, End: firstRow + uint64(rows)}
		return writeKeys(w, log, firstDelete)
	})
}

func writeRows(ctx context.Context, w *genfile.Writer, view *memtable.View) error {
	cols := make([]arrow.Array, view.Schema().NumFields())
	for block := range len(view.Bounds()) - 1 {
		err := ctx.Err()
		for col := 0; col < len(cols) && err == nil; col++ {
			cols[col], err = view.Column(ctx, block, col)
		}
		if err != nil {
			return err
		}
		if err := w.WriteBlock(cols); err != nil {
			return err
		}
	}
	return nil
}

// writeKeys writes the newest write of each key, which makes the generation's
// block-list.
func writeKeys(w *genfile.Writer, log *writelog.Log, firstDelete uint64) error {
	superseded := make([]bool, len(log.Refs))
	for _, earlier := range log.Earlier {
		if earlier >= 0 {
			superseded[earlier] = true
		}
	}
	w.ExpectKeys(len(log.Refs))
	for write, ref := range log.Refs {
		switch {
		case superseded[write]:
		case ref.IsDelete():
			d := log.Deleted(ref)
			d.ID += firstDelete
			if err := w.WriteDelete(d); err != nil {
				return err
			}
		default:
			w.AddKey(log.Keys.Key(write), log.Keys.Hash(write), ref)
		}
	}
	return nil
}

package read

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/scan"
)

// RowsFrom gives emit, in batches, columns of the live rows from an id onward.
func RowsFrom(ctx context.Context, v snapshot.View, id uint64, cols []int, emit func([]arrow.Array) error) error {
	first := 0
	for first < v.Live.Layers() && v.Live.Span(first).EndID <= id {
		first++
	}
	return rowsWhere(ctx, v, first, cols, emit, func(ids *scan.RowIDs, live *scan.Mask) (*scan.Mask, error) {
		pos, _ := ids.Position(id)
		return live.From(min(int(pos), live.Len())), nil
	})
}

// RowsGone gives emit, in batches, columns of the live rows that a later view of the
// same table no longer has.
func RowsGone(ctx context.Context, v, later snapshot.View, cols []int, emit func([]arrow.Array) error) error {
	return rowsWhere(ctx, v, 0, cols, emit, func(ids *scan.RowIDs, live *scan.Mask) (*scan.Mask, error) {
		var stay []uint32
		for positions := range slices.Chunk(live.AppendLive(nil, 0, live.Len()), v.Env.Sizes.BlockRows) {
			sought := make([]uint64, len(positions))
			for i, pos := range positions {
				sought[i] = ids.ID(pos)
			}
			entries, err := later.Live.FindIDs(ctx, sought)
			if err != nil {
				return nil, err
			}
			for i, e := range entries {
				if e.Found {
					stay = append(stay, positions[i])
				}
			}
		}
		return live.Derive(live.Len(), stay), nil
	})
}

// A narrowing picks some of a source's live rows.
type narrowing func(ids *scan.RowIDs, live *scan.Mask) (*scan.Mask, error)

// A narrowed source shows only the rows that a narrowing has picked.
type narrowed struct {
	*snapshot.Source
	mask *scan.Mask
}

func (n narrowed) Live(context.Context) (*scan.Mask, error) { return n.mask, nil }

// rowsWhere scans the sources from first onward, each narrowed.
func rowsWhere(ctx context.Context, v snapshot.View, first int, cols []int, emit func([]arrow.Array) error, pick narrowing) error {
	var sources []scan.Source
	for i := first; i < v.Live.Layers(); i++ {
		src, err := v.Source(ctx, i)
		if err != nil {
			return err
		}
		ids, err := v.Live.RowIDs(ctx, i)
		if err != nil {
			return err
		}
		live, err := src.Live(ctx)
		if err != nil {
			return err
		}
		if live, err = pick(ids, live); err != nil {
			return err
		}
		sources = append(sources, narrowed{src, live})
	}
	r := scan.New(ctx, v.Schema, sources, scan.Options{Columns: cols, Workers: 1})
	defer r.Release()
	for r.Next() {
		if err := emit(r.RecordBatch().Columns()); err != nil {
			return err
		}
	}
	return r.Err()
}

package read

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// RowsFrom gives emit, in batches, columns of the live rows from an id onward.
func RowsFrom(ctx context.Context, v snapshot.View, id uint64, cols []int, emit func([]arrow.Array) error) error {
	first := 0
	for first < v.Live.Layers() && v.Live.Span(first).EndID <= id {
		first++
	}
	return rowsWhere(ctx, v, first, cols, emit, func(_ int, ids *scan.RowIDs, live *scan.Mask) (*scan.Mask, error) {
		return fromID(live, ids, id), nil
	})
}

// RowsExpired gives emit, in batches, columns of the rows that a view leaves out because they have expired.
func RowsExpired(ctx context.Context, v snapshot.View, cols []int, emit func([]arrow.Array) error) error {
	return rowsWhere(ctx, v.At(v.Mark), 0, cols, emit, func(source int, _ *scan.RowIDs, newest *scan.Mask) (*scan.Mask, error) {
		live, err := v.Live.Mask(ctx, source)
		if err != nil {
			return nil, err
		}
		return newest.AndNot(live), nil
	})
}

// fromID returns a source's mask without the rows below an id.
func fromID(live *scan.Mask, ids *scan.RowIDs, id uint64) *scan.Mask {
	pos, _ := ids.Position(id)
	return live.From(min(int(pos), live.Len()))
}

// RowsGone gives emit, in batches, columns of the live rows that a later view of the
// same table no longer has.
func RowsGone(ctx context.Context, v, later snapshot.View, cols []int, emit func([]arrow.Array) error) error {
	return rowsWhere(ctx, v, 0, cols, emit, func(_ int, ids *scan.RowIDs, live *scan.Mask) (*scan.Mask, error) {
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

// KeysSince gives emit the keys that have been written since a mark, at most n at a time.
func KeysSince(ctx context.Context, v snapshot.View, since manifest.Mark, n int, emit func(*pkhash.Keys) error) error {
	var batch pkhash.Keys
	add := func(key []byte, hash uint32) error {
		if batch.Add(key, hash); batch.Len() < n {
			return nil
		}
		full := batch
		batch = pkhash.Keys{}
		return emit(&full)
	}
	for deletes, err := range v.Live.Deletes(ctx, 0, v.Live.Layers(), since.Deletes) {
		for i := 0; i < len(deletes) && err == nil; i++ {
			err = add(deletes[i].Key, v.Hasher.Sum(deletes[i].Key))
		}
		if err != nil {
			return err
		}
	}
	var keys pkhash.Keys
	err := RowsFrom(ctx, v, since.Rows, v.Def.Key, func(cols []arrow.Array) (err error) {
		keys.Reset()
		keys.AddRows(v.Hasher, column.Data(cols))
		for i := 0; i < keys.Len() && err == nil; i++ {
			err = add(keys.Key(i), keys.Hash(i))
		}
		return err
	})
	if err != nil || batch.Len() == 0 {
		return err
	}
	return emit(&batch)
}

// Recent returns the rows from an id onward that pass a filter, in a view that has only
// memtables, from the first-th of those on. It starts from each one's own mask, which costs no lookup,
// so the caller must still find out whether a newer memtable has the key.
func Recent(ctx context.Context, v snapshot.View, first int, id uint64, q Query) (refs []scan.Ref, _ error) {
	filter, err := scan.Compile(v.Schema, q.Where, q.Args...)
	if err != nil {
		return nil, err
	}
	for i := first; i < len(v.Mems); i++ {
		span, from := v.Live.Span(i), max(id, v.Mems[i].First.Rows)-v.Mems[i].First.Rows
		if from >= uint64(span.Rows) {
			continue
		}
		src, err := v.Source(ctx, i)
		own, maskErr := v.Mems[i].Mask(ctx, span.Writes)
		if err := cmp.Or(err, maskErr); err != nil {
			return nil, err
		}
		found, err := scan.Eligible(ctx, narrowed{src, own.From(int(from))}, filter)
		if err != nil {
			return nil, err
		}
		for _, row := range found.AppendLive(nil, int(from), span.Rows) {
			refs = append(refs, scan.Ref{Source: i, Position: uint32(from) + row})
		}
	}
	return refs, nil
}

// A narrowing picks some of a source's live rows.
type narrowing func(source int, ids *scan.RowIDs, live *scan.Mask) (*scan.Mask, error)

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
		if live, err = pick(i, ids, live); err != nil {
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

package scan

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Ref names a row by the index of its source and its position there.
type Ref struct {
	Source   int
	Position uint32
}

// Gather copies the given columns of the given rows, both in the order given. It
// does not ask whether the rows are live.
func Gather(ctx context.Context, schema *arrow.Schema, sources []Source, columns []int, refs []Ref) (_ []arrow.Array, err error) {
	defer parallel.Guard().End(&err)
	fields, err := project(schema, columns)
	if err != nil {
		return nil, err
	}
	b := &batch{columns: make([]*column.Builder, len(fields))}
	for i, f := range fields {
		b.columns[i] = column.NewBuilder(f.Type)
		b.columns[i].Reserve(len(refs))
	}
	// Many rows are read block by block, each block once, and then put in order.
	var places []uint32
	if len(refs) > sizesOf(sources).FewRows {
		if refs, places, err = groupByBlock(sources, refs); err != nil {
			return nil, err
		}
	}
	var rows []uint32
	for len(refs) > 0 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var block int
		if block, rows, err = leadingRows(sources, refs, rows[:0]); err != nil {
			return nil, err
		}
		if err := b.gather(ctx, sources[refs[0].Source], block, columns, rows); err != nil {
			return nil, err
		}
		refs = refs[len(rows):]
	}
	arrays := b.finish()
	if places != nil {
		for i, a := range arrays {
			arrays[i] = column.Take(a, places)
		}
	}
	return arrays, nil
}

// groupByBlock returns refs with those of each block together, and the place there
// of each one.
func groupByBlock(sources []Source, refs []Ref) (grouped []Ref, places []uint32, err error) {
	firstBlock := make([]int, len(sources)+1) // in a numbering across all sources
	for i, src := range sources {
		firstBlock[i+1] = firstBlock[i] + len(src.Bounds())
	}
	next, places := make([]uint32, firstBlock[len(sources)]+1), make([]uint32, len(refs))
	for i, r := range refs {
		block, _, err := r.block(sources)
		if err != nil {
			return nil, nil, err
		}
		places[i] = uint32(firstBlock[r.Source] + block)
		next[places[i]+1]++
	}
	for i := 1; i < len(next); i++ {
		next[i] += next[i-1]
	}
	grouped = make([]Ref, len(refs))
	for i, block := range places {
		grouped[next[block]], places[i] = refs[i], next[block]
		next[block]++
	}
	return grouped, places, nil
}

// block returns the block that holds a row, and the bounds of its source.
func (r Ref) block(sources []Source) (block int, bounds []int, err error) {
	if r.Source < 0 || r.Source >= len(sources) {
		return 0, nil, errs.Invalid("no source %d among %d sources", r.Source, len(sources))
	}
	bounds = sources[r.Source].Bounds()
	if int(r.Position) >= rowsOf(bounds) {
		return 0, nil, errs.Invalid("no position %d in %s, which has %d rows", r.Position, sources[r.Source].Name(), rowsOf(bounds))
	}
	return column.BlockOf(bounds, r.Position), bounds, nil
}

// leadingRows finds the block of the first ref, and appends the rows within it
// of all the refs that follow in the same block.
func leadingRows(sources []Source, refs []Ref, rows []uint32) (int, []uint32, error) {
	block, bounds, err := refs[0].block(sources)
	if err != nil {
		return 0, nil, err
	}
	for _, r := range refs {
		if pos := int(r.Position); r.Source != refs[0].Source || pos < bounds[block] || pos >= bounds[block+1] {
			break
		}
		rows = append(rows, r.Position-uint32(bounds[block]))
	}
	return block, rows, nil
}

func (b *batch) gather(ctx context.Context, src Source, block int, columns []int, rows []uint32) error {
	prefetch(ctx, src, block, columns)
	for i, col := range columns {
		a, err := src.Column(ctx, block, col)
		if err != nil {
			return err
		}
		if !fits(b.columns[i], a.Data(), rows) {
			return errs.Invalid("the rows hold more than 2 GiB in one column; ask for fewer at a time")
		}
		b.columns[i].Take(a.Data(), rows)
	}
	return nil
}

// fits reports whether a builder stays within the reach of Arrow's offsets if it
// takes rows, which may repeat.
func fits(b *column.Builder, d arrow.ArrayData, rows []uint32) bool {
	room := math.MaxInt32 - b.Size()
	if len(rows)*column.Size(d, 0, d.Len()) <= room {
		return true
	}
	for _, row := range rows {
		room -= column.Size(d, int(row), int(row)+1)
	}
	return room >= 0
}

// prefetchRows fetches the blocks of a few remote rows at once, where Gather would wait for each in turn.
func prefetchRows(ctx context.Context, sources []Source, columns []int, refs []Ref) {
	remote := slices.DeleteFunc(slices.Clone(refs), func(r Ref) bool {
		src, ok := sources[r.Source].(interface{ Remote() bool })
		return !ok || !src.Remote()
	})
	if len(remote) > parallel.MaxRequests { // their blocks might push each other out of the cache
		return
	}
	_ = parallel.Requests(ctx, len(remote), func(ctx context.Context, i int) error {
		src := sources[remote[i].Source]
		prefetch(ctx, src, column.BlockOf(src.Bounds(), remote[i].Position), columns)
		return nil
	})
}

package scan

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/column"
	"github.com/freshet-db/freshet/internal/errs"
)

// A Ref names a row by the index of its source and its position there.
type Ref struct {
	Source   int
	Position uint32
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Source, other.Source), cmp.Compare(r.Position, other.Position))
}

// Gather copies the given columns of the given rows, both in the order given. It
// does not ask whether the rows are live.
func Gather(ctx context.Context, schema *arrow.Schema, sources []Source, columns []int, refs []Ref) ([]arrow.Array, error) {
	fields, err := project(schema, columns)
	if err != nil {
		return nil, err
	}
	b := &batch{columns: make([]*column.Builder, len(fields))}
	for i, f := range fields {
		b.columns[i] = column.NewBuilder(f.Type)
		b.columns[i].Reserve(len(refs))
	}
	// Many rows are read in storage order, each block once, and then put back.
	var places []uint32
	if len(refs) > fewRows && !slices.IsSortedFunc(refs, Ref.compare) {
		refs, places = sortRefs(refs)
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

// sortRefs returns refs in order, and the place there of each one.
func sortRefs(refs []Ref) (sorted []Ref, places []uint32) {
	type entry struct {
		Ref
		origin int
	}
	entries := make([]entry, len(refs))
	for i, r := range refs {
		entries[i] = entry{r, i}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.compare(b.Ref) })
	sorted, places = make([]Ref, len(refs)), make([]uint32, len(refs))
	for i, e := range entries {
		sorted[i], places[e.origin] = e.Ref, uint32(i)
	}
	return sorted, places
}

// leadingRows finds the block of the first ref, and appends the rows within it
// of all the refs that follow in the same block.
func leadingRows(sources []Source, refs []Ref, rows []uint32) (block int, _ []uint32, err error) {
	first := refs[0]
	if first.Source < 0 || first.Source >= len(sources) {
		return 0, nil, errs.Invalid("no source %d among %d sources", first.Source, len(sources))
	}
	bounds := sources[first.Source].Bounds()
	if int(first.Position) >= rowsOf(bounds) {
		return 0, nil, errs.Invalid("no position %d in %s, which has %d rows",
			first.Position, sources[first.Source].Name(), rowsOf(bounds))
	}
	block = sort.SearchInts(bounds, int(first.Position)+1) - 1
	for _, r := range refs {
		if pos := int(r.Position); r.Source != first.Source || pos < bounds[block] || pos >= bounds[block+1] {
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

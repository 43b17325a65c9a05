package snapshot

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

// A Source is a generation or memtable as one view sees it: with the view's live
// mask, the column of row ids, and its indexes.
type Source struct {
	scan.Source
	sizes.Carrier
	Indexes []*index.Index // as in the table's definition

	view   View
	number int
	live   budget.Slot[*scan.Mask]
}

var (
	_ scan.RangeIndexed = (*Source)(nil)
	_ scan.KeyIndexed   = (*Source)(nil)
)

type sources struct {
	mark manifest.Mark
	list []scan.Source
}

// Source returns one source. Its Live needs the view to be resolved.
func (v View) Source(ctx context.Context, i int) (s *Source, err error) {
	s = &Source{Carrier: sizes.Carry(v.Sizes()), view: v, number: i}
	if i >= len(v.Gens) {
		m := v.Mems[i-len(v.Gens)]
		s.Source, s.Indexes = m.ViewAt(v.writes(i-len(v.Gens))), m.Indexes
		return s, nil
	}
	s.Indexes = v.Gens[i].Indexes
	s.Source, err = v.Gens[i].Columns(ctx)
	return s, err
}

// Sources returns every source, each a *Source. The caller must not change the slice.
func (v View) Sources(ctx context.Context) ([]scan.Source, error) {
	if last := v.sources.Load(); last != nil && last.mark == v.Mark {
		return last.list, nil
	}
	list := make([]scan.Source, len(v.Gens)+len(v.Mems))
	err := v.env.Pool.Each(ctx, len(list), func(ctx context.Context, i int) error {
		open := func(ctx context.Context) (err error) {
			list[i], err = v.Source(ctx, i)
			return err
		}
		if i < len(v.Gens) {
			return v.Gens[i].alongside(ctx, open)
		}
		return open(ctx)
	})
	if err == nil {
		err = v.Resolve(ctx)
	}
	if err != nil {
		return nil, err
	}
	v.sources.Store(&sources{v.Mark, list})
	return list, nil
}

// Rows returns the number of positions.
func (s *Source) Rows() int { return s.Bounds()[len(s.Bounds())-1] }

// Live returns the live mask.
func (s *Source) Live(ctx context.Context) (*scan.Mask, error) {
	if live := s.live.Peek(); live != nil {
		return *live, nil
	}
	live, err := s.view.Live(ctx, s.number)
	if err == nil {
		s.live.Set(live)
	}
	return live, err
}

// Column returns one column of one block.
func (s *Source) Column(ctx context.Context, block, col int) (arrow.Array, error) {
	if col < len(s.view.all) {
		return s.Source.Column(ctx, block, col)
	}
	set, err := s.view.IDs(ctx, s.number)
	if err != nil {
		return nil, err
	}
	ids := set.AppendIDs(nil, s.Bounds()[block], s.Bounds()[block+1])
	return numbers(arrow.PrimitiveTypes.Uint64, ids), nil
}

// numbers returns an array over values, in place.
func numbers[T uint64 | int64 | float32 | float64](dt arrow.DataType, values []T) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	return array.MakeFromData(array.NewData(dt, len(values), buffers, nil, 0, 0))
}

// Stats returns what is known of one column of one block, or nil.
func (s *Source) Stats(block, col int) *scan.Stats {
	if col < len(s.view.all) {
		return s.Source.Stats(block, col)
	}
	return nil
}

// Prefetch loads columns of a block all at once, where each is a request.
func (s *Source) Prefetch(ctx context.Context, block int, cols []int) {
	if g, ok := s.Source.(*generation.Generation); ok {
		g.Prefetch(ctx, block, cols)
	}
}

// Locate returns where the rows of a column of a block lie, or nil.
func (s *Source) Locate(block, col int) *column.Locator {
	if g, ok := s.Source.(*generation.Generation); ok {
		return genfile.Locate(g, block, col)
	}
	return nil
}

// InPlace reports whether no block has to be fetched or decompressed.
func (s *Source) InPlace() bool {
	return s.number >= len(s.view.Gens) || !s.view.env.Pool.Remote() && !s.view.Def.Zstd
}

// Warm checks and maps every block that a generation's file has of a column, if they
// are read in place. Otherwise the first read of each pays for that. A failure is
// left for that read to report.
func (s *Source) Warm(ctx context.Context, col int) {
	if s.number >= len(s.view.Gens) || !s.InPlace() {
		return
	}
	f, err := s.view.Gens[s.number].File(ctx)
	if err != nil {
		return
	}
	stored, ok := f.Table().ByID(s.view.Def.Fields[col].ID)
	for block := 0; ok && ctx.Err() == nil && block+1 < len(f.Bounds()); block++ {
		_, _ = f.Column(ctx, block, stored)
	}
}

// Remote reports whether each block is a request.
func (s *Source) Remote() bool { return s.number < len(s.view.Gens) && s.view.env.Pool.Remote() }

// indexOf returns the number of a column's index of some kind, or -1.
func (t *Table) indexOf(kind schema.IndexKind, col int) int {
	return slices.IndexFunc(t.Def.Indexes, func(x schema.Index) bool {
		return col < len(t.Def.Fields) && x.Kind == kind && x.Field == t.Def.Fields[col].ID
	})
}

// Indexed implements scan.RangeIndexed.
func (s *Source) Indexed(col int) bool { return s.view.indexOf(schema.Ordered, col) >= 0 }

// LookupRanges implements scan.RangeIndexed.
func (s *Source) LookupRanges(ctx context.Context, col int, ranges []scan.Range, limit int) (positions []uint32, covered int, ok bool, err error) {
	x := s.Indexes[s.view.indexOf(schema.Ordered, col)]
	r, err := x.Reader(ctx)
	if covered = x.Covered(s.Rows()); err != nil || covered == 0 {
		return nil, 0, false, err
	}
	positions, ok = r.Ordered.Lookup(ranges, limit)
	n, _ := slices.BinarySearch(positions, uint32(covered)) // it may have grown since
	return positions[:n], covered, ok, nil
}

// KeyColumns implements scan.KeyIndexed.
func (s *Source) KeyColumns() []int { return s.view.Def.Key }

// LookupKeys implements scan.KeyIndexed.
func (s *Source) LookupKeys(ctx context.Context, keys [][]byte) (positions []uint32, err error) {
	for _, key := range keys {
		ref, ok, err := s.find(ctx, key)
		if err != nil {
			return nil, err
		}
		if ok && !ref.IsDelete() {
			positions = append(positions, ref.Index())
		}
	}
	slices.Sort(positions)
	return slices.Compact(positions), nil
}

func (s *Source) find(ctx context.Context, key []byte) (genfile.Ref, bool, error) {
	v := s.view
	if i := s.number - len(v.Gens); i >= 0 {
		ref, ok := v.Mems[i].Find(key, v.Hasher.Sum(key), v.writes(i))
		return ref, ok, nil
	}
	f, err := v.Gens[s.number].File(ctx)
	if err != nil || !v.Gens[s.number].MayHold(key, key) {
		return 0, false, err
	}
	return f.Find(ctx, key, v.Hasher.Sum(key))
}

// MemtableRows returns how many rows of memtable i the view sees.
func (v View) MemtableRows(i int) int {
	end := v.Mark.Rows
	if i+1 < len(v.Mems) {
		end = min(end, v.Mems[i+1].First.Rows)
	}
	return int(end - min(end, v.Mems[i].First.Rows))
}

package scan_test

import (
	"bytes"
	"context"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/scan"
)

// A source holds its blocks in memory.
type source struct {
	bounds []int
	blocks [][]arrow.Array
	stats  [][]scan.Stats
	live   *scan.Mask
	onRead func(ctx context.Context, block, col int) error
	locate bool
}

// newSource cuts columns into blocks whose sizes come from size.
func newSource(columns []arrow.Array, size func() int, dead []uint32) *source {
	n := columns[0].Len()
	s := &source{bounds: []int{0}, live: mask.Full(n).Derive(n, dead)}
	for from := 0; from < n; {
		to := min(from+size(), n)
		var block []arrow.Array
		for _, a := range columns {
			b := column.NewBuilder(a.DataType())
			b.Append(a.Data(), from, to)
			block = append(block, b.Finish())
		}
		s.blocks, s.bounds, from = append(s.blocks, block), append(s.bounds, to), to
	}
	return s
}

func (s *source) withStats() *source {
	out := *s
	for _, block := range s.blocks {
		var stats []scan.Stats
		for _, a := range block {
			stats = append(stats, column.StatsOf(a.Data()))
		}
		out.stats = append(out.stats, stats)
	}
	return &out
}

func (s *source) withLocators() *source {
	out := *s
	out.locate = true
	return &out
}

// Locate has two columns in three at hand, so that a block takes both routes.
func (s *source) Locate(block, col int) *column.Locator {
	if !s.locate || (block+col)%3 == 0 {
		return nil
	}
	l := column.Locate(s.blocks[block][col].Data())
	return &l
}

func (s *source) InPlace() bool                            { return s.locate }
func (s *source) Name() string                             { return "test" }
func (s *source) Bounds() []int                            { return s.bounds }
func (s *source) Live(context.Context) (*scan.Mask, error) { return s.live, nil }

func (s *source) Column(ctx context.Context, block, col int) (arrow.Array, error) {
	if s.onRead != nil {
		if err := s.onRead(ctx, block, col); err != nil {
			return nil, err
		}
	}
	return s.blocks[block][col], nil
}

func (s *source) Stats(block, col int) *scan.Stats {
	if s.stats == nil {
		return nil
	}
	return &s.stats[block][col]
}

type entry struct {
	key []byte
	pos uint32
}

// index lists the rows below covered in the order of the given columns.
func (s *source) index(covered int, cols ...int) []entry {
	var entries []entry
	for b, block := range s.blocks {
		for pos := s.bounds[b]; pos < min(s.bounds[b+1], covered); pos++ {
			row := pos - s.bounds[b]
			if slices.ContainsFunc(cols, func(col int) bool { return block[col].IsNull(row) }) {
				continue
			}
			var key []byte
			for _, col := range cols {
				key = column.AppendOrdered(key, block[col].Data(), row)
			}
			entries = append(entries, entry{key, uint32(pos)})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	return entries
}

func find(entries []entry, ranges []scan.Range) (positions []uint32) {
	for _, r := range ranges {
		from := sort.Search(len(entries), func(i int) bool {
			order := bytes.Compare(entries[i].key, r.Low)
			return order > 0 || order == 0 && !r.LowOpen
		})
		for _, e := range entries[from:] {
			if order := bytes.Compare(e.key, r.High); r.High != nil && (order > 0 || order == 0 && r.HighOpen) {
				break
			}
			positions = append(positions, e.pos)
		}
	}
	slices.Sort(positions)
	return positions
}

type indexed struct {
	*source
	covered int
	ordered map[int][]entry
	keyCols []int
	keys    []entry
}

func (s *source) withIndexes(keyCols []int, covered int, cols ...int) *indexed {
	x := &indexed{source: s, covered: covered, ordered: map[int][]entry{}, keyCols: keyCols}
	if keyCols != nil {
		x.keys = s.index(s.live.Len(), keyCols...)
	}
	for _, col := range cols {
		x.ordered[col] = s.index(covered, col)
	}
	return x
}

func (x *indexed) Indexed(col int) bool { return x.ordered[col] != nil }
func (x *indexed) KeyColumns() []int    { return x.keyCols }

func (x *indexed) LookupRanges(_ context.Context, col int, ranges []scan.Range, limit int) ([]uint32, int, bool, error) {
	positions := find(x.ordered[col], ranges)
	if len(positions) > limit {
		return nil, 0, false, nil
	}
	return positions, x.covered, true, nil
}

func (x *indexed) LookupKeys(_ context.Context, keys [][]byte) ([]uint32, error) {
	var ranges []scan.Range
	for _, key := range keys {
		ranges = append(ranges, scan.Range{Low: key, High: key})
	}
	return find(x.keys, ranges), nil
}

func every(n int) func() int { return func() int { return n } }

func int64s(n int, value func(i int) int64) arrow.Array {
	b := array.NewInt64Builder(memory.DefaultAllocator)
	b.Reserve(n)
	for i := range n {
		b.UnsafeAppend(value(i))
	}
	return b.NewArray()
}

var numbersSchema = arrow.NewSchema([]arrow.Field{
	{Name: "n", Type: arrow.PrimitiveTypes.Int64},
	{Name: "digit", Type: arrow.PrimitiveTypes.Int64},
}, nil)

// numbers has the rows (n, n%10) for n from 0.
func numbers(rows, blockRows int, dead ...uint32) *source {
	return newSource([]arrow.Array{
		int64s(rows, func(i int) int64 { return int64(i) }),
		int64s(rows, func(i int) int64 { return int64(i % 10) }),
	}, every(blockRows), dead)
}

package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/index/ordindex"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

// A View is one table at one moment. It is valid while its layout is acquired.
type View struct {
	*Table
	Mark manifest.Mark
	// Live is where every read starts: the table's sources, stacked into live masks.
	Live scan.View
	// Cutoff is that by which Live leaves out expired rows. Without one it has them, as writes and upkeep need it.
	Cutoff schema.Cutoff
}

// At returns the table with the writes before a mark, which is not before its flushed ones.
func (t *Table) At(mark manifest.Mark) View {
	return View{Table: t, Mark: mark, Live: t.stack.At(int(mark.Writes() - t.Mems[0].First.Writes()))}
}

// AsOf returns the view as a reader sees it at a time.
func (v View) AsOf(now time.Time) View {
	v, _ = v.Under(v.Def.Cutoff(now))
	return v
}

// Under returns the view with another cutoff, or none. It reports false if the table has lost that one's column.
func (v View) Under(c schema.Cutoff) (_ View, ok bool) {
	if v = v.At(v.Mark); c.Field == 0 {
		return v, true
	}
	col, ok := v.Def.ByID(c.Field)
	live, err := v.Live.Expiring(col, c.Ticks)
	if ok = ok && err == nil; ok {
		v.Live, v.Cutoff = live, c
	}
	return v, ok
}

// rowIDs returns those of a source. A stack may renumber a memtable's: see Over.
func (v View) rowIDs(ctx context.Context, source int) (*scan.RowIDs, error) {
	if source >= len(v.Gens) {
		return v.Mems[source-len(v.Gens)].RowIDs(ctx)
	}
	return v.Live.RowIDs(ctx, source)
}

// Trial returns the view with an empty memtable of its own on top, for trying out writes
// that may yet be abandoned. The view must be of the latest write, and stay so.
func (v View) Trial() View {
	return v.with(append(slices.Clone(v.Mems), v.newMemtable(v.Mark, 0)), v.stack).At(v.Mark)
}

// Scratch returns an empty table of the same definition, for trying out writes.
func (t *Table) Scratch() View {
	empty := &Table{
		Table: &manifest.Table{ID: t.ID, Def: t.Def}, Hasher: t.Hasher, Recipes: t.Recipes, Env: t.Env,
		Definition: t.Definition, Schema: t.Schema, sought: t.sought,
	}
	return empty.with([]*Memtable{empty.newMemtable(manifest.Mark{}, 0)}, nil).At(manifest.Mark{})
}

// Over returns the view with a finished Scratch in place of its generations. That is its
// first memtable, and its row ids mean nothing.
func (v View) Over(scratch View) View {
	under := *scratch.Mems[0]
	under.First = v.Mems[0].First.Minus(scratch.Mark) // it may wrap around, as At only subtracts it
	return scratch.with(append([]*Memtable{&under}, v.Mems...), nil).At(v.Mark)
}

// Try returns a view from Trial or Scratch with a change applied.
func (v View) Try(c *record.Change) View {
	if c.Keys.Len() > 0 {
		v.apply(c, &v.Mark)
	}
	return v.At(v.Mark)
}

// Remote reports whether a read of the table may make a request.
func (t *Table) Remote() bool { return len(t.Gens) > 0 && t.Env.Pool.Remote() }

// Stored returns the number of rows and deletes, live or not.
func (v View) Stored() (writes int) {
	for i := range v.Live.Layers() {
		writes += v.Live.Span(i).Writes
	}
	return writes
}

// Blocked returns the live masks of the generations in which the view's unflushed writes
// block rows, and nil for the others.
func (v View) Blocked(ctx context.Context) ([]*scan.Mask, error) {
	masks := make([]*scan.Mask, len(v.Gens))
	for i, g := range v.Gens {
		live, err := v.Live.Live(ctx, i)
		if err == nil && live < g.Rows-g.Dead() {
			masks[i], err = v.Live.Mask(ctx, i)
		}
		if err != nil {
			return nil, err
		}
	}
	return masks, nil
}

// Covered returns how many stored rows index x serves.
func (v View) Covered(x int) (total int64) {
	for source := range v.Live.Layers() {
		rows := v.Live.Span(source).Rows
		total += int64(v.IndexesOf(source)[x].Serving(rows).Covered(rows))
	}
	return total
}

// sourceList is what Sources last returned for a table. Most reads are of the latest
// moment, so they share one list, and the masks in it.
type sourceList struct {
	of   scan.View
	list []scan.Source
}

// Source returns one source, and opens no other.
func (v View) Source(ctx context.Context, i int) (*Source, error) {
	stacked, err := v.Live.Source(ctx, i)
	if err != nil {
		return nil, err
	}
	return &Source{stacked, v.IndexesOf(i), v, i}, nil
}

// Sources returns every source, each a *Source. The caller must not change the slice.
func (v View) Sources(ctx context.Context) ([]scan.Source, error) {
	if last := v.sources.Load(); last != nil && last.of == v.Live {
		return last.list, nil
	}
	list, err := v.Live.Sources(ctx)
	if err != nil {
		return nil, err
	}
	for i, stacked := range list {
		list[i] = &Source{stacked.(*scan.Stacked), v.IndexesOf(i), v, i}
	}
	v.sources.Store(&sourceList{v.Live, list})
	return list, nil
}

// Gather copies columns of some rows, among which may be that of RowID.
func (v View) Gather(ctx context.Context, cols []int, refs []scan.Ref) ([]arrow.Array, error) {
	if at := slices.Index(cols, len(v.Def.Fields)); at >= 0 {
		return v.gatherWithIDs(ctx, cols, at, refs)
	}
	last := v.sources.Load()
	if last == nil || last.of != v.Live {
		return v.Live.Gather(ctx, cols, refs)
	}
	if err := v.Live.Prefetch(ctx, cols, refs); err != nil {
		return nil, err
	}
	return scan.Gather(ctx, v.Schema, last.list, cols, refs)
}

// gatherWithIDs is Gather where cols[at] is RowID. Read as a column, that would be
// worked out for the whole block of each row.
func (v View) gatherWithIDs(ctx context.Context, cols []int, at int, refs []scan.Ref) ([]arrow.Array, error) {
	arrays, err := v.Gather(ctx, slices.Concat(cols[:at], cols[at+1:]), refs)
	if err != nil {
		return nil, err
	}
	ids, sets := make([]uint64, len(refs)), make([]*scan.RowIDs, v.Live.Layers())
	for i, ref := range refs {
		if sets[ref.Source] == nil {
			if sets[ref.Source], err = v.Live.RowIDs(ctx, ref.Source); err != nil {
				return nil, err
			}
		}
		ids[i] = sets[ref.Source].ID(ref.Position)
	}
	return slices.Insert(arrays, at, column.Numbers(arrow.PrimitiveTypes.Uint64, ids)), nil
}

// A Source adds to a stacked source what only a database has: indexes, and the column of
// row ids, which comes after the table's own.
type Source struct {
	*scan.Stacked
	Indexes []*index.Index // as in the table's definition

	view   View
	number int
}

// Rows returns the number of positions.
func (s *Source) Rows() int { return s.Bounds()[len(s.Bounds())-1] }

// Column returns one column of one block.
func (s *Source) Column(ctx context.Context, block, col int) (arrow.Array, error) {
	if col < len(s.view.Def.Fields) {
		return s.Stacked.Column(ctx, block, col)
	}
	set, err := s.view.rowIDs(ctx, s.number)
	if err != nil {
		return nil, err
	}
	ids := set.AppendIDs(nil, s.Bounds()[block], s.Bounds()[block+1])
	return column.Numbers(arrow.PrimitiveTypes.Uint64, ids), nil
}

// Stats returns what is known of one column of one block, or nil.
func (s *Source) Stats(block, col int) *scan.Stats {
	if col < len(s.view.Def.Fields) {
		return s.Stacked.Stats(block, col)
	}
	return nil
}

// Host returns what a cursor knows the table by, and the budget of its queries.
func (s *Source) Host() (table string, b *budget.Budget) {
	return fmt.Sprint(s.view.ID), s.view.Env.Pool.Budget
}

// HasOrderedIndex reports whether the table has one of a value.
func (s *Source) HasOrderedIndex(v *derive.Value) bool {
	return s.view.indexAt(schema.Ordered, v.Column, v.Path) >= 0
}

// OrderedIndex returns that index, and how many positions it covers. If it is of no use, that is zero.
func (s *Source) OrderedIndex(ctx context.Context, v *derive.Value) (_ ordindex.Index, covered int, _ error) {
	x := s.Indexes[s.view.indexAt(schema.Ordered, v.Column, v.Path)]
	if x.Spec.Implied() && !s.view.sought.Load() {
		s.view.sought.Store(true)
	}
	if x.Unwieldy() {
		return nil, 0, nil
	}
	r, err := index.Reader[ordindex.Index](ctx, x)
	return r, x.Covered(s.Rows()), err
}

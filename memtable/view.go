package memtable

import (
	"context"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/writelog"
	"github.com/freshet-db/freshet/scan"
)

var noRows = mask.Full(0)

// A View is a memtable as of some write. It is a [scan.Source].
type View struct {
	writes
	table    *Table
	replaced []uint32
	blocks   []*block
	bounds   []int
}

type writes = writelog.Holder

var _ scan.Source = (*View)(nil)

// View returns the memtable as it is now.
func (t *Table) View() *View {
	t.mu.RLock()
	n := len(t.refs)
	t.mu.RUnlock()
	return t.ViewAt(n)
}

// ViewAt returns the memtable as it was after its first n writes. Each row and
// each deleted key is one write.
func (t *Table) ViewAt(n int) *View {
	t.mu.Lock()
	defer t.mu.Unlock()
	n = min(max(n, 0), len(t.refs))
	if t.view != nil && len(writelog.Of(t.view).Refs) == n {
		return t.view
	}
	deletes := sort.Search(len(t.deletes), func(i int) bool { return int(t.deletes[i].write) >= n })
	replaced, _ := slices.BinarySearch(t.replacedBy, uint32(n))
	rows := n - deletes
	whole := sort.SearchInts(t.starts, rows+1) - 1
	t.view = &View{
		writes: writelog.Hold(writelog.Log{
			Def: t.def, Hasher: t.hasher, Sizes: sizes.Of(t),
			Keys: t.keys.Keys(), Refs: t.refs[:n], Earlier: t.keys.Earlier()[:n], Deleted: t.Deleted,
		}),
		table:    t,
		replaced: t.replaced[:replaced],
		blocks:   slices.Clip(t.blocks[:whole]),
		bounds:   slices.Clip(t.starts[:whole+1]),
	}
	if rest := rows - t.starts[whole]; rest > 0 {
		t.view.blocks = append(t.view.blocks, t.prefix(whole, rest))
		t.view.bounds = append(t.view.bounds, rows)
	}
	return t.view
}

// prefix returns the first rows of a block, which may be the open one.
func (t *Table) prefix(b, rows int) *block {
	var cols []arrow.Array
	if b < len(t.blocks) {
		cols = t.blocks[b].cols
	} else {
		if t.openView == nil || t.openView[0].Len() < rows {
			t.openView = t.open.View()
		}
		cols = t.openView
	}
	if cols[0].Len() > rows {
		cols = slices.Clone(cols)
		for i, col := range cols {
			cols[i] = array.NewSlice(col, 0, int64(rows))
			cols[i].NullN() // it is counted on first use, which must not be a race
		}
	}
	return &block{cols: cols}
}

// Schema returns the columns.
func (v *View) Schema() *arrow.Schema { return v.table.def.Arrow() }

// Name returns "memtable".
func (v *View) Name() string { return "memtable" }

// Bounds returns the first position of each block, then the number of rows.
func (v *View) Bounds() []int { return v.bounds }

// Live returns the rows that are the newest of their key and not deleted. It
// never fails.
func (v *View) Live(context.Context) (*scan.Mask, error) {
	return v.table.masks.At(noRows, v.bounds[len(v.blocks)], v.replaced), nil
}

// Column returns one column of one block. It never fails.
func (v *View) Column(_ context.Context, block, col int) (arrow.Array, error) {
	return v.blocks[block].cols[col], nil
}

// Stats returns the statistics of one column of a full block, and otherwise nil.
func (v *View) Stats(block, col int) *scan.Stats {
	if stats := v.blocks[block].stats; stats != nil {
		return stats[col]()
	}
	return nil
}

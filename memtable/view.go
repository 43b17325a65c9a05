package memtable

import (
	"context"
	"iter"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

var noRows = mask.Full(0)

// A View is a memtable as of some write. It is a [scan.Source].
type View struct {
	table    *Table
	writes   int
	replaced []uint32
	blocks   []*block
	bounds   []int
}

var _ scan.Source = (*View)(nil)

// View returns the memtable as it is now.
func (t *Table) View() *View { return t.ViewAt(scan.All) }

// ViewAt returns the memtable as it was after its first n writes. Each row and
// each deleted key is one write.
func (t *Table) ViewAt(n int) *View {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.view != nil && t.view.writes == min(n, len(t.refs)) {
		return t.view
	}
	n, rows, replaced := t.count(n)
	whole := sort.SearchInts(t.starts, rows+1) - 1
	t.view = &View{
		writes:   n,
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
		if t.openView == nil || t.openView.rows() < rows {
			t.viewOpen()
		}
		cols = t.openView.cols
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

// Table returns the memtable that v is a view of.
func (v *View) Table() *Table { return v.table }

// Writes returns how many of its writes the view has.
func (v *View) Writes() int { return v.writes }

// A Key is an encoded key, with its hash and its newest write.
type Key struct {
	Key  []byte
	Hash uint32
	Ref  pkhash.Ref
}

// Keys yields each key of the view once, in the order of their newest writes.
func (v *View) Keys() iter.Seq[Key] {
	return func(yield func(Key) bool) {
		t := v.table
		t.mu.RLock()
		keys, earlier, refs := t.keys.Keys(), t.keys.Earlier()[:v.writes], t.refs[:v.writes]
		t.mu.RUnlock()
		superseded := make([]bool, v.writes)
		for _, write := range earlier {
			if write >= 0 {
				superseded[write] = true
			}
		}
		for write, ref := range refs {
			if !superseded[write] && !yield(Key{keys.Key(write), keys.Hash(write), ref}) {
				return
			}
		}
	}
}

// Schema returns the columns.
func (v *View) Schema() *arrow.Schema { return v.table.def.Schema() }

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

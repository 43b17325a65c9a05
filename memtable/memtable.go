// Package memtable holds a table's newest writes in memory, as append-only
// Arrow columns.
//
// A row keeps its position for good. Replacing or deleting it only adds that
// position to the memtable's deletion vector, so a [View] is cheap, never
// changes, and shows the newest row of each key before any filter sees it.
//
// A memtable knows only its own writes: put it on a [scan.Stack] to have it hide the rows
// of older sources. It encodes and replays log records, and leaves their storing to
// package wal. It does no I/O.
package memtable

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// writeOverhead is about what a write takes besides its row and key: its share
// of the block-list, and what a stack notes of the row that it replaces.
const writeOverhead = 36

// A Table is a memtable, and a [scan.Layer]. It is safe for concurrent use.
type Table struct {
	sealed                //nolint:unused // scan.Layer asks for its method
	def                   *scan.Definition
	firstRow, firstDelete uint64
	expected              int // writes
	ids                   scan.RowIDs
	masks                 mask.Tracker

	mu   sync.RWMutex // guards what follows
	keys pkhash.BlockList
	// The slices below only grow, so a View reads its part of them unlocked.
	refs       []pkhash.Ref // for each write
	deletes    []stamp
	replaced   []uint32 // the deletion vector, in the order of the writes
	replacedBy []uint32 // for each of those, the write
	blocks     []*block
	starts     []int // of blocks, and then of open

	open     *column.Block // the rows after the full blocks; nil before the first row
	openView *block        // a prefix of open, or nil
	view     *View         // the last one made
}

type sealed = definition.Sealed //nolint:unused // scan.Layer asks for its method

// A stamp is what a delete has in place of a row.
type stamp struct {
	write      uint32
	rank, time int64
}

type block struct {
	cols  []arrow.Array
	stats []func() *column.Stats // computed on first use
}

func (b *block) rows() int { return b.cols[0].Len() }

// Column makes a lone block a scan.Blocks.
func (b *block) Column(_ context.Context, _, col int) (arrow.Array, error) { return b.cols[col], nil }

// New returns an empty memtable with the given columns and key.
func New(columns *arrow.Schema, key ...string) (*Table, error) {
	def, err := scan.Define(columns, key...)
	if err != nil {
		return nil, err
	}
	return Start(def, Options{}), nil
}

// Options place a memtable in the history of its table.
type Options struct {
	// FirstRow and FirstDelete are the ids of its first row and its first delete. If they go
	// on from those of the sources before it, each row keeps its id for good.
	FirstRow, FirstDelete uint64
	// Writes is about how many to make room for.
	Writes int
}

// Start returns an empty memtable of a table that has a definition already.
func Start(def *scan.Definition, opts Options) *Table {
	t := &Table{
		def: def, firstRow: opts.FirstRow, firstDelete: opts.FirstDelete, expected: opts.Writes,
		ids: rowid.Dense(opts.FirstRow, rowid.MaxSpan/2), starts: []int{0},
	}
	sizes.Give(&t.keys, definition.Sizes(def))
	if opts.Writes > 0 {
		t.reserve(opts.Writes / 4) // the rest can wait, while the memtable before this one is flushed
	}
	return t
}

// reserve makes room for n more writes.
func (t *Table) reserve(n int) {
	t.keys.Grow(n)
	t.refs = slices.Grow(t.refs, n)
}

// Apply copies a change that was prepared for its table into the memtable, and returns
// the bytes that it adds.
func (t *Table) Apply(c *Change) (size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, n := len(t.refs), c.Keys.Len()
	if first+n > cap(t.refs) && first < t.expected {
		t.reserve(t.expected - first)
	}
	if c.Cols != nil {
		rows := first - len(t.deletes)
		for i := range n {
			t.refs = append(t.refs, pkhash.RowRef(rows+i))
		}
		size = t.appendRows(c.Cols, n)
	} else {
		for i := range n {
			s := stamp{write: uint32(first + i), time: c.Time}
			if c.Ranks != nil {
				s.rank = c.Ranks[i]
			}
			t.refs, t.deletes = append(t.refs, pkhash.DeleteRef(len(t.deletes))), append(t.deletes, s)
		}
		size = 24 * n
	}
	t.keys.Add(&c.Keys)
	for i, earlier := range t.keys.Earlier()[first:] {
		if earlier >= 0 && !t.refs[earlier].IsDelete() {
			//mutant:first-duplicate-wins
			t.replaced = append(t.replaced, t.refs[earlier].Index())
			t.replacedBy = append(t.replacedBy, uint32(first+i))
		}
	}
	return size + c.Keys.Size() + n*writeOverhead
}

func (t *Table) appendRows(cols []arrow.ArrayData, n int) (size int) {
	if t.open == nil {
		t.open = column.NewBlock(t.def.Schema(), definition.Sizes(t.def))
	}
	for from := 0; from < n; {
		before := t.open.Size()
		from += t.open.Append(cols, from, n)
		size += t.open.Size() - before
		if !t.open.Full() {
			continue
		}
		t.starts = append(t.starts, t.starts[len(t.blocks)]+t.open.Len())
		b := &block{cols: t.open.Finish()}
		for _, col := range b.cols {
			b.stats = append(b.stats, sync.OnceValue(func() *column.Stats {
				stats := column.StatsOf(col.Data())
				return &stats
			}))
		}
		t.blocks, t.openView = append(t.blocks, b), nil
	}
	return size
}

// viewOpen makes the rows of the open block readable. The caller holds mu.
func (t *Table) viewOpen() { t.openView = &block{cols: t.open.View()} }

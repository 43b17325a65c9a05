// Package memtable holds a table's newest writes in memory, as append-only
// Arrow columns.
//
// A row keeps its position for good. Replacing or deleting it only adds that
// position to the memtable's deletion vector, so a [View] is cheap, never
// changes, and shows the newest row of each key before any filter sees it.
//
// For, Apply, Find, Row and Deleted serve the engine.
package memtable

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// writeOverhead is about what a write takes besides its row and key: its share
// of the block-list, and what the engine notes of the row that it replaces.
const writeOverhead = 36

// A Table is a memtable. It is safe for concurrent use.
type Table struct {
	carrier //nolint:unused // sizes.Of and sizes.Give reach it through an interface
	def     *schema.Table
	hasher  pkhash.Hasher
	masks   mask.Tracker

	mu   sync.RWMutex
	keys pkhash.BlockList
	// The slices below only grow, so a View reads its part of them unlocked.
	refs       []genfile.Ref // for each write
	deletes    []stamp
	replaced   []uint32 // the deletion vector, in the order of the writes
	replacedBy []uint32 // for each of those, the write
	blocks     []*block
	starts     []int // of blocks, and then of open

	open     *column.Block // the rows after the full blocks; nil before the first row
	openView []arrow.Array // a prefix of open, or nil
	view     *View         // the last one made
}

type carrier = sizes.Carrier //nolint:unused // sizes.Of and sizes.Give reach it through an interface

// A stamp is what a delete has in place of a row.
type stamp struct {
	write      uint32
	rank, time int64
}

type block struct {
	cols  []arrow.Array
	stats []func() *column.Stats // computed on first use
}

// New returns an empty memtable with the given columns and key.
func New(columns *arrow.Schema, key ...string) (*Table, error) {
	def, err := schema.New("memtable", schema.Spec{Schema: columns, Key: key})
	if err != nil {
		return nil, err
	}
	return For(def, pkhash.Hasher{}, 0), nil
}

// For returns an empty memtable of a table, which expects about so many writes.
func For(def *schema.Table, hasher pkhash.Hasher, writes int) *Table {
	t := &Table{def: def, hasher: hasher, starts: []int{0}}
	if writes > 0 {
		t.keys.Grow(writes)
		t.refs = make([]genfile.Ref, 0, writes)
	}
	return t
}

// Upsert copies rows into the memtable. Of two rows with one key, the later wins.
func (t *Table) Upsert(rows arrow.RecordBatch) error { return t.write(schema.Upsert, rows) }

// Delete deletes the keys in the key columns of a batch.
func (t *Table) Delete(keys arrow.RecordBatch) error { return t.write(schema.Delete, keys) }

func (t *Table) write(op schema.Op, batch arrow.RecordBatch) error {
	cols, err := t.def.Bind(op, batch)
	if err != nil {
		return err
	}
	c := record.Change{Def: t.def}
	c.SetKeys(t.hasher, cols)
	if op == schema.Upsert {
		c.Cols = cols
	}
	t.Apply(&c)
	return nil
}

// Apply copies a change into the memtable, and returns the bytes that it adds.
func (t *Table) Apply(c *record.Change) (size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, n := len(t.refs), c.Keys.Len()
	if c.Cols != nil {
		rows := first - len(t.deletes)
		for i := range n {
			t.refs = append(t.refs, genfile.RowRef(rows+i))
		}
		size = t.appendRows(c.Cols, n)
	} else {
		for i := range n {
			s := stamp{write: uint32(first + i), time: c.Time}
			if c.Ranks != nil {
				s.rank = c.Ranks[i]
			}
			t.refs, t.deletes = append(t.refs, genfile.DeleteRef(len(t.deletes))), append(t.deletes, s)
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
		t.open = column.NewBlock(t.def.Arrow(), sizes.Of(t))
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

// Find returns the newest of the first n writes that has the given key.
func (t *Table) Find(key []byte, hash uint32, n int) (genfile.Ref, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	write, ok := t.keys.Find(key, hash, n)
	if !ok {
		return 0, false
	}
	return t.refs[write], true
}

// Row returns the columns of the block that holds a position, and the row in them.
func (t *Table) Row(pos uint32) (cols []arrow.Array, row int) {
	t.mu.RLock()
	cols, row = t.row(pos)
	t.mu.RUnlock()
	if cols != nil {
		return cols, row
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.openView = t.open.View()
	return t.row(pos)
}

func (t *Table) row(pos uint32) (cols []arrow.Array, row int) {
	b := column.BlockOf(t.starts, pos)
	row = int(pos) - t.starts[b]
	if b < len(t.blocks) {
		return t.blocks[b].cols, row
	}
	if t.openView != nil && row < t.openView[0].Len() {
		return t.openView, row
	}
	return nil, 0
}

// Deleted returns the delete that ref names. Its ID counts from zero.
func (t *Table) Deleted(ref genfile.Ref) genfile.Delete {
	t.mu.RLock()
	defer t.mu.RUnlock()
	s, keys := t.deletes[ref.Index()], t.keys.Keys()
	return genfile.Delete{Key: keys.Key(int(s.write)), ID: uint64(ref.Index()), Rank: s.rank, Time: s.time}
}

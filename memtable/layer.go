package memtable

import (
	"context"
	"iter"
	"slices"
	"sort"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// This file makes a Table a scan.Layer. None of its methods does I/O, or fails on a
// position or a Ref that the table has given out.

var _ scan.Layer = (*Table)(nil)

// Definition returns the table's columns, key and hasher.
func (t *Table) Definition() *scan.Definition { return t.def }

// Span counts the first n writes.
func (t *Table) Span(n int) scan.Span {
	t.mu.RLock()
	defer t.mu.RUnlock()
	n, rows, replaced := t.count(n)
	return scan.Span{Writes: n, Rows: rows, Live: rows - replaced, FirstID: t.firstRow, EndID: t.firstRow + uint64(rows)}
}

// count returns how many of n writes there have been, the rows among them, and how many
// of those they replaced. The caller holds mu.
func (t *Table) count(n int) (writes, rows, replaced int) {
	n = min(max(n, 0), len(t.refs))
	deletes := sort.Search(len(t.deletes), func(i int) bool { return int(t.deletes[i].write) >= n })
	replaced, _ = slices.BinarySearch(t.replacedBy, uint32(n))
	return n, n - deletes, replaced
}

// Source implements [scan.Layer], by ViewAt.
func (t *Table) Source(_ context.Context, n int) (scan.Source, error) { return t.ViewAt(n), nil }

// Mask returns the rows that none of the first n writes has replaced or deleted.
func (t *Table) Mask(ctx context.Context, n int) (*scan.Mask, error) { return t.ViewAt(n).Live(ctx) }

// RowIDs returns the ids that the rows have, and that later rows will have.
func (t *Table) RowIDs(context.Context) (*scan.RowIDs, error) { return &t.ids, nil }

// RowAt returns the block that holds a position, and the row in it.
func (t *Table) RowAt(_ context.Context, pos uint32) (_ scan.Blocks, block, row int, _ error) {
	t.mu.RLock()
	b, row := t.row(pos)
	t.mu.RUnlock()
	if b != nil {
		return b, 0, row, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if int(pos) >= len(t.refs)-len(t.deletes) {
		return nil, 0, 0, errs.Invalid("no position %d in the memtable", pos)
	}
	t.viewOpen()
	b, row = t.row(pos)
	return b, 0, row, nil
}

// row is RowAt for a caller that holds mu. It returns nil for a row that was added since
// the open block was last viewed.
func (t *Table) row(pos uint32) (*block, int) {
	b := column.BlockOf(t.starts, pos)
	row := int(pos) - t.starts[b]
	if b < len(t.blocks) {
		return t.blocks[b], row
	}
	if t.openView != nil && row < t.openView.rows() {
		return t.openView, row
	}
	return nil, 0
}

// Deletes yields the deletes from an id onward that none of the first n writes has overtaken.
func (t *Table) Deletes(ctx context.Context, since uint64, n int) iter.Seq2[pkhash.Delete, error] {
	return func(yield func(pkhash.Delete, error) bool) {
		span := t.Span(n)
		for i := max(since, t.firstDelete) - t.firstDelete; i < uint64(span.Writes-span.Rows); i++ {
			ref := pkhash.DeleteRef(int(i))
			d, _ := t.DeleteAt(ctx, ref)
			newest, _, _ := t.Lookup(ctx, d.Key, t.def.Hasher().Sum(d.Key), n)
			if newest == ref && !yield(d, nil) {
				return
			}
		}
	}
}

// DeleteAt returns the delete that a lookup has found.
func (t *Table) DeleteAt(_ context.Context, ref pkhash.Ref) (pkhash.Delete, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if int(ref.Index()) >= len(t.deletes) {
		return pkhash.Delete{}, errs.Invalid("no delete %d in the memtable", ref.Index())
	}
	s, keys := t.deletes[ref.Index()], t.keys.Keys()
	return pkhash.Delete{Key: keys.Key(int(s.write)), ID: t.firstDelete + uint64(ref.Index()), Rank: s.rank, Time: s.time}, nil
}

// BlockList returns a probe for each key that one of the writes [from, n) brought.
func (t *Table) BlockList(_ context.Context, from, n int) (*pkhash.Probes, error) {
	t.mu.RLock()
	keys, earlier := t.keys.Keys(), t.keys.Earlier()
	t.mu.RUnlock()
	n = min(n, len(earlier))
	probes := pkhash.NewProbes(&keys, max(n-from, 0))
	for write := max(from, 0); write < n; write++ {
		//mutant:delete-dropped
		if earlier[write] < 0 {
			probes.Add(write)
		}
	}
	return probes, nil
}

// Lookup returns the newest of the first n writes that has the given key.
func (t *Table) Lookup(_ context.Context, key []byte, hash uint32, n int) (pkhash.Ref, bool, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	write, ok := t.keys.Find(key, hash, n)
	if !ok {
		return 0, false, nil
	}
	return t.refs[write], true, nil
}

// LookupAll is Lookup for many keys. It takes the lock for a few at a time, so that no writer waits long.
func (t *Table) LookupAll(_ context.Context, probes *pkhash.Probes, n int) error {
	const few = 32
	for from := 0; from < probes.Len(); from += few {
		to := min(from+few, probes.Len())
		gate.Pace(to - 1)
		t.lookupSome(probes, from, to, n)
	}
	return nil
}

func (t *Table) lookupSome(probes *pkhash.Probes, from, to, n int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	t.keys.Touch(probes, from, to)
	for j := from; j < to; j++ {
		if write, ok := t.keys.Find(probes.Key(j), probes.Hash(j), n); ok {
			probes.Found(j, t.refs[write])
		}
	}
}

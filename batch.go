package freshet

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Batch is writes to any tables of one [DB], and moves of source offsets, that
// [DB.Write] applies atomically and in call order. The zero Batch is empty.
//
// A Batch copies the rows and arguments that it is given, so it needs no release
// and can be written again. A bad argument is reported by Write. A Batch must
// not be changed while another goroutine uses it.
type Batch struct {
	tables   []*Table
	ops      []settle.Op
	advances []engine.Advance
	calls    int // that have added operations
	pending  settle.Pending
	err      error
}

// Upsert adds a [Table.Upsert].
func (b *Batch) Upsert(t *Table, rows arrow.RecordBatch) {
	b.add(t, settle.Op{Kind: settle.Upsert, Rows: rows})
}

// Patch adds a [Table.Patch].
func (b *Batch) Patch(t *Table, rows arrow.RecordBatch) {
	b.add(t, settle.Op{Kind: settle.Patch, Rows: rows})
}

// Delete adds a [Table.Delete].
func (b *Batch) Delete(t *Table, keys arrow.RecordBatch) {
	b.add(t, settle.Op{Kind: settle.Delete, Rows: keys})
}

// DeleteWhere adds a [Table.DeleteWhere], which sees the operations before it.
func (b *Batch) DeleteWhere(t *Table, where string, args ...any) {
	b.add(t, settle.Op{Kind: settle.DeleteWhere, Where: where, Args: filter.Fix(args)})
}

// Truncate deletes every row of a table, and forgets its ordering values, so that
// no row after it is late. Its cost does not depend on the number of rows.
func (b *Batch) Truncate(t *Table) { b.add(t, settle.Op{Kind: settle.Truncate}) }

// Require adds a condition: each of some keys has a row that passes a filter, or with an empty
// filter any row. It sees the operations before it. If it does not hold, the batch writes nothing, and the
// error is a [*ConditionError]. Keys has the key columns, and its others are ignored.
func (b *Batch) Require(t *Table, keys arrow.RecordBatch, where string, args ...any) {
	b.add(t, settle.Op{Kind: settle.Require, Rows: keys, Where: where, Args: filter.Fix(args)})
}

// RequireAbsent is [Batch.Require] for keys that must have no row.
func (b *Batch) RequireAbsent(t *Table, keys arrow.RecordBatch) {
	b.add(t, settle.Op{Kind: settle.RequireAbsent, Rows: keys})
}

// Replace adds a write that makes rows the only ones under a prefix, such as the chunks of one
// document. Prefix has values for some leading columns of the key, and rows may be nil for none.
//
// With [TableSpec.OrderBy], the rows share one ordering value, which prefix must have if there are
// none. The group is then late as a whole, if an earlier Replace or any of its rows has a greater one. That
// needs format 2.
func (b *Batch) Replace(t *Table, prefix map[string]any, rows arrow.RecordBatch) {
	b.call(t, func(def *schema.Table) error {
		p, err := def.PrefixOf(prefix)
		if err != nil {
			return err
		}
		if rows == nil {
			rows = array.NewRecordBuilder(memory.DefaultAllocator, def.Arrow()).NewRecordBatch()
		}
		if err := b.push(t, def, settle.Op{Kind: settle.Replace, Rows: rows, Key: p.Key, Rank: p.Rank, Def: def}); err != nil || p.Ranked || def.OrderBy < 0 {
			return err
		}
		op, order := &b.ops[len(b.ops)-1], def.Fields[def.OrderBy].Name
		if op.Rows.NumRows() == 0 {
			return errs.Invalid("operation %d replaces a group of table %q by no rows, so its prefix needs the ordering column %q", b.calls, def.Name, order)
		}
		op.Rank = column.Rank(op.Rows.Column(op.Rows.Schema().FieldIndices(order)[0]).Data(), 0)
		return nil
	})
}

func (b *Batch) add(t *Table, op settle.Op) {
	b.call(t, func(def *schema.Table) error { return b.push(t, def, op) })
}

// call runs fn, which adds the operations of one call, with a table as the batch has defined it so far.
func (b *Batch) call(t *Table, fn func(*schema.Table) error) {
	if b.err != nil {
		return
	}
	if t == nil {
		b.err = errs.Invalid("operation %d has a nil table", b.calls)
		return
	}
	def, err := t.def()
	if _, changed := b.pending[t.ref.ID]; changed {
		def, err = b.pending.Def(nil, t.ref)
	}
	if b.err = err; err == nil {
		b.err = fn(def)
	}
	if rowErr, ok := errors.AsType[*RowError](b.err); ok {
		rowErr.Op = b.calls
	}
	b.tables, b.calls = append(b.tables, t), b.calls+1
}

// push appends an operation, with a copy of its rows.
func (b *Batch) push(t *Table, def *schema.Table, op settle.Op) (err error) {
	if op.Table, op.Number = t.ref, b.calls; op.Keyed() {
		op, err = op.Detach(def)
	}
	b.ops = append(b.ops, op)
	return err
}

// Err returns the first bad argument that the batch has met so far, which Write will return.
func (b *Batch) Err() error { return b.err }

// Advance moves the stored offset of a source from one value to another.
//
// The batch applies if from is the stored offset, or none is stored. If to is not
// past the stored offset, the batch is a duplicate and changes nothing. A gap, an
// overlap, or a mix of duplicate and new sources is an [*OffsetError]. A source
// that stays where it is, from and to, may go with new ones.
func (b *Batch) Advance(source string, from, to int64) {
	b.advances = append(b.advances, engine.Advance{Source: source, From: from, To: to})
}

// ResetOffset forgets the offset of a source, so that any Advance of it applies.
func (b *Batch) ResetOffset(source string) {
	b.advances = append(b.advances, engine.Advance{Source: source, Reset: true})
}

// Reset empties the batch.
func (b *Batch) Reset() { *b = Batch{} }

// A Result says what became of a batch.
type Result struct {
	Duplicate bool // its offsets were stored already, and it changed nothing
	Late      int  // rows and deletes that lost by the ordering column
	Missing   int  // patches and moves of absent keys
	Deleted   int  // rows removed by DeleteWhere, Truncate and Replace
}

// Write applies a batch, all or nothing.
func (db *DB) Write(ctx context.Context, b *Batch) (Result, error) {
	if err := b.check(db); err != nil {
		return Result{}, err
	}
	result, err := db.write(ctx, b.ops, b.advances)
	return Result(result), err
}

// check returns nil if the batch can be given to a handle.
func (b *Batch) check(db *DB) error {
	if b == nil {
		return errs.Invalid("the batch is nil")
	}
	if b.err != nil {
		return b.err
	}
	for _, t := range b.tables {
		if err := t.writable(); err != nil {
			return err
		}
		if t.db != db {
			return errs.Invalid("table %q is from another handle", t.ref.Name)
		}
	}
	return nil
}

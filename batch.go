package freshet

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/query/filter"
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

func (b *Batch) add(t *Table, op settle.Op) {
	if b.err != nil {
		return
	}
	if t == nil {
		b.err = errs.Invalid("operation %d has a nil table", len(b.ops))
		return
	}
	op.Table = t.ref
	if op.Keyed() {
		def, err := t.def()
		if b.err = err; err == nil {
			op, b.err = settle.Detach(def, len(b.ops), op)
		}
	}
	b.tables, b.ops = append(b.tables, t), append(b.ops, op)
}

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
	Missing   int  // patches of absent keys
	Deleted   int  // rows removed by DeleteWhere and Truncate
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

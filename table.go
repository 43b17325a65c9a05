package freshet

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Table is a handle on one table. From a [DB], each read sees the writes that
// were acknowledged before it. From a [Snapshot], all reads see that, and writes
// are [ErrReadOnly].
type Table struct {
	db   *DB
	snap *Snapshot
	ref  snapshot.TableRef
	// pending is the definition that a batch gives the table, until the stored one has caught up with it.
	pending *schema.Table
}

// Name returns the table's name.
func (t *Table) Name() string {
	if def, err := t.def(); err == nil {
		return def.Name
	}
	return t.ref.Name
}

// Schema returns the columns as they are stored and read, or nil if the table is
// dropped or its handle closed.
func (t *Table) Schema() *arrow.Schema {
	def, err := t.def()
	if err != nil {
		return nil
	}
	return def.Arrow()
}

// Spec returns the table's definition.
func (t *Table) Spec() (TableSpec, error) {
	def, err := t.def()
	if err != nil {
		return TableSpec{}, err
	}
	return specOf(def), nil
}

func (t *Table) def() (*schema.Table, error) {
	def, err := withView(context.Background(), t, nil, func(v snapshot.View) (*schema.Table, error) { return v.Def, nil })
	if t != nil && t.pending != nil && (errors.Is(err, ErrNotFound) || err == nil && def.Version < t.pending.Version) {
		return t.pending, nil
	}
	return def, err
}

// clocked returns a view without the rows that have expired for this handle.
func (t *Table) clocked(v snapshot.View) snapshot.View {
	switch {
	case v.Def.ExpiresBy() < 0:
		return v
	case t.snap != nil:
		return v.AsOf(t.snap.taken)
	default:
		return v.AsOf(t.db.engine.Config.Now())
	}
}

// view returns what a read sees, and the state that the caller releases after it. If the read
// shows the column of row ids, view makes those durable first.
func (t *Table) view(ctx context.Context, columns ...string) (v snapshot.View, s *snapshot.State, err error) {
	if err := ctx.Err(); err != nil {
		return v, nil, err
	}
	if t == nil {
		return v, nil, errs.Invalid("the table is nil")
	}
	if s, err = t.db.acquire(t.snap); err != nil {
		return v, nil, err
	}
	at, err := t.ref.In(s.Layout)
	if err == nil && slices.Contains(columns, snapshot.RowID) {
		err = t.db.engine.FixIDs(ctx)
	}
	if err != nil {
		s.Release()
		return v, nil, err
	}
	return t.clocked(s.View(at)), s, nil
}

// writable returns nil if the table can be written.
func (t *Table) writable() error {
	switch {
	case t == nil:
		return errs.Invalid("the table is nil")
	case t.snap != nil:
		return errs.New(errs.ErrReadOnly, "table %q is from a snapshot", t.ref.Name)
	default:
		return nil
	}
}

// Upsert writes rows, each in place of the row with its key. Columns bind by
// name, and an absent column gets its default, or else NULL. Of rows with one key, the last wins.
func (t *Table) Upsert(ctx context.Context, rows arrow.RecordBatch) error {
	_, err := t.write(ctx, settle.Op{Kind: settle.Upsert, Rows: rows})
	return err
}

// Patch updates the columns that rows has, and keeps the others. Rows has the key
// and any ordering column. A patch of an absent key does nothing. It counts as
// missing, or as late if a delete holds it off.
func (t *Table) Patch(ctx context.Context, rows arrow.RecordBatch) error {
	_, err := t.write(ctx, settle.Op{Kind: settle.Patch, Rows: rows})
	return err
}

// Delete deletes rows by key. Keys has the key and any ordering column; the
// table's other columns are ignored. An absent key is no error.
func (t *Table) Delete(ctx context.Context, keys arrow.RecordBatch) error {
	_, err := t.write(ctx, settle.Op{Kind: settle.Delete, Rows: keys})
	return err
}

// DeleteWhere deletes the rows that pass a filter, and returns their number. The
// filter must not be empty. Each delete has its row's ordering value.
func (t *Table) DeleteWhere(ctx context.Context, where string, args ...any) (int, error) {
	// The arguments are fixed here, so that no Value method runs while other writers wait.
	result, err := t.write(ctx, settle.Op{Kind: settle.DeleteWhere, Where: where, Args: filter.Fix(args)})
	return result.Deleted, err
}

func (t *Table) write(ctx context.Context, op settle.Op) (settle.Result, error) {
	if err := t.writable(); err != nil {
		return settle.Result{}, err
	}
	op.Table = t.ref
	return t.db.write(ctx, []settle.Op{op}, nil)
}

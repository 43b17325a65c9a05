package freshettest

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/lsmtest"
)

func (a *adapter) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	a.makeRoom(ctx)
	ctx = retry.Hurry(ctx)
	write := func(b lsmtest.Batch) (freshet.Result, error) { return a.writeTo(ctx, a.db, b) }
	d := diceFor(a.seed, "write")
	if len(b.Ops) > 0 {
		d = diceFor(a.seed, fmt.Sprint(b.Ops[0].Kind, len(b.Ops[0].Rows), len(b.Ops)))
	}
	switch {
	case !a.sound() || d.plain:
	case len(b.Advances) > 0:
		return resultOf(a.writeAmongOffsets(ctx, b, write))
	case len(b.Ops) > 0 && !slices.ContainsFunc(b.Ops, func(op lsmtest.Op) bool { return op.Kind != lsmtest.OpDeleteWhere && op.Kind != lsmtest.OpTruncate }):
		return resultOf(a.countDeleted(ctx, b, write))
	case len(b.Ops) > 0 && slices.Contains(allOps, b.Ops[0].Kind) && d.oneIn(10):
		if err := a.checkBadWrite(ctx, b.Ops[0], d); err != nil {
			return lsmtest.Result{}, err
		}
	}
	return resultOf(write(b))
}

func resultOf(r freshet.Result, err error) (lsmtest.Result, error) {
	return lsmtest.Result{Duplicate: r.Duplicate, Late: r.Late, Missing: r.Missing}, kindOf(err)
}

func (a *adapter) Offsets(ctx context.Context) (map[string]int64, error) { return a.db.Offsets(ctx) }

func (a *adapter) ResetOffset(ctx context.Context, source string) error {
	a.makeRoom(ctx)
	var b freshet.Batch
	b.ResetOffset(source)
	_, err := a.db.Write(retry.Hurry(ctx), &b)
	return kindOf(err)
}

// writeTo writes to db in one of the ways that there are.
func (a *adapter) writeTo(ctx context.Context, db *freshet.DB, b lsmtest.Batch) (freshet.Result, error) {
	switch {
	case diceFor(a.seed, fmt.Sprint("bulk", len(b.Ops), len(b.Advances))).oneIn(4) && db.Stats().Format > 1:
		return a.writeBulk(ctx, db, b)
	case len(b.Ops) == 1 && len(b.Advances) == 0 && slices.Contains(allOps, b.Ops[0].Kind):
		return a.writeAlone(ctx, db, b.Ops[0])
	}
	return a.writeBatch(ctx, db, b)
}

func (a *adapter) writeBatch(ctx context.Context, db *freshet.DB, b lsmtest.Batch) (freshet.Result, error) {
	var batch freshet.Batch
	if err := a.fillerFor(db).fill(&batch, b); err != nil {
		return freshet.Result{}, err
	}
	return db.Write(ctx, &batch)
}

// writeBulk makes each operation a batch of its own.
func (a *adapter) writeBulk(ctx context.Context, db *freshet.DB, b lsmtest.Batch) (freshet.Result, error) {
	bulk, err := db.Bulk(ctx)
	if err != nil {
		return freshet.Result{}, err
	}
	defer bulk.Close()
	var parts []lsmtest.Batch
	for ops := range slices.Chunk(b.Ops, 1) {
		parts = append(parts, lsmtest.Batch{Ops: ops})
	}
	var batch freshet.Batch
	f := a.fillerFor(db)
	for _, part := range append(parts, lsmtest.Batch{Advances: b.Advances}) {
		batch.Reset()
		if err = f.fill(&batch, part); err == nil {
			err = bulk.Write(ctx, &batch)
		}
		if err != nil {
			return freshet.Result{}, err
		}
	}
	return bulk.Commit(ctx)
}

// writeAlone uses a table's own methods where they tell all that the kit asks. Unlike a
// Batch, they read the caller's buffers in place.
func (a *adapter) writeAlone(ctx context.Context, db *freshet.DB, op lsmtest.Op) (freshet.Result, error) {
	t, spec, err := a.target(db, op)
	if err != nil {
		return freshet.Result{}, err
	}
	d, write := a.diceOf(op), t.Upsert
	switch {
	case op.Kind == lsmtest.OpUpsert && spec.OrderBy == "":
		if len(op.Rows) < manyRows && diceFor(a.seed, fmt.Sprint("maps", len(op.Rows))).oneIn(6) {
			return freshet.Result{}, t.UpsertMaps(ctx, a.mapsOf(spec.Schema, op.Rows))
		}
	case op.Kind == lsmtest.OpDelete && spec.OrderBy == "" && d.oneIn(2):
		write = t.Delete
	case op.Kind == lsmtest.OpDeleteWhere && d.oneIn(2):
		where, args := spell(a.seed, spec.Schema, op.Where)
		n, err := t.DeleteWhere(ctx, where, args...)
		return freshet.Result{Deleted: n}, err
	default:
		return a.writeBatch(ctx, db, lsmtest.Batch{Ops: []lsmtest.Op{op}})
	}
	rows, err := a.encode(spec.Schema, withDefaults(spec, op), d)
	if err != nil {
		return freshet.Result{}, err
	}
	defer discard(rows)
	return freshet.Result{}, write(ctx, rows)
}

// target returns the table of op in db, and its definition as it is now, which a deposed
// writer may not know.
func (a *adapter) target(db *freshet.DB, op lsmtest.Op) (t *freshet.Table, spec freshet.TableSpec, err error) {
	if t, err = db.Table(op.Table); err == nil {
		spec, err = from(a.reader, op.Table, (*freshet.Table).Spec)
	}
	return t, spec, err
}

func (a *adapter) diceOf(op lsmtest.Op) dice {
	return diceFor(a.seed, string(op.Kind)+strconv.Itoa(len(op.Rows)))
}

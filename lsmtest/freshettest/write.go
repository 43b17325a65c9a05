package freshettest

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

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
	case len(b.Ops) > 0 && !slices.ContainsFunc(b.Ops, func(op lsmtest.Op) bool { return len(op.Rows) > 0 }):
		return resultOf(a.countDeleted(ctx, b, write))
	case len(b.Ops) > 0 && d.oneIn(10):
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

// writeTo gives db rows with the columns as they are now, which a deposed writer may not know.
func (a *adapter) writeTo(ctx context.Context, db *freshet.DB, b lsmtest.Batch) (freshet.Result, error) {
	var batch freshet.Batch
	var bulk *freshet.Bulk
	if diceFor(a.seed, fmt.Sprint("bulk", len(b.Ops), len(b.Advances))).oneIn(4) && db.Stats().Format > 1 {
		var err error
		if bulk, err = db.Bulk(ctx); err != nil {
			return freshet.Result{}, err
		}
		defer bulk.Close()
	}
	for _, op := range b.Ops {
		if bulk != nil { // each operation is a batch of its own
			if err := bulk.Write(ctx, &batch); err != nil {
				return freshet.Result{}, err
			}
			batch.Reset()
		}
		t, err := db.Table(op.Table)
		if err != nil {
			return freshet.Result{}, err
		}
		present, err := a.db.Table(op.Table)
		if err != nil {
			return freshet.Result{}, err
		}
		// Unlike a Batch, a table's own methods read the caller's buffers in place.
		d, alone := diceFor(a.seed, string(op.Kind)+strconv.Itoa(len(op.Rows))), len(b.Ops) == 1 && len(b.Advances) == 0 && bulk == nil
		switch op.Kind {
		case lsmtest.OpTruncate:
			batch.Truncate(t)
		case lsmtest.OpDeleteWhere:
			where, args := spell(a.seed, present.Schema(), op.Where)
			if alone && d.oneIn(2) {
				n, err := t.DeleteWhere(ctx, where, args...)
				return freshet.Result{Deleted: n}, err
			}
			batch.DeleteWhere(t, where, args...)
			clear(args)
		default:
			rows := a.encode(present.Schema(), op, d)
			if alone && neverLate(t) && (op.Kind == lsmtest.OpUpsert || op.Kind == lsmtest.OpDelete && d.oneIn(2)) {
				defer discard(rows)
				if op.Kind == lsmtest.OpDelete {
					return freshet.Result{}, t.Delete(ctx, rows)
				}
				return freshet.Result{}, t.Upsert(ctx, rows)
			}
			addRows(&batch, t, op.Kind, rows, d)
			discard(rows)
		}
	}
	for _, advance := range b.Advances {
		if a.seed%2 == 1 && advance.From+1 < advance.To { // as two batches that were joined would have it
			batch.Advance(advance.Source, advance.From, advance.From+1)
			advance.From++
		}
		batch.Advance(advance.Source, advance.From, advance.To)
	}
	if bulk == nil {
		return db.Write(ctx, &batch)
	}
	if err := bulk.Write(ctx, &batch); err != nil {
		return freshet.Result{}, err
	}
	return bulk.Commit(ctx)
}

// addRows at times cuts the rows in two, of which one part may be empty.
func addRows(b *freshet.Batch, t *freshet.Table, kind lsmtest.OpKind, rows arrow.RecordBatch, d dice) {
	add := b.Upsert
	switch kind {
	case lsmtest.OpPatch:
		add = b.Patch
	case lsmtest.OpDelete:
		add = b.Delete
	}
	if !d.oneIn(6) {
		add(t, rows)
		return
	}
	at := d.Int64N(rows.NumRows() + 1)
	for _, part := range []arrow.RecordBatch{rows.NewSlice(0, at), rows.NewSlice(at, rows.NumRows())} {
		add(t, part)
		part.Release()
	}
}

func neverLate(t *freshet.Table) bool {
	spec, err := t.Spec()
	return err == nil && spec.OrderBy == ""
}

package freshettest

import (
	"context"
	"strconv"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/lsmtest"
)

func (a *adapter) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	a.makeRoom(ctx)
	return a.writeTo(retry.Hurry(ctx), a.db, b)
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
func (a *adapter) writeTo(ctx context.Context, db *freshet.DB, b lsmtest.Batch) (lsmtest.Result, error) {
	var batch freshet.Batch
	for _, op := range b.Ops {
		t, err := db.Table(op.Table)
		if err != nil {
			return lsmtest.Result{}, err
		}
		switch op.Kind {
		case lsmtest.OpDeleteWhere:
			where, args := spell(a.seed, op.Where)
			batch.DeleteWhere(t, where, args...)
			continue
		case lsmtest.OpTruncate:
			batch.Truncate(t)
			continue
		}
		present, err := a.db.Table(op.Table)
		if err != nil {
			return lsmtest.Result{}, err
		}
		rows := encode(a.inputs, present.Schema(), op, diceFor(a.seed, string(op.Kind)+strconv.Itoa(len(op.Rows))))
		defer discard(rows)
		switch {
		case op.Kind == lsmtest.OpPatch:
			batch.Patch(t, rows)
		case op.Kind == lsmtest.OpDelete:
			batch.Delete(t, rows)
		case len(b.Ops) == 1 && len(b.Advances) == 0 && neverLate(t):
			// Unlike a Batch, this path reads the caller's buffers in place.
			return lsmtest.Result{}, kindOf(t.Upsert(ctx, rows))
		default:
			batch.Upsert(t, rows)
		}
	}
	for _, advance := range b.Advances {
		if a.seed%2 == 1 && advance.From+1 < advance.To { // as two batches that were joined would have it
			batch.Advance(advance.Source, advance.From, advance.From+1)
			advance.From++
		}
		batch.Advance(advance.Source, advance.From, advance.To)
	}
	result, err := db.Write(ctx, &batch)
	return lsmtest.Result{Duplicate: result.Duplicate, Late: result.Late, Missing: result.Missing}, kindOf(err)
}

func neverLate(t *freshet.Table) bool {
	spec, err := t.Spec()
	return err == nil && spec.OrderBy == ""
}

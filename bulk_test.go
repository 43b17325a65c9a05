package freshet_test

import (
	"maps"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// loadInBulk writes batches of 1,000 rows, each with its offset, which a small memtable makes spill.
func loadInBulk(t *testing.T, db *freshet.DB, batches int64) (*freshet.Bulk, dbtest.Rows) {
	bulk, rows := dbtest.Must(db.Bulk(t.Context())), dbtest.Rows{}
	var b freshet.Batch
	for i := range batches {
		part := dbtest.Span(1000*i, 1000, 1, i)
		maps.Copy(rows, part)
		b.Reset()
		b.Upsert(dbtest.Must(db.Table("t")), dbtest.Batch(part))
		b.Advance("source", i, i+1)
		dbtest.Check(t, bulk.Write(t.Context(), &b))
	}
	return bulk, rows
}

var smallMemtable = freshet.WithMemtableSize(64 << 10)

func wantNoSpool(t *testing.T, st store.Store) {
	t.Helper()
	if n, _ := dbtest.Usage(st, ".spool"); n != 0 {
		t.Errorf("%d files of a spool are left", n)
	}
}

func TestBulkIsAllOrNothing(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		ctx, db := t.Context(), dbtest.Open(t, st, smallMemtable)
		dbtest.Put(t, db, "t", dbtest.Rows{5: -1})

		abandoned, _ := loadInBulk(t, db, 10)
		if n, _ := dbtest.Usage(st, ".spool"); n == 0 {
			t.Fatal("the rows are all in memory")
		}
		dbtest.Check(t, abandoned.Close())
		_, err := abandoned.Commit(ctx)
		dbtest.WantError(t, err, freshet.ErrClosed)
		wantNoSpool(t, st)

		bulk, rows := loadInBulk(t, db, 10)
		again, _ := loadInBulk(t, db, 10)
		overlapping, _ := loadInBulk(t, db, 11)
		dbtest.Check(t, db.GC(ctx, freshet.Retain(0)))
		dbtest.WantRows(t, db, "t", dbtest.Rows{5: -1})
		dbtest.WantOffsets(t, db, map[string]int64{})
		if dbtest.Must(bulk.Commit(ctx)).Duplicate || !dbtest.Must(again.Commit(ctx)).Duplicate {
			t.Error("the second commit of the same offsets, and only that, is a duplicate")
		}
		_, err = overlapping.Commit(ctx)
		dbtest.WantError(t, err, freshet.ErrConflict)
		wantNoSpool(t, st)

		dbtest.Check(t, db.Close())
		db = dbtest.Open(t, st)
		dbtest.WantRows(t, db, "t", rows)
		dbtest.WantOffsets(t, db, map[string]int64{"source": 10})
	})
}

func TestBulkGoesOnAfterAnInvalidBatch(t *testing.T) {
	ctx, db := t.Context(), dbtest.Open(t, store.NewMemory(), smallMemtable)
	dbtest.Put(t, db, "t", dbtest.Rows{})
	table := dbtest.Must(db.Table("t"))
	bulk, rows := loadInBulk(t, db, 10)
	for _, spoil := range []func(*freshet.Batch){
		func(b *freshet.Batch) { b.Upsert(table, dbtest.BatchAs("other", dbtest.Rows{1: 1})) },
		func(b *freshet.Batch) { b.DeleteWhere(table, "other = 1") },
		func(b *freshet.Batch) { b.DeleteWhere(table, " ") },
		func(b *freshet.Batch) { b.Advance("source", 11, 10) },
	} {
		var b freshet.Batch
		b.Truncate(table)
		spoil(&b)
		dbtest.WantError(t, bulk.Write(ctx, &b), freshet.ErrInvalid)
	}
	dbtest.WantError(t, bulk.Write(ctx, nil), freshet.ErrInvalid)
	dbtest.Must(bulk.Commit(ctx))
	dbtest.WantRows(t, db, "t", rows)
}

func TestBulkThatLostABatchCannotBeCommitted(t *testing.T) {
	ctx, st := t.Context(), dbtest.NewObjectStore()
	db := dbtest.Open(t, st, smallMemtable)
	dbtest.Put(t, db, "t", dbtest.Rows{})
	bulk, _ := loadInBulk(t, db, 10)
	st.Inject(fault.Fault{Effect: fault.Fail, Name: ".spool"})
	var b freshet.Batch
	b.Upsert(dbtest.Must(db.Table("t")), dbtest.Batch(dbtest.Span(0, 5000, 1, 7)))
	dbtest.WantError(t, bulk.Write(ctx, &b), fault.ErrInjected)
	_, err := bulk.Commit(ctx)
	dbtest.WantError(t, err, fault.ErrInjected)
	dbtest.WantRows(t, db, "t", dbtest.Rows{})
	wantNoSpool(t, st)
}

func TestBulkNeedsAWriterOfFormat2(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	db := dbtest.Open(t, st, dbtest.InFormat1)
	_, err := db.Bulk(ctx)
	dbtest.WantError(t, err, freshet.ErrInvalid)
	_, err = dbtest.Open(t, st, dbtest.ReadOnly).Bulk(ctx)
	dbtest.WantError(t, err, freshet.ErrReadOnly)

	dbtest.Check(t, db.Upgrade(ctx))
	dbtest.Put(t, db, "t", dbtest.Rows{})
	bulk, _ := loadInBulk(t, db, 1)
	dbtest.Check(t, db.DropTable(ctx, "t"))
	_, err = bulk.Commit(ctx)
	dbtest.WantError(t, err, freshet.ErrNotFound)
}

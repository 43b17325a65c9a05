package freshet_test

import (
	"errors"
	"reflect"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

func TestConditions(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		db := dbtest.Open(t, st)
		dbtest.Put(t, db, "t", dbtest.Rows{1: 6, 2: 6, 3: 7})
		dbtest.Check(t, db.Flush(t.Context()))
		table, keys := dbtest.Must(db.Table("t")), func(ids ...int64) arrow.RecordBatch {
			rows := dbtest.Rows{}
			for _, id := range ids {
				rows[id] = -1
			}
			return dbtest.Batch(rows)
		}
		for key, require := range map[int64]func(*freshet.Batch){
			3: func(b *freshet.Batch) { b.Require(table, keys(1, 2, 3), "v = ?", 6) },
			4: func(b *freshet.Batch) { b.Require(table, keys(1, 4), "") },
			2: func(b *freshet.Batch) { b.RequireAbsent(table, keys(0, 2)) },
			9: func(b *freshet.Batch) { b.RequireAbsent(table, keys(9)) }, // which the batch itself has written
		} {
			err := tryWrite(t, db, func(b *freshet.Batch) {
				b.Upsert(table, keys(9))
				require(b)
				b.Advance("source", 0, 1)
			})
			dbtest.WantError(t, err, freshet.ErrConflict)
			if e, ok := errors.AsType[*freshet.ConditionError](err); !ok || e.Table != "t" || e.Op != 1 || !reflect.DeepEqual(e.Key, []any{key}) {
				t.Errorf("for key %d got %v", key, err)
			}
		}
		wantRefusal(t, db, freshet.ErrInvalid, func(b *freshet.Batch) { b.Require(table, keys(), "w = 1") })
		dbtest.WantOffsets(t, db, map[string]int64{})
		commit(t, db, freshet.Result{}, func(b *freshet.Batch) {
			b.Require(table, keys(1, 2), "v = ? AND id < 3", 6)
			b.RequireAbsent(table, keys(4))
			b.Upsert(table, dbtest.Batch(dbtest.Rows{1: 7, 4: 1}))
		})
		dbtest.WantRows(t, db, "t", dbtest.Rows{1: 7, 2: 6, 3: 7, 4: 1})
	})
}

func TestCounterLosesNoStep(t *testing.T) {
	const writers, steps = 64, 5
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		ctx, db := t.Context(), dbtest.Open(t, st, dbtest.Background, freshet.WithMemtableSize(4<<10))
		dbtest.Put(t, db, "t", dbtest.Rows{0: 0})
		table := dbtest.Must(db.Table("t"))
		var all sync.WaitGroup
		for range writers {
			all.Go(func() {
				for done := 0; done < steps; {
					row, _, err := table.Get(ctx, 0)
					if err == nil {
						var b freshet.Batch
						next := dbtest.Batch(dbtest.Rows{0: row.Value("v").(int64) + 1})
						b.Require(table, next, "v = ?", row.Value("v"))
						b.Upsert(table, next)
						_, err = db.Write(ctx, &b)
					}
					if err == nil {
						done++
					} else if !errors.Is(err, freshet.ErrConflict) {
						t.Error(err)
						return
					}
				}
			})
		}
		all.Wait()
		dbtest.WantRows(t, db, "t", dbtest.Rows{0: writers * steps})
	})
}

package freshet_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

func TestWritersWaitForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 256 << 10
		st := fault.NewStore(store.NewMemory(), 1)
		db, err := freshet.OpenStore(t.Context(), st, freshet.WithMemoryBudget(budget))
		check(t, err)
		defer db.Close()
		s := columns("id", i64)
		table, err := db.EnsureTable(t.Context(), "t", freshet.TableSpec{Schema: s, Key: []string{"id"}})
		check(t, err)
		rows := array.NewRecordBatch(s, []arrow.Array{numbers(100)}, 100)

		held := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Upload, Times: -1})
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error, 1)
		go func() {
			var err error
			for err == nil {
				err = table.Upsert(ctx, rows)
			}
			stopped <- err
		}()
		synctest.Wait()
		if stats := db.Stats(); len(stopped) > 0 || stats.Stalls != 1 || stats.MemtableBytes > budget*3/4 {
			t.Fatalf("with the flush held, %d stalls and %d bytes of memtables", stats.Stalls, stats.MemtableBytes)
		}
		cancel()
		err = <-stopped
		refused(t, err, context.Canceled)
		same(t, errors.Is(err, freshet.ErrUnknownOutcome), false)

		go func() { stopped <- table.Upsert(t.Context(), rows) }()
		synctest.Wait()
		same(t, len(stopped), 0)
		held.Release()
		check(t, <-stopped)
	})
}

func TestBatchLargerThanTheBudgetIsWritten(t *testing.T) {
	s := columns("id", i64)
	r := newRig(t, freshet.TableSpec{Schema: s}, freshet.WithMemoryBudget(64<<10))
	for range 3 {
		check(t, r.Upsert(t.Context(), array.NewRecordBatch(s, []arrow.Array{numbers(20_000)}, 20_000)))
	}
	n, err := r.Count(t.Context(), freshet.Query{})
	check(t, err)
	same(t, n, 20_000)
}

func TestBackgroundWorkFollowsLiveData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := fault.NewDisk(1)
		db, err := freshet.OpenStore(t.Context(), disk.Store(), freshet.WithMemtableSize(64<<10), freshet.WithRetention(0))
		check(t, err)
		defer db.Close()
		s := columns("id", i64)
		table, err := db.EnsureTable(t.Context(), "t", freshet.TableSpec{Schema: s, Key: []string{"id"}})
		check(t, err)
		ids := numbers(5000)
		var early int64
		for i := range 400 {
			at := int64(i * 700 % 4500)
			check(t, table.Upsert(t.Context(), array.NewRecordBatch(s, []arrow.Array{array.NewSlice(ids, at, at+500)}, 500)))
			if synctest.Wait(); i == 40 {
				early = disk.Used()
			}
		}
		stats := db.Stats()
		if stats.Tables[0].Generations > 12 || stats.Tables[0].Rows > 12_000 || disk.Used() > 2*early {
			t.Errorf("after 40 rewrites: %+v, and %d bytes where there were %d", stats.Tables[0], disk.Used(), early)
		}
	})
}

func TestSizeCapCountsAddedColumns(t *testing.T) {
	s := columns("id", i64)
	r := newRig(t, freshet.TableSpec{Schema: s}, freshet.WithGenerationSize(1<<20))
	ids := numbers(600)
	for at := int64(0); at < 600; at += 100 {
		check(t, r.Upsert(t.Context(), array.NewRecordBatch(s, []arrow.Array{array.NewSlice(ids, at, at+100)}, 100)))
		check(t, r.db.Flush(t.Context()))
	}
	check(t, r.Alter(t.Context(), freshet.AddColumn(arrow.Field{Name: "vec", Type: arrow.FixedSizeListOf(768, arrow.PrimitiveTypes.Float32)})))
	check(t, r.db.Compact(t.Context()))
	same(t, r.db.Stats().Tables[0].Generations, 2)
}

package engine_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
)

// Each column of a block is a request, and the requests should overlap.
func TestColdScans(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const blocks, blockRows = 32, 1 << 14
		st := NewObjectStore()
		db, indexed := Open(t, st), Spec
		indexed.Indexes = []freshet.Index{freshet.OrderedIndex("v")}
		Must(db.EnsureTable(ctx, "t", indexed))
		for block := range int64(blocks) {
			r := Span(block*blockRows, blockRows, 1, 0)
			r[block*blockRows] = 1 + block%2
			Put(t, db, "t", r)
		}
		Check(t, errors.Join(db.Compact(ctx), db.Close()))

		for _, c := range []struct {
			name, where                string
			option                     freshet.Option
			rows, requests, roundTrips int
		}{
			{"in order", "", freshet.WithParallelism(1), blocks * blockRows, blocks, 6},
			{"in order, with a small cache", "", freshet.WithMemoryBudget(16 << 20), blocks * blockRows, blocks, blocks / 2},
			{"every other block, by index", "v = 1", freshet.WithParallelism(8), blocks / 2, blocks / 2, blocks/2 - 1},
		} {
			table := Must(Open(t, st, ReadOnly, c.option).Table("t"))
			Must(table.Count(ctx, freshet.Query{Where: "v = 1"})) // opens the generation and its index
			found := 0
			stats := Measure(t, st, c.name, 0, c.roundTrips, func() error {
				r := Must(table.Scan(ctx, freshet.Query{Where: c.where, Columns: []string{"id"}}))
				defer r.Release()
				for r.Next() {
					found += int(r.RecordBatch().NumRows())
				}
				return r.Err()
			})
			if n := stats.Count(fault.Any); found != c.rows || n != c.requests {
				t.Errorf("%s: %d rows in %d requests, want %d in %d", c.name, found, n, c.rows, c.requests)
			}
		}
	})
}

func TestColdOpenRoundTrips(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]freshet.Option{"writer": nil, "read-only": ReadOnly} {
		for _, table := range []int{0, ManyTables - 1} {
			Bubble(t, name+","+TableName(table), func(t *testing.T) {
				st := Filled(t, ManyTables)
				Measure(t, st, "open and get", 0, 10, func() error {
					row, _, err := Must(Open(t, st, mode).Table(TableName(table))).Get(ctx, 0) // in the oldest generation
					if err == nil && row.Value("v") != int64(0) {
						t.Errorf("got %v", row.Values())
					}
					return err
				})
			})
		}
	}
}

func TestManyWritersShareRequests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const writers, writes, size = 32, 100, 100
		st := NewObjectStore()
		db := Open(t, st, Background)
		table := Must(db.EnsureTable(ctx, "t", Spec))
		// At 17 ms each, 376 round trips are 500 writes a second.
		Measure(t, st, "3,200 writes", 0, 376, func() error {
			var group sync.WaitGroup
			for w := range int64(writers) {
				group.Go(func() {
					for i := range int64(writes) {
						if err := table.Upsert(ctx, Batch(Span((w*writes+i)*size, size, 1, w))); err != nil {
							t.Error(err)
						}
					}
				})
			}
			group.Wait()
			return nil
		})
		if n := Must(Must(Open(t, st, ReadOnly).Table("t")).Count(ctx, freshet.Query{})); n != writers*writes*size {
			t.Errorf("a reader counts %d rows", n)
		}
	})
}

func TestWarmReadsMakeNoRequest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := Filled(t, 1)
		reads := func(db *freshet.DB) {
			table := Must(db.Table(TableName(0)))
			if n := Must(table.Count(ctx, freshet.Query{Where: "v = 2 OR id < 0"})); n != LargeRows {
				t.Fatalf("counted %d", n)
			}
			for id := int64(20); id < 3*LargeRows; id += 997 {
				if row, _, err := table.Get(ctx, id); err != nil || row.Value("v") != id%3 {
					t.Fatalf("id %d: %v, %v", id, row.Values(), err)
				}
			}
		}
		db := Open(t, st, ReadOnly)
		reads(db)
		st.ResetStats()
		if reads(db); st.Stats().Count(fault.Any) > 0 {
			t.Errorf("warm reads made requests: %v", st.Stats())
		}

		const budget = 2 << 20 // less than the data
		small := Open(t, st, ReadOnly, freshet.WithMemoryBudget(budget))
		reads(small)
		if cached := small.Stats().CacheBytes; cached == 0 || cached > budget || db.Stats().CacheBytes <= budget {
			t.Errorf("the cache has %d bytes under a budget of %d, and %d without", cached, budget, db.Stats().CacheBytes)
		}
	})
}

package protocoltest

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/fault"
)

// Each column of a block is a request, and the requests should overlap.
func TestColdScans(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const blocks, blockRows = 32, 1 << 14
		st := newObjectStore()
		db, indexed := open(t, st), spec
		indexed.Indexes = []freshet.Index{freshet.OrderedIndex("v")}
		must(db.EnsureTable(ctx, "t", indexed))
		for block := range int64(blocks) {
			r := span(block*blockRows, blockRows, 1, 0)
			r[block*blockRows] = 1 + block%2
			put(t, db, "t", r)
		}
		check(t, errors.Join(db.Compact(ctx), db.Close()))

		for _, c := range []struct {
			name, where                string
			option                     freshet.Option
			rows, requests, roundTrips int
		}{
			{"in order", "", freshet.WithParallelism(1), blocks * blockRows, blocks, 6},
			{"in order, with a small cache", "", freshet.WithMemoryBudget(16 << 20), blocks * blockRows, blocks, blocks / 2},
			{"every other block, by index", "v = 1", freshet.WithParallelism(8), blocks / 2, blocks / 2, blocks/2 - 1},
		} {
			table := must(open(t, st, readOnly, c.option).Table("t"))
			must(table.Count(ctx, freshet.Query{Where: "v = 1"})) // opens the generation and its index
			found := 0
			stats := measure(t, st, c.name, 0, c.roundTrips, func() error {
				r := must(table.Scan(ctx, freshet.Query{Where: c.where, Columns: []string{"id"}}))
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

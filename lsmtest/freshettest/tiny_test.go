package freshettest_test

import (
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

// No answer shows whether the tiny sizes are in force, so nothing else would fail if
// one kind of source stopped carrying them.
func TestTinySizesReachEverySource(t *testing.T) {
	ctx := t.Context()
	db, table := open(t, freshettest.NewFaultyDisk(1), manual, func(c *engine.Config) { c.Sizes = sizes.Tiny() })
	check := func(source string, rows int) {
		t.Helper()
		r, err := table.Scan(ctx, freshet.Query{})
		must(t, err)
		defer r.Release()
		batches, blocks := 0, 0
		for r.Next() {
			batches++
		}
		must(t, r.Err())
		for _, report := range r.Explain() {
			blocks += report.Blocks
		}
		if blocks != rows/sizes.Tiny().BlockRows || batches < 2 {
			t.Errorf("%d rows of %s came in %d batches from %d blocks", rows, source, batches, blocks)
		}
	}
	for id := range int64(8) {
		must(t, put(ctx, table, id, "a"))
	}
	check("a memtable", 8)
	must(t, db.Flush(ctx))
	check("a flush", 8)
	_, err := table.DeleteWhere(ctx, "id in (0, 7)")
	must(t, err)
	must(t, db.Compact(ctx))
	check("a compaction", 6)
}

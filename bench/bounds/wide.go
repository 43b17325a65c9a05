//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/internal/types/column"
)

const wideColumns = 1000

var wideScans = []trial{
	{"wide", "One scan of 1,000 columns, 64 MiB budget", 100_000, loadWide, scanWide, []row{
		memoryRow(smallBudget),
		{"Heap held afterwards", mib, atMost(smallBudget, mib)},
		{"Counted in the cache", mib, atMost(smallBudget, mib)},
		{"Time", measure.Millis, bound{}},
	}},
}

// loadWide leaves a table in which column c of row r is r + c, in generations of one memtable each.
func loadWide(ctx context.Context, dir string, n int) error {
	fields := make([]arrow.Field, wideColumns)
	for c := range fields {
		fields[c] = arrow.Field{Name: fmt.Sprint("c", c), Type: arrow.PrimitiveTypes.Int64}
	}
	db, err := freshet.Open(ctx, dir, freshet.WithRetention(0), freshet.WithGenerationSize(64<<20))
	if err != nil {
		return err
	}
	schema, numbers := arrow.NewSchema(fields, nil), make([]int64, n+wideColumns)
	for i := range numbers {
		numbers[i] = int64(i)
	}
	table, err := db.EnsureTable(ctx, "wide", freshet.TableSpec{Schema: schema, Key: []string{"c0"}})
	for from := 0; from < n && err == nil; from += 1000 {
		cols, rows := make([]arrow.Array, wideColumns), min(n-from, 1000)
		for c := range cols {
			cols[c] = column.Numbers(arrow.PrimitiveTypes.Int64, numbers[from+c:][:rows])
		}
		err = table.Upsert(ctx, array.NewRecordBatch(schema, cols, int64(rows)))
	}
	return errors.Join(err, db.Flush(ctx), db.Close())
}

func scanWide(ctx context.Context, dir string, n int) ([]float64, error) {
	peak := measure.WatchMemory()
	db, err := freshet.Open(ctx, dir, freshet.WithMemoryBudget(smallBudget), freshet.WithReadOnly())
	if err != nil {
		return nil, err
	}
	defer db.Close()
	table, err := db.Table("wide")
	if err != nil {
		return nil, err
	}
	before := liveHeap()
	seconds, err := measure.Seconds("scan", func() error { return checkWide(ctx, table, n) })
	return []float64{peak(), liveHeap() - before, float64(db.Stats().CacheBytes), seconds}, err
}

func checkWide(ctx context.Context, table *freshet.Table, n int) error {
	r, err := table.Scan(ctx, freshet.Query{})
	if err != nil {
		return err
	}
	defer r.Release()
	rows := 0
	for ; r.Next(); rows += int(r.RecordBatch().NumRows()) {
		for c, col := range r.RecordBatch().Columns() {
			for i, v := range col.(*array.Int64).Int64Values() {
				if v != int64(rows+i+c) {
					return fmt.Errorf("column %d of row %d is %d", c, rows+i, v)
				}
			}
		}
	}
	return errors.Join(r.Err(), wantRows("scanned", rows, n))
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

//go:build linux

package main

import (
	"context"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

var fullSorts = []trial{
	{"sort", "A full sort of rows that are the size of the 64 MiB budget at N", smallBudget / dataset.RowBytes, loadRows, sortRows, []row{
		memoryRow(smallBudget),
		{"Time", measure.Millis, bound{}},
	}},
}

func loadRows(ctx context.Context, dir string, n int) error {
	db, err := freshet.Open(ctx, dir, freshet.WithRetention(0))
	if err != nil {
		return err
	}
	table, err := db.EnsureTable(ctx, "rows", freshet.TableSpec{Schema: dataset.Schema, Key: []string{"id"}})
	var builder dataset.Builder
	for from := 0; from < n && err == nil; from += 10_000 {
		err = table.Upsert(ctx, builder.Batch(dataset.Distinct, int64(from), min(n-from, 10_000)))
	}
	return errors.Join(err, db.Flush(ctx), db.Close())
}

func sortRows(ctx context.Context, dir string, n int) ([]float64, error) {
	peak := measure.WatchMemory()
	db, err := freshet.Open(ctx, dir, freshet.WithMemoryBudget(smallBudget), freshet.WithReadOnly())
	if err != nil {
		return nil, err
	}
	defer db.Close()
	table, err := db.Table("rows")
	if err != nil {
		return nil, err
	}
	seconds, err := measure.Seconds("sort", func() error { return checkSorted(ctx, table, n) })
	return []float64{peak(), seconds}, err
}

func checkSorted(ctx context.Context, table *freshet.Table, n int) error {
	r, err := table.Scan(ctx, freshet.Query{Sort: []freshet.Order{freshet.Asc("value")}})
	if err != nil {
		return err
	}
	defer r.Release()
	rows, last := 0, 0.0
	for ; r.Next(); rows += int(r.RecordBatch().NumRows()) {
		for _, ts := range r.RecordBatch().Column(1).(*array.Int64).Int64Values() {
			value, null := dataset.Value(ts)
			if null {
				value = math.Inf(1)
			}
			if value < last {
				return errors.New("the rows are out of order")
			}
			last = value
		}
	}
	return errors.Join(r.Err(), wantRows("sorted", rows, n))
}

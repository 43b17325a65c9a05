package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
)

// Count returns the number of live rows that pass a filter. It reads no column
// for a nil filter, nor where statistics give the answer. Zero workers means
// GOMAXPROCS.
func Count(ctx context.Context, sources []Source, f *Filter, workers int) (int64, error) {
	if f == nil {
		return countLive(ctx, sources)
	}
	r := New(ctx, noColumns, sources, Options{Filter: f, Workers: workers})
	defer r.Release()
	var n int64
	for r.Next() {
		n += r.RecordBatch().NumRows()
	}
	if err := r.Err(); err != nil {
		return 0, err
	}
	return n, nil
}

var noColumns = arrow.NewSchema(nil, nil)

func countLive(ctx context.Context, sources []Source) (n int64, err error) {
	for _, src := range sources {
		live, err := src.Live(ctx)
		if err != nil {
			return 0, err
		}
		n += int64(live.Count())
	}
	return n, ctx.Err()
}

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
)

const getsPerScan = 1000

// read takes turns at scans and gets until stop is closed.
func (r *run) read(ctx context.Context, pause time.Duration, stop <-chan struct{}) error {
	rng := rand.New(rand.NewPCG(1, 1))
	seen := make([]byte, len(r.newest)/8+1)
	for {
		clear(seen)
		if err := r.scan(ctx, seen); err != nil {
			return err
		}
		for range getsPerScan {
			if err := r.get(ctx, rng.IntN(len(r.newest))); err != nil {
				return err
			}
		}
		r.scans, r.gets = r.scans+1, r.gets+getsPerScan
		select {
		case <-stop:
			return nil
		case <-time.After(pause):
		}
	}
}

// scan fails if a key comes twice or a row does not pass the filter.
func (r *run) scan(ctx context.Context, seen []byte) error {
	rows, err := r.table.Scan(ctx, freshet.Query{Where: "value > ?", Args: []any{dataset.Threshold}, Columns: []string{"id", "value"}})
	if err != nil {
		return err
	}
	defer rows.Release()
	for rows.Next() {
		c := rows.RecordBatch().Columns()
		values := c[1].(*array.Float64).Float64Values()
		for i, key := range c[0].(*array.Int64).Int64Values() {
			if bitutil.BitIsSet(seen, int(key)) || values[i] <= dataset.Threshold {
				return fmt.Errorf("a scan returned key %d twice, or with the value %g that fails its filter", key, values[i])
			}
			bitutil.SetBit(seen, int(key))
		}
	}
	return rows.Err()
}

// get fails if a row was never written, or is older than an acknowledged one.
func (r *run) get(ctx context.Context, key int) error {
	acknowledged := int64(r.newest[key].Load()) - 1
	row, ok, err := r.table.Get(ctx, key)
	if err != nil || !ok && acknowledged < 0 {
		return err
	}
	if !ok {
		return fmt.Errorf("key %d is missing after upsert %d", key, acknowledged)
	}
	if got := dataset.FromValues(row.Values()); got.ID != int64(key) || got.TS < acknowledged || got != r.stream.Row(got.TS) {
		return fmt.Errorf("key %d is %+v after upsert %d", key, got, acknowledged)
	}
	return nil
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

var oldSnapshots = []trial{
	{"rewrites", "Rewrites of one key, in one memtable", 1_000_000, nil, rewrite, []row{
		{"A get through an earlier snapshot", micros, growsAtMost(2)},
		{"A get of the newest row", micros, bound{}},
	}},
}

func micros(seconds float64) string { return measure.Number(1e6*seconds) + " µs" }

func rewrite(ctx context.Context, dir string, n int) ([]float64, error) {
	db, err := freshet.Open(ctx, dir, freshet.WithMemtableSize(1<<30))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	table, err := db.EnsureTable(ctx, "pairs", pairSpec)
	if err != nil {
		return nil, err
	}
	// write gives key 0 each of the values [from, to) in turn.
	write := func(from, to int) error {
		return eachRun(from, to, func(rows *pairs) error {
			copy(rows.values, rows.ids)
			clear(rows.ids)
			return table.Upsert(ctx, rows.batch())
		})
	}
	if err := write(0, 1); err != nil {
		return nil, err
	}
	snapshot, err := db.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	past, err := snapshot.Table("pairs")
	if err := errors.Join(err, write(1, n+1)); err != nil {
		return nil, err
	}
	old, oldErr := timeGet(ctx, past, 0)
	newest, err := timeGet(ctx, table, int64(n))
	return []float64{old, newest}, errors.Join(oldErr, err, wantRows("left unflushed", int(db.Stats().Tables[0].MemtableRows), n+1))
}

// timeGet returns the seconds that a get of key 0 takes.
func timeGet(ctx context.Context, table *freshet.Table, want int64) (float64, error) {
	rate, err := measure.Repeat("get", 200*time.Millisecond, func() (int, error) {
		row, _, err := table.Get(ctx, 0)
		if err == nil && row.Value("v") != want {
			err = fmt.Errorf("got %v, and not %d", row.Values(), want)
		}
		return 1, err
	})
	return 1 / rate, err
}

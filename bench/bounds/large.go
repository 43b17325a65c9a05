//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const largeBudget = 128 << 20

// besideRows are the figures of besideWriters.
var besideRows = []row{
	memoryRow(largeBudget),
	{"Longest write to another table", measure.Millis, atMost(0.1, measure.Millis)},
	{"Longest write to the same table", measure.Millis, atMost(0.1, measure.Millis)},
	{"Longest sync of a bare file meanwhile", measure.Millis, bound{}},
	{"Time", measure.Millis, bound{}},
}

var largeChanges = []trial{
	{"delete", "`DeleteWhere` of nine rows in ten, 128 MiB budget", 10_000_000, loadPairs, deleteMost, besideRows},
	{"truncate", "`Truncate`", 5_000_000, loadPairs, truncate, []row{
		{"Time", measure.Millis, growsAtMost(2)},
		{"Peak memory", mib, growsAtMost(2)},
		{"Time for a follower to catch up", measure.Millis, growsAtMost(2)},
	}},
	{"merge", "Merging rows from a fork, 128 MiB budget", 1_000_000, loadFork, merge, besideRows},
	{"bulk", "A bulk write of rows of 16 bytes, 128 MiB budget", 5_000_000, loadSome, bulk, besideRows},
}

func openLarge(ctx context.Context, dir string, opts ...freshet.Option) (*freshet.DB, error) {
	return freshet.Open(ctx, dir, append(opts, freshet.WithMemoryBudget(largeBudget))...)
}

// load writes the ids [from, to) to the table of pairs.
func load(ctx context.Context, dir string, from, to int, opts ...freshet.Option) error {
	db, err := freshet.Open(ctx, dir, append(opts, freshet.WithRetention(0))...)
	if err != nil {
		return err
	}
	table, err := db.EnsureTable(ctx, "pairs", pairSpec)
	if err == nil {
		err = eachRun(from, to, func(rows *pairs) error { return table.Upsert(ctx, rows.batch()) })
	}
	return errors.Join(err, db.Flush(ctx), db.Close())
}

func loadPairs(ctx context.Context, dir string, n int) error { return load(ctx, dir, 0, n) }

func loadSome(ctx context.Context, dir string, n int) error { return load(ctx, dir, 0, n/10) }

// loadFork leaves a table of n rows, and a fork that has n more.
func loadFork(ctx context.Context, dir string, n int) error {
	if err := load(ctx, dir, 0, n); err != nil {
		return err
	}
	db, err := freshet.Open(ctx, dir)
	if err != nil {
		return err
	}
	if err := errors.Join(db.CreateBranch(ctx, "fork"), db.Close()); err != nil {
		return err
	}
	return load(ctx, dir, n, 2*n, freshet.WithBranch("fork"))
}

// besideWriters makes a change while one writer keeps rewriting ids below keys in the table of pairs,
// and another writes to a table of its own. A third syncs a file, which shows the disk's own stalls.
func besideWriters(ctx context.Context, dir string, keys int, change func(*freshet.DB, *freshet.Table) error) ([]float64, error) {
	peak := measure.WatchMemory()
	db, err := openLarge(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	table, err := db.Table("pairs")
	other, otherErr := db.EnsureTable(ctx, "other", pairSpec)
	bare, bareErr := os.Create(dir + ".bare")
	if err := errors.Join(err, otherErr, bareErr); err != nil {
		return nil, err
	}
	defer os.Remove(bare.Name())
	defer bare.Close()
	stopOther, stopSame := keepWriting(ctx, other, keys), keepWriting(ctx, table, keys)
	stopBare := repeat(10*time.Millisecond, func() error {
		_, err := bare.WriteAt([]byte{1}, 0)
		return errors.Join(err, bare.Sync())
	})
	seconds, err := measure.Seconds("change", func() error { return change(db, table) })
	longestOther, otherErr := stopOther()
	longestSame, sameErr := stopSame()
	longestBare, bareErr := stopBare()
	figures := []float64{peak(), longestOther.Seconds(), longestSame.Seconds(), longestBare.Seconds(), seconds}
	return figures, errors.Join(err, otherErr, sameErr, bareErr)
}

// keepWriting upserts 100 random ids each millisecond. One that never paused would outrun the
// flushes, and measure its waits for those.
func keepWriting(ctx context.Context, table *freshet.Table, keys int) (stop func() (time.Duration, error)) {
	var rows pairs
	return repeat(time.Millisecond, func() error { return table.Upsert(ctx, rows.random(100, keys).batch()) })
}

// repeat makes a call at an interval, until stop returns the time of the longest.
func repeat(interval time.Duration, call func() error) (stop func() (time.Duration, error)) {
	var longest time.Duration
	stopping, done := make(chan struct{}), make(chan error)
	go func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-stopping:
				done <- nil
				return
			case <-tick:
			}
			began := time.Now()
			if err := call(); err != nil {
				done <- err
				return
			}
			longest = max(longest, time.Since(began))
		}
	}()
	return func() (time.Duration, error) {
		close(stopping)
		err := <-done
		return longest, err
	}
}

func deleteMost(ctx context.Context, dir string, n int) ([]float64, error) {
	return besideWriters(ctx, dir, n, func(_ *freshet.DB, table *freshet.Table) error {
		deleted, err := table.DeleteWhere(ctx, "v > 0")
		return errors.Join(err, wantRows("deleted", deleted, n-(n+9)/10)) // a rewrite keeps its row's value
	})
}

func merge(ctx context.Context, dir string, n int) ([]float64, error) {
	return besideWriters(ctx, dir, n, func(db *freshet.DB, _ *freshet.Table) error {
		result, err := db.MergeBranch(ctx, "fork")
		return errors.Join(err, wantRows("merged", result.Upserted, n))
	})
}

func bulk(ctx context.Context, dir string, n int) ([]float64, error) {
	return besideWriters(ctx, dir, n, func(db *freshet.DB, table *freshet.Table) error {
		w, err := db.Bulk(ctx)
		if err != nil {
			return err
		}
		defer w.Close()
		err = eachRun(0, n, func(rows *pairs) error {
			var b freshet.Batch
			b.Upsert(table, rows.batch())
			return w.Write(ctx, &b)
		})
		if err != nil {
			return err
		}
		_, err = w.Commit(ctx)
		rows, countErr := table.Count(ctx, freshet.Query{})
		return errors.Join(err, countErr, wantRows("counted", int(rows), n))
	})
}

func truncate(ctx context.Context, dir string, n int) ([]float64, error) {
	peak := measure.WatchMemory()
	db, err := openLarge(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	follower, err := openLarge(ctx, dir, freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
	if err != nil {
		return nil, err
	}
	defer follower.Close()
	table, err := db.Table("pairs")
	followed, followedErr := follower.Table("pairs")
	if err := errors.Join(err, followedErr); err != nil {
		return nil, err
	}
	var b freshet.Batch
	b.Truncate(table)
	seconds, err := measure.Seconds("truncate", func() error {
		result, err := db.Write(ctx, &b)
		return errors.Join(err, wantRows("deleted", result.Deleted, n))
	})
	catchUp, catchUpErr := measure.Seconds("catch up", func() error {
		err := follower.Refresh(ctx)
		rows, countErr := followed.Count(ctx, freshet.Query{})
		return errors.Join(err, countErr, wantRows("counted", int(rows), 0))
	})
	return []float64{seconds, peak(), catchUp}, errors.Join(err, catchUpErr)
}

func wantRows(done string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s %d rows, and not %d", done, got, want)
	}
	return nil
}

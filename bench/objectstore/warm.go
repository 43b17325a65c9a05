package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/store"
)

const (
	warmRows   = 1_000_000
	warmRounds = 9
)

// warmReads compares reads of one database on the object store, once they are
// cached, with those of its copy on a local disk.
func (b *bench) warmReads(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "freshet-objectstore-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	remote, err := b.open(ctx, "warm", quiet)
	if err != nil {
		return err
	}
	defer remote.Close()
	if err := errors.Join(writeAll(ctx, remote, 1, warmRows, 1), remote.CopyTo(ctx, store.NewLocal(dir))); err != nil {
		return err
	}
	local, err := freshet.Open(ctx, dir, quiet)
	if err != nil {
		return err
	}
	defer local.Close()
	onRemote, err := remote.Table(tableName(0))
	onLocal, localErr := local.Table(tableName(0))
	if err := errors.Join(err, localErr); err != nil {
		return err
	}

	fmt.Printf("\n%-42s %8s  %s\n", "warm reads of 1,000,000 rows", "requests", "time over that on a local disk")
	for _, read := range []struct {
		name string
		run  func(context.Context, *freshet.Table) error
	}{{"20,000 gets", gets}, {"5 filtered scans", scans}} {
		if err := errors.Join(read.run(ctx, onRemote), read.run(ctx, onLocal)); err != nil {
			return err
		}
		var ratios []float64
		c, err := b.server.measure(b.delay, func() error {
			for range warmRounds {
				var times [2]time.Duration
				for i, table := range []*freshet.Table{onRemote, onLocal} {
					runtime.GC() // or the collections keep falling in the same side's turn
					start := time.Now()
					if err := read.run(ctx, table); err != nil {
						return err
					}
					times[i] = time.Since(start)
				}
				ratios = append(ratios, times[0].Seconds()/times[1].Seconds())
			}
			return nil
		})
		if err != nil {
			return err
		}
		slices.Sort(ratios)
		fmt.Printf("%-42s %8d  %.2f (median of %d)\n", read.name, c.requests, ratios[warmRounds/2], warmRounds)
	}
	return nil
}

func gets(ctx context.Context, table *freshet.Table) error {
	for i := range 20_000 {
		if _, found, err := table.Get(ctx, i*7919%warmRows); err != nil || !found {
			return errors.Join(err, errors.New("a row was not read"))
		}
	}
	return nil
}

func scans(ctx context.Context, table *freshet.Table) error {
	for range 5 {
		r, err := table.Scan(ctx, freshet.Query{Where: "id > v"}) // which statistics cannot answer
		if err != nil {
			return err
		}
		n := int64(0)
		for r.Next() {
			n += r.RecordBatch().NumRows()
		}
		err = r.Err()
		if r.Release(); err != nil || n != warmRows-2 {
			return errors.Join(err, fmt.Errorf("the scan gave %d rows", n))
		}
	}
	return nil
}

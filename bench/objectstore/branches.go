package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
)

const (
	manyTables = 112
	// largeRows make the first table's generation one that is read in ranges.
	largeRows = 100_000
)

// quiet keeps background work out of the counts of one operation.
var quiet = freshet.Option(func(c *engine.Config) { c.Manual = true })

func tableName(i int) string { return fmt.Sprintf("t%03d", i) }

// writeAll writes n rows to each of the first tables, in one batch.
func writeAll(ctx context.Context, db *freshet.DB, tables, n int, v int64) error {
	var batch freshet.Batch
	for i := range tables {
		table, err := db.EnsureTable(ctx, tableName(i), spec)
		if err != nil {
			return err
		}
		batch.Upsert(table, rows(0, n, v))
	}
	_, err := db.Write(ctx, &batch)
	return err
}

func (b *bench) branches(ctx context.Context) error {
	var db *freshet.DB
	create := func(prefix string, tables int) (err error) {
		if db, err = b.open(ctx, prefix, quiet); err != nil {
			return err
		}
		return errors.Join(writeAll(ctx, db, tables, 1000, 1), writeAll(ctx, db, 1, largeRows, 1), db.Flush(ctx))
	}
	fork := func(name string) error {
		return b.row(name, func(c cost) (string, bool) {
			return "at most 8 requests, no connection", c.requests <= 8 && c.connections == 0
		}, func() error { return db.CreateBranch(ctx, "flushed") })
	}
	change := func(tables int, v int64) error {
		child, err := b.open(ctx, "many", quiet, freshet.WithBranch("unflushed"))
		if err != nil {
			return err
		}
		return errors.Join(writeAll(ctx, child, tables, 100, v), child.Flush(ctx), child.Close())
	}
	merge := func(name string, tables int) error {
		return b.row(name, roundTrips(15), func() error {
			result, err := db.MergeBranch(ctx, "unflushed")
			if err == nil && result.Upserted != 100*tables {
				return fmt.Errorf("merged %d rows", result.Upserted)
			}
			return err
		})
	}
	return inOrder(
		func() error { return create("one", 1) },
		func() error { return errors.Join(fork("fork, 1 table, flushed"), db.Close()) },
		func() error { return create("many", manyTables) },
		func() error { return fork("fork, 112 tables, flushed") },
		func() error { return writeAll(ctx, db, manyTables, 100, 2) },
		func() error {
			return b.row("fork, 112 tables, all with unflushed rows", roundTrips(15), func() error { return db.CreateBranch(ctx, "unflushed") })
		},
		func() error { return change(2, 3) },
		func() error { return merge("merge, 2 of 112 tables changed", 2) },
		func() error { return change(manyTables, 4) },
		func() error { return merge("merge, all 112 tables changed", manyTables) },
		func() error {
			return b.row("delete that branch", requests(8), func() error { return db.DeleteBranch(ctx, "unflushed") })
		},
		func() error { return errors.Join(db.Flush(ctx), db.Close()) },
		func() error { return b.coldOpen(ctx, "cold open and get, 112 tables, writer", nil) },
		func() error {
			return b.coldOpen(ctx, "cold open and get, 112 tables, read-only", freshet.WithReadOnly())
		},
	)
}

func (b *bench) coldOpen(ctx context.Context, name string, mode freshet.Option) error {
	var db *freshet.DB
	err := b.row(name, roundTrips(10), func() (err error) {
		if db, err = b.open(ctx, "many", quiet, mode); err != nil {
			return err
		}
		table, err := db.Table(tableName(0))
		if err != nil {
			return err
		}
		_, found, err := table.Get(ctx, largeRows/2)
		if err == nil && !found {
			return errors.New("the row is missing")
		}
		return err
	})
	if err != nil {
		return err
	}
	return db.Close()
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const (
	batchRows = 1000
	tableName = "bench"
	// Every tenth row is overwritten to leave holes.
	holeStride = 10
)

// A table is a closed database, and a row from its middle for the first reads to find.
type table struct {
	dir   string
	rows  int64
	stats freshet.TableStats
	row   dataset.Row
	rowID uint64
}

// key returns the key of an upsert: a new one for each of the first t.rows, and
// after those, that of every tenth of them.
func (t *table) key(ts int64) int64 {
	if ts >= t.rows {
		ts = (ts - t.rows) * holeStride
	}
	return dataset.Distinct(ts)
}

func (t *table) load(ctx context.Context) error {
	return t.write(ctx, 0, t.rows, (*freshet.DB).Flush)
}

func (t *table) makeHoles(ctx context.Context) error {
	return t.write(ctx, t.rows, t.rows+t.rows/holeStride, (*freshet.DB).Compact)
}

// write applies the upserts [from, to), calls finish, and closes the database.
func (t *table) write(ctx context.Context, from, to int64, finish func(*freshet.DB, context.Context) error) (err error) {
	db, err := freshet.Open(ctx, t.dir, freshet.WithRetention(0))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	stored, err := db.EnsureTable(ctx, tableName, freshet.TableSpec{Schema: dataset.Schema, Key: []string{"id"}})
	if err != nil {
		return err
	}
	var builder dataset.Builder
	for ts := from; ts < to; ts += batchRows {
		if err := stored.Upsert(ctx, builder.Batch(t.key, ts, int(min(batchRows, to-ts)))); err != nil {
			return err
		}
	}
	if err := finish(db, ctx); err != nil {
		return err
	}
	measure.Settle()
	if err := db.GC(ctx); err != nil {
		return err
	}
	t.stats = db.Stats().Tables[0]
	t.row = dataset.Stream(t.key).Row(t.rows/2 + 1)
	return t.findRowID(ctx, stored)
}

func (t *table) findRowID(ctx context.Context, stored *freshet.Table) error {
	r, err := stored.Scan(ctx, freshet.Query{Where: "id = ?", Args: []any{t.row.ID}, Columns: []string{"_rowid"}})
	if err != nil {
		return err
	}
	defer r.Release()
	if !r.Next() {
		return errors.Join(fmt.Errorf("a scan did not find key %d", t.row.ID), r.Err())
	}
	t.rowID = r.RecordBatch().Column(0).(*array.Uint64).Value(0)
	return nil
}

// firstReads makes a Get, a Take and a Count, and checks their answers.
func (t *table) firstReads(ctx context.Context, db *freshet.DB) error {
	stored, err := db.Table(tableName)
	if err != nil {
		return err
	}
	row, ok, err := stored.Get(ctx, t.row.ID)
	if err != nil {
		return err
	}
	if !ok || dataset.FromValues(row.Values()) != t.row {
		return fmt.Errorf("got %v for the row %+v", row.Values(), t.row)
	}
	taken, err := stored.Take(ctx, []uint64{t.rowID})
	if err != nil {
		return err
	}
	defer taken.Release()
	if taken.NumRows() != 1 || taken.Column(4).(*array.String).Value(0) != t.row.Payload {
		return fmt.Errorf("took %v for the row %+v", taken, t.row)
	}
	n, err := stored.Count(ctx, freshet.Query{})
	if err == nil && n != t.rows {
		return fmt.Errorf("counted %d of %d rows", n, t.rows)
	}
	return err
}

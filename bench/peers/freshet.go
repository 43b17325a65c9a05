package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
)

// A freshetTable is a database of one table.
type freshetTable struct {
	*freshet.Table
	db  *freshet.DB
	dir string
}

func (b *bench) createTable(ctx context.Context, schema *arrow.Schema, opts ...freshet.Option) (*freshetTable, error) {
	dir, err := b.newDir()
	if err != nil {
		return nil, err
	}
	db, err := freshet.Open(ctx, dir, opts...)
	if err != nil {
		return nil, err
	}
	t, err := db.EnsureTable(ctx, "bench", freshet.TableSpec{Schema: schema, Key: []string{"id"}})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &freshetTable{t, db, dir}, nil
}

// useCores is WithParallelism, where zero means all cores.
func useCores(n int) freshet.Option { return freshet.WithParallelism(cmp.Or(n, runtime.NumCPU())) }

// follow opens the table as it is now, for reads on some cores.
func (f *freshetTable) follow(ctx context.Context, cores int) (*freshetTable, error) {
	db, err := freshet.Open(ctx, f.dir, freshet.WithReadOnly(), freshet.WithRefreshInterval(0), useCores(cores))
	if err != nil {
		return nil, err
	}
	t, err := db.Table(f.Name())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &freshetTable{Table: t, db: db}, nil
}

// discard closes the database, and removes it unless it is a follower.
func (f *freshetTable) discard() error { return errors.Join(f.db.Close(), os.RemoveAll(f.dir)) }

func (f *freshetTable) flush(ctx context.Context) error   { return f.db.Flush(ctx) }
func (f *freshetTable) compact(ctx context.Context) error { return f.db.Compact(ctx) }

func (f *freshetTable) prepare(ctx context.Context, s dataset.Stream, ts int64, rows int) write {
	batch := s.Batch(ts, rows)
	return func() error { return f.Upsert(ctx, batch) }
}

func (f *freshetTable) get(ctx context.Context, keys []int64) (d dataset.Digest, err error) {
	for _, key := range keys {
		row, ok, err := f.Get(ctx, key)
		if err != nil {
			return d, err
		}
		if !ok {
			return d, fmt.Errorf("key %d is missing", key)
		}
		d.Add(dataset.FromValues(row.Values()))
	}
	return d, nil
}

func (f *freshetTable) digest(ctx context.Context) (d dataset.Digest, err error) {
	r, err := f.Scan(ctx, freshet.Query{})
	if err == nil {
		err = d.AddAll(r)
	}
	return d, err
}

func (f *freshetTable) scan(ctx context.Context) (a scanAnswer, err error) {
	r, err := f.Scan(ctx, freshet.Query{Where: "value > ?", Args: []any{dataset.Threshold}, Columns: []string{"id", "value"}})
	if err != nil {
		return a, err
	}
	defer r.Release()
	for r.Next() {
		c := r.RecordBatch().Columns()
		a.add(c[0].(*array.Int64).Int64Values(), c[1].(*array.Float64).Float64Values())
	}
	return a, r.Err()
}

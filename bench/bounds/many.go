//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// manyRows are the figures of a crowd.
var manyRows = []row{
	{"Manifests, to make them", mib, growsAtMost(15)},
	{"CPU, to make them", measure.Millis, growsAtMost(15)},
	{"Manifests, to write, flush, index, compact and collect", mib, growsAtMost(15)},
	{"CPU, for the same", measure.Millis, growsAtMost(15)},
	{"Manifests, for one small compaction", kib, growsAtMost(2)},
	{"Time to open", measure.Millis, bound{}},
	{"Requests to open", measure.Number, bound{}},
}

var manyThings = []trial{
	{"tables", "Tables, each with an index", 200, nil, crowd{addTable, writeTables}.run, manyRows},
	{"tags", "Tags, each after a write", 200, nil, crowd{addTag, rewriteFirst}.run, manyRows},
	{"forks", "Forks, each opened and written", 200, nil, crowd{addFork, writeForks}.run, manyRows},
	{"mixed", "As many tables, tags and forks", 200, nil, crowd{addOfEach, writeTables}.run, manyRows},
}

// A crowd is a database with n of something.
type crowd struct {
	add func(ctx context.Context, db *crowded, i int) error
	use func(ctx context.Context, db *crowded, n int) error
}

// crowded is the writer of a crowd, with its background work on.
type crowded struct {
	*freshet.DB
	store *meter
}

func (c crowd) run(ctx context.Context, dir string, n int) ([]float64, error) {
	st := newMeter(dir)
	opened, err := freshet.OpenStore(ctx, st)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	db := &crowded{opened, st}
	made, madeErr := st.cost("make", func() error {
		return times(n, func(i int) error { return c.add(ctx, db, i) })
	})
	used, usedErr := st.cost("use", func() error {
		return errors.Join(c.use(ctx, db, n), db.Compact(ctx), db.GC(ctx, freshet.Retain(0)))
	})
	compaction, compactionErr := db.smallCompaction(ctx)
	if err := errors.Join(madeErr, usedErr, compactionErr, db.Close()); err != nil {
		return nil, err
	}
	const opens = 5
	open, err := st.cost("open", func() error {
		return times(opens, func(int) error {
			reader, err := freshet.OpenStore(ctx, st, freshet.WithReadOnly())
			if err != nil {
				return err
			}
			return reader.Close()
		})
	})
	return []float64{made.manifests, made.cpu, used.manifests, used.cpu, compaction, open.seconds / opens, open.reads / opens}, err
}

// smallCompaction returns the mean bytes of manifests that one writes. Each is of another table, if there are enough.
func (db *crowded) smallCompaction(ctx context.Context) (bytes float64, err error) {
	const compactions = 50
	tables := len(db.Tables())
	err = times(compactions, func(i int) error {
		err := errors.Join(put(ctx, db.DB, i%tables, -1-i), db.Flush(ctx), db.WaitForIndexes(ctx))
		before := db.store.manifests.Load()
		err = errors.Join(err, db.Compact(ctx))
		bytes += float64(db.store.manifests.Load()-before) / compactions
		return err
	})
	return bytes, err
}

func addTable(ctx context.Context, db *crowded, i int) error {
	spec := pairSpec
	spec.Indexes = []freshet.Index{freshet.OrderedIndex("v")}
	_, err := db.EnsureTable(ctx, nameOf(i), spec)
	return err
}

func addTag(ctx context.Context, db *crowded, i int) error {
	return errors.Join(addTable(ctx, db, 0), put(ctx, db.DB, 0, i), db.CreateTag(ctx, nameOf(i)))
}

func addFork(ctx context.Context, db *crowded, i int) error {
	return errors.Join(addTable(ctx, db, 0), db.CreateBranch(ctx, nameOf(i)))
}

func addOfEach(ctx context.Context, db *crowded, i int) error {
	return errors.Join(addTable(ctx, db, i), db.CreateTag(ctx, nameOf(i)), db.CreateBranch(ctx, nameOf(i)))
}

// writeTables gives each table two generations.
func writeTables(ctx context.Context, db *crowded, n int) error {
	return times(2, func(id int) error {
		err := times(n, func(i int) error { return put(ctx, db.DB, i, id) })
		return errors.Join(err, db.Flush(ctx), db.WaitForIndexes(ctx))
	})
}

// rewriteFirst flushes the first table once for every ten of its rows.
func rewriteFirst(ctx context.Context, db *crowded, n int) error {
	return times(n/10, func(id int) error { return errors.Join(put(ctx, db.DB, 0, id), db.Flush(ctx)) })
}

func writeForks(ctx context.Context, db *crowded, n int) error {
	return times(n, func(i int) error {
		fork, err := freshet.OpenStore(ctx, db.store, freshet.WithBranch(nameOf(i)))
		if err != nil {
			return err
		}
		return errors.Join(put(ctx, fork, 0, i), fork.Flush(ctx), fork.Close())
	})
}

// put writes one row to a table.
func put(ctx context.Context, db *freshet.DB, table, id int) error {
	t, err := db.Table(nameOf(table))
	if err != nil {
		return err
	}
	return t.Upsert(ctx, new(pairs).fill(1, func(int) int { return id }).batch())
}

func nameOf(i int) string { return fmt.Sprintf("n%05d", i) }

func times(n int, step func(i int) error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = step(i)
	}
	return err
}

func kib(bytes float64) string { return measure.Number(bytes/1024) + " KiB" }

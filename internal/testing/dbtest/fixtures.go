package dbtest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

const (
	// ManyTables is the most that Filled has.
	ManyTables = 112
	// LargeRows make a generation of over 1 MiB, which is read in ranges.
	LargeRows = 45_000
)

// WantPrefix checks that table t has the ids from zero up, at least so many, each with value 1.
func WantPrefix(t *testing.T, from Reader, least int64) {
	t.Helper()
	got, err := Read(from, "t")
	Check(t, err)
	WantRows(t, from, "t", Span(0, max(least, int64(len(got))), 1, 1))
}

// Original writes four rounds, with a tag of unflushed rows at the second, dead
// rows, an index, and the last round still in the log.
func Original(t *testing.T, st store.Store) *freshet.DB {
	db := Open(t, st)
	Check(t, errors.Join(WritePair(db, 1), Must(db.Table("a")).Alter(ctx, freshet.AddIndex(freshet.OrderedIndex("v")))))
	Check(t, errors.Join(WritePair(db, 2), Open(t, st, Maintenance).CreateTag(ctx, "two")))
	Check(t, errors.Join(WritePair(db, 3), db.Flush(ctx), db.WaitForIndexes(ctx), WritePair(db, 4)))
	return db
}

// WantCopy checks a copy of the original, also after it has been written to.
func WantCopy(t *testing.T, st store.Store) {
	t.Helper()
	db := Open(t, st, freshet.WithMustExist())
	WantPair(t, db, 4)
	WantOffsets(t, db, map[string]int64{"s": 4})
	Check(t, WritePair(db, 5))
	Upkeep(t, db)
	follower := Open(t, st, ReadOnly)
	WantPair(t, follower, 5)
	WantRows(t, Snapshot(t, follower, freshet.At("two")), "a", Span(0, 2, 1, 2))
}

// WritePair writes round n: one batch with two tables and an offset.
func WritePair(db *freshet.DB, n int64) error {
	var b freshet.Batch
	for _, name := range []string{"a", "b"} {
		b.Upsert(Must(db.EnsureTable(ctx, name, Spec)), Batch(Span(0, n, 1, n)))
	}
	b.Advance("s", n-1, n)
	_, err := db.Write(ctx, &b)
	return err
}

// WantPair checks that a handle shows one whole round, from least on, and returns it.
func WantPair(t *testing.T, db *freshet.DB, least int64) int64 {
	t.Helper()
	snap := Snapshot(t, db)
	defer snap.Close()
	n := max(Must(snap.Offsets(ctx))["s"], least)
	WantRows(t, snap, "a", Span(0, n, 1, n))
	WantRows(t, snap, "b", Span(0, n, 1, n))
	return n
}

// Rewrite gives ids 0 to 99 of table t a value, in one generation.
func Rewrite(t *testing.T, db *freshet.DB, v int64) {
	t.Helper()
	Put(t, db, "t", Span(0, 100, 1, v))
	Check(t, db.Compact(ctx))
}

// TableName names the tables of Filled and WriteAll.
func TableName(i int) string { return fmt.Sprintf("t%03d", i) }

// WriteAll writes rows to the first n tables, in one batch.
func WriteAll(t *testing.T, db *freshet.DB, n int, r Rows) {
	t.Helper()
	var b freshet.Batch
	for i := range n {
		b.Upsert(Must(db.EnsureTable(ctx, TableName(i), Spec)), Batch(r))
	}
	_, err := db.Write(ctx, &b)
	Check(t, err)
}

// fill makes a closed, flushed database. The first table has three large
// generations with interleaved keys and dead rows, and the others two small ones.
func fill(t *testing.T, st store.Store) {
	db := Open(t, st)
	for round := range int64(3) {
		if round < 2 {
			WriteAll(t, db, ManyTables, Span(round, 10, 1, round))
		}
		Put(t, db, TableName(0), Span(round, LargeRows, 3, round))
		Check(t, db.Flush(ctx))
	}
	Check(t, db.Close())
	for _, g := range Must(MainChain(st).Head(ctx)).Tables[0].Generations {
		if g.Size <= 1<<20 {
			t.Fatalf("a generation has only %d bytes", g.Size)
		}
	}
}

var fixture struct {
	sync.Once
	store.Store
}

// Filled returns a store of its own with the first tables of what fill makes. All
// have one hash seed, so their keys lie in the same pages.
func Filled(t *testing.T, tables int) *fault.Store {
	fixture.Do(func() {
		fixture.Store = store.NewMemory()
		fill(t, Process(fixture.Store))
	})
	st := Must(Process(fixture.Store).CrashCopy(ctx, 1))
	Must(MainChain(st).Commit(ctx, func(next *manifest.Manifest) error {
		next.Tables, next.Base = next.Tables[:tables], next.Version
		return nil
	}))
	return st
}

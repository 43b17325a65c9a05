package branch_test

import (
	"fmt"
	"net/http/httptrace"
	"sync/atomic"
	"testing"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store/s3store"
)

func TestForkRequests(t *testing.T) {
	t.Parallel()
	for name, mode := range Modes {
		Bubble(t, name, func(t *testing.T) {
			var counts []int
			for _, tables := range []int{1, ManyTables} {
				st := Filled(t, tables)
				db := Open(t, st, mode)
				stats := Measure(t, st, "fork", 8, 0, func() error { return db.CreateBranch(ctx, "b") })
				counts = append(counts, stats.Count(fault.Any))
				Measure(t, st, "deleting it unused", 8, 0, func() error { return db.DeleteBranch(ctx, "b") })

				child := Fork(t, st, db, "b")
				WriteAll(t, child, tables, Rows{1: 9})
				Check(t, child.Flush(ctx))
				Check(t, child.Close())
				Measure(t, st, "deleting it used", 8, 0, func() error { return db.DeleteBranch(ctx, "b") })
			}
			if counts[0] != counts[1] {
				t.Errorf("a fork took %d requests with one table and %d with many", counts[0], counts[1])
			}
		})
	}
}

func TestUnflushedForkRoundTrips(t *testing.T) {
	t.Parallel()
	for name, mode := range Modes {
		Bubble(t, name, func(t *testing.T) {
			st := Filled(t, ManyTables)
			db := Open(t, st) // cold, and every table's write replaces flushed rows
			for i := range ManyTables {
				Put(t, db, TableName(i), Rows{0: 7, 1: 7, 2: 7, -1: 7})
			}
			if mode != nil {
				db = Open(t, st, mode)
			}
			Measure(t, st, "fork", 0, 15, func() error { return db.CreateBranch(ctx, "b") })
			want := Span(1, 10, 1, 1)
			want[0], want[1], want[2], want[-1] = 7, 7, 7, 7
			WantRows(t, Open(t, st, ReadOnly, freshet.WithBranch("b")), TableName(ManyTables-1), want)
		})
	}
}

func TestMergeRequests(t *testing.T) {
	t.Parallel()
	for _, flushed := range []bool{false, true} {
		Bubble(t, fmt.Sprintf("flushed=%t", flushed), func(t *testing.T) {
			var counts []int
			for _, tables := range []int{2, ManyTables} {
				st := Filled(t, tables)
				db := Open(t, st)
				child := Fork(t, st, db, "b")
				total := 0
				for round := range int64(2) {
					for i := range 2 {
						Put(t, child, TableName(i), Rows{3: 7 + round, 60_000: 7 + round, 120_001: 7 + round})
						remove(t, child, TableName(i), 5+round)
					}
					if flushed {
						Check(t, child.Flush(ctx))
					}
					Check(t, db.Close())
					db = Open(t, st) // cold
					var result freshet.MergeResult
					total += Measure(t, st, "merge", 0, 15, func() (err error) {
						result, err = db.MergeBranch(ctx, "b")
						return err
					}).Count(fault.Any)
					if result.Upserted != 6 || result.Deleted != 2 {
						t.Fatalf("the merge did %+v", result)
					}
				}
				counts = append(counts, total)
			}
			if counts[0] != counts[1] {
				t.Errorf("merges of two tables took %d requests alone and %d among many", counts[0], counts[1])
			}
		})
	}
}

func TestWideMergeRoundTrips(t *testing.T) {
	t.Parallel()
	for _, creates := range []bool{false, true} {
		Bubble(t, fmt.Sprintf("creates=%t", creates), func(t *testing.T) {
			st := Filled(t, ManyTables)
			db := Open(t, st)
			child := Fork(t, st, db, "b")
			WriteAll(t, child, ManyTables, Rows{3: 7, 60_000: 7})
			if creates {
				Put(t, child, "new", Rows{1: 1})
			}
			Check(t, child.Flush(ctx))
			Measure(t, st, "merge", 0, 15, func() error {
				_, err := db.MergeBranch(ctx, "b")
				return err
			})
			WantRows(t, db, TableName(ManyTables-1), Must(Read(child, TableName(ManyTables-1))))
		})
	}
}

func TestForkOpensNoConnection(t *testing.T) {
	server := s3test.Start(t, nil)
	st := Must(s3store.New(ctx, server.URL+"/db"))
	db := Open(t, st)
	WriteAll(t, db, ManyTables, Rows{1: 1})
	Check(t, db.Flush(ctx))
	// The server would also count dials that the flush began and did not need.
	var seen, dials atomic.Int64
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:      func(string) { seen.Add(1) },
		ConnectStart: func(_, _ string) { dials.Add(1) },
	})
	before := server.Requests.Load()
	Check(t, db.CreateBranch(traced, "b"))
	if n := server.Requests.Load() - before; n > 8 || seen.Load() == 0 || dials.Load() > 0 {
		t.Errorf("the fork took %d requests (%d traced) and %d new connections", n, seen.Load(), dials.Load())
	}

	// Only a new store is sure to dial: a connection on its way to the pool outlives Close.
	cold := Must(s3store.New(ctx, server.URL+"/other"))
	Check(t, cold.Delete(traced, "none"))
	if dials.Load() == 0 {
		t.Error("the trace does not see new connections")
	}
}

package protocoltest

import (
	"errors"
	"fmt"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/s3store"
)

const (
	manyTables = 112
	// largeRows make a generation of over 1 MiB, which is read in ranges.
	largeRows = 45_000
)

func tableName(i int) string { return fmt.Sprintf("t%03d", i) }

// writeAll writes rows to the first n tables, in one batch.
func writeAll(t *testing.T, db *freshet.DB, n int, r rows) {
	t.Helper()
	var b freshet.Batch
	for i := range n {
		b.Upsert(must(db.EnsureTable(ctx, tableName(i), spec)), batch(r))
	}
	_, err := db.Write(ctx, &b)
	check(t, err)
}

// fill makes a closed, flushed database. The first table has three large
// generations with interleaved keys and dead rows, and the others two small ones.
func fill(t *testing.T, st store.Store) {
	db := open(t, st)
	for round := range int64(3) {
		if round < 2 {
			writeAll(t, db, manyTables, span(round, 10, 1, round))
		}
		put(t, db, tableName(0), span(round, largeRows, 3, round))
		check(t, db.Flush(ctx))
	}
	check(t, db.Close())
	for _, g := range must(mainChain(st).Head(ctx)).Tables[0].Generations {
		if g.Size <= 1<<20 {
			t.Fatalf("a generation has only %d bytes", g.Size)
		}
	}
}

var fixture struct {
	sync.Once
	store.Store
}

// filled returns a store of its own with the first tables of what fill makes. All
// have one hash seed, so their keys lie in the same pages.
func filled(t *testing.T, tables int) *fault.Store {
	fixture.Do(func() {
		fixture.Store = store.NewMemory()
		fill(t, process(fixture.Store))
	})
	st := must(process(fixture.Store).CrashCopy(ctx, 1))
	must(mainChain(st).Commit(ctx, func(next *manifest.Manifest) error {
		next.Tables, next.Base = next.Tables[:tables], next.Version
		return nil
	}))
	return st
}

// measure returns the requests of some work, and holds them to limits, of which
// zero is none.
func measure(t *testing.T, st *fault.Store, what string, requests, roundTrips int, work func() error) fault.Stats {
	t.Helper()
	synctest.Wait() // for the hints of earlier commits
	st.ResetStats()
	st.SetLatency(latency)
	defer st.SetLatency(0)
	check(t, work())
	stats := st.Stats()
	t.Logf("%s: %v", what, stats)
	if n := stats.Count(fault.Any); requests > 0 && n > requests {
		t.Errorf("%s took %d requests, want at most %d", what, n, requests)
	}
	if roundTrips > 0 && stats.RoundTrips > roundTrips {
		t.Errorf("%s took %d round trips, want at most %d", what, stats.RoundTrips, roundTrips)
	}
	return stats
}

var forkers = map[string]freshet.Option{"writer": nil, "maintenance": maintenance}

func TestForkRequests(t *testing.T) {
	t.Parallel()
	for name, mode := range forkers {
		bubble(t, name, func(t *testing.T) {
			var counts []int
			for _, tables := range []int{1, manyTables} {
				st := filled(t, tables)
				db := open(t, st, mode)
				stats := measure(t, st, "fork", 8, 0, func() error { return db.CreateBranch(ctx, "b") })
				counts = append(counts, stats.Count(fault.Any))
				measure(t, st, "deleting it unused", 8, 0, func() error { return db.DeleteBranch(ctx, "b") })

				child := fork(t, st, db, "b")
				writeAll(t, child, tables, rows{1: 9})
				check(t, child.Flush(ctx))
				check(t, child.Close())
				measure(t, st, "deleting it used", 8, 0, func() error { return db.DeleteBranch(ctx, "b") })
			}
			if counts[0] != counts[1] {
				t.Errorf("a fork took %d requests with one table and %d with many", counts[0], counts[1])
			}
		})
	}
}

func TestUnflushedForkRoundTrips(t *testing.T) {
	t.Parallel()
	for name, mode := range forkers {
		bubble(t, name, func(t *testing.T) {
			st := filled(t, manyTables)
			db := open(t, st) // cold, and every table's write replaces flushed rows
			for i := range manyTables {
				put(t, db, tableName(i), rows{0: 7, 1: 7, 2: 7, -1: 7})
			}
			if mode != nil {
				db = open(t, st, mode)
			}
			measure(t, st, "fork", 0, 15, func() error { return db.CreateBranch(ctx, "b") })
			want := span(1, 10, 1, 1)
			want[0], want[1], want[2], want[-1] = 7, 7, 7, 7
			wantRows(t, open(t, st, readOnly, freshet.WithBranch("b")), tableName(manyTables-1), want)
		})
	}
}

func TestMergeRequests(t *testing.T) {
	t.Parallel()
	for _, flushed := range []bool{false, true} {
		bubble(t, fmt.Sprintf("flushed=%t", flushed), func(t *testing.T) {
			var counts []int
			for _, tables := range []int{2, manyTables} {
				st := filled(t, tables)
				db := open(t, st)
				child := fork(t, st, db, "b")
				total := 0
				for round := range int64(2) {
					for i := range 2 {
						put(t, child, tableName(i), rows{3: 7 + round, 60_000: 7 + round, 120_001: 7 + round})
						remove(t, child, tableName(i), 5+round)
					}
					if flushed {
						check(t, child.Flush(ctx))
					}
					check(t, db.Close())
					db = open(t, st) // cold
					var result freshet.MergeResult
					total += measure(t, st, "merge", 0, 15, func() (err error) {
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
		bubble(t, fmt.Sprintf("creates=%t", creates), func(t *testing.T) {
			st := filled(t, manyTables)
			db := open(t, st)
			child := fork(t, st, db, "b")
			writeAll(t, child, manyTables, rows{3: 7, 60_000: 7})
			if creates {
				put(t, child, "new", rows{1: 1})
			}
			check(t, child.Flush(ctx))
			measure(t, st, "merge", 0, 15, func() error {
				_, err := db.MergeBranch(ctx, "b")
				return err
			})
			wantRows(t, db, tableName(manyTables-1), must(read(child, tableName(manyTables-1))))
		})
	}
}

func TestColdOpenRoundTrips(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]freshet.Option{"writer": nil, "read-only": readOnly} {
		for _, table := range []int{0, manyTables - 1} {
			bubble(t, name+","+tableName(table), func(t *testing.T) {
				st := filled(t, manyTables)
				measure(t, st, "open and get", 0, 10, func() error {
					row, _, err := must(open(t, st, mode).Table(tableName(table))).Get(ctx, 0) // in the oldest generation
					if err == nil && row.Value("v") != int64(0) {
						t.Errorf("got %v", row.Values())
					}
					return err
				})
			})
		}
	}
}

// extend adds versions that change nothing, up to the given one.
func extend(t *testing.T, st store.Store, version uint64) {
	chain := mainChain(st)
	for head := must(chain.Head(ctx)); head.Version < version; {
		var err error
		head, err = chain.Commit(ctx, func(next *manifest.Manifest) error {
			next.Base = next.Version
			return nil
		})
		check(t, err)
	}
}

func setHint(t *testing.T, st store.Store, version int) {
	check(t, st.Put(ctx, manifest.Main.Hint(), fmt.Appendf(nil, `{"format":1,"version":%d}`, version)))
}

func TestLatestAmongTenThousand(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const latest = 10_000
		shared := store.NewMemory()
		st := process(shared)
		check(t, open(t, st).Close())
		extend(t, shared, latest)
		find := func() error {
			head, err := mainChain(st).Head(ctx)
			if err == nil && head.Version != latest {
				t.Errorf("found version %d", head.Version)
			}
			return err
		}
		if stats := measure(t, st, "the latest version", 5, 0, find); stats.Count(fault.List) > 0 {
			t.Error("it took a listing")
		}
		setHint(t, st, latest-300)
		if stats := measure(t, st, "with a stale hint", 0, 15, find); stats.Count(fault.List) > 0 {
			t.Error("it took a listing")
		}
		for _, version := range []int{1, latest - 1, latest + 1} {
			setHint(t, st, version)
			check(t, find())
		}
		check(t, st.Put(ctx, manifest.Main.Hint(), []byte("\x00{")))
		check(t, find())
		check(t, st.Delete(ctx, manifest.Main.Hint()))
		check(t, find())
	})
}

func TestManyWritersShareRequests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const writers, writes, size = 32, 100, 100
		st := newObjectStore()
		db := open(t, st, background)
		table := must(db.EnsureTable(ctx, "t", spec))
		// At 17 ms each, 376 round trips are 500 writes a second.
		measure(t, st, "3,200 writes", 0, 376, func() error {
			var group sync.WaitGroup
			for w := range int64(writers) {
				group.Go(func() {
					for i := range int64(writes) {
						if err := table.Upsert(ctx, batch(span((w*writes+i)*size, size, 1, w))); err != nil {
							t.Error(err)
						}
					}
				})
			}
			group.Wait()
			return nil
		})
		if n := must(must(open(t, st, readOnly).Table("t")).Count(ctx, freshet.Query{})); n != writers*writes*size {
			t.Errorf("a reader counts %d rows", n)
		}
	})
}

func TestManyTaggersBesideWriter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const taggers, each = 32, 10
		st := newObjectStore()
		db := open(t, st)
		put(t, db, "t", rows{0: 1})
		var handles []*freshet.DB
		for range taggers {
			handles = append(handles, open(t, st, maintenance))
		}
		st.SetLatency(latency)
		start, done := time.Now(), make(chan struct{})
		var acked [taggers][each]int64
		var written atomic.Int64
		var writing, tagging sync.WaitGroup
		writing.Go(func() {
			for tick := time.Tick(time.Second); ; {
				if err := errors.Join(tryPut(db, "t", rows{written.Load(): 1}), db.Compact(ctx)); err != nil {
					t.Error(err)
				}
				written.Add(1)
				select {
				case <-done:
					return
				case <-tick:
				}
			}
		})
		for h, handle := range handles {
			tagging.Go(func() {
				for i := range each {
					acked[h][i] = written.Load()
					if err := handle.CreateTag(ctx, fmt.Sprintf("h%d-%d", h, i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		tagging.Wait()
		t.Logf("%v, beside %d writes: %v", time.Since(start), written.Load(), st.Stats())
		close(done)
		writing.Wait()
		st.SetLatency(0)
		upkeep(t, db)
		if tags := must(db.Tags(ctx)); len(tags) != taggers*each {
			t.Fatalf("there are %d tags", len(tags))
		}
		for h := range taggers {
			wantPrefix(t, snapshot(t, handles[0], freshet.At(fmt.Sprintf("h%d-%d", h, h%each))), acked[h][h%each])
		}
	})
}

func TestForkOpensNoConnection(t *testing.T) {
	server := s3test.Start(t, nil)
	st := must(s3store.New(ctx, server.URL+"/db"))
	db := open(t, st)
	writeAll(t, db, manyTables, rows{1: 1})
	check(t, db.Flush(ctx))
	// The server would also count dials that the flush began and did not need.
	var dials atomic.Int64
	requests := server.Requests.Load()
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{ConnectStart: func(_, _ string) { dials.Add(1) }})
	check(t, db.CreateBranch(traced, "b"))
	if n := server.Requests.Load() - requests; n > 8 || dials.Load() > 0 {
		t.Errorf("the fork took %d requests and %d new connections", n, dials.Load())
	}
	check(t, st.Close())
	check(t, db.CreateTag(traced, "anew"))
	if dials.Load() == 0 {
		t.Error("the trace does not see new connections")
	}
}

func TestWarmReadsMakeNoRequest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := filled(t, 1)
		reads := func(db *freshet.DB) {
			table := must(db.Table(tableName(0)))
			if n := must(table.Count(ctx, freshet.Query{Where: "v = 2 OR id < 0"})); n != largeRows {
				t.Fatalf("counted %d", n)
			}
			for id := int64(20); id < 3*largeRows; id += 997 {
				if row, _, err := table.Get(ctx, id); err != nil || row.Value("v") != id%3 {
					t.Fatalf("id %d: %v, %v", id, row.Values(), err)
				}
			}
		}
		db := open(t, st, readOnly)
		reads(db)
		st.ResetStats()
		if reads(db); st.Stats().Count(fault.Any) > 0 {
			t.Errorf("warm reads made requests: %v", st.Stats())
		}

		const budget = 2 << 20 // less than the data
		small := open(t, st, readOnly, freshet.WithMemoryBudget(budget))
		reads(small)
		if cached := small.Stats().CacheBytes; cached == 0 || cached > budget || db.Stats().CacheBytes <= budget {
			t.Errorf("the cache has %d bytes under a budget of %d, and %d without", cached, budget, db.Stats().CacheBytes)
		}
	})
}

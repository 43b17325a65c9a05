package freshettest_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

// This file has what a handle does by itself, and what it says of that.

func checkCounters(s *shop) {
	var log bytes.Buffer
	s.reopen(manual, freshet.WithMemoryBudget(1<<20), freshet.WithRetention(time.Minute), freshet.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	const latency = time.Millisecond
	s.SetLatency(latency)
	s.must(s.put(s.db, 1), s.put(s.db, 3))
	s.SetLatency(0)
	stats := s.db.Stats()
	table := stats.Tables[0]
	s.equal("the table", []any{table.Name, table.Generations, table.Rows, table.DeadRows, table.MemtableRows}, "[items 1 4 0 3]")
	s.equal("the memory", []any{stats.MemoryBudget, stats.MemtableBytes > 0, stats.BytesLogged > 0}, []any{1 << 20, true, true})
	for _, h := range []freshet.Histogram{stats.WriteLatency, stats.SyncLatency} {
		s.equal("two slow writes", []any{h.Count, h.Sum >= 2*latency}, "[2 true]")
		for i, b := range h.Buckets {
			if i > 0 && (b.UpTo <= h.Buckets[i-1].UpTo || b.Count < h.Buckets[i-1].Count) || b.UpTo < latency && b.Count > 0 || b.UpTo >= h.Sum && b.Count < 2 {
				s.Errorf("bucket %d of %v is wrong", i, h)
			}
		}
	}

	s.callAll(s.ctx, s.db, s.items, readsTable, nil)
	stats = s.db.Stats()
	s.equal("the reads", []int64{stats.GetLatency.Count, stats.ScanLatency.Count, stats.SearchLatency.Count, stats.TextSearchLatency.Count, stats.Search.Searches}, "[3 3 3 1 3]")
	s.equal("the cache is in use", stats.CacheBytes > 0 || !s.objects, true)

	stored := func(n int) int { return len(or(s.store.Get(s.ctx, s.files(manifest.ExtGeneration)[n]))) }
	s.must(s.db.Flush(s.ctx))
	stats = s.db.Stats()
	s.equal("after a flush", []int64{stats.Flushes, stats.BytesFlushed, stats.MemtableBytes, stats.Tables[0].DeadRows}, []int{1, stored(1), 0, 1})
	s.must(s.db.Compact(s.ctx))
	stats = s.db.Stats()
	// IndexBytes may still count the index of a flushed memtable, until the garbage collector takes that.
	s.equal("after a compaction", []int64{stats.Compactions, stats.BytesCompacted, stats.Stalls, stats.BackgroundFailures}, []int{1, stored(2), 0, 0})
	for i, x := range stats.Tables[0].Indexes {
		s.equal("an index", []any{x.Index, x.Covered, x.Bytes > 0, x.Partitions}, []any{itemSpec().Indexes[i], 3, true, 0})
	}
	s.equal("the log", []bool{strings.Contains(log.String(), "flushed"), strings.Contains(log.String(), "compacted"), strings.Contains(log.String(), "ERROR")}, "[true true false]")

	s.must(s.put(s.db, 4), s.put(s.db, 5))
	report := or(freshet.Verify(s.ctx, s.store))
	s.equal("what Verify reads", []int{report.Branches, report.Records}, "[1 2]")
	s.reopen(manual, freshet.WithMemtableSize(1<<30))
	s.equal("the stored retention, and the budget", []any{s.db.Stats().Retention, s.db.Stats().MemoryBudget}, []any{time.Minute, int64(4 << 30)})
	s.must(s.db.Close())
	salvage := or(freshet.Salvage(s.ctx, s.store, store.NewMemory()))
	s.equal("what Salvage copies", []any{salvage.Rows, salvage.Records, salvage.Version >= stats.Version}, "[3 2 true]")
}

func checkRoutes(s *shop) {
	s.reopen(func(c *engine.Config) {
		table := *sizes.Default()
		table.AlwaysWalk = true
		c.Manual, c.Sizes = true, &table
	})
	s.must(s.db.Compact(s.ctx), s.put(s.db, 3))
	var total, did freshet.SearchStats
	for _, c := range []struct {
		exact        bool
		walks, scans int64
	}{{false, 2, 2}, {true, 0, 4}} {
		or(s.items.SearchMany(s.ctx, freshet.Nearest{K: 1, Exact: c.exact, Explain: &did}, [][]float32{{1, 1}, {2, 2}}))
		s.equal("the routes", []any{did.Searches, did.Graph, did.Exact, did.Partitions + did.Codes, did.Scored > 0}, []any{2, c.walks, c.scans, 0, true})
		total.Searches, total.Graph, total.Exact, total.Scored = total.Searches+2, total.Graph+c.walks, total.Exact+c.scans, total.Scored+did.Scored
	}
	s.equal("their sum", s.db.Stats().Search, total)

	// Squares of these overflow a float32.
	s.must(freshet.UpsertStructs(s.ctx, s.items, []item{{ID: 4, Vec: []float32{3e30, 4e30}}}))
	type hit struct {
		ID       int64
		Distance float32 `freshet:"_distance"`
	}
	for _, c := range []struct {
		metric freshet.Metric
		vector []float32
		want   string
	}{{freshet.L2, []float32{3e30, 4e30}, "[{4 0}]"}, {freshet.Cosine, []float32{0, 1e30}, "[{4 0.2}]"}, {freshet.Dot, []float32{0, 1}, "[{4 -4e+30}]"}} {
		hits := or(freshet.ToStructs[hit](or(s.items.Search(s.ctx, freshet.Nearest{Vector: c.vector, K: 1, Metric: c.metric}))))
		s.equal("the nearest by "+string(c.metric), fmt.Sprintf("[{%d %.4g}]", hits[0].ID, hits[0].Distance), c.want)
	}
}

// A flush starts by the age of the log, and by the size of the memtables.
func checkFlushes(s *shop) {
	s.reopen(freshet.WithMemtableSize(4 << 10))
	age := 10 * time.Minute
	if s.objects {
		age = time.Minute
	}
	s.pass(age - time.Second)
	s.must(s.put(s.db, 3))
	s.equal("flushes of a young log", s.db.Stats().Flushes, 0)
	s.pass(time.Second + 30*time.Second)
	s.equal("flushes of an old one", s.db.Stats().Flushes, 1)
	for id := int64(4); s.db.Stats().Flushes == 1 && id < 100; id++ {
		s.must(s.put(s.db, id))
		if synctest.Wait(); s.db.Stats().MemtableBytes >= 4<<10 {
			s.Fatalf("nothing flushes %d bytes", s.db.Stats().MemtableBytes)
		}
	}
	s.equal("flushes", s.db.Stats().Flushes, 2)

	s.reopen(manual, freshet.WithGenerationSize(1))
	s.must(s.put(s.db, 1000), s.db.Compact(s.ctx))
	s.equal("generations stay apart under a cap", s.db.Stats().Tables[0].Generations > 1, true)
}

// A writer that waits for a flush which keeps failing gets that error, and writes nothing.
func checkStall(s *shop) {
	s.reopen(freshet.WithMemtableSize(1 << 10))
	outage := s.Inject(freshettest.Fault{Ops: freshettest.OpChanges, Name: manifest.ExtGeneration, Times: -1})
	ids, err := []int64{1}, error(nil)
	for ; err == nil && len(ids) < 1000; err = s.put(s.db, int64(len(ids)+1)) {
		ids = append(ids, int64(len(ids)+1))
	}
	synctest.Wait()
	stats := s.db.Stats()
	s.gives(freshettest.ErrInjected, err, stats.BackgroundError)
	s.equal("the stall", []any{stats.Stalls, stats.BackgroundFailures > 0, stats.WriteError, stats.MemtableBytes < 6<<10}, "[1 true <nil> true]")
	outage.Release()
	s.pass(time.Minute)
	s.must(s.db.Stats().BackgroundError)
	s.has(s.db, ids...)
}

// Left alone, a writer compacts, indexes and collects.
func checkBackground(s *shop) {
	s.reopen(freshet.WithRetention(time.Minute))
	oldest := s.db.Stats().Version
	for range 6 {
		s.must(s.put(s.db, 1, 2, 3), s.db.Flush(s.ctx))
	}
	s.pass(50 * time.Second)
	s.must(or(s.db.Snapshot(s.ctx, freshet.AtVersion(oldest))).Close())
	s.pass(2 * time.Minute)
	s.gives(freshet.ErrExpired, errOf(s.db.Snapshot(s.ctx, freshet.AtVersion(oldest))))
	table := s.db.Stats().Tables[0]
	s.equal("the table is within twice its rows", table.Rows <= 6, true)
	s.equal("its generations", table.Generations, len(s.files(manifest.ExtGeneration)))
	for _, x := range table.Indexes {
		s.equal("the rows in an index", x.Covered, table.Rows)
	}
}

// Buffered writes are synced, and followers catch up, at their intervals.
func checkIntervals(s *shop) {
	s.reopen(freshet.WithBufferedWrites(10*time.Second + time.Millisecond))
	follower, still := s.open(freshet.WithReadOnly()), s.open(freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
	s.must(s.put(s.db, 3))
	s.pass(9 * time.Second)
	s.has(follower, 1, 2)
	s.pass(2*time.Second + time.Millisecond)
	s.has(follower, 1, 2, 3)
	s.has(still, 1, 2)
	s.equal("the lags", []time.Duration{follower.Stats().Lag, still.Stats().Lag, s.db.Stats().Lag}, "[1ms 11.001s 0s]")
	s.must(or(or(still.Table("items")).Stack(s.ctx)).Close())
	s.has(still, 1, 2, 3)

	outage := s.Inject(freshettest.Fault{Times: -1})
	s.pass(5 * time.Second)
	s.gives(freshettest.ErrInjected, follower.Stats().BackgroundError)
	s.equal("the lag in an outage", follower.Stats().Lag, "5.001s")
	outage.Release()
	s.pass(time.Minute)
	s.must(follower.Stats().BackgroundError)
}

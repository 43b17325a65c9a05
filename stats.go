package freshet

import (
	"cmp"
	"slices"
	"time"

	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/search"
)

// Stats describes a handle at one moment. Its counters start at Open.
type Stats struct {
	Version   uint64 // of the manifest that the handle reads
	Format    int    // in which the database is stored; see [DB.Upgrade]
	Retention time.Duration
	Tables    []TableStats // by name
	// Lag bounds how far a follower is behind: it shows every write that was
	// acknowledged longer ago than this.
	Lag time.Duration

	RetentionCap int64 // in bytes, or zero for none
	// Disk is the last result of [DB.MeasureDisk]. A writer, and a follower that refreshes by
	// itself, also measure in the background: while the database changes, about once a second
	// on a disk and once a minute on an object store.
	Disk DiskUsage

	MemoryBudget  int64
	MemtableBytes int64
	IndexBytes    int64 // of indexes and large changes in the making, and codebooks
	CacheBytes    int64

	WriteLatency Histogram // of whole writes, waits included
	SyncLatency  Histogram // of the log's group commits
	Stalls       int64     // waits of writes: for memory, a large change, or a change of tables
	StallTime    time.Duration

	GetLatency        Histogram // of calls of Get, GetMany and Take
	ScanLatency       Histogram // of counts, and of scans until they have been read or released
	SearchLatency     Histogram // of calls of Search, SearchMany and SearchHybrid
	TextSearchLatency Histogram

	Flushes, Compactions                      int64
	BytesLogged, BytesFlushed, BytesCompacted int64

	Search SearchStats // of all vector searches together

	// BackgroundFailures counts failed attempts at background work, and
	// BackgroundError has those that no retry has overcome yet.
	BackgroundFailures int64
	BackgroundError    error
	// WriteError says why the handle refuses writes until it is reopened.
	WriteError error
}

// TableStats describes a table's sources. It is made without reading them, so a
// row that only an unflushed write replaces is not among DeadRows yet;
// [Table.Count] gives the exact number of live rows.
type TableStats struct {
	Name         string
	Generations  int
	Rows         int64 // stored, live or not
	DeadRows     int64 // in generations, awaiting compaction
	MemtableRows int64 // those of Rows that are not flushed
	Bytes        int64 // of its generations, deletion vectors and indexes in the store
	Indexes      []IndexStats
}

// IndexStats says how far an index has got.
type IndexStats struct {
	Index   Index
	Covered int64 // of the table's stored Rows
	Bytes   int64 // in the store
	// Partitions is their number in a vector index that has them, and otherwise zero.
	Partitions int
}

// SearchStats says what vector searches did. docs/vectors.md explains the routes.
type SearchStats struct {
	Searches int64 // query vectors

	// These count, for each query vector, the sources that took each route. A source
	// may take two: its index for the rows covered, and an exact scan of the rest.
	Partitions, Graph, Codes, Exact int64

	Estimated int64 // rows estimated from their codes, in partitions
	Scored    int64 // rows scored from the table's own values
}

func searchStatsOf(vectors int, u search.Usage) SearchStats {
	return SearchStats{int64(vectors), int64(u.Partitions), int64(u.Graph), int64(u.Codes), int64(u.Exact), int64(u.Estimated), int64(u.Scored)}
}

// A Histogram counts durations.
type Histogram struct {
	Count   int64
	Sum     time.Duration
	Buckets []Bucket // by ascending bound
}

// A Bucket counts the durations up to a bound, those of lower buckets included.
type Bucket struct {
	UpTo  time.Duration
	Count int64
}

// Stats returns the handle's statistics. It does no I/O and waits for nothing.
func (db *DB) Stats() Stats {
	e := db.engine
	m, n := &e.Metrics, &e.Metrics.Searches
	stats := Stats{
		Lag:                e.Lag(),
		MemoryBudget:       e.Budget.Total(),
		MemtableBytes:      e.Budget.Memtables.Load(),
		IndexBytes:         e.Budget.Indexes.Load(),
		CacheBytes:         e.Budget.Cached(),
		WriteLatency:       histogramOf(&m.WriteLatency),
		SyncLatency:        histogramOf(&m.SyncLatency),
		GetLatency:         histogramOf(&m.GetLatency),
		ScanLatency:        histogramOf(&m.ScanLatency),
		SearchLatency:      histogramOf(&m.SearchLatency),
		TextSearchLatency:  histogramOf(&m.TextLatency),
		Stalls:             m.Stalls.Load(),
		StallTime:          time.Duration(m.StallTime.Load()),
		Flushes:            m.Flushes.Load(),
		Compactions:        m.Compactions.Load(),
		BytesLogged:        m.BytesLogged.Load(),
		BytesFlushed:       m.BytesFlushed.Load(),
		BytesCompacted:     m.BytesCompacted.Load(),
		Search:             SearchStats{n.Vectors.Load(), n.Partitions.Load(), n.Graph.Load(), n.Codes.Load(), n.Exact.Load(), n.Estimated.Load(), n.Scored.Load()},
		BackgroundFailures: m.Failures.Load(),
		BackgroundError:    e.BackgroundError(),
		WriteError:         e.Failure(),
	}
	s := e.Peek()
	stats.Version, stats.Format, stats.Retention = s.Manifest.Version, s.Manifest.Format, s.Manifest.Retention
	stats.RetentionCap, stats.Disk = s.Manifest.RetentionCap, diskUsageOf(e.Gauge.Last())
	for i := range s.Tables {
		stats.Tables = append(stats.Tables, tableStatsOf(s.View(i)))
	}
	slices.SortFunc(stats.Tables, func(a, b TableStats) int { return cmp.Compare(a.Name, b.Name) })
	return stats
}

func histogramOf(h *engine.Histogram) Histogram {
	out := Histogram{Sum: time.Duration(h.Sum.Load())}
	for i := range h.Counts {
		out.Count += h.Counts[i].Load()
		if i+1 < len(h.Counts) {
			out.Buckets = append(out.Buckets, Bucket{h.Bound(i), out.Count})
		}
	}
	return out
}

func tableStatsOf(v snapshot.View) TableStats {
	t := TableStats{Name: v.Def.Name, Generations: len(v.Gens), MemtableRows: int64(v.Mark.Rows - v.Next.Rows)}
	t.Rows = t.MemtableRows
	for _, g := range v.Gens {
		t.Rows, t.DeadRows, t.Bytes = t.Rows+int64(g.Rows), t.DeadRows+int64(g.Dead()), t.Bytes+g.Size
		for d := range g.Vectors() {
			t.Bytes += d.At.Size
		}
	}
	for x, index := range specOf(v.Def).Indexes {
		id := v.Def.Indexes[x].ID
		stats := IndexStats{Index: index, Covered: v.Covered(x), Bytes: v.Codebooks[id].Size, Partitions: v.Codebooks[id].Partitions}
		for _, g := range v.Gens {
			stats.Bytes += g.Generation.Indexes[id].Size
		}
		t.Indexes, t.Bytes = append(t.Indexes, stats), t.Bytes+stats.Bytes
	}
	return t
}

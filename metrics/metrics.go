// Package metrics exports the statistics of a Freshet database to Prometheus.
//
// It reads freshet.Stats and nothing else, and is a package of its own so that only
// programs that want it link the Prometheus client. docs/operations.md lists the
// metrics and what to alert on.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/freshet-db/freshet"
)

// NewCollector returns a collector that calls db.Stats once for each scrape. db
// is a [*freshet.DB], or something that stands for one across reopens.
//
// To register several databases, give each a label of its own with
// [prometheus.WrapRegistererWith].
func NewCollector(db interface{ Stats() freshet.Stats }) prometheus.Collector {
	return collector(db.Stats)
}

type collector func() freshet.Stats

// Describe cannot go by a collection, since a database may have no table yet.
func (collector) Describe(ch chan<- *prometheus.Desc) {
	report(freshet.Stats{}, func(desc *prometheus.Desc) { ch <- desc }, func(prometheus.Metric) {})
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	report(c(), func(*prometheus.Desc) {}, func(m prometheus.Metric) { ch <- m })
}

// report declares every family of metrics, whatever s holds, and emits the series that s has.
func report(s freshet.Stats, declare func(*prometheus.Desc), emit func(prometheus.Metric)) {
	family := func(name, help string, labels ...string) sink {
		desc := prometheus.NewDesc("freshet_"+name, help, labels, nil)
		declare(desc)
		return sink{emit, desc}
	}
	family("write_duration_seconds", "Time that writes took, waits included.").histogram(s.WriteLatency)
	family("sync_duration_seconds", "Time that the log's group commits took.").histogram(s.SyncLatency)
	family("write_stalls_total", "Waits of writes: for memory, a large change, or a change of tables.").counter(float64(s.Stalls))
	family("write_stall_seconds_total", "Time that those waits took.").counter(s.StallTime.Seconds())
	family("writer_failed", "1 if writes are refused until the database is reopened.").failed(s.WriteError)

	reads := family("read_duration_seconds", "Time that reads took; for a scan, until it was read or released.", "kind")
	reads.histogram(s.GetLatency, "get")
	reads.histogram(s.ScanLatency, "scan")
	reads.histogram(s.SearchLatency, "vector_search")
	reads.histogram(s.TextSearchLatency, "text_search")

	family("memory_budget_bytes", "The bound on memtables, indexes in the making and caches together.").gauge(float64(s.MemoryBudget))
	memory := family("memory_bytes", "Memory that counts against the budget.", "use")
	memory.gauge(float64(s.MemtableBytes), "memtable")
	memory.gauge(float64(s.IndexBytes), "index")
	memory.gauge(float64(s.CacheBytes), "cache")

	family("flushes_total", "Flushes committed.").counter(float64(s.Flushes))
	family("compactions_total", "Compactions committed.").counter(float64(s.Compactions))
	written := family("written_bytes_total", "Bytes written to the store.", "by")
	written.counter(float64(s.BytesLogged), "log")
	written.counter(float64(s.BytesFlushed), "flush")
	written.counter(float64(s.BytesCompacted), "compaction")
	family("background_failures_total", "Failed attempts at background work.").counter(float64(s.BackgroundFailures))
	family("background_failing", "1 if there is a background failure that no retry has overcome.").failed(s.BackgroundError)

	family("vector_searches_total", "Query vectors searched for.").counter(float64(s.Search.Searches))
	sources := family("vector_search_sources_total", "Sources searched, once for each query vector and route.", "route")
	sources.counter(float64(s.Search.Partitions), "partitions")
	sources.counter(float64(s.Search.Graph), "graph")
	sources.counter(float64(s.Search.Codes), "codes")
	sources.counter(float64(s.Search.Exact), "exact")
	searched := family("vector_search_rows_total", "Rows estimated from their codes, and scored from their vectors.", "work")
	searched.counter(float64(s.Search.Estimated), "estimated")
	searched.counter(float64(s.Search.Scored), "scored")

	disk := family("disk_bytes", "Bytes in the store by what keeps them, once they have been measured.", "use")
	measured := family("disk_measured_timestamp_seconds", "When they were measured.")
	if u := s.Disk; !u.Measured.IsZero() {
		for use, bytes := range map[string]int64{
			"live": u.Live, "dead": u.Dead, "indexes": u.Indexes, "log": u.Log, "retained": u.Retained,
			"tags": u.Tags, "branches": u.Branches, "snapshots": u.Snapshots, "other": u.Other,
		} {
			disk.gauge(float64(bytes), use)
		}
		measured.gauge(float64(u.Measured.Unix()))
	}
	family("retention_cap_bytes", "The bound on what is kept only for superseded versions; 0 for none.").gauge(float64(s.RetentionCap))

	family("manifest_version", "The version of the manifest that the handle reads.").gauge(float64(s.Version))
	family("follower_lag_seconds", "A bound on how far a follower is behind the writer; 0 on the writer.").gauge(s.Lag.Seconds())

	generations := family("table_generations", "Generations of the table.", "table")
	rows := family("table_rows", "Stored rows, live or not.", "table")
	dead := family("table_dead_rows", "Replaced and deleted rows in generations, awaiting compaction.", "table")
	unflushed := family("table_memtable_rows", "Stored rows that are not flushed.", "table")
	stored := family("table_stored_bytes", "Bytes of the table's generations, deletion vectors and indexes.", "table")
	lag := family("index_lag_rows", "Stored rows that an index does not cover yet, and that are read exactly.", "table", "column", "kind")
	for _, t := range s.Tables {
		generations.gauge(float64(t.Generations), t.Name)
		rows.gauge(float64(t.Rows), t.Name)
		dead.gauge(float64(t.DeadRows), t.Name)
		unflushed.gauge(float64(t.MemtableRows), t.Name)
		stored.gauge(float64(t.Bytes), t.Name)
		for _, x := range t.Indexes {
			lag.gauge(float64(t.Rows-x.Covered), t.Name, x.Index.Column(), x.Index.Kind())
		}
	}
}

// A sink takes the series of one family.
type sink struct {
	emit func(prometheus.Metric)
	desc *prometheus.Desc
}

func (s sink) gauge(v float64, labels ...string) {
	s.send(prometheus.NewConstMetric(s.desc, prometheus.GaugeValue, v, labels...))
}

func (s sink) counter(v float64, labels ...string) {
	s.send(prometheus.NewConstMetric(s.desc, prometheus.CounterValue, v, labels...))
}

func (s sink) failed(err error) {
	if err != nil {
		s.gauge(1)
	} else {
		s.gauge(0)
	}
}

func (s sink) histogram(h freshet.Histogram, labels ...string) {
	buckets := make(map[float64]uint64, len(h.Buckets))
	for _, b := range h.Buckets {
		buckets[b.UpTo.Seconds()] = uint64(b.Count)
	}
	s.send(prometheus.NewConstHistogram(s.desc, uint64(h.Count), h.Sum.Seconds(), buckets, labels...))
}

// send passes an error on to the scrape, where the Must constructors would panic.
func (s sink) send(m prometheus.Metric, err error) {
	if err != nil {
		m = prometheus.NewInvalidMetric(s.desc, err)
	}
	s.emit(m)
}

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
	return collector{db.Stats}
}

type collector struct {
	stats func() freshet.Stats
}

// Describe cannot go by a collection, since a database may have no table yet.
func (collector) Describe(ch chan<- *prometheus.Desc) {
	for _, f := range families {
		ch <- f.desc
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	s := c.stats()
	for _, f := range families {
		f.collect(sink{ch, f.desc}, &s)
	}
}

// A family is one metric name, and the way to its series.
type family struct {
	desc    *prometheus.Desc
	collect func(sink, *freshet.Stats)
}

func newFamily(name, help string, collect func(sink, *freshet.Stats), labels ...string) family {
	return family{prometheus.NewDesc("freshet_"+name, help, labels, nil), collect}
}

var families = []family{
	newFamily("write_duration_seconds", "Time that writes took, waits included.",
		func(out sink, s *freshet.Stats) { out.histogram(s.WriteLatency) }),
	newFamily("sync_duration_seconds", "Time that the log's group commits took.",
		func(out sink, s *freshet.Stats) { out.histogram(s.SyncLatency) }),
	newFamily("write_stalls_total", "Writes that waited for memory.",
		func(out sink, s *freshet.Stats) { out.counter(float64(s.Stalls)) }),
	newFamily("write_stall_seconds_total", "Time that writes waited for memory.",
		func(out sink, s *freshet.Stats) { out.counter(s.StallTime.Seconds()) }),
	newFamily("writer_failed", "1 if writes are refused until the database is reopened.",
		func(out sink, s *freshet.Stats) { out.failed(s.WriteError) }),

	newFamily("memory_budget_bytes", "The bound on memtables, indexes in the making and caches together.",
		func(out sink, s *freshet.Stats) { out.gauge(float64(s.MemoryBudget)) }),
	newFamily("memory_bytes", "Memory that counts against the budget.",
		func(out sink, s *freshet.Stats) {
			out.gauge(float64(s.MemtableBytes), "memtable")
			out.gauge(float64(s.IndexBytes), "index")
			out.gauge(float64(s.CacheBytes), "cache")
		}, "use"),

	newFamily("flushes_total", "Flushes committed.",
		func(out sink, s *freshet.Stats) { out.counter(float64(s.Flushes)) }),
	newFamily("compactions_total", "Compactions committed.",
		func(out sink, s *freshet.Stats) { out.counter(float64(s.Compactions)) }),
	newFamily("written_bytes_total", "Bytes written to the store.",
		func(out sink, s *freshet.Stats) {
			out.counter(float64(s.BytesLogged), "log")
			out.counter(float64(s.BytesFlushed), "flush")
			out.counter(float64(s.BytesCompacted), "compaction")
		}, "by"),
	newFamily("background_failures_total", "Failed attempts at background work.",
		func(out sink, s *freshet.Stats) { out.counter(float64(s.BackgroundFailures)) }),
	newFamily("background_failing", "1 if there is a background failure that no retry has overcome.",
		func(out sink, s *freshet.Stats) { out.failed(s.BackgroundError) }),

	newFamily("vector_searches_total", "Query vectors searched for.",
		func(out sink, s *freshet.Stats) { out.counter(float64(s.Search.Searches)) }),
	newFamily("vector_search_sources_total", "Sources searched, once for each query vector and route.",
		func(out sink, s *freshet.Stats) {
			out.counter(float64(s.Search.Partitions), "partitions")
			out.counter(float64(s.Search.Graph), "graph")
			out.counter(float64(s.Search.Codes), "codes")
			out.counter(float64(s.Search.Exact), "exact")
		}, "route"),
	newFamily("vector_search_rows_total", "Rows estimated from their codes, and scored from their vectors.",
		func(out sink, s *freshet.Stats) {
			out.counter(float64(s.Search.Estimated), "estimated")
			out.counter(float64(s.Search.Scored), "scored")
		}, "work"),

	newFamily("manifest_version", "The version of the manifest that the handle reads.",
		func(out sink, s *freshet.Stats) { out.gauge(float64(s.Version)) }),
	newFamily("follower_lag_seconds", "A bound on how far a follower is behind the writer; 0 on the writer.",
		func(out sink, s *freshet.Stats) { out.gauge(s.Lag.Seconds()) }),

	tableFamily("generations", "Generations of the table.",
		func(t freshet.TableStats) int64 { return int64(t.Generations) }),
	tableFamily("rows", "Stored rows, live or not.",
		func(t freshet.TableStats) int64 { return t.Rows }),
	tableFamily("dead_rows", "Replaced and deleted rows in generations, awaiting compaction.",
		func(t freshet.TableStats) int64 { return t.DeadRows }),
	tableFamily("memtable_rows", "Stored rows that are not flushed.",
		func(t freshet.TableStats) int64 { return t.MemtableRows }),
	tableFamily("stored_bytes", "Bytes of the table's generations, deletion vectors and indexes.",
		func(t freshet.TableStats) int64 { return t.Bytes }),
	newFamily("index_lag_rows", "Stored rows that an index does not cover yet, and that are read exactly.",
		func(out sink, s *freshet.Stats) {
			for _, t := range s.Tables {
				for _, x := range t.Indexes {
					out.gauge(float64(t.Rows-x.Covered), t.Name, x.Index.Column(), x.Index.Kind())
				}
			}
		}, "table", "column", "kind"),
}

func tableFamily(name, help string, value func(freshet.TableStats) int64) family {
	return newFamily("table_"+name, help, func(out sink, s *freshet.Stats) {
		for _, t := range s.Tables {
			out.gauge(float64(value(t)), t.Name)
		}
	}, "table")
}

// A sink takes the series of one family.
type sink struct {
	ch   chan<- prometheus.Metric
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

func (s sink) histogram(h freshet.Histogram) {
	buckets := make(map[float64]uint64, len(h.Buckets))
	for _, b := range h.Buckets {
		buckets[b.UpTo.Seconds()] = uint64(b.Count)
	}
	s.send(prometheus.NewConstHistogram(s.desc, uint64(h.Count), h.Sum.Seconds(), buckets))
}

// send passes an error on to the scrape, where the Must constructors would panic.
func (s sink) send(m prometheus.Metric, err error) {
	if err != nil {
		m = prometheus.NewInvalidMetric(s.desc, err)
	}
	s.ch <- m
}

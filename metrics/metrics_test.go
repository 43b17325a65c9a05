package metrics_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/metrics"
	"github.com/freshet-db/freshet/store"
)

type fixed freshet.Stats

func (f fixed) Stats() freshet.Stats { return freshet.Stats(f) }

// sample has another value in every field, so that no two can be swapped.
var sample = fixed{
	Version: 2, Lag: 1500 * time.Millisecond,
	MemoryBudget: 1000, MemtableBytes: 3, IndexBytes: 4, CacheBytes: 5,
	WriteLatency: freshet.Histogram{Count: 9, Sum: 6 * time.Second,
		Buckets: []freshet.Bucket{{UpTo: time.Millisecond, Count: 7}, {UpTo: time.Second, Count: 8}}},
	SyncLatency: freshet.Histogram{Count: 11, Sum: 12 * time.Second,
		Buckets: []freshet.Bucket{{UpTo: time.Millisecond, Count: 10}}},
	GetLatency: freshet.Histogram{Count: 41, Sum: 42 * time.Second}, ScanLatency: freshet.Histogram{Count: 43, Sum: 44 * time.Second},
	SearchLatency: freshet.Histogram{Count: 45, Sum: 46 * time.Second}, TextSearchLatency: freshet.Histogram{Count: 47, Sum: 48 * time.Second},
	RetentionCap: 50,
	Disk:         freshet.DiskUsage{Measured: time.Unix(51, 0), Live: 52, Dead: 53, Indexes: 54, Log: 55, Tags: 56, Branches: 57, Snapshots: 58, Retained: 59, Other: 60},
	Stalls:       13, StallTime: 14 * time.Second,
	Flushes: 15, Compactions: 16, BytesLogged: 17, BytesFlushed: 18, BytesCompacted: 19,
	BackgroundFailures: 20, BackgroundError: errors.New("no space left"),
	Search: freshet.SearchStats{Searches: 31, Partitions: 32, Graph: 33, Codes: 34, Exact: 35, Estimated: 36, Scored: 37},
	Tables: []freshet.TableStats{{
		Name: "items", Generations: 21, Rows: 100, DeadRows: 22, MemtableRows: 23, Bytes: 24,
		Indexes: []freshet.IndexStats{
			{Index: freshet.TextIndex(`the "title"`), Covered: 75},
			{Index: freshet.OrderedIndex(`the "title"`), Covered: 74},
		},
	}},
}

func TestEverySeries(t *testing.T) {
	want, err := os.Open("testdata/sample.prom")
	check(t, err)
	defer want.Close()
	check(t, testutil.CollectAndCompare(metrics.NewCollector(sample), want))
}

func TestLint(t *testing.T) {
	problems, err := testutil.CollectAndLint(metrics.NewCollector(sample))
	check(t, err)
	for _, p := range problems {
		t.Errorf("%s: %s", p.Metric, p.Text)
	}
}

func TestBadLabelIsAnError(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	check(t, registry.Register(metrics.NewCollector(fixed{Tables: []freshet.TableStats{{Name: "\xff"}}})))
	if _, err := registry.Gather(); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("got %v, want an error about UTF-8", err)
	}
}

func TestWriterAndFollower(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	writer, err := freshet.OpenStore(ctx, st)
	check(t, err)
	defer writer.Close()
	follower, err := freshet.OpenStore(ctx, st, freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
	check(t, err)
	defer follower.Close()

	// Both are registered before there is a table.
	registry := prometheus.NewPedanticRegistry()
	for role, db := range map[string]*freshet.DB{"writer": writer, "follower": follower} {
		check(t, prometheus.WrapRegistererWith(prometheus.Labels{"role": role}, registry).Register(metrics.NewCollector(db)))
	}

	type item struct {
		ID    int64
		Title string
	}
	schema, err := freshet.SchemaOf[item]()
	check(t, err)
	items, err := writer.EnsureTable(ctx, "items", freshet.TableSpec{
		Schema: schema, Key: []string{"id"}, Indexes: []freshet.Index{freshet.TextIndex("title")}})
	check(t, err)
	check(t, freshet.UpsertStructs(ctx, items, []item{{1, "a"}, {2, "b"}, {3, "c"}, {4, "d"}, {5, "e"}, {1, "f"}}))
	check(t, writer.Flush(ctx))
	check(t, freshet.UpsertStructs(ctx, items, []item{{6, "g"}, {7, "h"}}))
	check(t, writer.WaitForIndexes(ctx))
	check(t, follower.Refresh(ctx))

	got := gather(t, registry)
	for series, want := range map[string]float64{
		"freshet_write_duration_seconds[writer]":          2,
		"freshet_write_duration_seconds[follower]":        0,
		"freshet_flushes_total[writer]":                   1,
		"freshet_writer_failed[writer]":                   0,
		"freshet_writer_failed[follower]":                 0,
		"freshet_follower_lag_seconds[writer]":            0,
		"freshet_table_generations[writer items]":         1,
		"freshet_table_rows[writer items]":                8,
		"freshet_table_rows[follower items]":              8,
		"freshet_table_dead_rows[writer items]":           1,
		"freshet_table_memtable_rows[writer items]":       2,
		"freshet_index_lag_rows[title text writer items]": 0,
	} {
		if v, ok := got[series]; !ok || v != want {
			t.Errorf("%s = %v (present: %t), want %v", series, v, ok, want)
		}
	}
	for _, series := range []string{"freshet_sync_duration_seconds[writer]", "freshet_memory_bytes[writer memtable]"} {
		if got[series] <= 0 {
			t.Errorf("%s = %v, want more than 0", series, got[series])
		}
	}

	// A scrape may come in during a shutdown.
	check(t, writer.Close())
	if n := gather(t, registry)["freshet_write_duration_seconds[writer]"]; n != 2 {
		t.Errorf("%v writes after Close, want 2", n)
	}
}

func TestManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../docs/operations.md")
	check(t, err)
	registry := prometheus.NewRegistry()
	check(t, registry.Register(metrics.NewCollector(sample)))
	families, err := registry.Gather()
	check(t, err)
	quoted := strings.Split(string(manual), "`")
	for _, f := range families {
		if !slices.Contains(quoted, f.GetName()) {
			t.Errorf("docs/operations.md lacks %s", f.GetName())
		}
	}
}

// gather returns the value, or a histogram's count, by name and label values.
func gather(t *testing.T, g prometheus.Gatherer) map[string]float64 {
	t.Helper()
	families, err := g.Gather()
	check(t, err)
	values := map[string]float64{}
	for _, f := range families {
		for _, m := range f.GetMetric() {
			var labels []string
			for _, l := range m.GetLabel() {
				labels = append(labels, l.GetValue())
			}
			values[f.GetName()+fmt.Sprint(labels)] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Command lake measures the vector index over Parquet files: its join against
// copying the table and searching it exactly, and its probe against faiss.
//
//	go run ./lake [-rows N] [-cache DIR] [-python PATH]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"
)

const (
	k          = 10
	queries    = 100 // in one join
	lists      = 256
	subVectors = 16
	minRecall  = 0.95
)

type config struct {
	dir    string
	rounds int
}

func main() {
	cache, _ := os.UserCacheDir()
	rows := flag.Int("rows", 1_000_000, "rows in the table")
	rounds := flag.Int("rounds", 5, "joins to take the median of, each with new queries")
	flag.StringVar(&cache, "cache", filepath.Join(cache, "freshet-bench"), "folder that keeps the data between runs")
	python := flag.String("python", "", "a Python with faiss and numpy; without one, faiss is left out")
	flag.Parse()
	if *rows < files*lists || *rounds < 1 {
		fmt.Fprintf(os.Stderr, "lake: -rows must be at least %d, and -rounds at least 1\n", files*lists)
		os.Exit(2)
	}
	c := config{dir: filepath.Join(cache, fmt.Sprint("lake-", *rows)), rounds: *rounds}
	if err := run(context.Background(), c, *rows, *python); err != nil {
		fmt.Fprintln(os.Stderr, "lake:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c config, rows int, python string) error {
	if err := makeData(ctx, c.dir, rows); err != nil {
		return err
	}
	var results []*result
	for _, l := range layouts {
		r, err := measure(ctx, c, l)
		if err != nil {
			return fmt.Errorf("%s pages: %w", l.name, err)
		}
		results = append(results, r)
	}
	fmt.Printf("%d rows, %d queries a join, k=%d, %d lists, %d sub-vectors, %d cores, medians of %d\n\n",
		rows, queries, k, lists, subVectors, runtime.GOMAXPROCS(0), c.rounds)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	line := func(name, format string, value func(r *result) any) {
		fmt.Fprint(w, name)
		for _, r := range results {
			fmt.Fprintf(w, "\t"+format, value(r))
		}
		fmt.Fprintln(w)
	}
	line("pages", "%s", func(r *result) any { return r.layout.name })
	line("table, MB", "%.0f", func(r *result) any { return float64(r.tableBytes) / 1e6 })
	line("index, MB", "%.1f", func(r *result) any { return float64(r.stats.Bytes) / 1e6 })
	line("caches, MB", "%.1f", func(r *result) any { return float64(r.stats.CacheBytes) / 1e6 })
	line("index and caches / table (target: under 0.25)", "%.3f", func(r *result) any {
		return float64(r.stats.Bytes+r.stats.CacheBytes) / float64(r.tableBytes)
	})
	line("build, s", "%.2f", func(r *result) any { return r.build })
	line("build again, s", "%.3f", func(r *result) any { return r.rebuild })
	line("recall@10 (target: 0.95)", "%.3f", func(r *result) any { return r.recall })
	line("first join after opening, ms", "%.1f", func(r *result) any { return 1e3 * r.first })
	line("warm join with all columns, ms", "%.1f", func(r *result) any { return 1e3 * median(r.join) })
	line("copy and exact search, ms", "%.0f", func(r *result) any { return 1e3 * median(r.baseline) })
	line("  the copy's share, ms", "%.0f", func(r *result) any { return 1e3 * median(r.copying) })
	line("speed-up (target with 8KB pages: 30)", "%.1f", func(r *result) any { return median(r.baseline) / median(r.join) })
	line("one search with all columns, ms", "%.2f", func(r *result) any { return 1e3 * r.single })
	line("probe and refine at recall 0.95, queries/s", "%s", func(r *result) any { return r.probe })
	if python != "" {
		peer, err := measureFaiss(ctx, c, python, results[0].answers)
		if err != nil {
			return fmt.Errorf("faiss: %w", err)
		}
		if peer.probe.Speed == 0 {
			return errors.New("faiss reached the recall at no setting")
		}
		fmt.Fprintf(w, "faiss, vectors in memory, queries/s\t%s\t\n", peer.probe)
		line("probe / faiss", "%.2f", func(r *result) any { return r.probe.Speed / peer.probe.Speed })
		fmt.Fprintf(w, "faiss build from memory, s\t%.2f\t\n", peer.Build)
		line("build / faiss build", "%.2f", func(r *result) any { return r.build / peer.Build })
	}
	return w.Flush()
}

// timed returns the seconds that f takes, with no garbage left from before.
func timed(f func() error) (float64, error) {
	runtime.GC()
	start := time.Now()
	err := f()
	return time.Since(start).Seconds(), err
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// A setting is how fast and how well one side probes with some parameters.
type setting struct {
	Name          string
	Speed, Recall float64
}

func (s setting) String() string {
	if s.Speed == 0 {
		return "recall not reached"
	}
	return fmt.Sprintf("%.0f (%s, recall %.3f)", s.Speed, s.Name, s.Recall)
}

// fastest returns the fastest setting that reaches minRecall.
func fastest(settings []setting) (best setting) {
	for _, s := range settings {
		if s.Recall >= minRecall && s.Speed > best.Speed {
			best = s
		}
	}
	return best
}

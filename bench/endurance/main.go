// Endurance upserts 50 M rows over 5 M keys under a small memory budget, beside
// a reader, and reports what that costs in memory, disk and writes. It needs
// Linux. docs/benchmarks.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const (
	budget    = 256 << 20
	batchRows = 1000
)

// A run is the table, its model, and what has been measured.
type run struct {
	db     *freshet.DB
	table  *freshet.Table
	stream dataset.Stream
	// newest is the model: one more than the ts of each key's last acknowledged
	// upsert, or zero.
	newest []atomic.Uint32

	rowsPerTenth int
	tenths       []float64 // the seconds that each took
	generating   time.Duration
	scans, gets  int
	peaks        peaks
}

func main() {
	pause := flag.Duration("pause", 0, "rest the reader for this `time` after each scan and its gets")
	measure.Main(func(ctx context.Context, env measure.Env) error { return endure(ctx, env, *pause) })
}

func endure(ctx context.Context, env measure.Env, pause time.Duration) error {
	db, err := freshet.Open(ctx, env.Dir, freshet.WithMemoryBudget(budget), freshet.WithRetention(0))
	if err != nil {
		return err
	}
	defer db.Close()
	keys := env.Scaled(5_000_000)
	r := &run{db: db, stream: dataset.Uniform(keys), newest: make([]atomic.Uint32, keys), rowsPerTenth: env.Scaled(5000) * batchRows}
	if r.table, err = db.EnsureTable(ctx, "bench", freshet.TableSpec{Schema: dataset.Schema, Key: []string{"id"}}); err != nil {
		return err
	}

	g, ctxWork := errgroup.WithContext(ctx)
	written, settled := make(chan struct{}), make(chan struct{})
	g.Go(func() error { return r.peaks.watch(env.Dir, settled) })
	g.Go(func() error { return r.read(ctxWork, pause, written) })
	g.Go(func() error {
		defer close(settled)
		defer measure.Settle() // the compactions that the writes made due count too
		defer close(written)
		return r.write(ctxWork)
	})
	if err := g.Wait(); err != nil {
		return err
	}
	live, err := r.check(ctx)
	if err != nil {
		return err
	}
	return r.report(live)
}

func (r *run) write(ctx context.Context) error {
	var builder dataset.Builder
	var ts int64
	for tenth := 1; tenth <= 10; tenth++ {
		seconds, err := measure.Seconds("writer", func() error {
			for range r.rowsPerTenth / batchRows {
				start := time.Now()
				batch := builder.Batch(r.stream, ts, batchRows)
				r.generating += time.Since(start)
				if err := r.table.Upsert(ctx, batch); err != nil {
					return err
				}
				start = time.Now()
				for end := ts + batchRows; ts < end; ts++ {
					r.newest[r.stream(ts)].Store(uint32(ts + 1))
				}
				r.generating += time.Since(start)
			}
			if tenth == 10 {
				return r.db.Flush(ctx)
			}
			return nil
		})
		if err != nil {
			return err
		}
		r.tenths = append(r.tenths, seconds)
		s := r.db.Stats()
		log.Printf("tenth %d: %s rows/s; %d generations of %d rows; stalled %v; peak memory %s, peak disk %s",
			tenth, measure.Number(float64(r.rowsPerTenth)/seconds), s.Tables[0].Generations, s.Tables[0].Rows,
			s.StallTime.Round(time.Millisecond), measure.MiB(r.peaks.memory.Load()), measure.MiB(r.peaks.disk.Load()))
	}
	return nil
}

// check compares every column of every row with the model, and returns their number.
func (r *run) check(ctx context.Context) (int, error) {
	var got, want dataset.Digest
	for key := range r.newest {
		if n := r.newest[key].Load(); n > 0 {
			want.Add(r.stream.Row(int64(n - 1)))
		}
	}
	rows, err := r.table.Scan(ctx, freshet.Query{})
	if err != nil {
		return 0, err
	}
	if err := got.AddAll(rows); err != nil {
		return 0, err
	}
	if got != want {
		return 0, fmt.Errorf("the table is %+v, and the model %+v", got, want)
	}
	return got.Rows, r.db.Stats().BackgroundError
}

func (r *run) report(live int) error {
	written, err := bytesWritten()
	if err != nil {
		return err
	}
	var seconds float64
	var rates []string
	for _, s := range r.tenths {
		seconds += s
		rates = append(rates, measure.Number(float64(r.rowsPerTenth)/s))
	}
	rows := 10 * r.rowsPerTenth
	t := measure.NewTable("Measure", "Figure", "Target", "Result")
	under := func(name string, bytes int64, base string, baseBytes, limit int64) {
		t.Add(name, fmt.Sprintf("%s, %s %s", measure.MiB(bytes), measure.Times(float64(bytes)/float64(baseBytes)), base),
			fmt.Sprintf("under %d×", limit), measure.Verdict(bytes < limit*baseBytes))
	}
	under("Peak anonymous memory", r.peaks.memory.Load(), "the budget", budget, 2)
	under("Peak disk", r.peaks.disk.Load(), "the live data", int64(live)*dataset.RowBytes, 3)
	under("Bytes written", written, "the input", int64(rows)*dataset.RowBytes, 5)
	rate, kept := float64(rows)/seconds, r.tenths[1]/r.tenths[9]
	t.Add("Rows/s overall", measure.Number(rate), "at least 300,000", measure.Verdict(rate >= 300_000))
	t.Add("Rate of the last tenth to that of the second", measure.Percent(kept), "at least 70%", measure.Verdict(kept >= 0.7))
	t.Print()

	s := r.db.Stats()
	fmt.Printf("One run of %s upserts, which left %s live rows, all equal to the model's. Rows/s by tenth: %s.\n",
		measure.Number(float64(rows)), measure.Number(float64(live)), strings.Join(rates, "; "))
	fmt.Printf("The reader made %d scans and %d gets. The engine logged %s, flushed %s and compacted %s.\n",
		r.scans, r.gets, measure.MiB(s.BytesLogged), measure.MiB(s.BytesFlushed), measure.MiB(s.BytesCompacted))
	fmt.Printf("The model is %s of the memory, and making rows and keeping the model %s of the time.\n",
		measure.MiB(int64(4*len(r.newest))), measure.Percent(r.generating.Seconds()/seconds))
	return nil
}

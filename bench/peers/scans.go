package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// scans runs the sections that read a table as its load left it: not flushed,
// and compacted only as far as the engine chose.
func (b *bench) scans(ctx context.Context) error {
	if !b.wants("scan", "beside") {
		return nil
	}
	m := b.newModel()
	t, err := b.createTable(ctx, dataset.Schema, freshet.WithParallelism(1))
	if err != nil {
		return err
	}
	defer t.discard() //nolint:errcheck // its answers have been checked by then
	var builder dataset.Builder
	for ts := int64(0); ts < m.next; ts += batchRows {
		if err := t.Upsert(ctx, builder.Batch(m.stream, ts, batchRows)); err != nil {
			return err
		}
	}
	measure.Settle()
	t.logLayout("as loaded")
	if b.wants("scan") {
		if err := b.scanAgainstDuck(ctx, m, t); err != nil {
			return err
		}
		err := b.scaling(ctx, "Filtered scan, live rows/s", t, func(t *freshetTable) measure.Side {
			return b.scanner(ctx, "Freshet scan scaling", m, t.scan)
		})
		if err != nil {
			return err
		}
	}
	if b.wants("beside") {
		return b.scanBesideWriter(ctx, m, t)
	}
	return nil
}

// scanner returns the side that scans a table at rest, once to warm up and then for a while.
func (b *bench) scanner(ctx context.Context, name string, m *model, scan func(context.Context) (scanAnswer, error)) measure.Side {
	step := func() (int, error) {
		got, err := scan(ctx)
		if err != nil {
			return 0, err
		}
		return m.live, agree(name, got, m.answer)
	}
	return func() (float64, error) {
		if _, err := step(); err != nil {
			return 0, err
		}
		measure.Settle()
		return measure.Repeat(name, b.Turn(400*time.Millisecond), step)
	}
}

func (b *bench) scanAgainstDuck(ctx context.Context, m *model, t *freshetTable) error {
	sides := make([]measure.Side, 5)
	sides[0] = b.scanner(ctx, "Freshet scan", m, t.scan)
	for i, compression := range []string{"auto", "uncompressed"} {
		if b.alone {
			break
		}
		d, err := b.createDuck(ctx, m, compression)
		if err != nil {
			return err
		}
		defer d.close()
		sides[1+2*i] = b.scanner(ctx, "DuckDB scan", m, d.scanWhole)
		sides[2+2*i] = b.scanner(ctx, "DuckDB scan", m, d.scanStreaming)
	}
	rates, err := measure.InTurn(b.Rounds, sides...)
	if err != nil {
		return err
	}
	const work = "Filtered scan, one thread, as loaded, live rows/s"
	b.Compare(work, rates[0], "DuckDB", max(rates[1], rates[2]), measure.Target{Must: 1.5, Aim: 3})
	if !b.alone {
		b.Compare(work, rates[0], "DuckDB, forced not to compress", max(rates[3], rates[4]), measure.Target{})
	}
	return nil
}

// onCores confines all Go code to some cores while a side runs, the collector included.
// scaling compares a read of a table on two cores with the same read on one.
func (b *bench) scaling(ctx context.Context, work string, t *freshetTable, read func(*freshetTable) measure.Side) error {
	var sides []measure.Side
	for _, cores := range []int{2, 1} {
		follower, err := t.follow(ctx, cores)
		if err != nil {
			return err
		}
		defer follower.db.Close()
		sides = append(sides, measure.OnCores(cores, read(follower)))
	}
	rates, err := measure.InTurn(b.Rounds, sides...)
	if err == nil {
		b.Compare(work+", two cores", rates[0], "one core", rates[1], measure.Target{})
	}
	return err
}

func (b *bench) scanBesideWriter(ctx context.Context, m *model, t *freshetTable) error {
	var written []float64
	rates, err := measure.InTurn(b.Rounds, b.scanner(ctx, "Freshet scan", m, t.scan), func() (float64, error) {
		scanRate, writeRate, err := b.scanWhileWriting(ctx, m, t)
		written = append(written, writeRate)
		return scanRate, err
	})
	if err == nil {
		if measure.Quantile(written, 0.5) < 95_000 {
			log.Print("the writer fell short of 100,000 rows/s, so the next figure does not count")
			rates[1] = 0
		}
		work := fmt.Sprintf("The same scan beside a writer at %s rows/s", measure.Number(measure.Quantile(written, 0.5)))
		b.Compare(work, rates[1], "itself, idle", rates[0], measure.Target{Must: 0.5, Aim: 0.8})
	}
	return err
}

// scanWhileWriting scans for as long as the writer takes to fill a memtable, so
// that each round has a flush. Every scan must see the table as it was after one
// of the batches between its start and its end.
func (b *bench) scanWhileWriting(ctx context.Context, m *model, t *freshetTable) (scanRate, writeRate float64, err error) {
	writes := prepareAll(ctx, t, m.stream, m.next, b.Capped(650), batchRows)
	answers, live := []scanAnswer{m.answer}, []int{m.live}
	var acknowledged atomic.Int64
	for i, w := range writes {
		m.apply(batchRows)
		answers, live = append(answers, m.answer), append(live, m.live)
		writes[i] = func() error {
			defer acknowledged.Add(1)
			return w()
		}
	}
	measure.Settle()
	var done atomic.Bool
	var g errgroup.Group
	g.Go(func() (err error) {
		defer done.Store(true)
		writeRate, err = measure.Rate("Freshet writer beside", len(writes)*batchRows, func() error {
			_, err := writeAll(writes, pace)
			return err
		})
		return err
	})
	g.Go(func() error {
		rows := 0
		seconds, err := measure.Seconds("Freshet scan beside", func() error {
			for rows == 0 || !done.Load() {
				first := int(acknowledged.Load())
				got, err := t.scan(ctx)
				if err != nil {
					return err
				}
				last := min(int(acknowledged.Load())+1, len(writes))
				if !slices.Contains(answers[first:last+1], got) {
					return fmt.Errorf("the answer %+v is not the model's after any of %d to %d batches", got, first, last)
				}
				rows += live[first]
			}
			return nil
		})
		scanRate = float64(rows) / seconds
		return err
	})
	err = g.Wait()
	return scanRate, writeRate, err
}

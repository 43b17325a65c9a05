package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

const (
	batchRows = 1000
	// Each range of values holds 0.01% of the rows, of which 5% are NULL.
	ranges     = 50
	rangeWidth = 0.0001 / 0.95
)

func rangeStart(i int) float64 { return (float64(i) + 0.5) / ranges }

// A rangeAnswer sums up the rows in a range.
type rangeAnswer struct{ rows, ids int64 }

func ordered(ctx context.Context, env measure.Env) error {
	dir := filepath.Join(env.Dir, "ordered")
	db, err := freshet.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer db.Close()
	indexed, err := db.EnsureTable(ctx, "bench", freshet.TableSpec{Schema: dataset.Schema, Key: []string{"id"}})
	if err != nil {
		return err
	}
	rows := int64(env.Scaled(10_000)) * batchRows
	var builder dataset.Builder
	for ts := int64(0); ts < rows; ts += batchRows {
		if err := indexed.Upsert(ctx, builder.Batch(dataset.Distinct, ts, batchRows)); err != nil {
			return err
		}
	}
	if err := db.Flush(ctx); err != nil {
		return err
	}
	measure.Settle()

	// A follower that never catches up has the same generations, without the index.
	before, err := freshet.Open(ctx, dir, freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
	if err != nil {
		return err
	}
	defer before.Close()
	plain, err := before.Table(indexed.Name())
	if err != nil {
		return err
	}
	build, err := measure.Rate("ordered build", int(rows), func() error {
		if err := indexed.Alter(ctx, freshet.AddIndex(freshet.OrderedIndex("value"))); err != nil {
			return err
		}
		return db.WaitForIndexes(ctx)
	})
	if err != nil {
		return err
	}

	want := rangeAnswers(rows)
	seconds, err := measure.InTurn(env.Rounds, rangeTimer(ctx, "ordered index", indexed, want), rangeTimer(ctx, "ordered scan", plain, want))
	if err != nil {
		return err
	}
	ratio := seconds[1] / seconds[0]
	t := measure.NewTable("Rows", "0.01% by the ordered index", "By a scan", "Ratio", "Must reach", "Result", "Index build, rows/s")
	t.Add(measure.Number(float64(rows)), measure.Millis(seconds[0]), measure.Millis(seconds[1]), measure.Times(ratio),
		"10×", measure.Verdict(ratio >= 10), measure.Number(build))
	t.Print()
	return nil
}

func rangeAnswers(rows int64) []rangeAnswer {
	answers := make([]rangeAnswer, ranges)
	for ts := range rows {
		value, null := dataset.Value(ts)
		if i := int(value * ranges); !null && value >= rangeStart(i) && value < rangeStart(i)+rangeWidth {
			answers[i].rows++
			answers[i].ids += dataset.Distinct(ts)
		}
	}
	return answers
}

// rangeTimer returns the side that reads every range, first to warm up, and
// gives the seconds for one.
func rangeTimer(ctx context.Context, name string, t *freshet.Table, want []rangeAnswer) measure.Side {
	pass := func() (int, error) {
		for i := range want {
			got, err := readRange(ctx, t, rangeStart(i))
			if err != nil {
				return 0, err
			}
			if got != want[i] {
				return 0, fmt.Errorf("the range from %g has %+v, and the model %+v", rangeStart(i), got, want[i])
			}
		}
		return len(want), nil
	}
	return func() (float64, error) {
		if _, err := pass(); err != nil {
			return 0, err
		}
		measure.Settle()
		rate, err := measure.Repeat(name, 200*time.Millisecond, pass)
		return 1 / rate, err
	}
}

func readRange(ctx context.Context, t *freshet.Table, start float64) (a rangeAnswer, err error) {
	r, err := t.Scan(ctx, freshet.Query{Where: "value >= ? AND value < ?", Args: []any{start, start + rangeWidth}, Columns: []string{"id", "value"}})
	if err != nil {
		return a, err
	}
	defer r.Release()
	for r.Next() {
		for _, id := range r.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			a.rows++
			a.ids += id
		}
	}
	return a, r.Err()
}

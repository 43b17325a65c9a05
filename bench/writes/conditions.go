package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// conditions overwrites random keys of a loaded table, with and without requiring that their rows are older.
func (b bench) conditions(ctx context.Context) error {
	t, err := b.db.EnsureTable(ctx, "bench", freshet.TableSpec{Schema: dataset.Schema, Key: []string{"id"}})
	if err != nil {
		return err
	}
	newest := make([]int64, b.Scaled(2000)*batchRows) // the ts of each key
	var builder dataset.Builder
	var ts int64
	write := func(keys dataset.Stream, batches int, conditional bool) error {
		for range batches {
			rows := builder.Batch(keys, ts, batchRows)
			var batch freshet.Batch
			if conditional {
				batch.Require(t, rows, "ts < ?", ts)
			}
			batch.Upsert(t, rows)
			if _, err := b.db.Write(ctx, &batch); err != nil {
				return err
			}
			for end := ts + batchRows; ts < end; ts++ {
				newest[keys(ts)] = ts
			}
		}
		return nil
	}
	if err := write(func(ts int64) int64 { return ts }, len(newest)/batchRows, false); err != nil {
		return err
	}
	if err := b.rest(ctx); err != nil {
		return err
	}

	random, batches := dataset.Uniform(len(newest)), b.Capped(500)
	side := func(name string, conditional bool) measure.Side {
		return func() (float64, error) {
			measure.Settle()
			return measure.Rate(name, batches*batchRows, func() error { return write(random, batches, conditional) })
		}
	}
	rates, err := measure.InTurn(b.Rounds, side("conditional", true), side("plain", false))
	if err != nil {
		return err
	}
	work := fmt.Sprintf("Conditional batches of 1,000 over %s keys, rows/s", measure.Number(float64(len(newest))))
	b.Compare(work, rates[0], "Plain batches", rates[1], measure.Target{Must: 0.5})

	var stale freshet.Batch // it must fail, and leave no trace
	rows := builder.Batch(random, ts, batchRows)
	stale.Require(t, rows, "ts < 0")
	stale.Upsert(t, rows)
	if _, err := b.db.Write(ctx, &stale); !errors.Is(err, freshet.ErrConflict) {
		return errors.Join(errors.New("a false condition was not a conflict"), err)
	}
	var want dataset.Digest
	for id, ts := range newest {
		row := random.Row(ts)
		row.ID = int64(id)
		want.Add(row)
	}
	return expectRows(ctx, t, want)
}

// expectRows returns an error unless a table of dataset.Schema has the rows of a digest.
func expectRows(ctx context.Context, t *freshet.Table, want dataset.Digest) error {
	r, err := t.Scan(ctx, freshet.Query{})
	if err != nil {
		return err
	}
	var got dataset.Digest
	if err = got.AddAll(r); err == nil && got != want {
		err = fmt.Errorf("table %s has %+v, and the model %+v", t.Name(), got, want)
	}
	return err
}

type tally struct{ ID, N int64 }

// counter has many writers add to one row, each on condition that it is as they read it.
func (b bench) counter(ctx context.Context) error {
	const writers = 64
	schema, err := freshet.SchemaOf[tally]()
	if err != nil {
		return err
	}
	t, err := b.db.EnsureTable(ctx, "counter", freshet.TableSpec{Schema: schema, Key: []string{"id"}})
	if err != nil {
		return err
	}
	if err := freshet.UpsertStructs(ctx, t, []tally{{}}); err != nil {
		return err
	}
	steps, failures := b.Capped(20), make([]error, writers)
	var conflicts atomic.Int64
	rate, err := measure.Rate("counter", writers*steps, func() error {
		var all sync.WaitGroup
		for w := range writers {
			all.Go(func() {
				for done := 0; done < steps && failures[w] == nil; {
					if err := b.increment(ctx, t); errors.Is(err, freshet.ErrConflict) {
						conflicts.Add(1)
					} else {
						done, failures[w] = done+1, err
					}
				}
			})
		}
		all.Wait()
		return errors.Join(failures...)
	})
	if err == nil {
		err = expectCount(ctx, t, 1, "n = ?", writers*steps)
	}
	if err == nil {
		fmt.Printf("%d writers incremented one counter %d times by condition, and lost no step: %s a second, with %d conflicts.\n\n",
			writers, writers*steps, measure.Number(rate), conflicts.Load())
	}
	return err
}

func (b bench) increment(ctx context.Context, t *freshet.Table) error {
	row, _, err := t.Get(ctx, 0)
	if err != nil {
		return err
	}
	var read tally
	if err := row.Scan(&read); err != nil {
		return err
	}
	next, err := freshet.FromStructs(t, []tally{{N: read.N + 1}})
	if err != nil {
		return err
	}
	var batch freshet.Batch
	batch.Require(t, next, "n = ?", read.N)
	batch.Upsert(t, next)
	_, err = b.db.Write(ctx, &batch)
	return err
}

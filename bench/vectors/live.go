package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

// A liveRun is a table of the whole set. Its writers give each key the vector that
// it has. That costs the engine what any other would, and keeps the right answers.
type liveRun struct {
	*set
	table *table
	curve *quiz.Curve // as loaded, and not timed
	efs   []int       // for each of the recalls
}

func (s *set) live(ctx context.Context) (err error) {
	if !s.wants("filters", "follower", "beside", "burst") {
		return nil
	}
	r := &liveRun{set: s}
	if r.table, err = s.newTable(ctx, s.loaded, dataset.FirstKeys(s.rows())); err != nil {
		return err
	}
	defer r.table.discard()
	if r.curve, err = r.table.climb(ctx, s.loaded); err != nil {
		return err
	}
	if r.efs, err = efsFor(r.curve); err != nil {
		return err
	}
	for _, section := range []struct {
		name string
		run  func(context.Context) error
	}{{"filters", r.filtered}, {"follower", r.followers}, {"beside", r.beside}, {"burst", r.burst}} {
		if !s.wants(section.name) {
			continue
		}
		if err := section.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", section.name, err)
		}
	}
	return nil
}

func (r *liveRun) filtered(ctx context.Context) error {
	if err := r.filters.Measure(r.name, r.loaded, quiz.Search(ctx, r.table.Table)); err != nil {
		return err
	}
	q := r.loaded.WithOutliers()
	t, err := r.newTable(ctx, q, dataset.FirstKeys(r.rows()))
	if err != nil {
		return err
	}
	defer t.discard()
	return r.filters.MeasureOutliers(r.name, q, quiz.Search(ctx, t.Table))
}

// prefix returns the quiz of the first rows.
func (s *set) prefix(n int) *quiz.Quiz {
	q := &quiz.Quiz{Rows: s.loaded.Rows.Slice(0, n), Queries: s.loaded.Queries, Cosine: s.cosine}
	q.Solve()
	return q
}

func (r *liveRun) followers(ctx context.Context) error {
	keys := dataset.FirstKeys(min(r.rows(), r.Capped(15_000)))
	unflushed := measure.Number(float64(len(keys))) + " rows unflushed"
	if err := r.follow(ctx, unflushed, r.table, r.loaded, keys); err != nil {
		return err
	}
	t, err := r.newTable(ctx, r.loaded, nil)
	if err != nil {
		return err
	}
	defer t.discard()
	return r.follow(ctx, "only those rows", t, r.prefix(len(keys)), keys)
}

// follow compares a follower with its writer, once it has read some keys from the log.
func (r *liveRun) follow(ctx context.Context, state string, t *table, q *quiz.Quiz, keys []int64) error {
	if err := t.db.Flush(ctx); err != nil {
		return err
	}
	db, err := freshet.Open(ctx, t.dir, freshet.WithReadOnly())
	if err != nil {
		return err
	}
	defer db.Close()
	if err := t.load(ctx, keys); err != nil {
		return err
	}
	if err := db.Refresh(ctx); err != nil {
		return err
	}
	follower := &table{db: db}
	if follower.Table, err = db.Table(t.Name()); err != nil {
		return err
	}
	follower.logLayout("follower, " + state)
	measure.Settle()
	ours, errOurs := follower.climb(ctx, q)
	theirs, errTheirs := t.climb(ctx, q)
	if err := errors.Join(errOurs, errTheirs); err != nil {
		return err
	}
	ours.Name = "Freshet follower"
	ours.Narrow(recalls...)
	theirs.Narrow(recalls...)
	if err := q.Time(r.Env, ours, theirs); err != nil {
		return err
	}
	for _, recall := range recalls {
		r.Compare(fmt.Sprintf("A follower's search at recall %g, %s, %s, ms", recall, state, r.name),
			1000/ours.RateAt(recall), "the writer", 1000/theirs.RateAt(recall), measure.Target{Must: 2, Aim: 1.2, Ceiling: true})
	}
	return nil
}

// whileWriting rewrites keys at 10,000 a second during a call, and returns the rate that it kept.
func (r *liveRun) whileWriting(ctx context.Context, keys []int64, work func() error) (float64, error) {
	const batch, every = 100, 10 * time.Millisecond
	var g errgroup.Group
	done := make(chan struct{})
	start, written := time.Now(), 0
	g.Go(func() error {
		for {
			for some := range slices.Chunk(keys, batch) {
				if err := r.table.put(ctx, some); err != nil {
					return err
				}
				written += len(some)
				select {
				case <-done:
					return nil
				case <-time.After(time.Until(start.Add(time.Duration(written) * every / batch))):
				}
			}
		}
	})
	err := work()
	close(done)
	err = errors.Join(err, g.Wait())
	return float64(written) / time.Since(start).Seconds(), err
}

// medianOf returns the median of a figure over some rounds.
func medianOf[T any](rounds []T, figure func(T) float64) float64 {
	figures := make([]float64, len(rounds))
	for i, round := range rounds {
		figures[i] = figure(round)
	}
	return measure.Quantile(figures, 0.5)
}

// medianPoint returns one ef's median recall and rate.
func medianPoint(rounds [][]sample, i int) quiz.Point {
	return quiz.Point{
		Ef:     rounds[0][i].Ef,
		Recall: medianOf(rounds, func(s []sample) float64 { return s[i].Recall }),
		Rate:   medianOf(rounds, func(s []sample) float64 { return s[i].Rate }),
	}
}

func (r *liveRun) beside(ctx context.Context) error {
	efs := slices.Clone(r.efs)
	for _, p := range r.curve.Points { // for the plot
		efs = append(efs, p.Ef)
	}
	var idle, busy [][]sample
	var kept []float64
	for round := range r.Rounds {
		if err := r.table.db.WaitForIndexes(ctx); err != nil {
			return err
		}
		measure.Settle()
		samples, err := r.table.probe(ctx, r.loaded, efs, r.Turn(2*time.Second))
		if err != nil {
			return err
		}
		idle = append(idle, samples)
		// The turn is long enough to hold a flush.
		rate, err := r.whileWriting(ctx, dataset.ShuffledKeys(r.rows(), uint64(10+round)), func() (err error) {
			samples, err = r.table.probe(ctx, r.loaded, efs, r.Turn(6*time.Second))
			return err
		})
		if err != nil {
			return err
		}
		busy, kept = append(busy, samples), append(kept, rate)
	}
	rate := measure.Number(measure.Quantile(kept, 0.5))
	for i, recall := range recalls {
		for _, latency := range []struct {
			name     string
			quantile float64
			target   measure.Target
		}{{"Median", 0.5, measure.Target{Must: 2, Aim: 1.3, Ceiling: true}}, {"p99", 0.99, measure.Target{Must: 5, Aim: 2, Ceiling: true}}} {
			millis := func(s []sample) float64 { return 1000 * measure.Quantile(s[i].seconds, latency.quantile) }
			work := fmt.Sprintf("%s search at recall %g (%.3f found) beside %s vectors/s, %s, ms",
				latency.name, recall, medianPoint(busy, i).Recall, rate, r.name)
			r.Compare(work, medianOf(busy, millis), "itself, idle", medianOf(idle, millis), latency.target)
		}
	}
	if len(r.panels) > 0 {
		c := &quiz.Curve{Name: "Freshet, taking " + rate + " vectors/s"}
		for i := len(r.efs); i < len(efs); i++ {
			c.Points = append(c.Points, medianPoint(busy, i))
		}
		r.panels[0].Curves = append(r.panels[0].Curves, c)
	}
	return nil
}

// burst times the first searches after three quarters of the set join the first.
func (r *liveRun) burst(ctx context.Context) error {
	const asked = 100
	keys, small := dataset.FirstKeys(r.rows()), r.prefix(r.rows()/4)
	var before, after [][]sample
	round := func() error {
		t, err := r.newTable(ctx, r.loaded, keys[:small.Rows.Len()])
		if err != nil {
			return err
		}
		defer t.discard()
		c, err := t.climb(ctx, small)
		if err != nil {
			return err
		}
		efs, err := efsFor(c)
		if err != nil {
			return err
		}
		measure.Settle()
		samples, err := t.probe(ctx, small.Slice(0, asked), efs, 0)
		if err != nil {
			return err
		}
		before = append(before, samples)
		if err := t.put(ctx, keys[small.Rows.Len():]); err != nil {
			return err
		}
		samples, err = t.probe(ctx, r.loaded.Slice(0, asked), r.efs, 0)
		after = append(after, samples)
		return err
	}
	for range r.Rounds {
		if err := round(); err != nil {
			return err
		}
	}
	for i, recall := range recalls {
		p := medianPoint(after, i)
		r.Compare(fmt.Sprintf("Search at recall %g (%.3f found) just after a burst, %s, ms", recall, p.Recall, r.name),
			1000/p.Rate, "itself, before it", 1000/medianPoint(before, i).Rate, measure.Target{Must: 10, Aim: 3, Ceiling: true})
	}
	return nil
}

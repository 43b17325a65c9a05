package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

// liveTopics is the most topics that the drifting table holds.
const liveTopics = 8

// A step of the drift run adds one topic, and deletes the oldest if there are too many.
type step struct {
	added, deleted []int64
	quiz           *quiz.Quiz // of the queries whose topics are then live
	// Some steps have a table that was made from their live rows, and efs for both tables.
	fresh *table
	efs   []int
	// These are by round and recall, against the fresh table. Only the last step is
	// also timed once the background has caught up.
	speeds, settled [][]float64
}

func (s *set) drift(ctx context.Context) error {
	if !s.wants("drift") {
		return nil
	}
	// All else is ready beforehand, so that the background gets no time to catch up.
	steps := s.driftSteps()
	for _, i := range []int{15, 23, 31} {
		st := steps[i]
		live := slices.DeleteFunc(dataset.FirstKeys(s.rows()), func(key int64) bool { return !st.quiz.Allows(0, key) })
		var err error
		if st.fresh, err = s.newTable(ctx, s.loaded, live); err != nil {
			return err
		}
		defer st.fresh.discard()
		c, err := st.fresh.climb(ctx, st.quiz)
		if err != nil {
			return err
		}
		st.efs = quiz.Efs[:min(len(c.Points)+4, len(quiz.Efs))] // the drifted table may need more
	}
	least := 1.0
	for range s.Rounds {
		recall, err := s.driftOnce(ctx, steps)
		if err != nil {
			return fmt.Errorf("drift: %w", err)
		}
		least = min(least, recall)
	}
	s.judge("The drift run's least recall, "+s.name, fmt.Sprintf("%.3f", least), least, "", measure.Target{Must: 0.95, Aim: 0.99})
	for i, recall := range recalls {
		var speeds []float64
		for _, st := range steps {
			if st.fresh != nil {
				speeds = append(speeds, medianOf(st.speeds, func(round []float64) float64 { return round[i] }))
			}
		}
		speed := slices.Min(speeds)
		s.judge(fmt.Sprintf("The drift run's least speed against a fresh build, at recall %g, %s", recall, s.name),
			measure.Times(speed), speed, "×", measure.Target{Must: 0.5, Aim: 0.8})
		speed = medianOf(steps[len(steps)-1].settled, func(round []float64) float64 { return round[i] })
		s.judge(fmt.Sprintf("The same at its end, once the indexes have caught up, at recall %g, %s", recall, s.name),
			measure.Times(speed), speed, "×", measure.Target{})
	}
	return nil
}

func (s *set) driftSteps() []*step {
	rows, queries := s.loaded.Rows, s.loaded.Queries
	steps := make([]*step, dataset.Topics)
	for i := range steps {
		live := func(topic int64) bool { return int(topic) <= i && int(topic) > i-liveTopics }
		asked := slices.DeleteFunc(dataset.FirstKeys(queries.Len()), func(q int64) bool { return !live(queries.Labels[q]) })
		st := &step{
			added: slices.DeleteFunc(dataset.FirstKeys(rows.Len()), func(key int64) bool { return int(rows.Labels[key]) != i }),
			quiz: &quiz.Quiz{Rows: rows, Queries: queries.Pick(asked), Cosine: s.cosine,
				Allows: func(_ int, key int64) bool { return live(rows.Labels[key]) }},
		}
		if i >= liveTopics {
			st.deleted = steps[i-liveTopics].added
		}
		st.quiz.Solve()
		steps[i] = st
	}
	return steps
}

// driftOnce returns the least recall of any step, with default settings.
func (s *set) driftOnce(ctx context.Context, steps []*step) (float64, error) {
	t, err := s.newTable(ctx, s.loaded, nil)
	if err != nil {
		return 0, err
	}
	defer t.discard()
	measure.Settle()
	var found []float64
	for _, st := range steps {
		if err := t.put(ctx, st.added); err != nil {
			return 0, err
		}
		if err := t.remove(ctx, st.deleted); err != nil {
			return 0, err
		}
		recall, err := st.quiz.Recall(quiz.Search(ctx, t.Table), 0)
		if err != nil {
			return 0, err
		}
		found = append(found, recall)
		if st.fresh != nil {
			if err := st.race(ctx, t, &st.speeds); err != nil {
				return 0, err
			}
		}
	}
	if err := t.db.WaitForIndexes(ctx); err != nil {
		return 0, err
	}
	measure.Settle()
	last := steps[len(steps)-1]
	if err := last.race(ctx, t, &last.settled); err != nil {
		return 0, err
	}
	log.Printf("drift, recall by step: %.3f", found)
	return slices.Min(found), nil
}

// race adds to rounds the speed of the drifting table against that of the fresh one.
func (st *step) race(ctx context.Context, drifting *table, rounds *[][]float64) error {
	var curves [2]quiz.Curve
	for i, t := range []*table{drifting, st.fresh} {
		samples, err := t.probe(ctx, st.quiz, st.efs, 0)
		if err != nil {
			return err
		}
		for _, s := range samples {
			curves[i].Points = append(curves[i].Points, s.Point)
		}
	}
	var speeds []float64
	for _, recall := range recalls {
		speeds = append(speeds, curves[0].RateAt(recall)/curves[1].RateAt(recall))
	}
	*rounds = append(*rounds, speeds)
	return nil
}

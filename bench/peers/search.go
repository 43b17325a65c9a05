package main

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/hnswlib"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

// A vectorRun is one set, indexed by both sides.
type vectorRun struct {
	*bench
	*vectorSet
	table *freshetTable  // on one core
	peer  *hnswlib.Graph // nil if no section needs it
}

func (b *bench) vectors(ctx context.Context) error {
	if !b.wants("build", "search", "filters", "churn") {
		return nil
	}
	var panels []quiz.Panel
	for _, source := range []struct {
		name string
		load func() (*vectorSet, error)
	}{{"clustered", b.clustered}, {"fashion", b.fashion}} {
		if !b.sets[source.name] {
			continue
		}
		set, err := source.load()
		if err != nil {
			return err
		}
		curves, err := (&vectorRun{bench: b, vectorSet: set}).all(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", set.name, err)
		}
		title := fmt.Sprintf("%s, %s × %d", set.name, measure.Number(float64(set.rows.Len())), set.rows.Dim)
		panels = append(panels, quiz.Panel{Title: title, Curves: curves})
	}
	if b.plot == "" || !b.wants("search") {
		return nil
	}
	return quiz.Plot(b.plot, panels)
}

// all runs the chosen sections, and returns the curves for the plot.
func (r *vectorRun) all(ctx context.Context) (curves []*quiz.Curve, err error) {
	defer func() { r.peer.Close() }()
	if r.wants("build") {
		if err := r.timeBuilds(ctx); err != nil {
			return nil, err
		}
	}
	if !r.wants("search", "filters", "churn") {
		return nil, nil
	}
	if r.table, err = r.loadVectors(ctx, r.rows, 1); err != nil {
		return nil, err
	}
	defer r.table.discard() //nolint:errcheck // its answers have been checked by then
	err = r.buildUntimed(ctx)
	r.table.logLayout(r.name)
	if err == nil && r.wants("search") {
		curves, err = r.search(ctx)
	}
	if err == nil && r.wants("filters") {
		err = r.filters(ctx)
	}
	if err == nil && r.wants("churn") {
		err = r.churn(ctx)
	}
	return curves, err
}

func (r *vectorRun) renewPeer() (err error) {
	r.peer.Close()
	r.peer, err = hnswlib.New(r.rows.Dim, hnswlib.L2, r.rows.Len())
	return err
}

func (r *vectorRun) buildUntimed(ctx context.Context) error {
	var g errgroup.Group
	if r.peer == nil && !r.alone && r.wants("search", "churn") {
		if err := r.renewPeer(); err != nil {
			return err
		}
		g.Go(func() error { return r.peer.PutOnAllCores(dataset.FirstKeys(r.rows.Len()), r.rows.Values) })
	}
	g.Go(func() error { return r.table.buildIndex(ctx, r.searchIndex()) })
	return g.Wait()
}

// builder returns the side that builds a table's graphs anew.
func (r *vectorRun) builder(ctx context.Context, t *freshetTable, cores int) measure.Side {
	built := false
	return measure.OnCores(cores, func() (float64, error) {
		if built {
			if err := t.Alter(ctx, freshet.DropIndex(graphIndex())); err != nil {
				return 0, err
			}
		}
		built = true
		measure.Settle()
		return measure.Rate("Freshet build", r.rows.Len(), func() error { return t.buildIndex(ctx, graphIndex()) })
	})
}

func (r *vectorRun) timeBuilds(ctx context.Context) error {
	sides := make([]measure.Side, 3)
	for i, cores := range []int{1, 2} {
		t, err := r.loadVectors(ctx, r.rows, cores)
		if err != nil {
			return err
		}
		defer t.discard() //nolint:errcheck // only its time is wanted
		sides[i] = r.builder(ctx, t, cores)
	}
	if !r.alone {
		keys := dataset.FirstKeys(r.rows.Len())
		sides[2] = func() (float64, error) {
			if err := r.renewPeer(); err != nil {
				return 0, err
			}
			measure.Settle()
			return measure.Rate("hnswlib build", len(keys), func() error { return r.peer.Put(keys, r.rows.Values) })
		}
	}
	rates, err := measure.InTurn(r.longRounds, sides...)
	if err != nil {
		return err
	}
	r.Compare("Graph build, one thread, "+r.name+", rows/s", rates[0], "hnswlib", rates[2], measure.Target{Must: 1.5, Aim: 2.5})
	r.Compare("Graph build, "+r.name+", rows/s, two cores", rates[1], "one core", rates[0], measure.Target{})
	return nil
}

// race sweeps both sides, and compares them at each of some ascending recalls.
func (r *vectorRun) race(ctx context.Context, q *quiz.Quiz, state string, t measure.Target, recalls ...float64) ([]*quiz.Curve, error) {
	q.Solve()
	ours := &quiz.Curve{Name: "Freshet", Search: quiz.Search(ctx, r.table.Table)}
	theirs := &quiz.Curve{Name: "hnswlib", Search: quiz.SearchGraph(r.peer)}
	curves := []*quiz.Curve{ours, theirs}
	if r.alone {
		curves = curves[:1]
	}
	if err := q.Sweep(r.Env, recalls[len(recalls)-1], curves...); err != nil {
		return nil, err
	}
	for _, recall := range recalls {
		work := fmt.Sprintf("Search at recall %g, %s, %s, queries/s", recall, state, r.name)
		r.Compare(work, ours.RateAt(recall), "hnswlib", theirs.RateAt(recall), t)
	}
	return curves, nil
}

func (r *vectorRun) search(ctx context.Context) ([]*quiz.Curve, error) {
	q := r.quiz()
	curves, err := r.race(ctx, q, "compacted", measure.Target{Must: 1.5, Aim: 2.5}, 0.95, 0.99)
	if err != nil {
		return nil, err
	}
	if _, err := q.Recall(quiz.SearchMany(ctx, r.table.Table), 0); err != nil {
		return nil, err
	}
	err = r.scaling(ctx, "Many-query search, "+r.name+", queries/s", r.table, func(t *freshetTable) measure.Side {
		side := q.Rate(r.Env, "Freshet search scaling", quiz.SearchMany(ctx, t.Table), 0)
		return func() (float64, error) {
			if _, err := side(); err != nil { // to fault the follower's pages in
				return 0, err
			}
			return side()
		}
	})
	if err != nil || r.plot == "" || r.alone {
		return curves, err
	}
	coder, err := r.coderCurve(q.Slice(0, q.Queries.Len()/5))
	return append(curves, coder), err
}

// churn gives half the keys a new vector and deletes a tenth, on both sides.
func (r *vectorRun) churn(ctx context.Context) error {
	n := r.rows.Len()
	changed, deleted := dataset.Churn(n)
	vectors := r.replacements(changed)

	var g errgroup.Group
	g.Go(func() error {
		if err := quiz.Write(ctx, r.table.Upsert, changed, vectors, dataset.FirstKeys(len(changed))); err != nil {
			return err
		}
		if err := quiz.Write(ctx, r.table.Delete, deleted, r.rows, deleted); err != nil {
			return err
		}
		return r.table.db.WaitForIndexes(ctx)
	})
	if !r.alone {
		g.Go(func() error {
			if err := r.peer.PutOnAllCores(changed, vectors.Values); err != nil {
				return err
			}
			return r.peer.Delete(deleted)
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	measure.Settle()
	r.table.logLayout(r.name + " after churn")

	q := r.quiz()
	q.Rows = dataset.Vectors{Dim: r.rows.Dim, Values: slices.Clone(r.rows.Values), Labels: r.rows.Labels}
	for i, key := range changed {
		copy(q.Rows.At(int(key)), vectors.At(i))
	}
	dead := make([]bool, n)
	for _, key := range deleted {
		dead[key] = true
	}
	q.Allows = func(_ int, key int64) bool { return !dead[key] }
	_, err := r.race(ctx, q, "after churn", measure.Target{Must: 1, Aim: 2}, 0.95)
	return err
}

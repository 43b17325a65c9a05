package main

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/peers/hnswlib"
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
	var panels []panel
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
		panels = append(panels, panel{fmt.Sprintf("%s, %s × %d", set.name, measure.Number(float64(set.rows.Len())), set.rows.Dim), curves})
	}
	if b.plot == "" || !b.wants("search") {
		return nil
	}
	return drawPlot(b.plot, panels)
}

// all runs the chosen sections, and returns the curves for the plot.
func (r *vectorRun) all(ctx context.Context) (curves []*curve, err error) {
	if r.table, err = r.loadVectors(ctx, r.rows, 1); err != nil {
		return nil, err
	}
	defer r.table.discard() //nolint:errcheck // its answers have been checked by then
	defer func() { r.peer.Close() }()
	if r.wants("build") {
		err = r.timeBuilds(ctx)
	} else {
		err = r.buildUntimed(ctx)
	}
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
	r.peer, err = hnswlib.New(r.rows.Dim, r.rows.Len(), graphLinks, efConstruction)
	return err
}

func (r *vectorRun) buildUntimed(ctx context.Context) error {
	var g errgroup.Group
	if !r.alone && r.wants("search", "churn") {
		if err := r.renewPeer(); err != nil {
			return err
		}
		g.Go(func() error { return putOnAllCores(r.peer, firstKeys(r.rows.Len()), r.rows) })
	}
	g.Go(func() error { return r.table.buildGraphs(ctx) })
	return g.Wait()
}

// builder returns the side that builds a table's graphs anew.
func (r *vectorRun) builder(ctx context.Context, t *freshetTable, cores int) measure.Side {
	built := false
	return onCores(cores, func() (float64, error) {
		if built {
			if err := t.Alter(ctx, freshet.DropIndex(vectorIndex())); err != nil {
				return 0, err
			}
		}
		built = true
		measure.Settle()
		return measure.Rate("Freshet build", r.rows.Len(), func() error { return t.buildGraphs(ctx) })
	})
}

func (r *vectorRun) timeBuilds(ctx context.Context) error {
	wide, err := r.loadVectors(ctx, r.rows, 2)
	if err != nil {
		return err
	}
	defer wide.discard() //nolint:errcheck // only its time is wanted
	sides := []measure.Side{r.builder(ctx, r.table, 1), r.builder(ctx, wide, 2), nil}
	if !r.alone {
		keys := firstKeys(r.rows.Len())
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
	r.compare("Graph build, one thread, "+r.name+", rows/s", rates[0], "hnswlib", rates[2], target{1.5, 2.5})
	r.compare("Graph build, "+r.name+", rows/s, two cores", rates[1], "one core", rates[0], target{})
	return nil
}

// race sweeps both sides, and compares them at each of some ascending recalls.
func (r *vectorRun) race(ctx context.Context, q *quiz, state string, t target, recalls ...float64) ([]*curve, error) {
	if err := q.solve(ctx, r.table); err != nil {
		return nil, err
	}
	ours := &curve{name: "Freshet", search: r.table.searcher(ctx, false)}
	theirs := &curve{name: "hnswlib", search: func(q *quiz, ef int, into hits) error {
		return r.peer.Search(q.queries.Values, k, ef, into.keys, into.distances)
	}}
	curves := []*curve{ours, theirs}
	if r.alone {
		curves = curves[:1]
	}
	if err := r.sweep(q, recalls[len(recalls)-1], curves...); err != nil {
		return nil, err
	}
	for _, recall := range recalls {
		work := fmt.Sprintf("Search at recall %g, %s, %s, queries/s", recall, state, r.name)
		r.compare(work, ours.rateAt(recall), "hnswlib", theirs.rateAt(recall), t)
	}
	return curves, nil
}

func (r *vectorRun) search(ctx context.Context) ([]*curve, error) {
	q := r.quiz()
	curves, err := r.race(ctx, q, "compacted", target{1.5, 2.5}, 0.95, 0.99)
	if err != nil {
		return nil, err
	}
	if _, err := q.recall(r.table.bulkSearcher(ctx, false), 0); err != nil {
		return nil, err
	}
	err = r.scaling(ctx, "Many-query search, "+r.name+", queries/s", r.table, func(t *freshetTable) measure.Side {
		side := r.queryRate("Freshet search scaling", q, t.bulkSearcher(ctx, false), 0)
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
	coder, err := r.coderCurve(*q)
	return append(curves, coder), err
}

// churn gives half the keys a new vector and deletes a tenth, on both sides.
func (r *vectorRun) churn(ctx context.Context) error {
	n := r.rows.Len()
	changed, deleted := shuffledKeys(n, 1)[:n/2], shuffledKeys(n, 2)[:n/10]
	vectors := r.replacements(changed)

	var g errgroup.Group
	g.Go(func() error {
		if err := writeVectors(ctx, r.table.Upsert, changed, vectors); err != nil {
			return err
		}
		if err := writeVectors(ctx, r.table.Delete, deleted, r.rows.Pick(deleted)); err != nil {
			return err
		}
		return r.table.db.WaitForIndexes(ctx)
	})
	if !r.alone {
		g.Go(func() error {
			if err := putOnAllCores(r.peer, changed, vectors); err != nil {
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
	q.rows = dataset.Vectors{Dim: r.rows.Dim, Values: slices.Clone(r.rows.Values), Labels: r.rows.Labels}
	for i, key := range changed {
		copy(q.rows.At(int(key)), vectors.At(i))
	}
	dead := make([]bool, n)
	for _, key := range deleted {
		dead[key] = true
	}
	q.allows = func(_ int, key int64) bool { return !dead[key] }
	_, err := r.race(ctx, q, "after churn", target{1, 2}, 0.95)
	return err
}

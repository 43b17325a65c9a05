package freshettest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// wide is the dimension beyond which Freshet may prefer its index for a few dozen rows.
const wide = 256

func (r reader) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	d := diceFor(r.seed, fmt.Sprint(q.Vector, q.K))
	return attempt(ctx, r, q.Table, d, func(ctx context.Context, t *freshet.Table) ([]lsmtest.Hit, error) {
		schema := t.Schema()
		query := freshet.Nearest{
			Column: searched(t, q.Column, d), Vector: stretchOf(fieldNamed(schema, q.Column)).apply(q.Vector), K: q.K,
			Columns: storedNames(schema, q.Select), Exact: r.exact && len(q.Vector) > wide,
			Metric: pick(d, "", "", metrics[q.Metric]), Ef: pick(d, 0, 0, 0, 300),
		}
		query.Where, query.Args = spell(r.seed, schema, q.Where)
		if d.oneIn(5) {
			return searchAmongOthers(ctx, t, query, d)
		}
		hits, err := search(ctx, t, query)
		if err == nil && len(hits) > 0 && d.oneIn(5) {
			query.Exact = query.Exact || d.oneIn(2)
			err = checkWithin(ctx, t, query, hits[:1+d.IntN(len(hits))])
		}
		if err == nil && !r.buffered && d.oneIn(6) {
			err = checkTies(ctx, t, query)
		}
		if err == nil && q.Select == nil && d.oneIn(8) {
			other := q
			other.Metric = pick(d, slices.DeleteFunc(slices.Sorted(maps.Keys(metrics)), func(m lsmtest.Metric) bool { return m == q.Metric })...)
			err = checkOtherMetric(ctx, t, query, other, hits)
		}
		return hits, err
	})
}

// searched at times leaves the column out, if no other has an index of its kind.
func searched(t *freshet.Table, column string, d dice) string {
	if !d.oneIn(4) {
		return column
	}
	spec, err := t.Spec()
	at := slices.IndexFunc(spec.Indexes, func(x freshet.Index) bool { return x.Column() == column })
	if err != nil || at < 0 {
		return column
	}
	if slices.ContainsFunc(spec.Indexes, func(x freshet.Index) bool { return x.Kind() == spec.Indexes[at].Kind() && x.Column() != column }) {
		return column
	}
	return ""
}

func search(ctx context.Context, t *freshet.Table, q freshet.Nearest) ([]lsmtest.Hit, error) {
	batch, err := t.Search(ctx, q)
	if err != nil {
		return nil, err
	}
	return hitsOf(batch, t, q.Columns, distanceField)
}

// searchAmongOthers makes q one of several queries in a call.
func searchAmongOthers(ctx context.Context, t *freshet.Table, q freshet.Nearest, d dice) ([]lsmtest.Hit, error) {
	vectors := make([][]float32, 2+d.IntN(4))
	if q.K*len(q.Vector) <= 8 && d.oneIn(12) {
		vectors = make([][]float32, 140) // more than an exact search takes at a time
	}
	for i := range vectors {
		for _, x := range q.Vector {
			vectors[i] = append(vectors[i], x+float32(d.IntN(9)-4))
		}
	}
	at := pick(d, d.IntN(len(vectors)), len(vectors)-1)
	vectors[at], q.Vector = q.Vector, nil
	batch, err := t.SearchMany(ctx, q, vectors)
	if err != nil {
		return nil, err
	}
	hits, err := hitsOf(batch, t, q.Columns, queryField, distanceField)
	return slices.DeleteFunc(hits, func(h lsmtest.Hit) bool { return cut(h.Row, "_query") != int64(at) }), err
}

// checkWithin repeats a search up to the distance of the last of some hits.
func checkWithin(ctx context.Context, t *freshet.Table, q freshet.Nearest, near []lsmtest.Hit) error {
	limit := near[len(near)-1].Score
	q.MaxDistance = new(float32(limit))
	hits, err := search(ctx, t, q)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(hits, func(h lsmtest.Hit) bool { return h.Score > limit }), q.Exact && len(hits) < len(near):
		return fmt.Errorf("a search up to the distance %g gave %v, and one with no such limit %v", limit, hits, near)
	}
	return nil
}

// checkTies requires that of rows at one distance the one written first comes first, and so
// is the one that an exact search keeps.
func checkTies(ctx context.Context, t *freshet.Table, q freshet.Nearest) error {
	q.Columns, q.Exact = []string{rowID}, true
	hits, err := search(ctx, t, q)
	if err != nil {
		return err
	}
	q.K += 5
	more, err := search(ctx, t, q)
	order := func(a, b lsmtest.Hit) int {
		return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Row[rowID].(uint64), b.Row[rowID].(uint64)))
	}
	if err == nil && (!slices.IsSortedFunc(more, order) || slices.CompareFunc(hits, more[:min(len(hits), len(more))], order) != 0) {
		return fmt.Errorf("an exact search gave %v, and one for more %v", hits, more)
	}
	return err
}

// checkOtherMetric repeats a search by q's metric, which is not the index's, so the search
// must be exact. The kit's model ranks what it finds together with some other hits.
func checkOtherMetric(ctx context.Context, t *freshet.Table, query freshet.Nearest, q lsmtest.Nearest, others []lsmtest.Hit) error {
	query.Metric = metrics[q.Metric]
	hits, err := search(ctx, t, query)
	if err != nil {
		return err
	}
	known := lsmtest.Op{Kind: lsmtest.OpUpsert, Table: q.Table}
	for _, h := range slices.Concat(hits, others) {
		known.Rows = append(known.Rows, lsmtest.Row{"row": h.Row.String(), "vector": h.Row[q.Column]})
	}
	columns := []lsmtest.Column{{Name: "row", Type: lsmtest.String}, {Name: "vector", Type: lsmtest.Vector, Dim: len(q.Vector)}}
	m, err := lsmtest.NewModel(lsmtest.Table{Name: q.Table, Columns: columns, Key: []string{"row"}})
	if err == nil {
		m, _, err = m.Apply(lsmtest.Batch{Ops: []lsmtest.Op{known}})
	}
	if err != nil {
		return err
	}
	q.Column, q.Where = "vector", nil
	want := m.Search(q)
	if !slices.EqualFunc(hits, want, func(a, b lsmtest.Hit) bool { return math.Abs(a.Score-b.Score) <= 1e-4*math.Abs(b.Score)+1e-5 }) {
		return fmt.Errorf("a search by the metric %s gave %v, want the distances of %v", query.Metric, hits, want)
	}
	return nil
}

// hitsOf takes the result of a search, whose own columns end with the score.
func hitsOf(batch arrow.RecordBatch, t *freshet.Table, asked []string, own ...arrow.Field) (hits []lsmtest.Hit, _ error) {
	defer batch.Release()
	if err := checkColumns(batch.Schema(), t.Schema(), asked, own...); err != nil {
		return nil, err
	}
	for _, row := range decode(nil, batch) {
		hits = append(hits, lsmtest.Hit{Row: row, Score: cut(row, own[len(own)-1].Name).(float64)})
	}
	return hits, nil
}

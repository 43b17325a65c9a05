package freshettest

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// wide is the dimension beyond which Freshet may prefer its index for a few dozen rows.
const wide = 256

func (r reader) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	return from(r, q.Table, func(t *freshet.Table) ([]lsmtest.Hit, error) {
		d := diceFor(r.seed, fmt.Sprint(q.Vector, q.K))
		query := freshet.Nearest{
			Column: searched(t, q.Column, d), Vector: q.Vector, K: q.K, Columns: q.Select.Names(),
			Exact: r.exact && len(q.Vector) > wide,
		}
		query.Where, query.Args = spell(r.seed, q.Where)
		if schema := t.Schema(); schema != nil && schema.HasField(q.Column) {
			query.Vector = stretchOf(schema.Field(schema.FieldIndices(q.Column)[0])).apply(q.Vector)
		}
		if d.oneIn(5) {
			return searchAmongOthers(ctx, t, query, d)
		}
		hits, err := search(ctx, t, query)
		if err == nil && len(hits) > 0 && d.oneIn(5) {
			query.Exact = query.Exact || d.oneIn(2)
			err = checkWithin(ctx, t, query, hits[:1+d.IntN(len(hits))])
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
	return hitsOf(batch, "_distance", err)
}

// searchAmongOthers makes q one of several queries in a call.
func searchAmongOthers(ctx context.Context, t *freshet.Table, q freshet.Nearest, d dice) ([]lsmtest.Hit, error) {
	vectors := make([][]float32, 2+d.IntN(4))
	for i := range vectors {
		for _, x := range q.Vector {
			vectors[i] = append(vectors[i], x+float32(d.IntN(9)-4))
		}
	}
	at := d.IntN(len(vectors))
	vectors[at], q.Vector = q.Vector, nil
	batch, err := t.SearchMany(ctx, q, vectors)
	hits, err := hitsOf(batch, "_distance", err)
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

func (r reader) SearchText(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	return from(r, q.Table, func(t *freshet.Table) ([]lsmtest.Hit, error) {
		d := diceFor(r.seed, q.Text)
		query := freshet.Match{Column: searched(t, q.Column, d), Text: spellWords(d, q.Text), K: q.K, Columns: q.Select.Names()}
		query.Where, query.Args = spell(r.seed, q.Where)
		batch, err := t.SearchText(ctx, query)
		return hitsOf(batch, "_score", err)
	})
}

func hitsOf(batch arrow.RecordBatch, score string, err error) (hits []lsmtest.Hit, _ error) {
	if err != nil {
		return nil, err
	}
	defer batch.Release()
	for _, row := range decode(nil, batch) {
		hits = append(hits, lsmtest.Hit{Row: row, Score: cut(row, score).(float64)})
	}
	return hits, nil
}

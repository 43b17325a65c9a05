package snapshot

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/blob"
	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/hnsw"
	"github.com/freshet-db/freshet/internal/index"
	"github.com/freshet-db/freshet/internal/limits"
	"github.com/freshet-db/freshet/internal/schema"
	"github.com/freshet-db/freshet/internal/textindex"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

// Nearest asks for a vector search. freshet.Nearest documents the fields.
type Nearest struct {
	Query
	Column   string
	Vectors  [][]float32
	Numbered bool // add the _query column
	K, Ef    int
	Exact    bool
	Metric   string // empty for the index's
}

func checkK(k int) error {
	if k < 1 || k > limits.K {
		return errs.Invalid("k is %d, and must be from 1 to %d", k, limits.K)
	}
	return nil
}

// searchColumn returns the named column, or without a name the only one that
// has an index of the kind, or failing that the only one that fits.
func (t *Table) searchColumn(name string, kind schema.IndexKind, fits func(arrow.DataType) bool) (int, error) {
	if name != "" {
		col, ok := t.Def.Lookup(name)
		if !ok {
			return 0, t.noColumn(name)
		}
		if dt := t.Def.Fields[col].Type; !fits(dt) {
			return 0, errs.Invalid("column %q has type %s, which %s search does not take", name, dt, kind)
		}
		return col, nil
	}
	var indexed, fitting []int
	for col, f := range t.Def.Fields {
		if t.indexOf(kind, col) >= 0 {
			indexed = append(indexed, col)
		} else if fits(f.Type) {
			fitting = append(fitting, col)
		}
	}
	if len(indexed) == 0 {
		indexed = fitting
	}
	switch len(indexed) {
	case 0:
		return 0, errs.Invalid("table %q has no column for %s search", t.Def.Name, kind)
	case 1:
		return indexed[0], nil
	default:
		return 0, errs.Invalid("table %q has %d columns for %s search; name one", t.Def.Name, len(indexed), kind)
	}
}

func isVector(dt arrow.DataType) bool {
	list, ok := dt.(*arrow.FixedSizeListType)
	return ok && list.Elem().ID() == arrow.FLOAT32
}

func isText(dt arrow.DataType) bool { return dt.ID() == arrow.STRING || dt.ID() == arrow.LARGE_STRING }

func checkVectors(field schema.Field, vectors [][]float32) error {
	dim := int(field.Type.(*arrow.FixedSizeListType).Len())
	for i, vector := range vectors {
		if len(vector) != dim {
			return errs.Invalid("query vector %d has length %d, and column %q has %d dimensions", i, len(vector), field.Name, dim)
		}
		for j, x := range vector {
			if !(x >= -math.MaxFloat32 && x <= math.MaxFloat32) {
				return errs.Invalid("element %d of query vector %d is %v", j, i, x)
			}
		}
	}
	return nil
}

// Search returns the rows nearest to each vector.
func (v View) Search(ctx context.Context, n Nearest) (arrow.RecordBatch, error) {
	col, err := v.searchColumn(n.Column, schema.Vector, isVector)
	if err != nil {
		return nil, err
	}
	if err := checkK(n.K); err != nil {
		return nil, err
	}
	if err := checkVectors(v.Def.Fields[col], n.Vectors); err != nil {
		return nil, err
	}
	sources, opts, err := v.plan(ctx, n.Query)
	if err != nil {
		return nil, err
	}
	q := vecsearch.Query{Column: col, K: n.K, Ef: n.Ef, Filter: opts.Filter, Exact: n.Exact, Workers: n.Workers}
	if v.env.Tuning == hnsw.AlwaysWalk() {
		q = hnsw.Tuned(q, v.env.Tuning)
	}
	x := v.indexOf(schema.Vector, col)
	if n.Metric != "" {
		if q.Metric, err = vecsearch.ParseMetric(n.Metric); err != nil {
			return nil, err
		}
	} else if x >= 0 {
		q.Metric = index.Metric(v.Def.Indexes[x])
	}
	parts := make([]vecsearch.Part, len(sources))
	for i, s := range sources {
		parts[i].Source = s
	}
	if x >= 0 && !n.Exact {
		if err := attachIndexes(ctx, parts, x); err != nil {
			return nil, err
		}
	}
	hits, usage, err := vecsearch.Search(ctx, parts, q, n.Vectors)
	if err != nil {
		return nil, err
	}
	v.env.GraphWalks.Add(int64(usage.Graph))
	return v.hits(ctx, opts.Columns, hits, n.Numbered)
}

// attachIndexes gives each part its source's index x. Those that must be fetched
// or checked first are loaded all at once.
func attachIndexes(ctx context.Context, parts []vecsearch.Part, x int) error {
	var missing []*vecsearch.Part
	for i, p := range parts {
		if r := p.Source.(*Source).Indexes[x].AtHand(); r != nil {
			parts[i].Index = r.Vector
		} else {
			missing = append(missing, &parts[i])
		}
	}
	if missing == nil {
		return nil
	}
	return blob.Each(ctx, len(missing), func(ctx context.Context, i int) error {
		r, err := missing[i].Source.(*Source).Indexes[x].Reader(ctx)
		missing[i].Index = r.Vector
		return err
	})
}

func (v View) hits(ctx context.Context, cols []int, hits [][]vecsearch.Hit, numbered bool) (arrow.RecordBatch, error) {
	total := 0
	for _, list := range hits {
		total += len(list)
	}
	refs, distances := make([]scan.Ref, 0, total), make([]float32, 0, total)
	var queries []int64
	for i, list := range hits {
		for _, hit := range list {
			refs, distances = append(refs, hit.Ref), append(distances, hit.Distance)
			if numbered {
				queries = append(queries, int64(i))
			}
		}
	}
	distance := extra{"_distance", numbers(arrow.PrimitiveTypes.Float32, distances)}
	if numbered {
		return v.result(ctx, cols, refs, extra{"_query", numbers(arrow.PrimitiveTypes.Int64, queries)}, distance)
	}
	return v.result(ctx, cols, refs, distance)
}

// SearchText returns the k rows that best match some words.
func (v View) SearchText(ctx context.Context, q Query, column, text string, k int) (arrow.RecordBatch, error) {
	col, err := v.searchColumn(column, schema.Text, isText)
	if err != nil {
		return nil, err
	}
	x := v.indexOf(schema.Text, col)
	if x < 0 {
		return nil, errs.Invalid("column %q of table %q has no text index; add one to search it", v.Def.Fields[col].Name, v.Def.Name)
	}
	if err := checkK(k); err != nil {
		return nil, err
	}
	sources, opts, err := v.plan(ctx, q)
	if err != nil {
		return nil, err
	}
	parts := make([]textindex.Part, len(sources))
	err = v.env.Pool.Each(ctx, len(parts), func(ctx context.Context, i int) (err error) {
		parts[i], err = sources[i].(*Source).textPart(ctx, x, col, opts.Filter)
		return err
	})
	if err != nil {
		return nil, err
	}
	hits, err := textindex.Search(ctx, parts, text, k)
	if err != nil {
		return nil, err
	}
	refs, scores := make([]scan.Ref, len(hits)), make([]float64, len(hits))
	for i, hit := range hits {
		refs[i], scores[i] = scan.Ref{Source: hit.Part, Position: hit.Position}, hit.Score
	}
	return v.result(ctx, opts.Columns, refs, extra{"_score", numbers(arrow.PrimitiveTypes.Float64, scores)})
}

// textPart brings a text index up to date, since scores depend on every live
// row, and indexing the rest costs no more than reading it would.
func (s *Source) textPart(ctx context.Context, x, col int, filter *scan.Filter) (p textindex.Part, err error) {
	if err := s.Indexes[x].Extend(ctx, s, col, s.Rows(), 1); err != nil {
		return p, err
	}
	r, err := s.Indexes[x].Reader(ctx)
	if err != nil {
		return p, err
	}
	p.Index = r.Text
	if p.Live, err = s.Live(ctx); err != nil {
		return p, err
	}
	p.Eligible, err = scan.Eligible(ctx, s, filter)
	return p, err
}

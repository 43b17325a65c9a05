package search

import (
	"cmp"
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

// Nearest asks for a vector search. freshet.Nearest documents the fields.
type Nearest struct {
	read.Query
	Column      string
	Vectors     [][]float32
	Numbered    bool // add the _query column
	K, Ef       int
	Exact       bool
	Metric      string // empty for the index's
	MaxDistance *float32
	// Unattended says that no background work builds the view's indexes.
	Unattended bool
}

// A Usage is what a search did.
type Usage struct {
	vecsearch.Usage
	vecsearch.Work
}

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

// Vectors returns the rows nearest to each vector, and how it found them.
func Vectors(ctx context.Context, v snapshot.View, n Nearest) (_ arrow.RecordBatch, usage Usage, err error) {
	q, x, err := vectorQuery(v, n)
	if err != nil {
		return nil, usage, err
	}
	sources, opts, err := read.Plan(ctx, v, n.Query)
	if err != nil {
		return nil, usage, err
	}
	q.Filter = opts.Filter
	hits, usage, err := n.find(ctx, v, sources, q, x)
	if err != nil {
		return nil, usage, err
	}
	batch, err := batchOf(ctx, v, opts.Columns, hits, n.Numbered)
	return batch, usage, err
}

// find runs what vectorQuery has made of n.
func (n Nearest) find(ctx context.Context, v snapshot.View, sources []scan.Source, q vecsearch.Query, x int) (_ [][]vecsearch.Hit, usage Usage, err error) {
	var work vecsearch.Work
	q.Work = &work
	if x >= 0 && n.Unattended {
		if err := catchUp(ctx, v, sources, x, q.Column, n); err != nil {
			return nil, usage, err
		}
	}
	parts, err := partsOf(ctx, sources, x, (*index.Index).Serving)
	if err != nil {
		return nil, usage, err
	}
	//mutant:fixed-over-fetch
	hits, routes, err := vecsearch.Search(ctx, parts, q, n.Vectors)
	if err != nil {
		return nil, usage, err
	}
	return hits, Usage{routes, work}, nil
}

// vectorQuery checks a search. It also returns the index that serves it, or -1.
func vectorQuery(v snapshot.View, n Nearest) (q vecsearch.Query, x int, err error) {
	col, err := searchColumn(v, n.Column, schema.Vector, schema.IsVector)
	if err != nil {
		return q, -1, err
	}
	if err := cmp.Or(checkK(n.K), checkVectors(v.Def.Fields[col], n.Vectors)); err != nil {
		return q, -1, err
	}
	q = vecsearch.Query{Column: col, K: n.K, Ef: n.Ef, MaxDistance: n.MaxDistance, Exact: n.Exact, Workers: n.Workers}
	x = v.IndexOf(schema.Vector, col)
	if x >= 0 {
		q.Metric = index.Metric(v.Def.Indexes[x])
	}
	indexed := q.Metric
	if n.Metric != "" {
		q.Metric, err = vecsearch.ParseMetric(n.Metric)
	}
	if n.Exact || q.Metric != indexed {
		x = -1
	}
	return q, x, err
}

// catchUp codes some of the rows that index x lacks, for a follower or a snapshot of
// the past. Coding a row costs as much as scoring it some dozens of times. So each
// query vector codes a share of them: a lone search takes a few times longer, and
// a run of searches is soon as fast as the writer's. A search that finds another at
// this work does not wait for it.
func catchUp(ctx context.Context, v snapshot.View, sources []scan.Source, x, col int, n Nearest) error {
	const share = 16
	budget := v.Env.Pool.Budget
	for _, s := range sources {
		s := s.(*snapshot.Source)
		target, rows := s.Indexes[x], s.Rows()
		if target.Codebook == nil || rows-target.Serving(rows).Covered(rows) <= v.Env.Lag() || budget.Indexes.Load() > budget.IndexLimit() {
			continue
		}
		covered := target.Covered(rows)
		step := max((rows-covered)/share*min(len(n.Vectors), share), v.Env.Sizes.IndexLag)
		if err := target.TryExtend(ctx, budget, s, col, min(covered+step, rows), n.Workers); err != nil {
			return err
		}
	}
	return nil
}

// partsOf pairs each source with the index that pick makes of its index x, unless x is -1.
// Those that must be fetched or checked first are loaded all at once.
func partsOf(ctx context.Context, sources []scan.Source, x int, pick func(own *index.Index, rows int) *index.Index) ([]vecsearch.Part, error) {
	parts := make([]vecsearch.Part, len(sources))
	var loads []func(context.Context) error
	for i, s := range sources {
		parts[i].Source = s
		if x < 0 {
			continue
		}
		s := s.(*snapshot.Source)
		picked := pick(s.Indexes[x], s.Rows())
		parts[i].Index = picked.AtHand()
		if parts[i].Index == nil && picked.Stored() {
			loads = append(loads, func(ctx context.Context) (err error) {
				parts[i].Index, err = index.Reader[*vecsearch.Index](ctx, picked)
				return err
			})
		}
	}
	return parts, parallel.All(ctx, loads...)
}

func batchOf(ctx context.Context, v snapshot.View, cols []int, hits [][]vecsearch.Hit, numbered bool) (arrow.RecordBatch, error) {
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
	distance := read.Extra{Name: "_distance", Values: column.Numbers(arrow.PrimitiveTypes.Float32, distances)}
	if numbered {
		return read.Result(ctx, v, cols, refs, read.Extra{Name: "_query", Values: column.Numbers(arrow.PrimitiveTypes.Int64, queries)}, distance)
	}
	return read.Result(ctx, v, cols, refs, distance)
}

// Outdated reports whether the codebook of index x no longer suits the table. Judged is
// false, and there is no answer yet, unless most rows are coded by it.
func Outdated(ctx context.Context, v snapshot.View, x int) (outdated, judged bool, err error) {
	sources, err := v.Sources(ctx)
	if err != nil {
		return false, false, err
	}
	rows, coded := 0, 0
	for _, s := range sources {
		s := s.(*snapshot.Source)
		rows, coded = rows+s.Rows(), coded+s.Indexes[x].Covered(s.Rows())
	}
	if rows-coded > rows/8+v.Env.Sizes.IndexLag {
		return false, false, nil
	}
	book, err := v.Recipes[x].Codebook.Load(ctx)
	if err != nil {
		return false, false, err
	}
	// A stand-in has another codebook, and says nothing of this one.
	parts, err := partsOf(ctx, sources, x, func(own *index.Index, _ int) *index.Index { return own })
	if err == nil {
		outdated, err = book.Outdated(ctx, parts)
	}
	return outdated, err == nil, err
}

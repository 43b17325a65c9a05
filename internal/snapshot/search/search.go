// Package search answers vector and text searches over one view of a table. It chooses each
// source's index and builds the result; packages vecsearch and textindex do the ranking. It
// may extend an index in memory, and never stores one.
package search

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/textindex"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

func checkK(k int) error {
	if k < 1 || k > limits.K {
		return errs.Invalid("k is %d, and must be from 1 to %d", k, limits.K)
	}
	return nil
}

// searchColumn returns the named column, or without a name the only one that
// has an index of the kind, or failing that the only one that fits.
func searchColumn(v snapshot.View, name string, kind schema.IndexKind, fits func(arrow.DataType) bool) (int, error) {
	if name != "" {
		col, ok := v.Def.Lookup(name)
		if !ok {
			return 0, read.NoColumn(v, name)
		}
		if dt := v.Def.Fields[col].Type; !fits(dt) {
			return 0, errs.Invalid("column %q has type %s, which %s search does not take", name, dt, kind)
		}
		return col, nil
	}
	var indexed, fitting []int
	for col, f := range v.Def.Fields {
		if v.IndexOf(kind, col) >= 0 {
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
		return 0, errs.Invalid("table %q has no column for %s search", v.Def.Name, kind)
	case 1:
		return indexed[0], nil
	default:
		return 0, errs.Invalid("table %q has %d columns for %s search; name one", v.Def.Name, len(indexed), kind)
	}
}

func isText(dt arrow.DataType) bool { return dt.ID() == arrow.STRING || dt.ID() == arrow.LARGE_STRING }

// Text returns the k rows that best match some words.
func Text(ctx context.Context, v snapshot.View, q read.Query, name, text string, k int) (arrow.RecordBatch, error) {
	col, err := searchColumn(v, name, schema.Text, isText)
	if err != nil {
		return nil, err
	}
	x := v.IndexOf(schema.Text, col)
	if x < 0 {
		return nil, errs.Invalid("column %q of table %q has no text index; add one to search it", v.Def.Fields[col].Name, v.Def.Name)
	}
	if err := checkK(k); err != nil {
		return nil, err
	}
	sources, opts, err := read.Plan(ctx, v, q)
	if err != nil {
		return nil, err
	}
	// To ready a remote part takes about a block of memory, so the budget bounds how many go at once.
	parts, pool := make([]textindex.Part, len(sources)), v.Env.Pool
	workers := min(parallel.Width(pool.Remote()), int(pool.Budget.LeastCache())/v.Env.Sizes.BlockBytes)
	err = parallel.Cancelling(ctx, workers, len(parts), func(ctx context.Context, i int) (err error) {
		parts[i], err = textPart(ctx, pool, sources[i].(*snapshot.Source), x, col, opts.Filter)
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
	return read.Result(ctx, v, opts.Columns, refs, read.Extra{Name: "_score", Values: column.Numbers(arrow.PrimitiveTypes.Float64, scores)})
}

// textPart grows a text index as far as the budget allows. Scores depend on every live
// row, so each search must read those that the index lacks.
func textPart(ctx context.Context, pool *blob.Pool, s *snapshot.Source, x, col int, filter *scan.Filter) (p textindex.Part, err error) {
	if err := s.Indexes[x].Grow(ctx, pool, s, col, s.Rows()); err != nil {
		return p, err
	}
	if p.Index, err = index.Reader[textindex.Index](ctx, s.Indexes[x]); err != nil {
		return p, err
	}
	p.Carrier = sizes.Carry(sizes.Of(s))
	p.Texts = func(ctx context.Context, position uint32) (arrow.Array, int, error) {
		block := column.BlockOf(s.Bounds(), position)
		a, err := s.Column(ctx, block, col)
		return a, s.Bounds()[block], err
	}
	if p.Live, err = s.Live(ctx); err != nil {
		return p, err
	}
	p.Eligible, err = scan.Eligible(ctx, s, filter)
	return p, err
}

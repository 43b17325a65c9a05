package search

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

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

// Words asks for a text search. freshet.Match documents the fields.
type Words struct {
	Column         string
	In             map[string]float64
	Text, Query    string
	All, Highlight bool
}

// A textQuery is Words, checked against a table.
type textQuery struct {
	*textindex.Query
	cols      []int // for each field
	highlight bool
}

func isText(dt arrow.DataType) bool { return dt.ID() == arrow.STRING || dt.ID() == arrow.LARGE_STRING }

func validWeight(weight float64) bool { return weight >= 1.0/limits.Weight && weight <= limits.Weight }

func badWeight(of string, weight float64) error {
	return errs.Invalid("the weight of %s is %v, and must be from %v to %v", of, weight, 1.0/limits.Weight, limits.Weight)
}

func (w Words) check(v snapshot.View) (q textQuery, err error) {
	text, syntax, names := w.Text, textindex.AnyWord, []string{w.Column}
	switch {
	case w.Text != "" && w.Query != "":
		return q, errs.Invalid("a search takes Text or Query, not both")
	case w.Column != "" && len(w.In) > 0:
		return q, errs.Invalid("a search takes Column or In, not both")
	case w.Query != "":
		text, syntax = w.Query, textindex.SearchBox
	case w.All:
		syntax = textindex.AllWords
	}
	if len(w.In) > 0 {
		if names = slices.Sorted(maps.Keys(w.In)); names[0] == "" {
			return q, read.NoColumn(v, "")
		}
	}
	fields := make([]textindex.Field, len(names))
	for i, name := range names {
		col, err := searchColumn(v, name, schema.Text, isText)
		if err != nil {
			return q, err
		}
		x := v.IndexOf(schema.Text, col)
		if x < 0 {
			return q, errs.Invalid("column %q of table %q has no text index; add one to search it", v.Def.Fields[col].Name, v.Def.Name)
		}
		weight, ok := w.In[name]
		if !ok {
			weight = 1
		} else if !validWeight(weight) {
			return q, badWeight("column "+strconv.Quote(name), weight)
		}
		fields[i], q.cols = textindex.Field{Language: v.Def.Indexes[x].Language, Weight: weight}, append(q.cols, col)
	}
	q.highlight = w.Highlight
	q.Query, err = textindex.NewQuery(fields, text, syntax)
	return q, err
}

// Text returns the k rows that best match some words.
func Text(ctx context.Context, v snapshot.View, rows read.Query, w Words, k int) (arrow.RecordBatch, error) {
	q, err := w.check(v)
	if err := cmp.Or(err, checkK(k)); err != nil {
		return nil, err
	}
	sources, opts, err := read.Plan(ctx, v, rows)
	if err != nil {
		return nil, err
	}
	hits, err := q.find(ctx, v, sources, opts.Filter, k)
	if err != nil {
		return nil, err
	}
	refs, scores := make([]scan.Ref, len(hits)), make([]float64, len(hits))
	for i, hit := range hits {
		refs[i], scores[i] = scan.Ref{Source: hit.Part, Position: hit.Position}, hit.Score
	}
	return q.result(ctx, v, opts.Columns, refs, read.Extra{Name: "_score", Values: column.Numbers(arrow.PrimitiveTypes.Float64, scores)})
}

// result is read.Result with any highlights before the extras.
func (q textQuery) result(ctx context.Context, v snapshot.View, cols []int, refs []scan.Ref, extras ...read.Extra) (arrow.RecordBatch, error) {
	if q.highlight {
		ranges, err := q.highlights(ctx, v, refs)
		if err != nil {
			return nil, err
		}
		extras = append([]read.Extra{{Name: "_highlights", Values: ranges}}, extras...)
	}
	return read.Result(ctx, v, cols, refs, extras...)
}

func (q textQuery) find(ctx context.Context, v snapshot.View, sources []scan.Source, filter *scan.Filter, k int) ([]textindex.Hit, error) {
	// To ready a remote part takes about a block of memory, so the budget bounds how many go at once.
	parts, pool := make([]textindex.Part, len(sources)), v.Env.Pool
	workers := min(parallel.Width(pool.Remote()), int(pool.Budget.LeastCache())/v.Env.Sizes.BlockBytes)
	err := parallel.Cancelling(ctx, workers, len(parts), func(ctx context.Context, i int) (err error) {
		s, p := sources[i].(*snapshot.Source), &parts[i]
		p.Carrier, p.Columns = sizes.Carry(sizes.Of(s)), make([]textindex.Column, len(q.cols))
		for field, col := range q.cols {
			if p.Columns[field], err = textColumn(ctx, pool, s, s.Indexes[v.IndexOf(schema.Text, col)], col); err != nil {
				return err
			}
		}
		if p.Live, err = s.Live(ctx); err == nil {
			p.Eligible, err = scan.Eligible(ctx, s, filter)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return q.Search(ctx, parts, k)
}

// textColumn grows a text index as far as the budget allows. Scores depend on every live
// row, so each search must read those that the index lacks.
func textColumn(ctx context.Context, pool *blob.Pool, s *snapshot.Source, x *index.Index, col int) (c textindex.Column, err error) {
	if err := x.Grow(ctx, pool, s, col, s.Rows()); err != nil {
		return c, err
	}
	c.Texts = func(ctx context.Context, position uint32) (arrow.Array, int, error) {
		block := column.BlockOf(s.Bounds(), position)
		a, err := s.Column(ctx, block, col)
		return a, s.Bounds()[block], err
	}
	c.Index, err = index.Reader[textindex.Index](ctx, x)
	return c, err
}

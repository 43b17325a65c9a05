package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/index/textindex"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

// Hybrid asks for a search by words and one vector. freshet.Hybrid documents the fields.
type Hybrid struct {
	Words                    Words
	Nearest                  Nearest
	Depth                    int
	TextWeight, VectorWeight float64
}

// rankOffset keeps the first few ranks of one side from outweighing all else.
const rankOffset = 60

// A fused hit has its rank on each side, counted from one, or zero if that side lacks it.
type fused struct {
	scan.Ref
	score            float64
	byText, byVector int
}

func (h *Hybrid) check() error {
	h.TextWeight, h.VectorWeight = cmp.Or(h.TextWeight, 1), cmp.Or(h.VectorWeight, 1)
	switch {
	case !validWeight(h.TextWeight):
		return badWeight("the text", h.TextWeight)
	case !validWeight(h.VectorWeight):
		return badWeight("the vector", h.VectorWeight)
	case h.Depth < 0 || h.Depth > limits.K:
		return errs.Invalid("the depth is %d, and must be from 0 to %d", h.Depth, limits.K)
	}
	return nil
}

// Both returns the best rows of a text search and a vector search of one view, by reciprocal rank.
func Both(ctx context.Context, v snapshot.View, h Hybrid) (_ arrow.RecordBatch, usage Usage, err error) {
	words, wordsErr := h.Words.check(v)
	nearest, x, err := vectorQuery(v, h.Nearest)
	if err := cmp.Or(wordsErr, err, h.check()); err != nil {
		return nil, usage, err
	}
	sources, opts, err := read.Plan(ctx, v, h.Nearest.Query)
	if err != nil {
		return nil, usage, err
	}
	nearest.Filter, nearest.K = opts.Filter, max(h.Nearest.K, h.Depth)
	byText, err := words.find(ctx, v, sources, opts.Filter, nearest.K)
	if err != nil {
		return nil, usage, err
	}
	byVector, usage, err := h.Nearest.find(ctx, v, sources, nearest, x)
	if err != nil {
		return nil, usage, err
	}
	hits := h.fuse(byText, byVector[0])
	refs, extras := sidesOf(hits, byText, byVector[0])
	batch, err := words.result(ctx, v, opts.Columns, refs, extras...)
	if err != nil {
		return nil, usage, err
	}
	fields := batch.Schema().Fields()
	fields[len(fields)-3].Nullable, fields[len(fields)-2].Nullable = true, true
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), batch.Columns(), batch.NumRows()), usage, nil
}

// fuse returns the best hits, with ties in the order of their writes.
func (h *Hybrid) fuse(byText []textindex.Hit, byVector []vecsearch.Hit) []fused {
	hits, at := make([]fused, len(byText), len(byText)+len(byVector)), make(map[scan.Ref]int, len(byText))
	for i, hit := range byText {
		hits[i] = fused{Ref: scan.Ref{Source: hit.Part, Position: hit.Position}, score: h.TextWeight / float64(rankOffset+i+1), byText: i + 1}
		at[hits[i].Ref] = i
	}
	for i, hit := range byVector {
		n, ok := at[hit.Ref]
		if !ok {
			n, hits = len(hits), append(hits, fused{Ref: hit.Ref})
		}
		hits[n].score, hits[n].byVector = hits[n].score+h.VectorWeight/float64(rankOffset+i+1), i+1
	}
	slices.SortFunc(hits, func(a, b fused) int {
		return cmp.Or(cmp.Compare(b.score, a.score), a.Source-b.Source, cmp.Compare(a.Position, b.Position))
	})
	return hits[:min(len(hits), h.Nearest.K)]
}

// sidesOf returns the rows of some hits, and the columns of their scores.
func sidesOf(hits []fused, byText []textindex.Hit, byVector []vecsearch.Hit) ([]scan.Ref, []read.Extra) {
	refs, scores, mem := make([]scan.Ref, len(hits)), make([]float64, len(hits)), memory.NewGoAllocator()
	distances, textScores := array.NewFloat32Builder(mem), array.NewFloat64Builder(mem)
	for i, hit := range hits {
		refs[i], scores[i] = hit.Ref, hit.score
		if hit.byVector > 0 {
			distances.Append(byVector[hit.byVector-1].Distance)
		} else {
			distances.AppendNull()
		}
		if hit.byText > 0 {
			textScores.Append(byText[hit.byText-1].Score)
		} else {
			textScores.AppendNull()
		}
	}
	return refs, []read.Extra{
		{Name: "_distance", Values: distances.NewArray()},
		{Name: "_text_score", Values: textScores.NewArray()},
		{Name: "_score", Values: column.Numbers(arrow.PrimitiveTypes.Float64, scores)},
	}
}

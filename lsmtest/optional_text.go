package lsmtest

import "context"

// A PhraseSearcher ranks as [Model.SearchPhrase] does. Ties may fall either way.
type PhraseSearcher interface {
	SearchPhrase(ctx context.Context, q Match) ([]Hit, error)
}

// Hybrid asks for the K best rows of a [Match] and a [Nearest], each for K rows that pass Where.
type Hybrid struct {
	Table                    string
	TextColumn, VectorColumn string
	Text                     string
	Vector                   []float32
	Metric                   Metric // that of the column's index
	K                        int
	Where                    *Filter
	Select                   *Projection // as in Nearest
}

// A HybridHit is a row with its fused score, and its score on each side that found it.
type HybridHit struct {
	Hit
	TextScore, Distance *float64
}

// A HybridSearcher ranks as [Model.SearchHybrid] does, with both sides reading one state. Ties may
// fall either way, on each side and in the result. The vector side may miss rows as a [Searcher] may.
type HybridSearcher interface {
	SearchHybrid(ctx context.Context, q Hybrid) ([]HybridHit, error)
}

func (q Hybrid) match() Match { return Match{q.Table, q.TextColumn, q.Text, q.K, q.Where, nil} }

func (q Hybrid) nearest() Nearest {
	return Nearest{q.Table, q.VectorColumn, q.Vector, q.K, q.Where, q.Metric, nil}
}

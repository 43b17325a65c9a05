package lsmtest

import (
	"cmp"
	"slices"
)

// rankOffset is the constant of reciprocal rank fusion.
const rankOffset = 60

// share returns what a rank on one side adds to a fused score. Rank 0 is none.
func share(rank int) float64 {
	if rank == 0 {
		return 0
	}
	return 1 / float64(rankOffset+rank)
}

// SearchHybrid returns the K best of the rows that [Model.SearchText] and [Model.Search] give for K.
// Each of the two that has a row adds 1/(60 + rank) to its score, where the best has rank 1.
func (m *Model) SearchHybrid(q Hybrid) []HybridHit {
	t := m.table(q.Table)
	var hits []HybridHit
	at := map[string]int{}
	add := func(h Hit, rank int) *HybridHit {
		i, ok := at[t.KeyOf(h.Row)]
		if !ok {
			i, hits = len(hits), append(hits, HybridHit{Hit: Hit{Row: q.Select.Of(h.Row)}})
			at[t.KeyOf(h.Row)] = i
		}
		hits[i].Score += share(rank)
		return &hits[i]
	}
	for i, h := range m.SearchText(q.match()) {
		add(h, i+1).TextScore = &h.Score
	}
	for i, h := range m.Search(q.nearest()) {
		add(h, i+1).Distance = &h.Score
	}
	slices.SortStableFunc(hits, func(a, b HybridHit) int { return cmp.Compare(b.Score, a.Score) })
	return first(hits, q.K)
}

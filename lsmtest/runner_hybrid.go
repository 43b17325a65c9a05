package lsmtest

import (
	"math"
	"slices"
	"sort"
)

func (r *runner) phrase(from Reader, s *step, m *Model) *Failure {
	searcher, ok := from.(PhraseSearcher)
	if !ok {
		r.weakened["a phrase search was left out: the View is no PhraseSearcher"]++
		return nil
	}
	got, err := searcher.SearchPhrase(r.ctx, s.match())
	if err != nil {
		return failed(err)
	}
	return m.table(s.table).checkHits(s, got, m.rankMatches(s.match(), m.SearchPhrase), true)
}

func (s *step) hybrid(t Table) Hybrid {
	return Hybrid{s.table, s.column, s.beside, s.text, s.vector, t.indexOn(s.beside).Metric, s.n, s.where, s.selected}
}

// A half is one side of a hybrid search. Its ranking has every row that it could find.
type half struct {
	ranking
	name  string
	k     int
	exact bool
}

// ranks returns those that ties, and the misses of an approximate search, leave open to a live row
// that the side could find. Past k, the row is left out.
func (h half) ranks(live Row) (best, worst int, findable bool) {
	score, findable := h.score(live)
	best = 1 + sort.Search(len(h.best), func(i int) bool { return !h.worse(score, h.best[i].Score) })
	worst = sort.Search(len(h.best), func(i int) bool { return h.worse(h.best[i].Score, score) })
	if !h.exact {
		best = 1
	}
	return best, worst, findable
}

// assured returns the worst rank that a row may have, or 0 if the side need not have found it.
func (h half) assured(live Row) int {
	if _, worst, findable := h.ranks(live); findable && worst <= h.k && (h.exact || len(h.best) <= h.k) {
		return worst
	}
	return 0
}

// check returns the ranks that a hit may have, given the score that it claims on this side.
func (h half) check(live Row, claimed *float64) (best, worst int, _ *Failure) {
	if claimed == nil {
		if h.assured(live) > 0 {
			return 0, 0, broke(ruleRank, "hit %v has no %s, but is among the best %d by that", live, h.name, h.k)
		}
		return 0, 0, nil
	}
	score, _ := h.score(live)
	best, worst, findable := h.ranks(live)
	switch {
	case !findable:
		return 0, 0, broke(ruleFilter, "hit %v has a %s, but nothing to be found by", live, h.name)
	case !h.near(*claimed, score):
		return 0, 0, broke(ruleScore, "hit %v has the %s %g, want %g", live, h.name, *claimed, score)
	case best > h.k:
		return 0, 0, broke(ruleRank, "hit %v has a %s, but is not among the best %d by that", live, h.name, h.k)
	}
	return best, min(worst, h.k), nil
}

func (r *runner) hybrid(from Reader, s *step, m *Model) *Failure {
	searcher, ok := from.(HybridSearcher)
	if !ok {
		r.weakened["a hybrid search was left out: the View is no HybridSearcher"]++
		return nil
	}
	t := m.table(s.table)
	q := s.hybrid(t.Table)
	got, err := searcher.SearchHybrid(r.ctx, q)
	if err != nil {
		return failed(err)
	}
	all := q.nearest()
	all.K = len(t.entries)
	exact := s.want != nil || r.caps[ExactSearch] && (r.floor < 0 || len(t.entries) <= exactRows)
	return t.checkFused(s, got,
		half{m.rankMatches(q.match(), m.SearchText), "text score", s.n, true}, half{m.rankNearest(all), "distance", s.n, exact})
}

// checkFused requires hits that some order of each side's ties would give.
func (t modelTable) checkFused(s *step, got []HybridHit, text, vector half) *Failure {
	const slack = 1e-7 // for an engine that computes in float32
	rows := rowsOfFused(got)
	if f := t.checkLive(rows, s.query()); f != nil {
		return f
	}
	left := map[string]Row{}
	for _, h := range slices.Concat(text.best, vector.best) {
		left[t.KeyOf(h.Row)] = h.Row
	}
	if n := min(s.n, len(left)); len(got) != n {
		return broke(ruleCount, "got %d hits, want %d", len(got), n)
	}
	for i, h := range got {
		live := t.entries[t.KeyOf(h.Row)].row
		delete(left, t.KeyOf(h.Row))
		a, lastA, f := text.check(live, h.TextScore)
		if f != nil {
			return f
		}
		b, lastB, f := vector.check(live, h.Distance)
		if f != nil {
			return f
		}
		// The rank by text rises and that by vector falls, until their shares add up.
		for a <= lastA && lastB >= b && !(math.Abs(share(a)+share(lastB)-h.Score) <= slack) {
			if share(a)+share(lastB) > h.Score {
				a++
			} else {
				lastB--
			}
		}
		switch {
		case a > lastA || lastB < b || a+lastB == 0:
			return broke(ruleScore, "hit %v has %g, which no ranks of its give", h.Row, h.Score)
		case i > 0 && h.Score > got[i-1].Score+slack:
			return broke(ruleRank, "hit %v comes after the worse %v", h.Row, got[i-1].Row)
		}
	}
	for _, h := range slices.Concat(first(text.best, s.n), first(vector.best, s.n)) {
		least := share(text.assured(h.Row)) + share(vector.assured(h.Row))
		if left[t.KeyOf(h.Row)] != nil && len(got) > 0 && least > got[len(got)-1].Score+slack {
			return broke(ruleRank, "%v is missing, and has at least %g against the last hit's %g", h.Row, least, got[len(got)-1].Score)
		}
	}
	return nil
}

func rowsOfFused(hits []HybridHit) []Row {
	rows := make([]Row, len(hits))
	for i, h := range hits {
		rows[i] = h.Row
	}
	return rows
}

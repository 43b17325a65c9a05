package lsmtest

import "math"

// exactRows is the size of table up to which an Approximator that declares
// ExactSearch is held to it.
const exactRows = 2000

func (r *runner) search(from Reader, s *step, m *Model) *Failure {
	searcher, ok := from.(Searcher)
	if !ok {
		r.weakened["a search was left out: the View is no Searcher"]++
		return nil
	}
	t := m.table(s.table)
	want := m.rankNearest(s.nearest(t.Table))
	counted, f := r.awaitGraph(s, len(want.best))
	if f != nil {
		return f
	}
	before := 0
	if counted {
		before = r.engine.(GraphCounter).GraphSearches()
	}
	q := s.nearest(t.Table)
	got, err := searcher.Search(r.ctx, q)
	if err != nil {
		return failed(err)
	}
	exact := s.want != nil || r.caps[ExactSearch] && (r.floor < 0 || len(t.entries) <= exactRows)
	if !exact && r.caps[ExactSearch] {
		r.weakened["exact-search: the engine has a floor of recall too, so in a large table it was not held to the nearest rows"]++
	}
	if f := t.checkHits(s, got, want, exact); f != nil {
		return f
	}
	// With fewer eligible rows, even the farthest would be among the nearest.
	if !exact && len(want.best) == 2*s.n {
		r.searches = append(r.searches, recall{kindOfSearch(q), want.found(got), s.n, len(r.taken)})
	}
	if counted && r.engine.(GraphCounter).GraphSearches() <= before {
		return broke(ruleGraph, "GraphSearches did not rise from %d", before)
	}
	return nil
}

// awaitGraph gets the engine ready for a search that is marked "graph", and reports
// whether it can be held to that.
func (r *runner) awaitGraph(s *step, eligible int) (counted bool, f *Failure) {
	if !s.graph {
		return false, nil
	}
	if r.caps[IndexWait] {
		if err := r.engine.(Indexer).WaitForIndexes(r.ctx); err != nil && !r.wounded {
			return false, failed(err)
		}
	}
	switch {
	case !r.caps[Graph] && !r.caps[IndexWait]:
		r.weakened["graph: the engine is no GraphCounter and no Indexer, so its index may not even have been built"]++
	case !r.caps[Graph]:
		r.weakened["graph: the engine is no GraphCounter, so its index may not have been used"]++
	case r.wounded:
		r.weakened["graph: the index need not be used between a fault and the next restart"]++
	default:
		return eligible > 0, nil
	}
	return false, nil
}

func (r *runner) match(from Reader, s *step, m *Model) *Failure {
	searcher, ok := from.(TextSearcher)
	if !ok {
		r.weakened["a text search was left out: the View is no TextSearcher"]++
		return nil
	}
	got, err := searcher.SearchText(r.ctx, s.match())
	if err != nil {
		return failed(err)
	}
	return m.table(s.table).checkHits(s, got, m.rankMatches(s.match(), m.SearchText), true)
}

// A ranking is the right answer to a search.
type ranking struct {
	best  []Hit // whole rows: at least the best 2k, if there are so many
	score func(live Row) (float64, bool)
	sign  float64 // 1 if a lesser score is better, and otherwise -1
	slack float64 // the error that is allowed in a score of zero
}

func (m *Model) rankNearest(q Nearest) ranking {
	q.K, q.Select = 2*q.K, nil
	want := ranking{best: m.Search(q), score: q.distance, sign: 1, slack: 1e-9}
	if q.Metric != MetricL2 {
		want.slack = 1e-5 // these are differences, which may cancel
	}
	return want
}

func (m *Model) rankMatches(q Match, search func(Match) []Hit) ranking {
	q.K, q.Select = math.MaxInt, nil
	t, all := m.table(q.Table), search(q)
	scores := make(map[string]float64, len(all))
	for _, h := range all {
		scores[t.KeyOf(h.Row)] = h.Score
	}
	return ranking{best: all, sign: -1, slack: 1e-9, score: func(live Row) (float64, bool) {
		score, ok := scores[t.KeyOf(live)]
		return score, ok
	}}
}

// near allows for an engine that computes in float32.
func (w ranking) near(a, b float64) bool { return math.Abs(a-b) <= 1e-4*math.Abs(b)+w.slack }

func (w ranking) worse(a, b float64) bool { return w.sign*a > w.sign*b && !w.near(a, b) }

// found returns how many of the hits belong among so many best. Ties all do.
func (w ranking) found(got []Hit) (n int) {
	for _, h := range got {
		if !w.worse(h.Score, w.best[len(got)-1].Score) {
			n++
		}
	}
	return n
}

func (t modelTable) checkHits(s *step, got []Hit, want ranking, exact bool) *Failure {
	if f := t.checkLive(rowsOf(got), s.query()); f != nil {
		return f
	}
	var previous float64
	for i, h := range got {
		score, ok := want.score(t.entries[t.KeyOf(h.Row)].row)
		switch {
		case !ok:
			return broke(ruleFilter, "hit %v has nothing in column %s to be found by", h.Row, s.column)
		case !want.near(h.Score, score):
			return broke(ruleScore, "hit %v has %g, want %g", h.Row, h.Score, score)
		case i > 0 && want.worse(previous, score):
			return broke(ruleRank, "hit %v comes after the worse %v", h.Row, got[i-1].Row)
		}
		previous = score
	}
	n := min(s.n, len(want.best))
	absent := func() Row { return missing(rowsOf(got), rowsOf(want.best), t.KeyOf) }
	switch {
	case len(got) > n:
		return broke(ruleCount, "got %d hits, want %d", len(got), n)
	case len(got) < n:
		return broke(ruleCount, "got %d hits, want %d; the best that is missing is %v", len(got), n, absent())
	}
	for i, h := range got {
		if best := want.best[i]; exact && !want.near(h.Score, best.Score) {
			return broke(ruleRank, "hit %d is %v at %g, but %v is at %g", i+1, h.Row, h.Score, best.Row, best.Score)
		}
	}
	if found := want.found(got); found < min(s.finds, n) {
		return broke(ruleRecall, "found %d of the %d nearest rows, want %d; the nearest that is missing is %v", found, n, min(s.finds, n), absent())
	}
	return nil
}

func rowsOf(hits []Hit) []Row {
	rows := make([]Row, len(hits))
	for i, h := range hits {
		rows[i] = h.Row
	}
	return rows
}

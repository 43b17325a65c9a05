package lsmtest

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
)

// checkLive requires distinct live rows that pass where, and returns their keys.
func (t modelTable) checkLive(got []Row, where *Filter) (map[string]bool, *Failure) {
	seen := make(map[string]bool, len(got))
	for _, r := range got {
		k := t.KeyOf(r)
		switch live := t.entries[k].row; {
		case live == nil:
			return nil, broke(ruleLive, "table %s gave %v, but that key has no live row", t.Name, r)
		case !live.Equal(r):
			return nil, broke(ruleLive, "table %s gave %v, but the live row is %v", t.Name, r, live)
		case seen[k]:
			return nil, broke(ruleDistinct, "table %s gave %v twice", t.Name, r)
		case !where.Passes(r):
			return nil, broke(ruleFilter, "table %s gave %v, which does not pass %v", t.Name, r, where)
		}
		seen[k] = true
	}
	return seen, nil
}

func (m *Model) checkScan(q Query, got []Row) *Failure {
	t := m.table(q.Table)
	seen, f := t.checkLive(got, q.Where)
	if f != nil {
		return f
	}
	want := m.Scan(q)
	if len(got) == len(want) {
		return nil
	}
	if q.Limit > 0 {
		return broke(ruleCount, "got %d rows, want %d", len(got), len(want))
	}
	lost := slices.IndexFunc(want, func(r Row) bool { return !seen[t.KeyOf(r)] })
	return broke(ruleComplete, "table %s did not give %v", t.Name, want[lost])
}

func (m *Model) checkGet(table string, key, got Row) *Failure {
	switch want := m.Get(table, key); {
	case got.Equal(want):
		return nil
	case got == nil:
		return broke(ruleComplete, "get %v gave no row, want %v", key, want)
	default:
		return broke(ruleLive, "get %v gave %v, want %v", key, got, want)
	}
}

// near allows for an engine that computes in float32.
func near(a, b float64) bool { return math.Abs(a-b) <= 1e-4*math.Abs(b)+1e-9 }

// checkHits compares the hits of a search with all eligible rows, best first.
func (t modelTable) checkHits(s *step, got, all []Hit, exact bool) *Failure {
	if _, f := t.checkLive(rowsOf(got), s.where); f != nil {
		return f
	}
	rank := make(map[string]int, len(all))
	for i, h := range all {
		rank[t.KeyOf(h.Row)] = i
	}
	previous := 0
	for i, h := range got {
		at, ok := rank[t.KeyOf(h.Row)]
		switch {
		case !ok:
			return broke(ruleFilter, "hit %v has nothing in column %s to be found by", h.Row, s.column)
		case !near(h.Score, all[at].Score):
			return broke(ruleScore, "hit %v has %g, want %g", h.Row, h.Score, all[at].Score)
		case at < previous && !near(all[at].Score, all[previous].Score):
			return broke(ruleRank, "hit %v comes after the worse %v", h.Row, got[i-1].Row)
		}
		previous = at
	}
	if want := min(s.n, len(all)); len(got) != want {
		return broke(ruleCount, "got %d hits, want %d", len(got), want)
	}
	for i, h := range got {
		if exact && !near(h.Score, all[i].Score) {
			return broke(ruleRank, "hit %d is %v at %g, but %v is at %g", i+1, h.Row, h.Score, all[i].Row, all[i].Score)
		}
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

// A dump is every row that a reader gave, for each table in turn.
type dump [][]Row

func (m *Model) dump(ctx context.Context, from Reader) (dump, *Failure) {
	d := make(dump, len(m.tables))
	for i, t := range m.tables {
		var err error
		if d[i], err = from.Scan(ctx, Query{Table: t.Name}); err != nil {
			return nil, failed(err)
		}
	}
	return d, nil
}

func (m *Model) checkDump(d dump) *Failure {
	for i, t := range m.tables {
		if f := m.checkScan(Query{Table: t.Name}, d[i]); f != nil {
			return f
		}
	}
	return nil
}

func (m *Model) checkRows(ctx context.Context, from Reader) *Failure {
	d, f := m.dump(ctx, from)
	if f != nil {
		return f
	}
	return m.checkDump(d)
}

// verify compares the engine's definitions, rows and offsets with m.
func (r *runner) verify(m *Model) *Failure {
	if r.caps[Alter] {
		for _, want := range m.tables {
			got, err := r.engine.(Alterer).Describe(r.ctx, want.Name)
			if err != nil {
				return failed(err)
			}
			if !sameSet(got.Columns, want.Columns) || !sameSet(got.Indexes, want.Indexes) {
				return broke(ruleSchema, "table %s has %v and %v, want %v and %v",
					want.Name, got.Columns, got.Indexes, want.Columns, want.Indexes)
			}
		}
	}
	if f := m.checkRows(r.ctx, r.engine); f != nil || !r.caps[Offsets] {
		return f
	}
	got, err := r.engine.(OffsetKeeper).Offsets(r.ctx)
	if err == nil && !maps.Equal(got, m.offsets) {
		return broke(ruleOffsets, "the offsets are %v, want %v", got, m.offsets)
	}
	return failed(err)
}

func sameSet[T comparable](got, want []T) bool {
	return len(got) == len(want) && !slices.ContainsFunc(want, func(w T) bool { return !slices.Contains(got, w) })
}

// checkAnswer compares a step's stated answer with the model's. The engine is
// always compared with the model, so a difference here is the script's fault.
func (s *step) checkAnswer(p plan) error {
	if s.want == nil {
		return nil
	}
	m, q := p.model, Query{s.table, s.where, s.n}
	var rows []Row
	switch s.verb {
	case doWrite, doMerge:
		return require(p.conflict, "the model finds no conflict")
	case doCount:
		n := len(m.Scan(q))
		return require(n == s.want.count, "the model counts %d", n)
	case doGet:
		if r := m.Get(s.table, s.key); r != nil {
			rows = []Row{r}
		}
	case doScan:
		rows = m.Scan(q)
	case doSearch:
		rows = rowsOf(m.Search(Nearest{s.table, s.column, s.vector, s.n, s.where}))
	case doMatch:
		rows = rowsOf(m.SearchText(Match{s.table, s.column, s.text, s.n, s.where}))
	}
	rest := slices.Clone(rows)
	for _, want := range s.want.rows {
		at := slices.IndexFunc(rest, want.within)
		if at < 0 || at > 0 && s.verb != doScan {
			break
		}
		rest = slices.Delete(rest, at, at+1)
	}
	if len(rest) > 0 || len(rows) != len(s.want.rows) {
		return fmt.Errorf("the model gives %s", formatRows(rows))
	}
	return nil
}

package lsmtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// checkLive requires distinct live rows that pass q, whose projection has the key.
func (t modelTable) checkLive(got []Row, q Query) *Failure {
	seen := make(map[string]bool, len(got))
	for _, r := range got {
		k := t.KeyOf(r)
		live := t.entries[k].row
		switch want := q.Select.Of(live); {
		case live == nil:
			return broke(ruleLive, "table %s gave %v, but that key has no live row", t.Name, r)
		case q.Select != nil && !want.Equal(r) && r.within(live):
			return broke(ruleProjection, "table %s gave %v, want %v", t.Name, r, want)
		case !want.Equal(r):
			return broke(ruleLive, "table %s gave %v, but the live row is %v", t.Name, r, live)
		case seen[k]:
			return broke(ruleDistinct, "table %s gave %v twice", t.Name, r)
		case !q.Where.Passes(live):
			return broke(ruleFilter, "table %s gave %v, which does not pass %v", t.Name, live, q.Where)
		}
		seen[k] = true
	}
	return nil
}

func (m *Model) checkScan(q Query, got []Row) *Failure {
	t := m.table(q.Table)
	eligible := m.Scan(Query{Table: q.Table, Where: q.Where})
	identify := t.KeyOf
	if !q.Select.covers(t.Key) {
		identify = func(r Row) string { return q.Select.Of(r).String() }
		if f := t.checkParts(got, eligible, q.Select); f != nil {
			return f
		}
	} else if f := t.checkLive(got, q); f != nil {
		return f
	}
	want := len(eligible)
	if q.Limit > 0 {
		want = min(want, q.Limit)
	}
	switch {
	case len(got) == want:
		return nil
	case len(got) > want:
		return broke(ruleCount, "got %d rows, want %d", len(got), want)
	case q.Limit > 0:
		return broke(ruleCount, "got %d rows, want %d; %v is one that is missing", len(got), want, missing(got, eligible, identify))
	case want-len(got) > 1:
		return broke(ruleComplete, "table %s did not give %v, nor %d more of %d", t.Name, missing(got, eligible, identify), want-len(got)-1, want)
	}
	return broke(ruleComplete, "table %s did not give %v", t.Name, missing(got, eligible, identify))
}

// checkParts requires that each row is the projection of a different eligible one.
// Without its key a row may be like another, so it counts them.
func (t modelTable) checkParts(got, eligible []Row, p *Projection) *Failure {
	left := map[string]int{}
	for _, r := range eligible {
		left[p.Of(r).String()]++
	}
	for _, r := range got {
		part := p.Of(r)
		if !part.Equal(r) {
			return broke(ruleProjection, "table %s gave %v, want only the columns %v", t.Name, r, p.Names())
		}
		if left[part.String()]--; left[part.String()] < 0 {
			return broke(ruleLive, "table %s gave %v more often than the live rows that pass have it", t.Name, r)
		}
	}
	return nil
}

// missing returns the first of want that got, which is shorter, does not have.
func missing(got, want []Row, identify func(Row) string) Row {
	given := make(map[string]int, len(got))
	for _, r := range got {
		given[identify(r)]++
	}
	for _, r := range want {
		if given[identify(r)]--; given[identify(r)] < 0 {
			return r
		}
	}
	return nil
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
			if has, wanted := definition(got), definition(want.Table); !slices.Equal(has, wanted) {
				return broke(ruleSchema, "table %s has %q, want %q", want.Name, has, wanted)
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

// definition lists what an engine must remember of a table's columns and indexes.
func definition(t Table) []string {
	var parts []string
	for _, c := range t.Columns {
		parts = append(parts, c.Name+" "+c.typeName())
	}
	for _, ix := range t.Indexes {
		parts = append(parts, "index "+formatIndex(ix))
	}
	slices.Sort(parts)
	return parts
}

// checkAnswer compares a step's stated answer with the model's. The engine is
// always compared with the model, so a difference here is the script's fault.
func (s *step) checkAnswer(p plan) error {
	if s.want == nil {
		return nil
	}
	m, q := p.model, s.query()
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
		rows = rowsOf(m.Search(s.nearest(m.table(s.table).Table)))
	case doMatch:
		rows = rowsOf(m.SearchText(s.match()))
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

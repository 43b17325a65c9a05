package lsmtest

import (
	"context"
	"errors"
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

// A dump is all that a reader gave.
type dump struct {
	rows       map[string][]Row // by table
	offsets    map[string]int64
	hasOffsets bool
}

// tableNames returns those that a reader lists, or if they never change those of m.
func (r *runner) tableNames(from Reader, m *Model) ([]string, error) {
	if !r.caps[Catalog] {
		return m.names(), nil
	}
	lister, ok := from.(interface {
		TableNames(context.Context) ([]string, error)
	})
	if !ok {
		return nil, errors.New("a View of a Cataloger has no method TableNames")
	}
	return lister.TableNames(r.ctx)
}

// dump reads all tables of the engine, or with isView of one of its views.
func (r *runner) dump(from Reader, m *Model, isView bool) (d dump, err error) {
	names, err := r.tableNames(from, m)
	if err != nil {
		return d, err
	}
	d.rows = make(map[string][]Row, len(names))
	for _, name := range names {
		if d.rows[name], err = from.Scan(r.ctx, Query{Table: name}); err != nil {
			return d, err
		}
	}
	if !r.caps[Offsets] || isView && !r.caps[Versions] {
		return d, nil
	}
	if keeper, ok := from.(OffsetKeeper); ok {
		d.offsets, err = keeper.Offsets(r.ctx)
		d.hasOffsets = true
	} else {
		r.weakened["offsets were left out: the View is no OffsetKeeper"]++
	}
	return d, err
}

func (m *Model) checkDump(d dump) *Failure {
	if has, want := sortedKeys(d.rows), m.names(); !slices.Equal(has, want) {
		return broke(ruleSchema, "the tables are %q, want %q", has, want)
	}
	for _, t := range m.tables {
		if f := m.checkScan(Query{Table: t.Name}, d.rows[t.Name]); f != nil {
			return f
		}
	}
	if d.hasOffsets && !maps.Equal(d.offsets, m.offsets) {
		return broke(ruleOffsets, "the offsets are %v, want %v", d.offsets, m.offsets)
	}
	return nil
}

// checkState compares the rows and offsets of the engine, or of a view, with m.
func (r *runner) checkState(from Reader, m *Model, isView bool) *Failure {
	d, err := r.dump(from, m, isView)
	if err != nil {
		return failed(err)
	}
	return m.checkDump(d)
}

// findStates returns those of some states that a view shows. Several may look alike for now, and
// expire apart. If it shows none, the failure tells it from the last whose rows it has, or else the last.
func (r *runner) findStates(v View, states []*Model) (shown []*Model, nearest *Failure) {
	d, err := r.dump(v, r.world.model, true)
	if err != nil {
		return nil, failed(err)
	}
	for _, m := range states {
		if f := m.at(r.world.model.now).checkDump(d); f == nil {
			shown = append(shown, m)
		} else if nearest == nil || nearest.Rule != ruleOffsets || f.Rule == ruleOffsets {
			nearest = f
		}
	}
	if len(shown) > 0 {
		return shown, nil
	}
	return nil, nearest
}

// verify compares the engine's definitions, rows and offsets with m.
func (r *runner) verify(m *Model) *Failure {
	d, err := r.dump(r.engine, m, false)
	if err != nil {
		return failed(err)
	}
	if r.caps[Alter] && slices.Equal(sortedKeys(d.rows), m.names()) {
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
	return m.checkDump(d)
}

// definition lists what an engine must remember of a table's columns, indexes and lifetime.
func definition(t Table) []string {
	var parts []string
	for _, c := range t.Columns {
		c.NotNull = false
		parts = append(parts, formatColumn(c))
	}
	if t.Lifetime != (Lifetime{}) {
		parts = append(parts, "expire "+formatLifetime(t.Lifetime))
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
	case doSort, doPage, doNext:
		rows, _ = p.start.page(m)
	case doAggregate:
		rows = rowsOfGroups(m.aggregate(s.summary()))
	case doSearch:
		rows = rowsOf(m.Search(s.nearest(m.table(s.table).Table)))
	case doMatch:
		rows = rowsOf(m.SearchText(s.match()))
	case doPhrase:
		rows = rowsOf(m.SearchPhrase(s.match()))
	case doHybrid:
		rows = rowsOfFused(m.SearchHybrid(s.hybrid(m.table(s.table).Table)))
	}
	rest := slices.Clone(rows)
	for _, want := range s.want.rows {
		at := slices.IndexFunc(rest, want.within)
		if at < 0 || at > 0 && s.verb != doScan && s.verb != doAggregate {
			break
		}
		rest = slices.Delete(rest, at, at+1)
	}
	if len(rest) > 0 || len(rows) != len(s.want.rows) {
		return fmt.Errorf("the model gives %s", formatRows(rows))
	}
	return nil
}

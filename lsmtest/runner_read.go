package lsmtest

import (
	"cmp"
	"maps"
	"slices"
)

func (r *runner) read(s *step, m *Model) *Failure {
	if inspector, ok := r.engine.(Inspector); ok {
		r.layouts[inspector.Layout()]++
	} else {
		r.layouts[r.layout.String()]++
	}
	if s.follower {
		return r.readFollower(s)
	}
	if s.at == "" {
		return r.readFrom(r.engine, s, m)
	}
	if v, ok := r.snapshots[s.at]; ok {
		return r.readFrom(v, s, m).under(ruleIsolation)
	}
	v, err := r.engine.(Tagger).At(r.ctx, s.at)
	if err != nil {
		return failed(err)
	}
	return cmp.Or(r.readFrom(v, s, m).under(ruleIsolation), failed(v.Close()))
}

// checkAll reads the present, every open snapshot and the branch's tags.
func (r *runner) checkAll() *Failure {
	f := r.read(&step{verb: doCheck}, r.world.model)
	for _, past := range []map[string]*Model{r.world.snapshots, r.world.tags} {
		for _, name := range slices.Sorted(maps.Keys(past)) {
			if f == nil {
				f = r.read(&step{verb: doCheck, at: name}, past[name])
			}
		}
	}
	return f
}

func (r *runner) readFrom(from Reader, s *step, m *Model) *Failure {
	switch s.verb {
	case doGet:
		return r.get(from, m, s.table, s.key)
	case doScan:
		q := s.query()
		got, err := from.Scan(r.ctx, q)
		return cmp.Or(failed(err), m.checkScan(q, got))
	case doCount:
		return r.count(from, m, Query{Table: s.table, Where: s.where})
	case doSort:
		return r.sort(from, s, m)
	case doPage, doNext:
		return r.page(from, s, m)
	case doAggregate:
		return r.aggregate(from, s.summary(), m)
	case doSearch:
		return r.search(from, s, m)
	case doMatch:
		return r.match(from, s, m)
	case doPhrase:
		return r.phrase(from, s, m)
	case doHybrid:
		return r.hybrid(from, s, m)
	}

	var f *Failure
	if s.at == "" && !s.follower {
		f = r.verify(m)
	} else {
		f = r.checkState(from, m, true)
	}
	for _, t := range m.tables {
		for _, e := range t.sorted() {
			if f == nil {
				f = r.get(from, m, t.Name, e.key)
			}
		}
		if f == nil && r.caps[Count] {
			f = r.count(from, m, Query{Table: t.Name})
		}
	}
	return f
}

func (r *runner) get(from Reader, m *Model, table string, key Row) *Failure {
	got, err := from.Get(r.ctx, table, key)
	return cmp.Or(failed(err), m.checkGet(table, key, got))
}

func (r *runner) count(from Reader, m *Model, q Query) *Failure {
	c, ok := from.(Counter)
	if !ok {
		r.weakened["a count was left out: the View is no Counter"]++
		return nil
	}
	got, err := c.Count(r.ctx, q)
	if want := len(m.Scan(q)); err == nil && got != want {
		return broke(ruleCount, "table %s counts %d, want %d", q.Table, got, want)
	}
	return failed(err)
}

// A place is a table on a branch and, for a change feed, a cursor's name.
type place struct{ branch, table, cursor string }

// An idBook pairs the row ids seen so far with the model's row versions.
type idBook struct {
	table    any // its id: another table of the name may use the same row ids
	versions map[uint64]int
	ids      map[int]uint64
}

func (r *runner) checkIDs(t modelTable) *Failure {
	at := place{branch: r.world.name, table: t.Name}
	if r.ids[at] == nil || r.ids[at].table != t.id {
		r.ids[at] = &idBook{t.id, map[uint64]int{}, map[int]uint64{}}
	}
	book, taker := r.ids[at], r.engine.(Taker)
	live, err := taker.RowIDs(r.ctx, t.Name)
	if err != nil {
		return failed(err)
	}
	if f := r.world.model.checkScan(Query{Table: t.Name}, slices.Collect(maps.Values(live))); f != nil {
		return f
	}
	for _, id := range slices.Sorted(maps.Keys(live)) {
		version := t.entries[t.KeyOf(live[id])].version
		if was, ok := book.ids[version]; ok && was != id {
			return broke(ruleRowIDs, "%v had id %d and now has %d", live[id], was, id)
		}
		if was, ok := book.versions[id]; ok && was != version {
			return broke(ruleRowIDs, "%v has id %d, which an earlier row or version had", live[id], id)
		}
		book.ids[version], book.versions[id] = id, version
	}

	// Newest first, which is not the order that an engine stores them in.
	ids := slices.Sorted(maps.Keys(book.versions))
	slices.Reverse(ids)
	got, err := taker.Take(r.ctx, t.Name, ids)
	if err != nil {
		return failed(err)
	}
	if len(got) != len(ids) {
		return broke(ruleRowIDs, "taking %d ids gave %d rows", len(ids), len(got))
	}
	for i, id := range ids {
		if !got[i].Equal(live[id]) {
			return broke(ruleRowIDs, "taking id %d gave %v, want %v", id, got[i], live[id])
		}
	}
	return nil
}

package lsmtest

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
)

func (r *runner) read(s *step, m *Model) *Failure {
	if inspector, ok := r.engine.(Inspector); ok {
		r.layouts[inspector.Layout()]++
	} else {
		r.layouts[r.layout.String()]++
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
		q := Query{s.table, s.where, s.n}
		got, err := from.Scan(r.ctx, q)
		return cmp.Or(failed(err), m.checkScan(q, got))
	case doCount:
		return r.count(from, m, Query{Table: s.table, Where: s.where})
	case doSearch:
		return r.search(from, s, m)
	case doMatch:
		return r.match(from, s, m)
	}

	var f *Failure
	if s.at == "" {
		f = r.verify(m)
	} else {
		f = m.checkRows(r.ctx, from)
	}
	for _, t := range m.tables {
		for _, k := range t.keys() {
			if f == nil {
				f = r.get(from, m, t.Name, t.entries[k].key)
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
		return nil
	}
	got, err := c.Count(r.ctx, q)
	if want := len(m.Scan(q)); err == nil && got != want {
		return broke(ruleCount, "table %s counts %d, want %d", q.Table, got, want)
	}
	return failed(err)
}

func (r *runner) search(from Reader, s *step, m *Model) *Failure {
	searcher, ok := from.(Searcher)
	if !ok {
		return nil
	}
	if s.graph && r.caps[IndexWait] {
		if err := r.engine.(Indexer).WaitForIndexes(r.ctx); err != nil && !r.wounded {
			return failed(err)
		}
	}
	before, counted := 0, s.graph && r.caps[Graph] && !r.wounded
	if counted {
		before = r.engine.(GraphCounter).GraphSearches()
	}
	q := Nearest{s.table, s.column, s.vector, s.n, s.where}
	got, err := searcher.Search(r.ctx, q)
	if err != nil {
		return failed(err)
	}
	q.K = math.MaxInt
	f := m.table(s.table).checkHits(s, got, m.Search(q), s.want != nil || r.caps[ExactSearch])
	if f == nil && counted && r.engine.(GraphCounter).GraphSearches() <= before {
		return broke(ruleGraph, "GraphSearches did not rise from %d", before)
	}
	return f
}

func (r *runner) match(from Reader, s *step, m *Model) *Failure {
	searcher, ok := from.(TextSearcher)
	if !ok {
		return nil
	}
	q := Match{s.table, s.column, s.text, s.n, s.where}
	got, err := searcher.SearchText(r.ctx, q)
	q.K = math.MaxInt
	return cmp.Or(failed(err), m.table(s.table).checkHits(s, got, m.SearchText(q), true))
}

// A place is a table on a branch and, for a change feed, a cursor's name.
type place struct{ branch, table, cursor string }

// An idBook pairs the row ids seen so far with the model's row versions.
type idBook struct {
	versions map[uint64]int
	ids      map[int]uint64
}

func (r *runner) checkIDs(t modelTable) *Failure {
	at := place{branch: r.world.name, table: t.Name}
	if r.ids[at] == nil {
		r.ids[at] = &idBook{map[uint64]int{}, map[int]uint64{}}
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

// A feedCopy is a table rebuilt from its change feed.
type feedCopy struct {
	cursor string
	rows   map[string]Row
	// Since the cursor: the names that columns gave up, and whether one is in use again.
	freed  []string
	reused bool
}

func (r *runner) checkFeed(name string, t modelTable) *Failure {
	at := place{r.world.name, t.Name, name}
	if r.copies[at] == nil {
		r.copies[at] = &feedCopy{rows: map[string]Row{}}
	}
	c := r.copies[at]
	ops, next, err := r.engine.(Feeder).Changes(r.ctx, t.Name, c.cursor)
	if errors.Is(err, ErrExpired) && (r.caps[Expiry] || c.reused) && c.cursor != "" {
		delete(r.copies, at)
		return r.checkFeed(name, t)
	}
	if err != nil {
		return failed(err)
	}
	c.cursor, c.freed, c.reused = next, nil, false
	for _, op := range ops {
		switch op.Kind {
		case OpTruncate:
			clear(c.rows)
		case OpUpsert:
			for _, row := range op.Rows {
				c.rows[t.KeyOf(row)] = row
			}
		case OpDelete:
			for _, row := range op.Rows {
				delete(c.rows, t.KeyOf(row))
			}
		default:
			return broke(ruleFeed, "the feed holds a %q operation", op.Kind)
		}
	}
	return r.world.model.checkScan(Query{Table: t.Name}, slices.Collect(maps.Values(c.rows))).under(ruleFeed)
}

func (r *runner) alterCopies(a Alteration) {
	for at, c := range r.copies {
		if at.branch == r.world.name && at.table == a.Table {
			c.alter(a)
		}
	}
}

func (c *feedCopy) alter(a Alteration) {
	for k, row := range c.rows {
		c.rows[k] = a.applyTo(row)
	}
	switch a.Kind {
	case AddColumn:
		c.reused = c.reused || slices.Contains(c.freed, a.Column.Name)
	case RenameColumn:
		c.reused = c.reused || slices.Contains(c.freed, a.NewName)
		fallthrough
	case DropColumn:
		c.freed = append(c.freed, a.Column.Name)
	}
}

// catchUps is how often a follower may start again. Work in the background can
// collect the state that it has just reached, but without writes that work ends.
const catchUps = 8

func (r *runner) checkFollower(catchUp bool) *Failure {
	if r.follower == nil {
		follower, err := r.engine.(Leader).Follow(r.ctx)
		if err != nil {
			return failed(err)
		}
		r.follower, r.trail = follower, []*Model{r.world.model}
	}
	d, f := r.dumpFollower(catchUp)
	for tries := 0; f != nil && errors.Is(f, ErrExpired) && r.caps[Expiry] && tries < catchUps; tries++ {
		d, f = r.dumpFollower(true)
	}
	if f != nil {
		return f
	}
	for i, m := range r.trail {
		if f = m.checkDump(d); f == nil {
			r.trail = r.trail[i:]
			break
		}
	}
	return f.under(rulePrefix)
}

func (r *runner) dumpFollower(catchUp bool) (dump, *Failure) {
	if catchUp {
		if err := r.follower.CatchUp(r.ctx); err != nil {
			return nil, failed(err)
		}
		r.trail = r.trail[len(r.trail)-1:]
	}
	v, err := r.follower.Snapshot(r.ctx)
	if err != nil {
		return nil, failed(err)
	}
	d, f := r.world.model.dump(r.ctx, v)
	return d, cmp.Or(f, failed(v.Close()))
}

func (r *runner) closeFollower() error {
	follower := r.follower
	if r.follower, r.trail = nil, nil; follower == nil {
		return nil
	}
	return follower.Close()
}

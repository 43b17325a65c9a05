package freshettest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/scan"
)

// This file has histories of rows whose values lie within their columns, and are indexed there.
// The model is those values as small numbers, so it knows nothing of paths.

// A facet is one such value. The first spelling is the name that the engine gives it.
type facet struct {
	spellings []string
	value     func(n int) any
}

const (
	facetValues = 12
	absent      = -1
)

func asItIs(n int) any { return n }

var facets = [...]facet{
	{[]string{"meta->>'lang'", "META->>'$.lang'", "json_extract_string(meta, '/lang')"}, func(n int) any { return fmt.Sprintf("language %02d", n) }},
	{[]string{"(meta->'n'->>-1)::INTEGER", "CAST(meta->>'$.n[#-1]' AS int)"}, asItIs},
	{[]string{"place.zip", "place['zip']", `"place".ZIP`}, asItIs},
	{[]string{"attrs.k", "attrs['k']"}, asItIs},
	{[]string{"date_trunc('day', at)", "DATE_TRUNC('Days', (at))"}, func(n int) any { return time.Unix(int64(n-3)*86400, 0) }},
	{[]string{"tags[-1]"}, asItIs}, // the list also has the next number
}

const tagsFacet = len(facets) - 1

type document [len(facets)]int

// noTags returns the list of a document whose last tag is absent. The model must know which are NULL.
func (d document) noTags() []any { return [][]any{nil, {}, {nil}}[(d[0]-absent)%3] }

func documentSpec() freshet.TableSpec {
	spec := keyed(field("meta", texts.String), field("place", arrow.StructOf(field("floor", numbers.Int8), field("zip", numbers.Int32))),
		field("attrs", arrow.MapOf(texts.String, numbers.Int16)), field("at", arrow.FixedWidthTypes.Timestamp_s), field("tags", arrow.ListOf(numbers.Int64)))
	spec.Indexes = []freshet.Index{freshet.OrderedIndex("tags")}
	for _, f := range facets {
		spec.Indexes = append(spec.Indexes, freshet.OrderedIndex(f.spellings[len(f.spellings)-1]))
	}
	return spec
}

// An archive is the table "documents" and its model.
type archive struct {
	*shop
	*rand.Rand
	docs map[int]document
}

func newArchive(s *shop, seed uint64) *archive {
	or(s.db.EnsureTable(s.ctx, "documents", documentSpec()))
	return &archive{s, rand.New(rand.NewPCG(seed, 0)), map[int]document{}}
}

func (a *archive) table() *freshet.Table { return or(a.db.Table("documents")) }

func anyOf[T any](a *archive, choices ...T) T { return choices[a.IntN(len(choices))] }

// upsert writes some rows, in which a value is absent at any level.
func (a *archive) upsert(n, ids int) {
	var rows []map[string]any
	for range n {
		var d document
		for i := range d {
			d[i] = max(a.IntN(facetValues+3)-3, absent)
		}
		unless := func(i int, present any, otherwise ...any) any {
			if d[i] == absent {
				return anyOf(a, otherwise...)
			}
			return present
		}
		id := a.IntN(ids)
		a.docs[id], rows = d, append(rows, map[string]any{
			"id": id,
			"meta": fmt.Sprintf(`{"n": %s, %s}`, unless(1, fmt.Sprintf("[5, %d]", d[1]), "[]", `["x"]`, "5"),
				unless(0, fmt.Sprintf(`"lang": %q`, facets[0].value(d[0])), `"lang": null`, `"Lang": "x"`)),
			"place": unless(2, map[string]int{"floor": 1, "zip": d[2]}, nil, map[string]int{"floor": 1}),
			"attrs": unless(3, map[string]int{"j": 1, "k": d[3]}, nil, map[string]int{"j": 1}),
			"at":    unless(4, facets[4].value(d[4]).(time.Time).Add(anyOf(a, 0, time.Hour, 86399*time.Second)), nil),
			"tags":  unless(5, each(d[5]+1, nil, d[5]+1, d[5]), d.noTags()),
		})
	}
	a.must(a.table().UpsertMaps(a.ctx, rows))
}

// A condition has three values, in an order that makes AND their minimum and OR their maximum.
type condition struct {
	sql   string
	args  []any
	truth func(document) int
}

var truths = map[bool]int{false: -1, true: 1}

func (a *archive) condition(depth int) condition {
	if depth == 0 {
		return a.comparison()
	}
	x, y := a.condition(depth-1), a.condition(a.IntN(depth))
	return anyOf(a,
		condition{"NOT (" + x.sql + ")", x.args, func(d document) int { return -x.truth(d) }},
		condition{"(" + x.sql + " AND " + y.sql + ")", slices.Concat(x.args, y.args), func(d document) int { return min(x.truth(d), y.truth(d)) }},
		condition{"(" + x.sql + " OR " + y.sql + ")", slices.Concat(x.args, y.args), func(d document) int { return max(x.truth(d), y.truth(d)) }})
}

func (a *archive) comparison() condition {
	i, m, n := a.IntN(len(facets)), a.IntN(facetValues), a.IntN(facetValues)
	path, value := anyOf(a, facets[i].spellings...), facets[i].value
	test := func(sql string, holds func(v int) bool, args ...any) condition {
		return condition{path + sql, args, func(d document) int {
			if d[i] == absent {
				return 0
			}
			return truths[holds(d[i])]
		}}
	}
	tagged := condition{"list_contains(tags, ?)", each(m), func(d document) int {
		if d[tagsFacet] == absent && d.noTags() == nil {
			return 0
		}
		return truths[d[tagsFacet] != absent && (d[tagsFacet] == m || d[tagsFacet]+1 == m)]
	}}
	return anyOf(a, tagged, tagged,
		test(" = ?", func(v int) bool { return v == m }, value(m)),
		test(" > ?", func(v int) bool { return v > m }, value(m)),
		test(" IN (?, ?)", func(v int) bool { return v == m || v == n }, value(m), value(n)),
		test(" BETWEEN ? AND ?", func(v int) bool { return m <= v && v <= m+2 }, value(m), value(m+2)),
		condition{path + " IS NULL", nil, func(d document) int { return truths[d[i] == absent] }})
}

func (a *archive) passing(c condition) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.docs)), func(id int) bool { return c.truth(a.docs[id]) < 1 })
}

// place returns a number that ascends as a sort does.
func place(n int, o freshet.Order) int {
	switch {
	case n == absent:
		return -truths[o.NullsFirst] * 1000
	case o.Descending:
		return -n
	}
	return n
}

func (a *archive) checkPages(c condition) {
	ids, q := a.passing(c), freshet.Query{Where: c.sql, Args: c.args, Columns: []string{"id"}}
	a.equal(fmt.Sprint("the count of ", q), or(a.table().Count(a.ctx, q)), len(ids))
	for range 1 + a.IntN(2) { // the last term first
		i := a.IntN(len(facets))
		o := freshet.Order{By: anyOf(a, facets[i].spellings...), Descending: anyOf(a, false, true), NullsFirst: anyOf(a, false, false, true)}
		slices.SortStableFunc(ids, func(x, y int) int { return place(a.docs[x][i], o) - place(a.docs[y][i], o) })
		q.Sort = slices.Insert(q.Sort, 0, o)
	}
	for pages := 0; pages == 0 || pages < 3 && len(ids) > 0; pages++ {
		q.Limit = anyOf(a, 1, 2, 4, 9, 30)
		r, n := or(a.table().Scan(a.ctx, q)), min(q.Limit, len(ids))
		a.equal(fmt.Sprint(q), each(or(linesOf(r, nil)), r.Cursor() != ""), each(ids[:n], n < len(ids)))
		ids, q.After = ids[n:], r.Cursor()
	}
}

func (a *archive) checkGroups(c condition) {
	type group struct{ by, n, sum int }
	i, least, limit := a.IntN(len(facets)), a.IntN(4), anyOf(a, 0, 1, 3, 7)
	var groups [facetValues + 1]group
	for _, id := range a.passing(c) {
		g := &groups[a.docs[id][i]-absent]
		*g = group{a.docs[id][i], g.n + 1, g.sum + id}
	}
	kept := slices.DeleteFunc(groups[:], func(g group) bool { return g.n <= least })
	slices.SortFunc(kept, func(x, y group) int {
		return cmp.Or(y.n-x.n, place(x.by, freshet.Order{})-place(y.by, freshet.Order{}))
	})
	var want, got []string
	for _, g := range kept[:min(len(kept), cmp.Or(limit, len(kept)))] {
		want = append(want, fmt.Sprint(g.n, g.sum))
	}
	summary := freshet.Summary{
		Where: c.sql, Args: c.args, By: []string{anyOf(a, facets[i].spellings...)}, Of: []freshet.Measure{freshet.CountRows().As("n"), freshet.Sum("id")},
		Having: "n > ?", HavingArgs: each(least), Sort: []freshet.Order{freshet.Desc("n")}, Limit: limit,
	}
	r := or(a.table().Aggregate(a.ctx, summary))
	for _, line := range or(linesOf(r, nil)) {
		cells := strings.Fields(line)
		got = append(got, strings.Join(cells[len(cells)-2:], " "))
	}
	a.equal(fmt.Sprint(summary), each(got, r.Cursor(), r.Schema().Field(0).Name), each(want, "", facets[i].spellings[0]))
}

func checkDocuments(s *shop) {
	setups := [][]freshet.Option{{tinyBlocks}, {manual, tinyBlocks}, {manual}}
	if underRaceDetector() {
		setups = setups[:1] // it has most to see where work goes on in the background
	}
	for seed, options := range setups {
		s.reopen(options...)
		a := newArchive(s, uint64(seed))
		for round := range 10 {
			a.upsert(15, 60)
			if doomed := a.condition(a.IntN(2)); len(a.passing(doomed)) < 10 {
				s.must(s.write(func(b *freshet.Batch) { b.Exec(s.db, "DELETE FROM documents WHERE "+doomed.sql, doomed.args...) }))
				maps.DeleteFunc(a.docs, func(_ int, d document) bool { return doomed.truth(d) == 1 })
			}
			switch round % 5 {
			case 1, 2:
				s.must(s.db.Flush(s.ctx))
			case 3:
				s.reopen(options...)
			case 4:
				s.must(s.db.Compact(s.ctx))
			}
			if round%3 > 0 {
				s.must(s.db.WaitForIndexes(s.ctx))
			}
			for range 15 {
				a.checkPages(a.condition(a.IntN(3)))
			}
			for range 5 {
				a.checkGroups(a.condition(a.IntN(2)))
			}
		}
		s.must(s.db.DropTable(s.ctx, "documents"))
	}
}

// An index serves its path however that is spelt, and the reports say so.
func checkPathIndexes(s *shop) {
	a := newArchive(s, 1)
	a.upsert(300, 200)
	s.must(s.db.Compact(s.ctx), s.db.WaitForIndexes(s.ctx))
	explain := func(sql string, args ...any) (plan string, _ scan.Report) {
		r := or(s.db.Query(s.ctx, sql, args...))
		or(linesOf(r, nil))
		return r.Plan(), r.Explain()[0]
	}
	names := []string{"tags"}
	for i, f := range facets {
		name := f.spellings[0]
		names = append(names, name)
		matched := len(a.passing(condition{truth: func(d document) int { return truths[d[i] == 3] }}))
		for _, path := range f.spellings {
			plan, report := explain("SELECT id FROM documents WHERE "+path+" = ?", f.value(3))
			s.equal("a filter by "+path, each(plan, report.Index, report.Matched), each("", "ordered("+name+")", matched))
			plan, report = explain("SELECT id FROM documents ORDER BY " + path + " DESC LIMIT 2")
			s.equal("a sort by "+path, each(plan, report.Index), each("top 2 by "+name+" DESC, id", "walk("+name+")"))
		}
	}
	_, report := explain("SELECT id FROM documents WHERE list_contains(tags, 0)")
	s.equal("the index of a list", report.Index, "ordered(tags)")
	plan, report := explain("SELECT count(*) FROM documents WHERE id < 50 ORDER BY 1 NULLS FIRST")
	low := len(slices.DeleteFunc(slices.Collect(maps.Keys(a.docs)), func(id int) bool { return id >= 50 }))
	s.equal("an aggregate", each(plan, report.Rows, report.Read, report.Matched),
		each(`aggregate into 1 groups, then sort by "count(*)" NULLS FIRST`, len(a.docs), 1, low))

	indexed := func() (names []string) {
		for _, x := range or(a.table().Spec()).Indexes {
			names = append(names, x.Column())
		}
		return names
	}
	s.equal("the indexes", indexed(), names)
	s.must(errOf(s.db.EnsureTable(s.ctx, "documents", documentSpec())), errOf(s.db.EnsureTable(s.ctx, "documents", or(a.table().Spec()))))
	for _, path := range []string{"meta->>'/lang'", "meta->'a'", "meta.a", "place", "place.size", "size.a", "attrs", "meta->>?"} {
		s.refuses("an index of "+path, a.table().Alter(s.ctx, freshet.AddIndex(freshet.OrderedIndex(path))), "")
	}
	s.must(a.table().Alter(s.ctx, freshet.DropIndex(freshet.OrderedIndex(facets[1].spellings[0])), freshet.RenameColumn("meta", "a b"),
		freshet.DropColumn("place"), freshet.DropColumn("tags")))
	s.equal("the indexes", indexed(), []string{`"a b"->>'lang'`, "attrs.k", "date_trunc('day', at)"})
}

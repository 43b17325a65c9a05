package freshettest_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
)

// This file has what no history asks of sorts and aggregates: bad ones, and ones that outgrow memory.

func checkCursors(s *shop) {
	t, twin := s.sales("sales"), s.sales("twin")
	first := freshet.Query{
		Where: "shop <> ? AND id NOT IN ? AND n < ?", Args: each("c", []int{8}, 9.5), Columns: []string{"id"},
		Sort: []freshet.Order{freshet.Asc("at.city"), freshet.Asc("meta->>'k'")}, Limit: 1,
	}
	r := or(t.Scan(s.ctx, first))
	s.equal("the first page", textOf(r, nil), "6")
	cursor := r.Cursor()
	s.equal("the cursor in a URL", url.QueryEscape(cursor), cursor)
	next := func(t *freshet.Table, change func(*freshet.Query)) (lines []string, _ error) {
		q := first
		q.After, q.Args, q.Sort = cursor, slices.Clone(q.Args), slices.Clone(q.Sort)
		change(&q)
		return linesOf(t.Scan(s.ctx, q))
	}
	for what, change := range map[string]func(*freshet.Query){
		"no sort":          func(q *freshet.Query) { q.Sort = nil },
		"fewer terms":      func(q *freshet.Query) { q.Sort = q.Sort[:1] },
		"another path":     func(q *freshet.Query) { q.Sort[1].By = "meta->>'j'" },
		"a new direction":  func(q *freshet.Query) { q.Sort[1].Descending = true },
		"NULLs first":      func(q *freshet.Query) { q.Sort[1].NullsFirst = true },
		"no filter":        func(q *freshet.Query) { q.Where, q.Args = "", nil },
		"another filter":   func(q *freshet.Query) { q.Where += " AND n > 1" },
		"another text":     func(q *freshet.Query) { q.Args[0] = "d" },
		"another list":     func(q *freshet.Query) { q.Args[1] = []int{9} },
		"another float":    func(q *freshet.Query) { q.Args[2] = 8.5 },
		"a longer cursor":  func(q *freshet.Query) { q.After += "AAAA" },
		"a foreign symbol": func(q *freshet.Query) { q.After += "!" },
	} {
		s.refuses(what, errOf(next(t, change)), "cursor")
	}
	s.refuses("another table", errOf(next(twin, func(*freshet.Query) {})), "cursor")
	for i := range cursor {
		other := cmp.Or(strings.Trim("A", cursor[i:i+1]), "B")
		for _, damaged := range []string{cursor[:i] + other + cursor[i+1:], cursor[:max(i, 1)]} {
			s.refuses("the cursor "+damaged, errOf(next(t, func(q *freshet.Query) { q.After = damaged })), "damaged")
		}
	}

	// It outlives changes of the definition, but for one of a type that it has a value of.
	s.must(t.Alter(s.ctx, freshet.RenameTable("orders"), freshet.DropColumn("day")))
	s.equal("the rest", or(next(t, func(q *freshet.Query) { q.Limit, q.Columns = 0, []string{"n", "id"} })), "[5 1 3 2 2 5]")
	s.must(t.Alter(s.ctx, freshet.WidenColumn("at.city", numbers.Int64)))
	s.refuses("a wider column", errOf(next(t, func(*freshet.Query) {})), "cursor")
}

func checkBadSummaries(s *shop) {
	for _, by := range []string{"", "size", "vec", "id +", "1", "id = 1", "title->>?"} {
		q := freshet.Query{Sort: []freshet.Order{freshet.Asc(by)}}
		s.gives(freshet.ErrInvalid, errOf(s.items.Scan(s.ctx, q)), errOf(s.items.Count(s.ctx, q)),
			errOf(s.items.Aggregate(s.ctx, freshet.Summary{By: []string{by}})),
			errOf(s.items.Aggregate(s.ctx, freshet.Summary{Of: []freshet.Measure{freshet.Min(by)}})))
	}
	by := []string{"rev"}
	for _, summary := range []freshet.Summary{
		{}, {By: []string{"rev", "REV"}}, {By: by, Of: []freshet.Measure{freshet.CountRows().As("rev")}}, {Of: []freshet.Measure{{Func: "median", Of: "id"}}},
		{By: by, Having: "id > 0"}, {By: by, HavingArgs: each(1)}, {By: by, Sort: []freshet.Order{freshet.Asc("id")}},
		{By: by, Limit: -1}, {By: by, Where: "size = 1"}, {By: by, Parts: []int{9}},
	} {
		s.refuses(fmt.Sprint(summary), errOf(s.items.Aggregate(s.ctx, summary)), "")
	}
	s.equal("the sum of one part", textOf(s.items.Aggregate(s.ctx, freshet.Summary{Of: []freshet.Measure{freshet.Sum("id")}, Parts: []int{0}})), "1")
	s.isUntouched()
}

// checkManyGroups has blocks of full size, of which the first lies within one day, and more groups than fit a processor's cache.
func checkManyGroups(s *shop) {
	type event struct {
		ID   int64
		At   time.Time
		User string
		Cost *float64
	}
	random, events := rand.New(rand.NewPCG(1, 0)), make([]event, 26_000)
	for i := range events {
		events[i] = event{ID: int64(i), At: time.Unix(int64(5*i), 0).UTC(), User: fmt.Sprintf("%07d", random.IntN(100_000)*199)}
		if cost := random.IntN(100); cost > 9 {
			events[i].Cost = new(float64(cost))
		}
	}
	spec := keyed(field("at", arrow.FixedWidthTypes.Timestamp_s), field("user", texts.String), field("cost", numbers.Float64))
	s.must(freshet.UpsertStructs(s.ctx, or(s.db.EnsureTable(s.ctx, "events", spec)), events), s.db.Flush(s.ctx))
	same := func(sql string, want []string) (plan string) {
		r := or(s.db.Query(s.ctx, sql))
		if got, err := linesOf(r, nil); err != nil || !slices.Equal(got, want) {
			s.Errorf("%s gave %d rows and the error %v, which are not the %d expected", sql, len(got), err, len(want))
		}
		return r.Plan()
	}
	totals := func(by func(event) string) (lines []string) {
		groups := map[string][3]int{}
		for _, e := range events {
			key := by(e)
			g := groups[key]
			if e.Cost != nil {
				g[1], g[2] = g[1]+1, g[2]+int(*e.Cost)
			}
			g[0]++
			groups[key] = g
		}
		for _, key := range slices.Sorted(maps.Keys(groups)) {
			g := groups[key]
			lines = append(lines, fmt.Sprintf("%s %d %d %s", key, g[0], g[1], cmp.Or(strings.TrimLeft(fmt.Sprint(g[2]), "0"), "NULL")))
		}
		return lines
	}
	const grouping = ", count(*), count(cost), sum(cost) FROM events GROUP BY 1 ORDER BY 1"
	days := totals(func(e event) string { return e.At.Format(time.DateOnly) })
	same("SELECT user"+grouping, totals(func(e event) string { return e.User }))

	s.reopen(manual, freshet.WithMemoryBudget(1<<20), freshet.WithParallelism(2))
	for _, sql := range []string{"SELECT user FROM events GROUP BY user", "SELECT count(DISTINCT id) FROM events"} {
		lines, err := linesOf(s.db.Query(s.ctx, sql))
		s.refuses(sql, err, "too many groups")
		s.equal("the rows before that", len(lines), 0)
	}
	same("SELECT date_trunc('day', at)"+grouping, days) // so those have given their memory back

	slices.SortStableFunc(events, func(a, b event) int { return strings.Compare(b.User, a.User) })
	var ids []string
	for _, e := range events {
		ids = append(ids, fmt.Sprint(e.ID))
	}
	for limit, onDisk := range map[int]bool{1500: false, 20_000: true} {
		plan := same(fmt.Sprint("SELECT id FROM events ORDER BY user DESC LIMIT ", limit), ids[:limit])
		s.equal("whether the plan "+plan+" has files", strings.Contains(plan, "on disk"), onDisk)
	}
}

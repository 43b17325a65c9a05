package freshet_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/scan"
)

var tinyParts = freshet.Option(func(c *engine.Config) { c.Sizes = sizes.Tiny() })

func (r *rig) page(q freshet.Query) (rows string, reader *scan.Reader) {
	r.Helper()
	reader, err := r.Scan(r.Context(), q)
	check(r.T, err)
	return drain(r.T, reader), reader
}

func TestSortSeesOnlyLiveRows(t *testing.T) {
	for _, indexes := range [][]freshet.Index{nil, {freshet.OrderedIndex("v")}} {
		r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "v", i64), Indexes: indexes})
		r.put("id v", 5, 100, 4, 7, 3, 7, 2, 90, 1, 1)
		check(t, cmp.Or(r.db.Flush(t.Context()), r.db.WaitForIndexes(t.Context())))
		r.put("id v", 5, nil, 6, 3)
		check(t, r.Delete(t.Context(), r.rows("id", 2)))
		r.inEveryLayout(func() {
			by := func(o freshet.Order, limit int) string {
				return r.scan(freshet.Query{Sort: []freshet.Order{o}, Limit: limit})
			}
			same(t, by(freshet.Desc("v"), 2), "3 7; 4 7")
			same(t, by(freshet.Desc("v"), 0), "3 7; 4 7; 6 3; 1 1; 5 <nil>")
			same(t, by(freshet.Asc("v"), 9), "1 1; 6 3; 3 7; 4 7; 5 <nil>")
			same(t, by(freshet.Order{By: "v", NullsFirst: true}, 2), "5 <nil>; 1 1")
			same(t, r.scan(freshet.Query{Where: "id BETWEEN 2 AND 5", Sort: []freshet.Order{freshet.Desc("id")}}), "5 <nil>; 4 7; 3 7")
		})
	}
}

func TestPagesGiveEachUntouchedRowOnce(t *testing.T) {
	for seed := range uint64(6) {
		random, spec := rand.New(rand.NewPCG(seed, 0)), freshet.TableSpec{Schema: columns("id", i64, "v", i64)}
		if seed%2 == 0 {
			spec.Indexes = []freshet.Index{freshet.OrderedIndex("v")}
		}
		r := newRig(t, spec, tinyParts)
		const stable, all = 40, 60 // the other keys are rewritten between pages
		values := map[int]int{}
		put := func(id int) {
			values[id] = random.IntN(12)
			r.put("id v", id, values[id])
		}
		for id := range all {
			put(id)
		}
		var want, got []int
		for id := range stable {
			want = append(want, id)
		}
		slices.SortStableFunc(want, func(a, b int) int { return values[b] - values[a] })
		q := freshet.Query{Columns: []string{"id"}, Sort: []freshet.Order{freshet.Desc("v")}, Limit: 3 + int(seed)/2}
		for more := true; more; more = q.After != "" {
			rows, reader := r.page(q)
			for row := range strings.SplitSeq(rows, "; ") {
				var id int
				if _, err := fmt.Sscan(row, &id); err == nil && id < stable {
					got = append(got, id)
				}
			}
			q.After = reader.Cursor()
			put(stable + random.IntN(all-stable))
			switch random.IntN(4) {
			case 0:
				r.reopen()
			case 1:
				check(t, cmp.Or(r.db.Compact(t.Context()), r.db.WaitForIndexes(t.Context())))
			}
		}
		same(t, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestCursorBelongsToItsQuery(t *testing.T) {
	spec := freshet.TableSpec{Schema: columns("id", i64, "v", text, "w", text), Key: []string{"id"}}
	r := newRig(t, spec)
	r.put("id v", 1, "a", 2, "b", 3, "c", 4, "d")
	base := freshet.Query{Where: "id > ?", Args: []any{0}, Sort: []freshet.Order{freshet.Asc("v")}, Limit: 2}
	_, reader := r.page(base)
	base.After = reader.Cursor()
	rows, reader := r.page(base)
	same(t, rows+"|"+reader.Cursor(), "3 c <nil>; 4 d <nil>|")
	same(t, must(r.Count(t.Context(), freshet.Query{Where: base.Where, Args: base.Args, Sort: base.Sort, After: base.After})), 2)

	try := func(table *freshet.Table, phrase string, change func(*freshet.Query)) {
		t.Helper()
		q := base
		change(&q)
		_, err := table.Scan(t.Context(), q)
		refused(t, err, freshet.ErrInvalid, phrase)
	}
	try(r.Table, "another query", func(q *freshet.Query) { q.Args = []any{1} })
	try(r.Table, "another query", func(q *freshet.Query) { q.Where = "id < ?" })
	try(r.Table, "another query", func(q *freshet.Query) { q.Sort = []freshet.Order{freshet.Desc("v")} })
	try(r.Table, "another query", func(q *freshet.Query) { q.Sort = []freshet.Order{freshet.Asc("w")} })
	try(must(r.db.EnsureTable(t.Context(), "other", spec)), "another query", func(*freshet.Query) {})
	try(r.Table, "needs the sort", func(q *freshet.Query) { q.Sort = nil })
	for i := range base.After {
		if i > 0 {
			try(r.Table, "damaged", func(q *freshet.Query) { q.After = q.After[:i] })
		}
		try(r.Table, "damaged", func(q *freshet.Query) { q.After = q.After[:i] + string(q.After[i]^1) + q.After[i+1:] })
	}
}

func TestTopSkipsBlocksAndWalksAnIndex(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "v", i64), Indexes: []freshet.Index{freshet.OrderedIndex("v")}})
	const rows = 5 * sizes.MaxBlockRows
	var values []any
	for id := range rows {
		values = append(values, id, id*7919%rows)
	}
	r.put("id v", values...)
	check(t, cmp.Or(r.db.Flush(t.Context()), r.db.WaitForIndexes(t.Context())))

	got, reader := r.page(freshet.Query{Columns: []string{"id"}, Sort: []freshet.Order{freshet.Desc("id")}, Limit: 2})
	same(t, got, fmt.Sprint(rows-1, "; ", rows-2))
	same(t, reader.Plan(), "top 2 by id DESC")
	if report := reader.Explain()[0]; report.Read > 2 || report.Matched > 20+sizes.MaxBlockRows/2 { // a second worker may start before there is a bar
		t.Errorf("the last rows took %+v", report)
	}
	got, reader = r.page(freshet.Query{Where: "v < 500", Columns: []string{"v"}, Sort: []freshet.Order{freshet.Desc("v")}, Limit: 2})
	same(t, got, "499; 498")
	if report := reader.Explain()[0]; report.Index != "walk(v)" || report.Matched > 9 {
		t.Errorf("the greatest values took %+v", report)
	}
}

func TestLargeSortSpills(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	nested := arrow.StructOf(arrow.Field{Name: "tags", Type: arrow.ListOf(text), Nullable: true}, arrow.Field{Name: "at", Type: vec2, Nullable: true})
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "s", text, "n", nested)}, freshet.WithMemoryBudget(64<<10))
	const rows = 600
	for from := 0; from < rows; from += 100 {
		var objects []string
		for id := from; id < from+100; id++ {
			n := []string{`null`, `{"tags":["a",null],"at":[1,2]}`, `{"tags":null,"at":null}`}[id%3]
			objects = append(objects, fmt.Sprintf(`{"id":%d,"s":"%0100d","n":%s}`, id, id, n))
		}
		check(t, r.Upsert(t.Context(), fromJSON(t, r.Schema(), "["+strings.Join(objects, ",")+"]")))
		check(t, r.db.Flush(t.Context()))
	}
	want := strings.Split(r.scan(freshet.Query{}), "; ")
	slices.Reverse(want)
	// The keys of so many rows do not fit either.
	for _, limit := range []int{0, rows - 1} {
		got, reader := r.page(freshet.Query{Sort: []freshet.Order{freshet.Desc("s")}, Limit: limit})
		same(t, got, strings.Join(want[:cmp.Or(limit, rows)], "; "))
		if !strings.Contains(reader.Plan(), "runs on disk") {
			t.Errorf("the plan was %q", reader.Plan())
		}
	}
	same(t, len(must(os.ReadDir(temp))), 0)

	t.Setenv("TMPDIR", filepath.Join(temp, "absent"))
	reader := must(r.Scan(t.Context(), freshet.Query{Sort: []freshet.Order{freshet.Desc("s")}}))
	defer reader.Release()
	same(t, reader.Next(), false)
	refused(t, reader.Err(), os.ErrNotExist, "TMPDIR")
}

// C code that reads an Arrow stream calls from locked threads.
func TestSortedReaderPassesBetweenThreads(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)}, tinyParts)
	r.put("id", 1, 2, 3, 4, 5, 6, 7)
	reader := must(r.Scan(t.Context(), freshet.Query{Sort: []freshet.Order{freshet.Desc("id")}}))
	defer reader.Release()
	var locked sync.WaitGroup
	locked.Go(func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		reader.Next()
	})
	locked.Wait()
	same(t, reader.Next(), true)
	same(t, show(reader.RecordBatch()), "4; 3; 2")
}

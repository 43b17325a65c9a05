package freshet_test

import (
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/fault"
)

func TestRowIDNamesOneVersion(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "v", text)})
	r.put("id v", 1, "a", 2, "b", 3, "c")
	check(t, r.db.Flush(t.Context()))
	r.put("id v", 2, "B", 4, "d")
	check(t, r.Delete(t.Context(), r.rows("id", 4)))
	r.inEveryLayout(func() {
		same(t, r.scan(freshet.Query{Columns: []string{"_rowid", "v"}}), "0 a; 2 c; 3 B")
		rows, err := r.Take(t.Context(), []uint64{3, 1, 0, 4, 3, 5, math.MaxUint64}, freshet.Columns("v", "_rowid"))
		check(t, err)
		same(t, show(rows), "B 3; a 0; B 3")
	})
	r.put("id v", 5, "e")
	same(t, r.scan(freshet.Query{Where: "_rowid > 3", Columns: []string{"_rowid"}}), "5")
}

func TestPartsShareAScan(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "v", i64)})
	r.put("id v", 1, 1, 2, 1)
	check(t, r.db.Flush(t.Context()))
	r.put("id v", 2, 2)
	parts, err := r.Parts(t.Context())
	check(t, err)
	same(t, parts, 2)
	same(t, r.scan(freshet.Query{Parts: []int{0}}), "1 1")
	same(t, r.scan(freshet.Query{Parts: []int{1}}), "2 2")
	_, err = r.Scan(t.Context(), freshet.Query{Parts: []int{2}})
	refused(t, err, freshet.ErrInvalid, "no part 2")
}

func TestScansUseIndexesAndStatistics(t *testing.T) {
	const n = 40_000 // three blocks
	s := columns("id", i64, "plain", i64, "indexed", i64)
	r := newRig(t, freshet.TableSpec{Schema: s, Indexes: []freshet.Index{freshet.OrderedIndex("indexed")}})
	check(t, r.Upsert(t.Context(), array.NewRecordBatch(s, []arrow.Array{numbers(n), numbers(n), numbers(n)}, n)))
	r.put("id plain indexed", 7, -1, -1)
	r.inEveryLayout(func() {
		check(t, r.db.WaitForIndexes(t.Context()))
		for name, index := range map[string]string{"id": "key", "indexed": "ordered(indexed)", "plain": ""} {
			reader, err := r.Scan(t.Context(), freshet.Query{Where: name + " IN (6, 8, 20000)", Columns: []string{"id"}})
			check(t, err)
			reader.Retain()
			same(t, drain(t, reader), "6; 8; 20000")
			report := reader.Explain()[0]
			reader.Release()
			if report.Index != index || index != "" && report.Pruned == 0 {
				t.Errorf("a filter on %s gave %+v, want index %q", name, report, index)
			}
		}
		same(t, r.scan(freshet.Query{Where: "indexed = 7"}), "")
	})
}

func TestBadReadsNameTheirCause(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i32, "vec", vec2, "title", text)})
	ctx := t.Context()
	second := func(_ any, err error) error { return err }
	_, _, wrongKey := r.Get(ctx, "x")
	_, _, longKey := r.Get(ctx, 1, 2)
	for phrase, err := range map[string]error{
		`no column "nope"`: second(r.Scan(ctx, freshet.Query{Columns: []string{"nope"}})),
		"negative":         second(r.Count(ctx, freshet.Query{Limit: -1})),
		"k is 0":           second(r.Search(ctx, freshet.Nearest{Vector: []float32{0, 0}})),
		"length 1":         second(r.Search(ctx, freshet.Nearest{Vector: []float32{0}, K: 1})),
		"NaN":              second(r.Search(ctx, freshet.Nearest{Vector: []float32{0, float32(math.NaN())}, K: 1})),
		"no text index":    second(r.SearchText(ctx, freshet.Match{Text: "a", K: 1})),
		`key column "id"`:  wrongKey,
		"2 values":         longKey,
	} {
		refused(t, err, freshet.ErrInvalid, phrase)
	}
}

func TestSearchMetrics(t *testing.T) {
	for metric, want := range map[freshet.Metric]string{freshet.L2: "1 1; 3 2", freshet.Cosine: "2 0; 3 1", freshet.Dot: "2 -5; 1 -1"} {
		r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "vec", vec2), Indexes: []freshet.Index{freshet.VectorIndex("vec", metric)}})
		r.put("id vec", 1, []float32{1, 1}, 2, []float32{5, 0}, 3, []float32{0, 1}, 4, nil)
		q := freshet.Nearest{Vector: []float32{1, 0}, K: 2, Columns: []string{"id"}}
		if metric == freshet.Cosine {
			q.Where = "id != 1"
		}
		r.inEveryLayout(func() {
			hits, err := r.Search(t.Context(), q)
			check(t, err)
			same(t, show(hits), want)
		})
	}
}

func TestResultsOutliveClose(t *testing.T) {
	disk := fault.NewDisk(1)
	db, err := freshet.OpenStore(t.Context(), disk.Store())
	check(t, err)
	s := columns("id", i64)
	table, err := db.EnsureTable(t.Context(), "t", freshet.TableSpec{Schema: s, Key: []string{"id"}})
	check(t, err)
	check(t, table.Upsert(t.Context(), fromJSON(t, s, `[{"id":1}]`)))
	check(t, db.Flush(t.Context()))
	reader, err := table.Scan(t.Context(), freshet.Query{})
	check(t, err)
	_, err = freshet.OpenStore(t.Context(), disk.Store())
	refused(t, err, freshet.ErrLocked)

	check(t, db.Close())
	_, err = table.Count(t.Context(), freshet.Query{})
	refused(t, err, freshet.ErrClosed)
	refused(t, db.Flush(t.Context()), freshet.ErrClosed)
	same(t, drain(t, reader), "1")
	same(t, disk.Handles(), 0)
}

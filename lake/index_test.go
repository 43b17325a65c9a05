package lake_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/store"
)

const dim = 6

type item struct {
	ID   int64     `json:"id"`
	Name string    `json:"name"`
	V    []float32 `json:"v"`
}

// items makes rows whose vectors are now and then NULL or zero.
func items(from, to int64) (rows []item) {
	for id := from; id < to; id++ {
		rng := rand.New(rand.NewPCG(uint64(id), 1))
		row := item{ID: id, Name: fmt.Sprint("row ", id)}
		for d := 0; d < dim && id%10 != 3; d++ {
			row.V = append(row.V, float32(rng.NormFloat64())*float32(min(id%25, 1)))
		}
		rows = append(rows, row)
	}
	return rows
}

func fileOf(rows []item) []byte {
	return parquetOf(string(must(json.Marshal(rows))), idField, nameField, vectorField)
}

func vectorDelta(t *testing.T, st store.Store) *deltaWriter {
	return newDelta(t, st, nil, "id", `"long"`, "name", `"string"`, "v", `{"type":"array","elementType":"float"}`)
}

func distance(m freshet.Metric, a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	switch {
	case m == freshet.L2:
		return aa + bb - 2*ab
	case m == freshet.Dot:
		return -ab
	case aa*bb == 0:
		return 1
	}
	return 1 - ab/math.Sqrt(aa*bb)
}

func readerOf(batches ...arrow.RecordBatch) array.RecordReader {
	return must(array.NewRecordReader(batches[0].Schema(), batches))
}

// checkJoin holds a join against brute force over the live rows.
func checkJoin(t *testing.T, ix *lake.Index, n lake.Nearest, live []item) {
	t.Helper()
	metric := must(ix.Stats(t.Context())).Spec.Metric
	queries := items(10_001, 10_021)
	var batches []arrow.RecordBatch
	for part := range slices.Chunk(queries, 7) {
		batches = append(batches, batchOf(string(must(json.Marshal(part))), idField, vectorField))
	}
	type hit struct {
		item
		Query    int     `json:"_query"`
		Distance float64 `json:"_distance"`
	}
	hits := map[int][]hit{}
	for _, line := range must(drain(ix.Join(t.Context(), readerOf(batches...), n))) {
		var h hit
		check(json.Unmarshal([]byte(line), &h))
		hits[h.Query] = append(hits[h.Query], h)
	}
	live = slices.DeleteFunc(slices.Clone(live), func(row item) bool { return row.V == nil })
	found, wanted := 0, 0
	for q, query := range queries {
		k := min(n.K, len(live), len(query.V)*n.K)
		if len(hits[q]) != k {
			t.Fatalf("query %d has %d hits, want %d", q, len(hits[q]), k)
		}
		if k == 0 {
			continue
		}
		exact := func(row item) float64 { return distance(metric, query.V, row.V) }
		slices.SortFunc(live, func(a, b item) int { return cmp.Compare(exact(a), exact(b)) })
		seen := map[int64]bool{}
		for i, h := range hits[q] {
			at := slices.IndexFunc(live, func(row item) bool { return row.ID == h.ID })
			if at < 0 || seen[h.ID] || h.Name != live[at].Name || !slices.Equal(h.V, live[at].V) ||
				math.Abs(h.Distance-exact(h.item)) > 1e-4 || i > 0 && h.Distance < hits[q][i-1].Distance {
				t.Fatalf("query %d: hit %d is dead, repeated, wrong or out of order: %+v", q, i, h)
			}
			if seen[h.ID] = true; exact(h.item) <= exact(live[k-1]) {
				found++
			}
		}
		wanted += k
	}
	if found < wanted*97/100 || n.Exact && found < wanted {
		t.Errorf("found %d of %d true neighbours", found, wanted)
	}
}

func build(t *testing.T, table *lake.Table, st store.Store, spec lake.IndexSpec) *lake.Index {
	t.Helper()
	ix, err := table.BuildIndex(t.Context(), st, spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(ix.Close()) })
	return ix
}

func TestIndexIsNeverStale(t *testing.T) {
	for _, metric := range []freshet.Metric{freshet.L2, freshet.Cosine, freshet.Dot} {
		t.Run(string(metric), func(t *testing.T) {
			w := vectorDelta(t, store.NewMemory())
			a, b, c := items(0, 400), items(400, 700), items(700, 750)
			fileA, fileB := w.add("a", fileOf(a), nil), w.add("b", fileOf(b), nil)
			w.setDeleted(fileB, 0, 1)
			ix := build(t, open(t, w.store), store.NewMemory(), lake.IndexSpec{Column: "v", Metric: metric, Lists: 12, SubVectors: 2})
			ten := lake.Nearest{K: 10}
			checkJoin(t, ix, ten, slices.Concat(a, b[2:]))

			var most []uint64
			for row := range uint64(395) {
				most = append(most, row)
			}
			w.setDeleted(fileA, most...)
			w.setDeleted(fileB) // restores two rows
			w.setDeleted(w.add("c", fileOf(c), nil), 0)
			checkJoin(t, ix, ten, slices.Concat(a[395:], b, c[1:]))
			checkJoin(t, ix, lake.Nearest{K: 10, Exact: true}, slices.Concat(a[395:], b, c[1:]))
			if n := must(ix.Stats(t.Context())).UnindexedFiles; n != 1 {
				t.Errorf("%d unindexed files, want 1", n)
			}

			w.commit(removal(fileB))
			checkJoin(t, ix, lake.Nearest{K: 100, Probes: 1}, slices.Concat(a[395:], c[1:]))
			w.commit(removal(fileA))
			checkJoin(t, ix, ten, c[1:])
		})
	}
}

func TestFileRewrittenAtTheSameSize(t *testing.T) {
	before := items(0, 100)
	after := slices.Clone(before)
	after[1].V, after[2].V = after[2].V, after[1].V
	if len(fileOf(before)) != len(fileOf(after)) {
		t.Fatal("the sizes differ")
	}
	dir := t.TempDir()
	for _, st := range []store.Store{store.NewLocal(dir), remote{store.NewLocal(dir)}} {
		check(st.Put(t.Context(), "a.parquet", fileOf(before)))
		check(os.Chtimes(filepath.Join(dir, "a.parquet"), time.Time{}, time.Unix(1e9, 0)))
		ix := build(t, open(t, st), remote{store.NewMemory()}, lake.IndexSpec{Column: "v"})
		check(st.Put(t.Context(), "a.parquet", fileOf(after)))
		got := linesOf(must(ix.Search(t.Context(), before[1].V, lake.Nearest{K: 1, Columns: []string{"id"}})))
		if n := must(ix.Stats(t.Context())).UnindexedFiles; n != 1 || !slices.Equal(got, []string{`{"_distance":0,"id":2}`}) {
			t.Errorf("got %v, with %d unindexed files", got, n)
		}
	}
}

// counting counts the bytes read from data files.
type counting struct {
	store.Store
	bytes atomic.Int64
}

func (c *counting) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	if strings.HasSuffix(name, ".parquet") {
		c.bytes.Add(int64(len(p)))
	}
	return c.Store.ReadAt(ctx, name, p, off)
}

func TestBuildingAgainIsFree(t *testing.T) {
	data, indexes := &counting{Store: store.NewMemory()}, store.NewMemory()
	w := vectorDelta(t, data)
	file := w.add("a.parquet", fileOf(items(0, 100)), nil)
	table, spec := open(t, data), lake.IndexSpec{Column: "v"}
	step := func(name string, spec lake.IndexSpec, reused bool, objects int) {
		t.Helper()
		data.bytes.Store(0)
		stats := must(build(t, table, indexes, spec).Stats(t.Context()))
		listed := must(indexes.List(t.Context(), ""))
		if stats.Reused != reused || reused != (data.bytes.Load() == 0) || len(listed) != objects || stats.UnindexedFiles > 0 {
			t.Errorf("%s: %+v, %d bytes read, objects %v", name, stats, data.bytes.Load(), listed)
		}
		opened := must(table.OpenIndex(t.Context(), indexes))
		defer opened.Close()
		if got := must(opened.Stats(t.Context())).Spec; got != stats.Spec {
			t.Errorf("%s: opened %+v, want %+v", name, got, stats.Spec)
		}
	}
	_, err := table.OpenIndex(t.Context(), indexes)
	wantError(t, err, errs.ErrNotFound, "build the index first")
	step("first", spec, false, 2)
	w.setDeleted(file, 5)
	step("after a delete", spec, true, 2)
	step("another metric", lake.IndexSpec{Column: "v", Metric: freshet.Dot}, false, 3)
	step("back again", spec, true, 3)
	w.add("b.parquet", fileOf(items(100, 110)), nil)
	step("a new file", spec, false, 3)

	for _, o := range must(indexes.List(t.Context(), "")) {
		if o.Name != "index.json" {
			check(indexes.Put(t.Context(), o.Name, must(indexes.Get(t.Context(), o.Name))[:o.Size-1]))
		}
	}
	_, err = table.OpenIndex(t.Context(), indexes)
	wantError(t, err, errs.ErrCorrupt, "checksum")
	step("after damage", spec, false, 3)
	if o := must(lake.IndexOrigin(t.Context(), indexes)); o != (lake.Origin{Location: "s3://bucket/table"}) {
		t.Errorf("origin %+v", o)
	}
}

func TestOddVectors(t *testing.T) {
	doubles := arrow.Field{Name: "v", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64), Nullable: true}
	st := store.NewMemory()
	check(st.Put(t.Context(), "a.parquet", parquetOf(`[{"v":null},{"v":[]},{"v":[1,null]},{"v":["NaN",1]},{"v":[1,2]},{"v":[1e30,0]}]`, doubles)))
	check(st.Put(t.Context(), "b.parquet", parquetOf(`[{"id":1}]`, idField)))
	table := open(t, st)
	ix := build(t, table, store.NewMemory(), lake.IndexSpec{Column: "v"})
	for _, exact := range []bool{false, true} {
		hits := must(ix.Search(t.Context(), []float32{1, 1}, lake.Nearest{Columns: []string{"_row"}, Exact: exact}))
		if got := fmt.Sprint(hits.Columns()); got != "[[4 5] [1 +Inf]]" {
			t.Errorf("exact %v: got %s", exact, got)
		}
	}

	for text, spec := range map[string]lake.IndexSpec{
		"lists of floats": {Column: "id"}, "no column": {}, "not a metric": {Column: "v", Metric: "manhattan"},
		"-1 lists": {Column: "v", Lists: -1}, "into 3 sub-vectors": {Column: "v", SubVectors: 3},
	} {
		_, err := table.BuildIndex(t.Context(), store.NewMemory(), spec)
		wantError(t, err, errs.ErrInvalid, text)
	}
	_, err := ix.Search(t.Context(), []float32{1}, lake.Nearest{})
	wantError(t, err, errs.ErrInvalid, "the query has 1 elements")
	_, err = ix.Search(t.Context(), []float32{1, 1}, lake.Nearest{K: -1})
	wantError(t, err, errs.ErrInvalid, "k is -1")
	_, err = drain(ix.Join(t.Context(), readerOf(batchOf(`[{"v":null},{"v":[1,"Inf"]}]`, doubles)), lake.Nearest{}))
	wantError(t, err, errs.ErrInvalid, "query 1 has an element that is NULL or not finite")
	_, err = ix.Join(t.Context(), readerOf(batchOf(`[]`, idField)), lake.Nearest{})
	wantError(t, err, errs.ErrInvalid, `list of numbers named "v"`)

	check(st.Put(t.Context(), "c.parquet", parquetOf(`[{"v":[1,2]},{"v":[1,2,3]}]`, doubles)))
	indexes := store.NewMemory()
	_, err = table.BuildIndex(t.Context(), indexes, lake.IndexSpec{Column: "v"})
	wantError(t, err, errs.ErrInvalid, `"c.parquet", column "v": row 1 has 3 elements where others have 2`)
	if left := must(indexes.List(t.Context(), "")); len(left) > 0 {
		t.Errorf("a failed build left %v", left)
	}
}

func TestVectorsOfEveryNumber(t *testing.T) {
	n := arrow.PrimitiveTypes
	for _, element := range []arrow.DataType{
		n.Int8, n.Int16, n.Int32, n.Int64, n.Uint8, n.Uint16, n.Uint32, n.Uint64, arrow.FixedWidthTypes.Float16, n.Float32, n.Float64,
	} {
		st, field := store.NewMemory(), arrow.Field{Name: "v", Type: arrow.ListOf(element)}
		check(st.Put(t.Context(), "a.parquet", parquetOf(`[{"v":[9,2]},{"v":[1,3]}]`, field)))
		ix := build(t, open(t, st), store.NewMemory(), lake.IndexSpec{Column: "v"})
		got := must(drain(ix.Join(t.Context(), readerOf(batchOf(`[{"v":[1,2]}]`, field)), lake.Nearest{Columns: []string{"_row"}})))
		if want := []string{`{"_distance":1,"_query":0,"_row":1}`, `{"_distance":64,"_query":0,"_row":0}`}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", element, got, want)
		}
	}
}

func TestJoinNumbersQueriesAcrossGroups(t *testing.T) {
	st, rows := store.NewMemory(), items(1, 3)
	check(st.Put(t.Context(), "a.parquet", fileOf(rows)))
	ix := build(t, open(t, st), store.NewMemory(), lake.IndexSpec{Column: "v"})
	fixed := arrow.Field{Name: "q", Type: arrow.FixedSizeListOf(dim, arrow.PrimitiveTypes.Float32)}
	queries := batchOf(fmt.Sprintf(`[{"q":%s},{"q":%s}]`, must(json.Marshal(rows[0].V)), must(json.Marshal(rows[1].V))), fixed)
	// So large a k makes a group of each query.
	got := must(drain(ix.Join(t.Context(), readerOf(queries.NewSlice(1, 2), queries), lake.Nearest{K: 100_000, Columns: []string{"id"}})))
	for q, id := range []int{2, 1, 2} {
		if want := fmt.Sprintf(`{"_distance":0,"_query":%d,"id":%d}`, q, id); len(got) != 6 || got[2*q] != want {
			t.Errorf("got %v, want %s in it", got, want)
		}
	}
}

func TestSearchesBesideCommitsAndClose(t *testing.T) {
	w, rows := vectorDelta(t, store.NewLocal(t.TempDir())), items(1, 200)
	file := w.add("a", fileOf(rows), nil)
	table := open(t, w.store)
	ix := build(t, table, store.NewLocal(t.TempDir()), lake.IndexSpec{Column: "v"})
	var deleted atomic.Int64 // rows below this are
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			for {
				floor := deleted.Load()
				hits, err := ix.Search(t.Context(), rows[0].V, lake.Nearest{K: 200, Columns: []string{"_row", "name"}})
				if err != nil {
					wantError(t, err, errs.ErrClosed, "closed")
					return
				}
				if first := slices.Min(hits.Column(0).(*array.Int64).Int64Values()); first < floor {
					t.Errorf("row %d came back after its delete", first)
				}
			}
		})
	}
	var dead []uint64
	for row := range uint64(8) {
		dead = append(dead, row)
		w.setDeleted(file, dead...)
		deleted.Add(1)
	}
	check(ix.Close())
	check(table.Close())
	wg.Wait()
}

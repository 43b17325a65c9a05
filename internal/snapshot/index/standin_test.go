package index

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/vecsearch"
)

const rows, vectorColumn = 20, 1

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// points returns a table, a source of it, and two recipes for its vectors that differ in an option.
func points(t *testing.T) (def *schema.Table, src scan.Source, older, newer Recipe) {
	columns := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "v", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)},
	}, nil)
	mem := must(memtable.New(columns, "id"))
	for i := range rows {
		cols := []arrow.Array{must(govalue.Array(columns.Field(0), i)), must(govalue.Array(columns.Field(1), []float32{float32(i), 0}))}
		if err := mem.Upsert(array.NewRecordBatch(columns, cols, 1)); err != nil {
			t.Fatal(err)
		}
	}
	def = must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}}))
	older.Spec = schema.Index{ID: 8, Kind: schema.Vector, Field: def.Fields[vectorColumn].ID, Metric: "l2"}
	newer = older
	newer.Spec.ID, newer.Spec.M = 9, 8
	return def, mem.View(), older, newer
}

func extend(t *testing.T, x *Index, src scan.Source, upTo int) {
	t.Helper()
	if err := x.Extend(t.Context(), src, vectorColumn, upTo, 1); err != nil {
		t.Fatal(err)
	}
}

func TestFormerIndexServesUntilItIsOvertaken(t *testing.T) {
	def, src, older, newer := points(t)
	former, x := New(def, older), New(def, newer)
	extend(t, former, src, 10)
	if !x.CanSucceed(former) {
		t.Fatal("an option keeps an index from succeeding another")
	}
	x.Succeed(former)
	for _, c := range []struct {
		upTo    int
		serving *Index
		kept    bool
	}{{0, former, true}, {9, former, true}, {11, x, true}, {rows, x, false}} {
		extend(t, x, src, c.upTo)
		if x.Serving(rows) != c.serving || x.InMemory() != c.serving || x.Overshadowed() != c.kept {
			t.Errorf("at %d rows the former serves: %t, and is kept: %t", c.upTo, x.Serving(rows) == former, x.Overshadowed())
		}
	}
}

func TestIndexOfAnotherMetricIsNoStandIn(t *testing.T) {
	def, _, older, newer := points(t)
	newer.Spec.Metric = "cosine"
	if New(def, newer).CanSucceed(New(def, older)) {
		t.Error("cosine succeeds l2")
	}
}

// Only a layout that holds its file may use a stored index, so it is never passed on.
func TestStoredStandInServesButIsNotPassedOn(t *testing.T) {
	def, src, older, newer := points(t)
	pool := &blob.Pool{Store: store.NewMemory(), Budget: budget.New(1 << 20)}
	object := pool.Acquire(must(New(def, older).Store(t.Context(), src, vectorColumn, 1, pool, func() string { return "index" })).File)
	defer object.Release()
	stored, x := Open(def, older, object), New(def, newer)
	x.Succeed(stored)
	extend(t, x, src, rows-1)
	if x.Serving(rows) != stored || x.InMemory() != nil || must(Reader[*vecsearch.Index](t.Context(), stored)).Covered() != rows {
		t.Errorf("the stored index serves: %t; one is passed on: %t", x.Serving(rows) == stored, x.InMemory() != nil)
	}
}

package freshet_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/store"
)

func check(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// refused checks that err is of a kind and has each of some phrases.
func refused(t testing.TB, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}

func same[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

// columns makes a schema of nullable columns from names and types in turn.
func columns(list ...any) *arrow.Schema {
	var fields []arrow.Field
	for pair := range slices.Chunk(list, 2) {
		fields = append(fields, arrow.Field{Name: pair[0].(string), Type: pair[1].(arrow.DataType), Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

var (
	i32  = arrow.PrimitiveTypes.Int32
	i64  = arrow.PrimitiveTypes.Int64
	text = arrow.BinaryTypes.String
	vec2 = arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)
)

func fromJSON(t testing.TB, s *arrow.Schema, rows string) arrow.RecordBatch {
	t.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, s, strings.NewReader(rows))
	check(t, err)
	return batch
}

// show prints the rows of a batch as "1 a; 2 <nil>".
func show(batch arrow.RecordBatch) string {
	var rows []string
	for row := range int(batch.NumRows()) {
		var cells []string
		for _, col := range batch.Columns() {
			cells = append(cells, fmt.Sprint(govalue.Get(col, row)))
		}
		rows = append(rows, strings.Join(cells, " "))
	}
	return strings.Join(rows, "; ")
}

func drain(t testing.TB, r array.RecordReader) string {
	t.Helper()
	defer r.Release()
	var parts []string
	for r.Next() {
		parts = append(parts, show(r.RecordBatch()))
	}
	check(t, r.Err())
	return strings.Join(parts, "; ")
}

// A rig is a database with one table, no background work, and a clock of its own.
type rig struct {
	*testing.T
	*freshet.Table
	db    *freshet.DB
	store store.Store
	opts  []freshet.Option
	hours atomic.Int64
}

func newRig(t *testing.T, spec freshet.TableSpec, opts ...freshet.Option) *rig {
	t.Helper()
	r := &rig{T: t, store: fault.NewDisk(1).Store()}
	start := time.Now()
	r.opts = append(opts, func(c *engine.Config) {
		c.Manual = true
		c.Now = func() time.Time { return start.Add(time.Duration(r.hours.Load()) * time.Hour) }
	})
	if spec.Key == nil {
		spec.Key = []string{"id"}
	}
	var err error
	r.db, err = freshet.OpenStore(t.Context(), r.store, r.opts...)
	check(t, err)
	t.Cleanup(func() { check(t, r.db.Close()) })
	r.Table, err = r.db.EnsureTable(t.Context(), "t", spec)
	check(t, err)
	return r
}

func (r *rig) reopen() {
	r.Helper()
	check(r.T, r.db.Close())
	var err error
	r.db, err = freshet.OpenStore(r.Context(), r.store, r.opts...)
	check(r.T, err)
	r.Table, err = r.db.Table("t")
	check(r.T, err)
}

// rows makes a batch of the named columns from values, row after row.
func (r *rig) rows(names string, values ...any) arrow.RecordBatch {
	r.Helper()
	var fields []arrow.Field
	var arrays []arrow.Array
	list := strings.Fields(names)
	for i, name := range list {
		found, _ := r.Schema().FieldsByName(name)
		found[0].Nullable = true
		var column []any
		for at := i; at < len(values); at += len(list) {
			column = append(column, values[at])
		}
		a, err := govalue.Array(found[0], column...)
		check(r.T, err)
		fields, arrays = append(fields, found[0]), append(arrays, a)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(arrays[0].Len()))
}

func (r *rig) put(names string, values ...any) {
	r.Helper()
	check(r.T, r.Upsert(r.Context(), r.rows(names, values...)))
}

func (r *rig) write(fill func(*freshet.Batch)) freshet.Result {
	r.Helper()
	var b freshet.Batch
	fill(&b)
	result, err := r.db.Write(r.Context(), &b)
	check(r.T, err)
	return result
}

func (r *rig) scan(q freshet.Query) string {
	r.Helper()
	reader, err := r.Scan(r.Context(), q)
	check(r.T, err)
	return drain(r.T, reader)
}

// inEveryLayout calls verify now, and after a reopen, a flush, a compaction with
// collection, and another reopen.
func (r *rig) inEveryLayout(verify func()) {
	r.Helper()
	verify()
	r.reopen()
	verify()
	check(r.T, r.db.Flush(r.Context()))
	verify()
	check(r.T, r.db.Compact(r.Context()))
	check(r.T, r.db.GC(r.Context(), freshet.Retain(0)))
	verify()
	r.reopen()
	verify()
}

func (r *rig) holds(want string) {
	r.Helper()
	r.inEveryLayout(func() { r.Helper(); same(r.T, r.scan(freshet.Query{}), want) })
}

func storageType(t testing.TB, dt arrow.DataType) arrow.DataType {
	stored, err := schema.StorageType(dt)
	check(t, err)
	return stored
}

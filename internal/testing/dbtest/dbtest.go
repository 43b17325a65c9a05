// Package dbtest has what the tests of the engine and the catalog share. Through the public
// API, they stall, fail and crash the processes that share a store, at each of their requests
// in turn, and count the requests of the main operations. Only tests may import it.
package dbtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

var ctx = context.Background()

// Spec describes the tables that Put makes: an id and a value v.
var Spec = freshet.TableSpec{Schema: schemaOf("id", "v"), Key: []string{"id"}}

// Options for Open. Background turns on the work that it leaves off, and InFormat1 makes
// a new database as the first release did.
var (
	Background  = freshet.Option(func(c *engine.Config) { c.Manual = false })
	InFormat1   = freshet.Option(func(c *engine.Config) { c.Format = manifest.Format1 })
	ReadOnly    = freshet.WithReadOnly()
	Maintenance = freshet.WithMaintenance()
	Takeover    = freshet.WithTakeover()
	NoRetention = freshet.WithRetention(0)
)

// Rows is the content of a table: v by id.
type Rows map[int64]int64

// Must returns a value, and panics on an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err is of a kind.
func WantError(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
}

// Field returns an int64 column, which is nullable unless it is id.
func Field(name string) arrow.Field {
	return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: name != "id"}
}

func schemaOf(names ...string) *arrow.Schema {
	var fields []arrow.Field
	for _, name := range names {
		fields = append(fields, Field(name))
	}
	return arrow.NewSchema(fields, nil)
}

// BatchAs returns rows with their values in the named column.
func BatchAs(column string, r Rows) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schemaOf("id", column))
	for _, id := range slices.Sorted(maps.Keys(r)) {
		b.Field(0).(*array.Int64Builder).Append(id)
		b.Field(1).(*array.Int64Builder).Append(r[id])
	}
	return b.NewRecordBatch()
}

// Batch returns rows for a table of Spec.
func Batch(r Rows) arrow.RecordBatch { return BatchAs("v", r) }

// Span returns the ids from first on, every step, all with one value.
func Span(first, n, step, v int64) Rows {
	r := make(Rows, n)
	for i := range n {
		r[first+i*step] = v
	}
	return r
}

// TryOpen opens a handle that does no background work, and closes it with the test.
func TryOpen(t testing.TB, st store.Store, opts ...freshet.Option) (*freshet.DB, error) {
	manual := freshet.Option(func(c *engine.Config) { c.Manual = true })
	db, err := freshet.OpenStore(ctx, st, append([]freshet.Option{manual}, opts...)...)
	if err == nil {
		t.Cleanup(func() { _ = db.Close() }) // many are fenced or have crashed
	}
	return db, err
}

// Open is TryOpen, which must succeed.
func Open(t testing.TB, st store.Store, opts ...freshet.Option) *freshet.DB {
	t.Helper()
	db, err := TryOpen(t, st, opts...)
	Check(t, err)
	return db
}

// Fork creates a branch and opens its writer.
func Fork(t testing.TB, st store.Store, parent *freshet.DB, name string) *freshet.DB {
	t.Helper()
	Check(t, parent.CreateBranch(ctx, name))
	return Open(t, st, freshet.WithBranch(name))
}

// TryPut writes to a table, which it creates if need be.
func TryPut(db *freshet.DB, name string, r Rows) error {
	table, err := db.Table(name)
	if err != nil {
		if table, err = db.EnsureTable(ctx, name, Spec); err != nil {
			return err
		}
	}
	return table.Upsert(ctx, Batch(r))
}

// Put is TryPut, which must succeed.
func Put(t testing.TB, db *freshet.DB, name string, r Rows) {
	t.Helper()
	Check(t, TryPut(db, name, r))
}

// A Reader is a database or a snapshot.
type Reader interface {
	Table(name string) (*freshet.Table, error)
}

// readAs returns one column of a table by id, with -1 for NULL.
func readAs(from Reader, name, column string) (Rows, error) {
	table, err := from.Table(name)
	if err != nil {
		return nil, err
	}
	scan, err := table.Scan(ctx, freshet.Query{Columns: []string{"id", column}})
	if err != nil {
		return nil, err
	}
	defer scan.Release()
	r := Rows{}
	for scan.Next() {
		ids, values := scan.RecordBatch().Column(0).(*array.Int64), scan.RecordBatch().Column(1).(*array.Int64)
		for i, id := range ids.Int64Values() {
			if _, twice := r[id]; twice {
				return nil, fmt.Errorf("table %q has id %d twice", name, id)
			}
			if r[id] = values.Value(i); values.IsNull(i) {
				r[id] = -1
			}
		}
	}
	return r, scan.Err()
}

// Read returns the rows of a table.
func Read(from Reader, name string) (Rows, error) { return readAs(from, name, "v") }

// WantColumn checks one column of a table.
func WantColumn(t testing.TB, from Reader, name, column string, want Rows) {
	t.Helper()
	got, err := readAs(from, name, column)
	Check(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("table %q has %d rows, %.200s; want %d, %.200s", name, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

// WantRows checks the rows of a table.
func WantRows(t testing.TB, from Reader, name string, want Rows) {
	t.Helper()
	WantColumn(t, from, name, "v", want)
}

// WantOffsets checks all the offsets.
func WantOffsets(t testing.TB, db *freshet.DB, want map[string]int64) {
	t.Helper()
	if got := Must(db.Offsets(ctx)); !maps.Equal(got, want) {
		t.Fatalf("the offsets are %v, want %v", got, want)
	}
}

// Snapshot takes a snapshot, and closes it with the test.
func Snapshot(t testing.TB, db *freshet.DB, opts ...freshet.AtOption) *freshet.Snapshot {
	t.Helper()
	snap, err := db.Snapshot(ctx, opts...)
	Check(t, err)
	t.Cleanup(func() { _ = snap.Close() })
	return snap
}

// Upkeep flushes, compacts, and collects all that it may.
func Upkeep(t testing.TB, db *freshet.DB) {
	t.Helper()
	Check(t, db.Compact(ctx))
	Check(t, db.GC(ctx, freshet.Retain(0)))
}

// Modes are those in which a handle may tag, fork and collect.
var Modes = map[string]freshet.Option{"writer": nil, "maintenance": Maintenance}

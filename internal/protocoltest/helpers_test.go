package protocoltest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

const latency = 17 * time.Millisecond

var (
	ctx = context.Background()

	spec = freshet.TableSpec{Schema: schemaOf("id", "v"), Key: []string{"id"}}

	// Handles do no background work, unless they are opened with background.
	background = freshet.Option(func(c *engine.Config) { c.Manual = false })

	readOnly    = freshet.WithReadOnly()
	maintenance = freshet.WithMaintenance()
	takeover    = freshet.WithTakeover()
	noRetention = freshet.WithRetention(0)
)

// rows is the content of a table: v by id.
type rows map[int64]int64

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
}

func field(name string) arrow.Field {
	return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: name != "id"}
}

func schemaOf(names ...string) *arrow.Schema {
	var fields []arrow.Field
	for _, name := range names {
		fields = append(fields, field(name))
	}
	return arrow.NewSchema(fields, nil)
}

// batchAs returns rows with their values in the named column.
func batchAs(column string, r rows) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schemaOf("id", column))
	for _, id := range slices.Sorted(maps.Keys(r)) {
		b.Field(0).(*array.Int64Builder).Append(id)
		b.Field(1).(*array.Int64Builder).Append(r[id])
	}
	return b.NewRecordBatch()
}

func batch(r rows) arrow.RecordBatch { return batchAs("v", r) }

// span returns the ids from first on, every step, all with one value.
func span(first, n, step, v int64) rows {
	r := make(rows, n)
	for i := range n {
		r[first+i*step] = v
	}
	return r
}

// process returns one process's view of a shared object store.
func process(shared store.Store) *fault.Store { return fault.NewStore(shared, 1) }

func newObjectStore() *fault.Store { return process(store.NewMemory()) }

func tryOpen(t testing.TB, st store.Store, opts ...freshet.Option) (*freshet.DB, error) {
	manual := freshet.Option(func(c *engine.Config) { c.Manual = true })
	db, err := freshet.OpenStore(ctx, st, append([]freshet.Option{manual}, opts...)...)
	if err == nil {
		t.Cleanup(func() { _ = db.Close() }) // many are fenced or have crashed
	}
	return db, err
}

func open(t testing.TB, st store.Store, opts ...freshet.Option) *freshet.DB {
	t.Helper()
	db, err := tryOpen(t, st, opts...)
	check(t, err)
	return db
}

// fork creates a branch and opens its writer.
func fork(t testing.TB, st store.Store, parent *freshet.DB, name string) *freshet.DB {
	t.Helper()
	check(t, parent.CreateBranch(ctx, name))
	return open(t, st, freshet.WithBranch(name))
}

func tryPut(db *freshet.DB, name string, r rows) error {
	table, err := db.Table(name)
	if err != nil {
		if table, err = db.EnsureTable(ctx, name, spec); err != nil {
			return err
		}
	}
	return table.Upsert(ctx, batch(r))
}

// put writes to a table, which it creates if need be.
func put(t testing.TB, db *freshet.DB, name string, r rows) {
	t.Helper()
	check(t, tryPut(db, name, r))
}

func remove(t testing.TB, db *freshet.DB, name string, ids ...int64) {
	t.Helper()
	r := rows{}
	for _, id := range ids {
		r[id] = 0
	}
	check(t, must(db.Table(name)).Delete(ctx, batch(r)))
}

// A reader is a database or a snapshot.
type reader interface {
	Table(name string) (*freshet.Table, error)
}

// readAs returns one column of a table by id, with -1 for NULL.
func readAs(from reader, name, column string) (rows, error) {
	table, err := from.Table(name)
	if err != nil {
		return nil, err
	}
	scan, err := table.Scan(ctx, freshet.Query{Columns: []string{"id", column}})
	if err != nil {
		return nil, err
	}
	defer scan.Release()
	r := rows{}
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

func read(from reader, name string) (rows, error) { return readAs(from, name, "v") }

func wantColumn(t testing.TB, from reader, name, column string, want rows) {
	t.Helper()
	got, err := readAs(from, name, column)
	check(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("table %q has %d rows, %.200s; want %d, %.200s", name, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func wantRows(t testing.TB, from reader, name string, want rows) {
	t.Helper()
	wantColumn(t, from, name, "v", want)
}

func wantOffsets(t testing.TB, db *freshet.DB, want map[string]int64) {
	t.Helper()
	if got := must(db.Offsets(ctx)); !maps.Equal(got, want) {
		t.Fatalf("the offsets are %v, want %v", got, want)
	}
}

func advance(t testing.TB, db *freshet.DB, source string, from, to int64) {
	t.Helper()
	var b freshet.Batch
	b.Advance(source, from, to)
	_, err := db.Write(ctx, &b)
	check(t, err)
}

func snapshot(t testing.TB, db *freshet.DB, opts ...freshet.AtOption) *freshet.Snapshot {
	t.Helper()
	snap, err := db.Snapshot(ctx, opts...)
	check(t, err)
	t.Cleanup(func() { _ = snap.Close() })
	return snap
}

// upkeep flushes, compacts, and collects all that it may.
func upkeep(t testing.TB, db *freshet.DB) {
	t.Helper()
	check(t, db.Compact(ctx))
	check(t, db.GC(ctx, freshet.Retain(0)))
}

// usage returns the number and the bytes of the objects whose names contain part.
func usage(st store.Store, part string) (n int, bytes int64) {
	for _, o := range must(st.List(ctx, "")) {
		if strings.Contains(o.Name, part) {
			n, bytes = n+1, bytes+o.Size
		}
	}
	return n, bytes
}

func mainChain(st store.Store) *catalog.Chain {
	return &catalog.Chain{Store: st, Dir: manifest.Main, Now: time.Now}
}

// bubble runs a subtest on a fake clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// onEachStore runs a test on a disk and on an object store.
func onEachStore(t *testing.T, test func(*testing.T, store.Store)) {
	bubble(t, "disk", func(t *testing.T) { test(t, fault.NewDisk(1).Store()) })
	bubble(t, "objects", func(t *testing.T) { test(t, newObjectStore()) })
}

// atEachRequest runs a test with a fault before, and then after, the first
// request, the second, and so on, until the test reports that it never struck.
// A subtest that -run or -failfast leaves out reports nothing, so there is a bound.
func atEachRequest(t *testing.T, effect fault.Effect, test func(*testing.T, fault.Fault) (struck bool)) {
	const maxRequests = 1000
	for n, struck := 1, true; struck && !t.Failed() && n <= maxRequests; n++ {
		for _, after := range []bool{false, true} {
			bubble(t, fmt.Sprintf("request=%d,applied=%t", n, after), func(t *testing.T) {
				struck = test(t, fault.Fault{Effect: effect, Nth: n, After: after})
				if !struck && n == 1 {
					t.Fatal("there was no request")
				} else if struck && n == maxRequests {
					t.Fatal("there is no end to the requests")
				}
			})
		}
	}
}

// stall runs work until a fault holds it, and then meanwhile, and then the rest of
// work. If the fault never strikes, meanwhile comes after work.
func stall(st interface {
	Inject(fault.Fault) *fault.Injection
}, f fault.Fault, work func() error, meanwhile func()) (struck bool, err error) {
	hold, done := st.Inject(f), make(chan struct{})
	defer hold.Release()
	go func() {
		defer close(done)
		err = work()
	}()
	select {
	case <-hold.Reached():
	case <-done:
		hold.Release()
	}
	synctest.Wait()
	meanwhile()
	hold.Release()
	<-done
	return hold.Fired(), err
}

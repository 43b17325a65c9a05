package engine_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// openWriter is Open, and also returns what the root package hides.
func openWriter(t *testing.T, st store.Store, opts ...freshet.Option) (*freshet.DB, *engine.Writer) {
	t.Helper()
	var e *engine.Engine
	db := Open(t, st, append(opts, func(c *engine.Config) { c.Opened = func(opened *engine.Engine) { e = opened } })...)
	return db, Must(e.Writer())
}

func TestCompactionLeavesWhatItCannotShrink(t *testing.T) {
	type row struct{ ID string }
	st, now := fault.NewDisk(1).Store(), time.Now()
	clock := func(c *engine.Config) { c.Now = func() time.Time { return now } }
	db, w := openWriter(t, st, clock)
	wantCompactions := func(want int64) {
		t.Helper()
		if got := db.Stats().Compactions; got != want {
			t.Fatalf("%d compactions, want %d", got, want)
		}
	}
	table := Must(db.EnsureTable(ctx, "t", freshet.TableSpec{Schema: Must(freshet.SchemaOf[row]()), Key: []string{"id"}}))
	long := Must(freshet.FromStructs(table, []row{{strings.Repeat("k", 500)}}))
	Check(t, errors.Join(table.Delete(ctx, long), db.Compact(ctx)))
	wantCompactions(0)
	Check(t, errors.Join(freshet.UpsertStructs(ctx, table, []row{{"live"}}), table.Delete(ctx, long), db.Compact(ctx)))

	now = now.Add(2 * time.Hour) // the delete has expired, and is most of its generation
	Check(t, w.Compactor.CompactDue(ctx))
	wantCompactions(2)

	stay := func() {}
	reopen := func() {
		Check(t, db.Close())
		db = Open(t, st, clock)
	}
	for _, change := range []func(){stay, reopen, func() { Check(t, db.Flush(ctx)) }, func() { Upkeep(t, db) }, reopen} {
		change()
		var got []row
		for r, err := range freshet.ScanStructs[row](ctx, Must(db.Table("t")), freshet.Query{}) {
			Check(t, err)
			got = append(got, r)
		}
		if !slices.Equal(got, []row{{"live"}}) {
			t.Fatalf("the table has %v", got)
		}
	}
	Check(t, db.Close())
}

func TestWorkOnGenerationsHoldsNoMemtable(t *testing.T) {
	for name, c := range map[string]struct {
		upload string
		work   func(*freshet.DB, context.Context) error
	}{
		"compaction": {manifest.ExtGeneration, (*freshet.DB).Compact},
		"index":      {manifest.ExtIndex, (*freshet.DB).WaitForIndexes},
	} {
		t.Run(name, func(t *testing.T) {
			st, indexed := NewObjectStore(), Spec
			db, w := openWriter(t, st)
			indexed.Indexes = []freshet.Index{freshet.OrderedIndex("id")}
			Must(db.EnsureTable(ctx, "t", indexed))
			flush := func() {
				Put(t, db, "t", Span(0, 100, 1, 0))
				Check(t, db.Flush(ctx))
			}
			flush()
			flush()
			state := Must(w.Acquire())
			memtable := weak.Make(state.Tables[0].Mems[0])
			state.Release()

			held, done := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Upload, Name: c.upload}), make(chan error)
			go func() { done <- c.work(db, ctx) }()
			<-held.Reached()
			flush()
			runtime.GC()
			if memtable.Value() != nil {
				t.Error("a flushed memtable is still in memory")
			}
			held.Release()
			Check(t, <-done)
		})
	}
}

func TestGraphMovesToItsGenerationAndIsNotRebuilt(t *testing.T) {
	type row struct {
		ID  int64
		Vec []float32
	}
	st := fault.NewDisk(1).Store()
	db, _ := openWriter(t, st)
	Must(db.EnsureTable(ctx, "t", freshet.TableSpec{
		Schema:  arrow.NewSchema([]arrow.Field{Field("id"), {Name: "vec", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)}}, nil),
		Key:     []string{"id"},
		Indexes: []freshet.Index{freshet.VectorIndex("vec", freshet.L2)},
	}))
	wantCovered := func(want string) {
		t.Helper()
		table := db.Stats().Tables[0]
		if got := fmt.Sprint(table.Indexes[0].Covered, "/", table.Rows); got != want {
			t.Fatalf("the index covers %s rows, want %s", got, want)
		}
	}
	put := func(from, to int64) error {
		var rows []row
		for id := from; id < to; id++ {
			rows = append(rows, row{id, []float32{float32(id), 0}})
		}
		return freshet.UpsertStructs(ctx, Must(db.Table("t")), rows)
	}
	Check(t, errors.Join(put(0, 100), db.WaitForIndexes(ctx), put(50, 150), db.Flush(ctx)))
	wantCovered("100/200")
	Check(t, errors.Join(db.WaitForIndexes(ctx), db.Close()))
	db, w := openWriter(t, st)
	wantCovered("200/200")

	// A compaction brings its own graph, so there is no moment without one.
	Check(t, errors.Join(put(0, 140), db.Flush(ctx), db.WaitForIndexes(ctx), w.Compactor.CompactDue(ctx)))
	wantCovered("150/150")
	Check(t, db.Close())
}

package engine_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// tiny makes a handful of rows a large change, and calls passed after each pass of its draft.
func tiny(passed func(passes int)) freshet.Option {
	return func(c *engine.Config) {
		c.Sizes = sizes.Tiny()
		c.Large = func(passes int) {
			if passes > 0 && passed != nil {
				passed(passes)
			}
		}
	}
}

type (
	event      struct{ ID, Version, A, B int64 }
	eventPatch struct{ ID, Version, A int64 }
	eventKey   struct{ ID, Version int64 }
)

var eventTables = []string{"ordered", "plain"}

func openEvents(t *testing.T, st store.Store, opts ...freshet.Option) *freshet.DB {
	db := Open(t, st, opts...)
	for _, name := range eventTables {
		spec := freshet.TableSpec{Schema: Must(freshet.SchemaOf[event]()), Key: []string{"id"}}
		if name == "ordered" {
			spec.OrderBy = "version"
		}
		Must(db.EnsureTable(ctx, name, spec))
	}
	return db
}

// An operation adds itself to a batch of any database.
type operation func(*freshet.DB, *freshet.Batch)

// randomOperation returns one of up to some rows. Only if it is not keyed may it have a filter.
func randomOperation(rng *rand.Rand, rows int, keyed bool) operation {
	name, kind, bound := eventTables[rng.IntN(2)], rng.IntN(12), rng.Int64N(4)
	var events []event
	var patches []eventPatch
	var keys []eventKey
	for range 1 + rng.IntN(rows) {
		e := event{rng.Int64N(24), rng.Int64N(6), rng.Int64N(4), rng.Int64N(1000)}
		events, patches, keys = append(events, e), append(patches, eventPatch{e.ID, e.Version, e.A}), append(keys, eventKey{e.ID, e.Version})
	}
	return func(db *freshet.DB, b *freshet.Batch) {
		switch t := Must(db.Table(name)); {
		case kind == 0 && !keyed:
			b.Truncate(t)
		case kind < 4 && !keyed:
			b.DeleteWhere(t, "a >= ?", bound)
		case kind%6 == 4:
			b.Patch(t, Must(freshet.FromStructs(t, patches)))
		case kind%6 == 5:
			b.Delete(t, Must(freshet.FromStructs(t, keys)))
		default:
			b.Upsert(t, Must(freshet.FromStructs(t, events)))
		}
	}
}

func apply(db *freshet.DB, ops ...operation) freshet.Result {
	var b freshet.Batch
	for _, op := range ops {
		op(db, &b)
	}
	return Must(db.Write(ctx, &b))
}

func applyInBulk(db *freshet.DB, ops ...operation) freshet.Result {
	bulk := Must(db.Bulk(ctx))
	for _, op := range ops {
		var b freshet.Batch
		op(db, &b)
		Must(0, bulk.Write(ctx, &b))
	}
	return Must(bulk.Commit(ctx))
}

// A replica is the tables of events, kept by their change feeds.
type replica struct {
	rows    map[string]event
	cursors map[string]string
}

func newReplica() *replica { return &replica{map[string]event{}, map[string]string{}} }

func (r *replica) follow(db *freshet.DB) map[string]event {
	for _, name := range eventTables {
		feed := Must(Must(db.Table(name)).Changes(ctx, freshet.ChangeQuery{Since: r.cursors[name], Columns: []string{"id", "version", "a", "b"}}))
		for feed.Next() {
			batch := feed.RecordBatch()
			at := func(col, row int) int64 { return arrow.GetValues[int64](batch.Column(col).Data(), 1)[row] }
			for i := range int(batch.NumRows()) {
				if key := fmt.Sprint(name, at(0, i)); batch.Column(4).ValueStr(i) == "delete" {
					delete(r.rows, key)
				} else {
					r.rows[key] = event{at(0, i), at(1, i), at(2, i), at(3, i)}
				}
			}
		}
		r.cursors[name] = Must(feed.Cursor(), feed.Err())
	}
	return r.rows
}

// wantEvents checks that scans, gets and some replicas of a database have the given rows.
func wantEvents(t *testing.T, db *freshet.DB, want map[string]event, replicas ...*replica) {
	t.Helper()
	for _, r := range append(replicas, newReplica()) {
		if got := r.follow(db); !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	for _, name := range eventTables {
		for id := range int64(24) {
			_, ok, err := Must(db.Table(name)).Get(ctx, id)
			if _, has := want[fmt.Sprint(name, id)]; err != nil || ok != has {
				t.Fatalf("a get of %d from %s gave %t, %v", id, name, ok, err)
			}
		}
	}
}

// A large change must end as it would have if it had come, whole, after all that others did
// while it was drafted. A second database, for which nothing here is large, does just that.
func TestLargeChangeComesAfterTheWritesBesideIt(t *testing.T) {
	caughtUp := 0
	for seed := range uint64(40) {
		Bubble(t, fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 16))
			st, serialStore := store.Store(NewObjectStore()), store.NewMemory()
			if seed%2 == 0 {
				st = store.NewMemory()
			}
			serial, early, late := openEvents(t, serialStore), newReplica(), newReplica()
			var db *freshet.DB
			intrusions := 0
			db = openEvents(t, st, tiny(func(int) {
				if intrusions == 0 {
					return
				}
				intrusions, caughtUp = intrusions-1, caughtUp+1
				for range 1 + rng.IntN(3) {
					op := randomOperation(rng, 5, true)
					apply(db, op)
					apply(serial, op)
				}
				if rng.IntN(3) == 0 {
					Check(t, db.Compact(ctx))
				}
				wantEvents(t, db, newReplica().follow(serial), late)
			}))
			follower := Open(t, st, ReadOnly)
			for round := range 8 {
				var ops []operation
				for range 1 + rng.IntN(5) {
					ops = append(ops, randomOperation(rng, 12, round == 0))
				}
				intrusions = rng.IntN(4)
				var got, want any
				switch rng.IntN(4) {
				case 0:
					got = applyInBulk(db, ops...)
					want = apply(serial, ops...)
				case 1:
					pending, prefer := intrusions, []freshet.MergeOption{nil, freshet.PreferSource(), freshet.PreferTarget()}[rng.IntN(3)]
					intrusions = 0
					name := fmt.Sprint("fork", round)
					apply(Fork(t, st, db, name), ops...)
					apply(Fork(t, serialStore, serial, name), ops...)
					merge := func(db *freshet.DB) any {
						result, err := db.MergeBranch(ctx, name, prefer)
						if conflict, ok := errors.AsType[*freshet.MergeError](err); ok {
							return conflict.Conflicts
						}
						return Must(result, err)
					}
					intrusions = pending
					got = merge(db)
					want = merge(serial)
				default:
					got = apply(db, ops...)
					want = apply(serial, ops...)
				}
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("round %d gave %+v, want %+v", round, got, want)
				}
				rows := newReplica().follow(serial)
				wantEvents(t, db, rows, late)
				Check(t, follower.Refresh(ctx))
				wantEvents(t, follower, rows)
				if rng.IntN(3) == 0 {
					Check(t, db.Compact(ctx))
					wantEvents(t, db, rows, early)
				}
			}
			copied := store.NewMemory()
			Check(t, db.CopyTo(ctx, copied))
			wantEvents(t, Open(t, copied), newReplica().follow(serial))
			Must(freshet.Verify(ctx, st))
		})
	}
	if caughtUp < 100 {
		t.Errorf("only %d passes met other writes", caughtUp)
	}
}

func TestLargeChangeStartsAgainAfterAnAlter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table *freshet.Table
		db := Open(t, store.NewMemory(), tiny(func(passes int) {
			if table != nil && passes == 1 {
				Check(t, table.Alter(ctx, freshet.RenameColumn("v", "old"), freshet.AddColumn(Field("v"))))
				Check(t, table.Upsert(ctx, Batch(Rows{1: 1, 2: 0})))
			}
		}))
		Put(t, db, "t", Span(0, 10, 1, 1))
		table = Must(db.Table("t"))
		if n := Must(table.DeleteWhere(ctx, "v = 1 OR id > 6")); n != 4 {
			t.Errorf("deleted %d rows, want the 4 that pass the filter under the new column", n)
		}
	})
}

func TestWritersPassALargeChangeThatIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, resume := make(chan struct{}), make(chan struct{})
		db := Open(t, store.NewMemory(), tiny(func(passes int) {
			if passes == 2 { // it has caught up once, under the brake
				close(stuck)
				<-resume
			}
		}))
		Put(t, db, "t", Span(0, 10, 1, 1))
		Put(t, db, "other", Rows{})
		deleted := make(chan int)
		go func() { deleted <- Must(Must(db.Table("t")).DeleteWhere(ctx, "v = 1")) }()
		<-stuck
		if Put(t, db, "other", Rows{1: 1}); db.Stats().Stalls != 0 {
			t.Error("the writer of another table has stalled")
		}
		if Put(t, db, "t", Rows{0: 2, 10: 1, 11: 1}); db.Stats().Stalls != 1 || db.Stats().StallTime == 0 {
			t.Errorf("the wait of a writer of the same table counts as %d stalls", db.Stats().Stalls)
		}
		close(resume)
		if n := <-deleted; n != 11 {
			t.Errorf("deleted %d rows, want 11", n)
		}
		WantRows(t, db, "t", Rows{0: 2})
	})
}

func TestWriterWaitsForNoReadOfAnother(t *testing.T) {
	for name, write := range map[string]func(*freshet.Table) error{
		"patch":  func(t *freshet.Table) error { return t.Patch(ctx, Batch(Rows{1: 5, 2: 5})) },
		"filter": func(t *freshet.Table) error { _, err := t.DeleteWhere(ctx, "v = 1 AND id < 4"); return err },
	} {
		Bubble(t, name, func(t *testing.T) {
			st := NewObjectStore()
			db := Open(t, st)
			Put(t, db, "t", Span(0, 5, 1, 1))
			Check(t, errors.Join(db.Flush(ctx), db.Close()))
			db = Open(t, st)
			read := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.ReadAt, Name: manifest.ExtGeneration, Times: -1})
			done := make(chan error)
			go func() { done <- write(Must(db.Table("t"))) }()
			<-read.Reached()
			Put(t, db, "t", Rows{0: 2, -1: 1})
			Check(t, Must(db.Table("t")).Delete(ctx, Batch(Rows{2: 0})))
			read.Release()
			Check(t, <-done)
			WantRows(t, db, "t", map[string]Rows{"patch": {-1: 1, 0: 2, 1: 5, 3: 1, 4: 1}, "filter": {0: 2, 4: 1}}[name])
		})
	}
}

func TestTruncateTouchesNoGeneration(t *testing.T) {
	st := NewObjectStore()
	db := Open(t, st)
	Put(t, db, "t", Span(0, 1000, 1, 1))
	Check(t, errors.Join(db.Flush(ctx), db.Close()))
	db, follower := Open(t, st), Open(t, st, ReadOnly)
	touched := st.Inject(fault.Fault{Effect: fault.Fail, Name: "/data/", Times: -1})
	var b freshet.Batch
	b.Truncate(Must(db.Table("t")))
	if result := Must(db.Write(ctx, &b)); result.Deleted != 1000 {
		t.Errorf("deleted %d rows", result.Deleted)
	}
	Check(t, follower.Refresh(ctx))
	if n := Must(Must(follower.Table("t")).Count(ctx, freshet.Query{})); n != 0 || touched.Fired() {
		t.Errorf("a follower counts %d rows; a file was touched: %t", n, touched.Fired())
	}
}

func TestSalvageStopsAtALargeChangeThatIsLost(t *testing.T) {
	st, dst := NewObjectStore(), store.NewMemory()
	db := Open(t, st, tiny(nil))
	table := Must(db.EnsureTable(ctx, "t", Spec))
	for i, rows := range []Rows{{0: 1}, Span(100, 40, 1, 2), {1: 3}} {
		var b freshet.Batch
		b.Upsert(table, Batch(rows))
		b.Advance("source", int64(i), int64(i)+1)
		Must(db.Write(ctx, &b))
	}
	Check(t, st.Put(ctx, manifest.Main.Manifest(db.Stats().Version), []byte("damaged")))
	Must(freshet.Salvage(ctx, st, dst))
	salvaged := Open(t, dst)
	WantRows(t, salvaged, "t", Rows{0: 1})
	WantOffsets(t, salvaged, map[string]int64{"source": 1})
}

func TestLargeDeleteByRowIDSparesALaterRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var db *freshet.DB
		db = Open(t, store.NewMemory(), tiny(func(passes int) {
			if passes == 1 {
				Put(t, db, "t", Rows{-5: 7})
			}
		}))
		Put(t, db, "t", Span(0, 10, 1, 1))
		Must(Must(db.Table("t")).DeleteWhere(ctx, "_rowid < 10"))
		WantRows(t, db, "t", Rows{-5: 7})
	})
}

// The kit lets a held flush go when it hears of a large change. The one in front may be waiting for that flush.
func TestLargeChangeIsAnnouncedBeforeItsTurn(t *testing.T) {
	var db *freshet.DB
	write := func(id int64) error {
		var events []event
		for i := range int64(200) {
			events = append(events, event{ID: id + i})
		}
		return freshet.UpsertStructs(ctx, Must(db.Table("plain")), events)
	}
	synctest.Test(t, func(t *testing.T) {
		var announced atomic.Int64
		second := make(chan error)
		db = openEvents(t, store.NewMemory(), tiny(nil), func(c *engine.Config) {
			c.Large = func(passes int) {
				if passes == 0 {
					announced.Add(1)
				} else if announced.Load() == 1 {
					go func() { second <- write(1000) }()
					if synctest.Wait(); announced.Load() != 2 {
						t.Error("the second change waits unannounced")
					}
				}
			}
		})
		if err := errors.Join(write(0), <-second, db.Close()); err != nil {
			t.Fatal(err)
		}
	})
}

package engine_test

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"runtime/pprof"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var bubbleName = regexp.MustCompile(`synctest bubble \d+\b`)

// goroutines returns the number of those in the caller's bubble, once all have
// come to rest, and the stacks of the whole process.
func goroutines(t *testing.T) (n int, stacks string) {
	synctest.Wait()
	var dump bytes.Buffer
	Check(t, pprof.Lookup("goroutine").WriteTo(&dump, 2))
	names := bubbleName.FindAllString(dump.String(), -1)
	for _, name := range names {
		if name == names[0] { // the caller comes first
			n++
		}
	}
	return n, dump.String()
}

// wantAllEnded opens a handle, and checks that closing it ends all that it started.
func wantAllEnded(t *testing.T, begin func() *freshet.DB) {
	t.Helper()
	before, _ := goroutines(t)
	db := begin()
	if n, _ := goroutines(t); n <= before {
		t.Fatal("the handle has no goroutine to leak")
	}
	_ = db.Close() // it may report the failure
	if n, stacks := goroutines(t); n != before {
		t.Fatalf("%d goroutines outlive Close:\n%s", n-before, stacks)
	}
}

func TestCloseOfFailedWriterLeavesNothing(t *testing.T) {
	outage := fault.Fault{Ops: fault.Changes, Times: -1}
	for name, strike := range map[string]func(*freshet.DB) error{
		"log":   func(db *freshet.DB) error { return TryPut(db, "t", Rows{2: 2}) },
		"flush": func(db *freshet.DB) error { return db.Flush(ctx) },
		"table": func(db *freshet.DB) error { return TryPut(db, "new", Rows{2: 2}) },
	} {
		fail := func(t *testing.T, st store.Store, in *fault.Injector) {
			wantAllEnded(t, func() *freshet.DB {
				db := Open(t, st, Background)
				Put(t, db, "t", Rows{1: 1})
				in.Inject(outage)
				WantError(t, strike(db), fault.ErrInjected)
				return db
			})
		}
		Bubble(t, name+" on a disk", func(t *testing.T) {
			d := fault.NewDisk(1)
			if fail(t, d.Store(), d.Injector); d.Handles() != 0 {
				t.Errorf("%d files, mappings or locks outlive Close", d.Handles())
			}
		})
		Bubble(t, name+" on objects", func(t *testing.T) {
			st := NewObjectStore()
			fail(t, st, st.Injector)
		})
	}
	Bubble(t, "fenced", func(t *testing.T) {
		st := NewObjectStore()
		wantAllEnded(t, func() *freshet.DB {
			db := Open(t, st, Background)
			Put(t, db, "t", Rows{1: 1})
			Check(t, Open(t, st, Takeover).Close())
			WantError(t, TryPut(db, "t", Rows{2: 2}), freshet.ErrFenced)
			return db
		})
	})
}

// The follower is closed while it waits for a request, or to try one again.
func TestCloseOfFollowerLeavesNothing(t *testing.T) {
	for name, effect := range map[string]fault.Effect{"held": fault.Hold, "failing": fault.Fail} {
		t.Run(name, func(t *testing.T) {
			AtEachRequest(t, effect, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				db, st := Open(t, Process(shared)), Process(shared)
				Put(t, db, "t", Rows{1: 1})
				var trouble *fault.Injection
				wantAllEnded(t, func() *freshet.DB {
					follower := Open(t, st, ReadOnly, Background)
					Upkeep(t, db)
					Put(t, db, "t", Rows{2: 2})
					f.Times = -1
					trouble = st.Inject(f)
					time.Sleep(1500 * time.Millisecond)
					return follower
				})
				return trouble.Fired()
			})
		})
	}
}

// Close gives up on a flush that takes too long, and still lets the next writer in.
func TestCloseBesideSlowFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		db := Open(t, st, Background, freshet.WithMemtableSize(1<<10))
		Put(t, db, "t", Rows{-1: 1})
		slow := st.Inject(fault.Fault{Effect: fault.Hold, Name: ".arrow", Times: -1})
		Put(t, db, "t", Span(0, 1000, 1, 1))
		<-slow.Reached()
		Check(t, db.Close())
		slow.Release()
		WantRows(t, Open(t, st), "t", Span(-1, 1001, 1, 1))
	})
}

func TestCallsThatRaceClose(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*freshet.DB, *freshet.Table) error{
		"GC":           func(db *freshet.DB, _ *freshet.Table) error { return db.GC(ctx, freshet.Retain(0)) },
		"Alter":        func(_ *freshet.DB, t *freshet.Table) error { return t.Alter(ctx, freshet.AddColumn(Field("w"))) },
		"Compact":      func(db *freshet.DB, _ *freshet.Table) error { return db.Compact(ctx) },
		"DropTable":    func(db *freshet.DB, _ *freshet.Table) error { return db.DropTable(ctx, "t") },
		"CreateTag":    func(db *freshet.DB, _ *freshet.Table) error { return db.CreateTag(ctx, "new") },
		"DeleteTag":    func(db *freshet.DB, _ *freshet.Table) error { return db.DeleteTag(ctx, "old") },
		"CreateBranch": func(db *freshet.DB, _ *freshet.Table) error { return db.CreateBranch(ctx, "new") },
		"DeleteBranch": func(db *freshet.DB, _ *freshet.Table) error { return db.DeleteBranch(ctx, "old") },
		"MergeBranch":  func(db *freshet.DB, _ *freshet.Table) error { _, err := db.MergeBranch(ctx, "old"); return err },
		"CopyTo":       func(db *freshet.DB, _ *freshet.Table) error { return db.CopyTo(ctx, store.NewMemory()) },
		"Upgrade":      func(db *freshet.DB, _ *freshet.Table) error { return db.Upgrade(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				st := NewObjectStore()
				db := Open(t, st, InFormat1)
				Put(t, db, "t", Rows{1: 1})
				Check(t, errors.Join(db.CreateTag(ctx, "old"), db.CreateBranch(ctx, "old")))
				Put(t, db, "t", Rows{2: 2})
				table, closed := Must(db.Table("t")), make(chan error)
				struck, err := Stall(st, f, func() error { return call(db, table) }, func() {
					go func() { closed <- db.Close() }()
					synctest.Wait()
				})
				Check(t, <-closed)
				if err != nil && (!errors.Is(err, freshet.ErrClosed) || errors.Is(err, context.Canceled)) {
					t.Errorf("got the error %v", err)
				}
				return struck
			})
		})
	}
}

func TestCloseLeavesAHintIfThatIsQuick(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		st.SetLatency(Latency)
		Check(t, Open(t, st).Close())
		WantHintAtHead(t, st)

		st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Put, Times: -1})
		start := time.Now()
		wantAllEnded(t, func() *freshet.DB { return Open(t, st) })
		if waited := time.Since(start); waited > time.Second {
			t.Errorf("a hint that hangs held things up for %v", waited)
		}
	})
}

package protocoltest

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
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var bubbleName = regexp.MustCompile(`synctest bubble \d+\b`)

// goroutines returns the number of those in the caller's bubble, once all have
// come to rest, and the stacks of the whole process.
func goroutines(t *testing.T) (n int, stacks string) {
	synctest.Wait()
	var dump bytes.Buffer
	check(t, pprof.Lookup("goroutine").WriteTo(&dump, 2))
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
		"log":   func(db *freshet.DB) error { return tryPut(db, "t", rows{2: 2}) },
		"flush": func(db *freshet.DB) error { return db.Flush(ctx) },
		"table": func(db *freshet.DB) error { return tryPut(db, "new", rows{2: 2}) },
	} {
		fail := func(t *testing.T, st store.Store, in *fault.Injector) {
			wantAllEnded(t, func() *freshet.DB {
				db := open(t, st, background)
				put(t, db, "t", rows{1: 1})
				in.Inject(outage)
				wantError(t, strike(db), fault.ErrInjected)
				return db
			})
		}
		bubble(t, name+" on a disk", func(t *testing.T) {
			d := fault.NewDisk(1)
			if fail(t, d.Store(), d.Injector); d.Handles() != 0 {
				t.Errorf("%d files, mappings or locks outlive Close", d.Handles())
			}
		})
		bubble(t, name+" on objects", func(t *testing.T) {
			st := newObjectStore()
			fail(t, st, st.Injector)
		})
	}
	bubble(t, "fenced", func(t *testing.T) {
		st := newObjectStore()
		wantAllEnded(t, func() *freshet.DB {
			db := open(t, st, background)
			put(t, db, "t", rows{1: 1})
			check(t, open(t, st, takeover).Close())
			wantError(t, tryPut(db, "t", rows{2: 2}), freshet.ErrFenced)
			return db
		})
	})
}

// The follower is closed while it waits for a request, or to try one again.
func TestCloseOfFollowerLeavesNothing(t *testing.T) {
	for name, effect := range map[string]fault.Effect{"held": fault.Hold, "failing": fault.Fail} {
		t.Run(name, func(t *testing.T) {
			atEachRequest(t, effect, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				db, st := open(t, process(shared)), process(shared)
				put(t, db, "t", rows{1: 1})
				var trouble *fault.Injection
				wantAllEnded(t, func() *freshet.DB {
					follower := open(t, st, readOnly, background)
					upkeep(t, db)
					put(t, db, "t", rows{2: 2})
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
		st := newObjectStore()
		db := open(t, st, background, freshet.WithMemtableSize(1<<10))
		put(t, db, "t", rows{-1: 1})
		slow := st.Inject(fault.Fault{Effect: fault.Hold, Name: ".arrow", Times: -1})
		put(t, db, "t", span(0, 1000, 1, 1))
		<-slow.Reached()
		check(t, db.Close())
		slow.Release()
		wantRows(t, open(t, st), "t", span(-1, 1001, 1, 1))
	})
}

func TestCallsThatRaceClose(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*freshet.DB, *freshet.Table) error{
		"GC":           func(db *freshet.DB, _ *freshet.Table) error { return db.GC(ctx, freshet.Retain(0)) },
		"Alter":        func(_ *freshet.DB, t *freshet.Table) error { return t.Alter(ctx, freshet.AddColumn(field("w"))) },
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
			atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				st := newObjectStore()
				db := open(t, st, inFormat1)
				put(t, db, "t", rows{1: 1})
				check(t, errors.Join(db.CreateTag(ctx, "old"), db.CreateBranch(ctx, "old")))
				put(t, db, "t", rows{2: 2})
				table, closed := must(db.Table("t")), make(chan error)
				struck, err := stall(st, f, func() error { return call(db, table) }, func() {
					go func() { closed <- db.Close() }()
					synctest.Wait()
				})
				check(t, <-closed)
				if err != nil && (!errors.Is(err, freshet.ErrClosed) || errors.Is(err, context.Canceled)) {
					t.Errorf("got the error %v", err)
				}
				return struck
			})
		})
	}
}

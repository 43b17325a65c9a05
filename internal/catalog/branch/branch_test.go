package branch_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var ctx = context.Background()

// family returns the options of main, or of a branch of it that it creates.
func family(t *testing.T, shared store.Store, nested bool) freshet.Option {
	db := Open(t, Process(shared))
	defer db.Close()
	Put(t, db, "t", Rows{0: 1})
	if !nested {
		return nil
	}
	Check(t, db.CreateBranch(ctx, "parent"))
	return freshet.WithBranch("parent")
}

var depths = map[string]bool{"of main": false, "of a branch": true}

func TestForkAgainstCollection(t *testing.T) {
	t.Parallel()
	for name, nested := range depths {
		t.Run(name, func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				on, st := family(t, shared, nested), Process(shared)
				parent := Open(t, Process(shared), on)
				Check(t, errors.Join(TryPut(parent, "t", Rows{1: 1}), parent.Flush(ctx), TryPut(parent, "t", Rows{2: 1})))
				forker := Open(t, st, on, Maintenance)
				struck, err := Stall(st, f, func() error { return forker.CreateBranch(ctx, "b") }, func() {
					Put(t, parent, "t", Rows{3: 1})
					Upkeep(t, parent)
				})
				Check(t, err)
				Put(t, parent, "t", Span(0, 4, 1, 2))
				Upkeep(t, parent)
				WantPrefix(t, Open(t, Process(shared), freshet.WithBranch("b")), 3)
				return struck
			})
		})
	}
}

func TestForkStalledForWeeks(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		on, st := family(t, shared, true), Process(shared)
		parent := Open(t, Process(shared), on)
		Rewrite(t, parent, 1)
		forker := Open(t, st, on, Maintenance)
		struck, err := Stall(st, f, func() error { return forker.CreateBranch(ctx, "b") }, func() {
			time.Sleep(2 * manifest.AbandonAfter)
			Rewrite(t, parent, 1)
			Upkeep(t, parent)
		})
		if err != nil {
			WantError(t, err, freshet.ErrExpired)
			if branches := Must(parent.Branches(ctx)); len(branches) != 2 {
				t.Fatalf("the failed fork left %v", branches)
			}
			return struck
		}
		WantRows(t, Open(t, shared, freshet.WithBranch("b")), "t", Span(0, 100, 1, 1))
		return struck
	})
}

func TestForkAndDeleteCutShort(t *testing.T) {
	t.Parallel()
	for name, nested := range depths {
		t.Run(name, func(t *testing.T) {
			AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				on, st := family(t, shared, nested), Process(shared)
				parent := Open(t, Process(shared), on)
				Rewrite(t, parent, 1)
				forker := Open(t, st, on, Maintenance)
				crash := st.Inject(f)
				_ = errors.Join(forker.CreateBranch(ctx, "b"), forker.DeleteBranch(ctx, "b"))
				Rewrite(t, parent, 2)
				Upkeep(t, parent)
				if child, err := TryOpen(t, shared, freshet.WithBranch("b")); err == nil {
					WantRows(t, child, "t", Span(0, 100, 1, 1))
					Check(t, errors.Join(child.Close(), parent.DeleteBranch(ctx, "b")))
				} else {
					WantError(t, err, freshet.ErrNotFound)
				}
				time.Sleep(manifest.AbandonAfter)
				Upkeep(t, parent)
				if n, _ := Usage(shared, manifest.ExtGeneration); n > 2 || n > 1 && !nested {
					t.Errorf("%d generations are left", n)
				}
				return crash.Fired()
			})
		})
	}
}

func TestDeletedBranchesAreFreed(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		Rewrite(t, db, 1)
		child := Fork(t, st, db, "child")
		Rewrite(t, child, 2)
		grandchild := Fork(t, st, child, "grandchild")
		Rewrite(t, grandchild, 3)
		Check(t, errors.Join(TryPut(grandchild, "t", Rows{0: 4}), grandchild.CreateTag(ctx, "x")))
		follower := Open(t, st, ReadOnly, freshet.WithBranch("grandchild"))

		WantError(t, db.DeleteBranch(ctx, "grandchild"), freshet.ErrLocked)
		Check(t, errors.Join(child.Close(), grandchild.Close()))
		WantError(t, db.DeleteBranch(ctx, "child"), freshet.ErrConflict)
		WantError(t, db.DeleteBranch(ctx, "main"), freshet.ErrInvalid)
		Check(t, errors.Join(db.DeleteBranch(ctx, "grandchild"), db.DeleteBranch(ctx, "child")))
		Upkeep(t, db)
		if n, size := Usage(st, "branches/"); size > 2*48 {
			t.Errorf("%d objects of %d bytes are left, more than two fences", n, size)
		}
		_, err := Read(follower, "t")
		WantError(t, err, freshet.ErrExpired)
		WantError(t, follower.Refresh(ctx), freshet.ErrNotFound)
		WantRows(t, db, "t", Span(0, 100, 1, 1))
	})
}

func TestDeleteWithTakeoverFencesWriter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		db := Open(t, st, Takeover)
		Put(t, db, "t", Rows{1: 1})
		soon, late := Fork(t, st, db, "soon"), Fork(t, st, db, "late")
		Check(t, errors.Join(db.DeleteBranch(ctx, "soon"), db.DeleteBranch(ctx, "late")))
		WantError(t, TryPut(soon, "t", Rows{2: 2}), freshet.ErrFenced)
		Upkeep(t, db)
		WantError(t, TryPut(late, "t", Rows{2: 2}), freshet.ErrFenced)
	})
}

// However an open and a deletion overlap, nobody goes on writing to a collected branch.
func TestDeleteAgainstOpen(t *testing.T) {
	t.Parallel()
	for _, stalled := range []string{"open", "delete"} {
		t.Run(stalled, func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				opener, deleter := Process(shared), Process(shared)
				db := Open(t, deleter)
				Put(t, db, "t", Rows{1: 1})
				Check(t, db.CreateBranch(ctx, "b"))
				var child *freshet.DB
				var openErr, deleteErr error
				opening := func() { child, openErr = TryOpen(t, opener, freshet.WithBranch("b")) }
				deleting := func() {
					if deleteErr = db.DeleteBranch(ctx, "b"); deleteErr == nil {
						deleteErr = db.GC(ctx)
					}
				}
				st, first, second := opener, opening, deleting
				if stalled == "delete" {
					st, first, second = deleter, deleting, opening
				}
				struck, _ := Stall(st, f, func() error { first(); return nil }, second)
				switch {
				case deleteErr != nil:
					WantError(t, deleteErr, freshet.ErrLocked)
					Check(t, openErr)
					Put(t, child, "t", Rows{2: 2})
				case openErr != nil:
					WantError(t, openErr, freshet.ErrNotFound)
				default:
					WantError(t, TryPut(child, "t", Rows{2: 2}), freshet.ErrFenced)
				}
				return struck
			})
		})
	}
}

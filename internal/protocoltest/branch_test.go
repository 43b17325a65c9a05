package protocoltest

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// family returns the options of main, or of a branch of it that it creates.
func family(t *testing.T, shared store.Store, nested bool) freshet.Option {
	db := open(t, process(shared))
	defer db.Close()
	put(t, db, "t", rows{0: 1})
	if !nested {
		return nil
	}
	check(t, db.CreateBranch(ctx, "parent"))
	return freshet.WithBranch("parent")
}

var depths = map[string]bool{"of main": false, "of a branch": true}

func TestForkAgainstCollection(t *testing.T) {
	t.Parallel()
	for name, nested := range depths {
		t.Run(name, func(t *testing.T) {
			atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				on, st := family(t, shared, nested), process(shared)
				parent := open(t, process(shared), on)
				check(t, errors.Join(tryPut(parent, "t", rows{1: 1}), parent.Flush(ctx), tryPut(parent, "t", rows{2: 1})))
				forker := open(t, st, on, maintenance)
				struck, err := stall(st, f, func() error { return forker.CreateBranch(ctx, "b") }, func() {
					put(t, parent, "t", rows{3: 1})
					upkeep(t, parent)
				})
				check(t, err)
				put(t, parent, "t", span(0, 4, 1, 2))
				upkeep(t, parent)
				wantPrefix(t, open(t, process(shared), freshet.WithBranch("b")), 3)
				return struck
			})
		})
	}
}

func TestForkStalledForWeeks(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		on, st := family(t, shared, true), process(shared)
		parent := open(t, process(shared), on)
		rewrite(t, parent, 1)
		forker := open(t, st, on, maintenance)
		struck, err := stall(st, f, func() error { return forker.CreateBranch(ctx, "b") }, func() {
			time.Sleep(2 * manifest.AbandonAfter)
			rewrite(t, parent, 1)
			upkeep(t, parent)
		})
		if err != nil {
			wantError(t, err, freshet.ErrExpired)
			if branches := must(parent.Branches(ctx)); len(branches) != 2 {
				t.Fatalf("the failed fork left %v", branches)
			}
			return struck
		}
		wantRows(t, open(t, shared, freshet.WithBranch("b")), "t", span(0, 100, 1, 1))
		return struck
	})
}

func TestForkAndDeleteCutShort(t *testing.T) {
	t.Parallel()
	for name, nested := range depths {
		t.Run(name, func(t *testing.T) {
			atEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				on, st := family(t, shared, nested), process(shared)
				parent := open(t, process(shared), on)
				rewrite(t, parent, 1)
				forker := open(t, st, on, maintenance)
				crash := st.Inject(f)
				_ = errors.Join(forker.CreateBranch(ctx, "b"), forker.DeleteBranch(ctx, "b"))
				rewrite(t, parent, 2)
				upkeep(t, parent)
				if child, err := tryOpen(t, shared, freshet.WithBranch("b")); err == nil {
					wantRows(t, child, "t", span(0, 100, 1, 1))
					check(t, errors.Join(child.Close(), parent.DeleteBranch(ctx, "b")))
				} else {
					wantError(t, err, freshet.ErrNotFound)
				}
				time.Sleep(manifest.AbandonAfter)
				upkeep(t, parent)
				if n, _ := usage(shared, manifest.ExtGeneration); n > 2 || n > 1 && !nested {
					t.Errorf("%d generations are left", n)
				}
				return crash.Fired()
			})
		})
	}
}

func TestDeletedBranchesAreFreed(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st)
		rewrite(t, db, 1)
		child := fork(t, st, db, "child")
		rewrite(t, child, 2)
		grandchild := fork(t, st, child, "grandchild")
		rewrite(t, grandchild, 3)
		check(t, errors.Join(tryPut(grandchild, "t", rows{0: 4}), grandchild.CreateTag(ctx, "x")))
		follower := open(t, st, readOnly, freshet.WithBranch("grandchild"))

		wantError(t, db.DeleteBranch(ctx, "grandchild"), freshet.ErrLocked)
		check(t, errors.Join(child.Close(), grandchild.Close()))
		wantError(t, db.DeleteBranch(ctx, "child"), freshet.ErrConflict)
		wantError(t, db.DeleteBranch(ctx, "main"), freshet.ErrInvalid)
		check(t, errors.Join(db.DeleteBranch(ctx, "grandchild"), db.DeleteBranch(ctx, "child")))
		upkeep(t, db)
		if n, size := usage(st, "branches/"); size > 2*48 {
			t.Errorf("%d objects of %d bytes are left, more than two fences", n, size)
		}
		_, err := read(follower, "t")
		wantError(t, err, freshet.ErrExpired)
		wantError(t, follower.Refresh(ctx), freshet.ErrNotFound)
		wantRows(t, db, "t", span(0, 100, 1, 1))
	})
}

func TestDeleteWithTakeoverFencesWriter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := newObjectStore()
		db := open(t, st, takeover)
		put(t, db, "t", rows{1: 1})
		soon, late := fork(t, st, db, "soon"), fork(t, st, db, "late")
		check(t, errors.Join(db.DeleteBranch(ctx, "soon"), db.DeleteBranch(ctx, "late")))
		wantError(t, tryPut(soon, "t", rows{2: 2}), freshet.ErrFenced)
		upkeep(t, db)
		wantError(t, tryPut(late, "t", rows{2: 2}), freshet.ErrFenced)
	})
}

// However an open and a deletion overlap, nobody goes on writing to a collected branch.
func TestDeleteAgainstOpen(t *testing.T) {
	t.Parallel()
	for _, stalled := range []string{"open", "delete"} {
		t.Run(stalled, func(t *testing.T) {
			atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				opener, deleter := process(shared), process(shared)
				db := open(t, deleter)
				put(t, db, "t", rows{1: 1})
				check(t, db.CreateBranch(ctx, "b"))
				var child *freshet.DB
				var openErr, deleteErr error
				opening := func() { child, openErr = tryOpen(t, opener, freshet.WithBranch("b")) }
				deleting := func() {
					if deleteErr = db.DeleteBranch(ctx, "b"); deleteErr == nil {
						deleteErr = db.GC(ctx)
					}
				}
				st, first, second := opener, opening, deleting
				if stalled == "delete" {
					st, first, second = deleter, deleting, opening
				}
				struck, _ := stall(st, f, func() error { first(); return nil }, second)
				switch {
				case deleteErr != nil:
					wantError(t, deleteErr, freshet.ErrLocked)
					check(t, openErr)
					put(t, child, "t", rows{2: 2})
				case openErr != nil:
					wantError(t, openErr, freshet.ErrNotFound)
				default:
					wantError(t, tryPut(child, "t", rows{2: 2}), freshet.ErrFenced)
				}
				return struck
			})
		})
	}
}

package branch_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

func TestMergeIsAtomic(t *testing.T) {
	t.Parallel()
	// A medium returns a store, its injector, and the store after a crash.
	type medium func() (store.Store, *fault.Injector, func() store.Store)
	for name, medium := range map[string]medium{
		"disk": func() (store.Store, *fault.Injector, func() store.Store) {
			disk := fault.NewDisk(1)
			return disk.Store(), disk.Injector, func() store.Store { return disk.CrashCopy(2).Store() }
		},
		"objects": func() (store.Store, *fault.Injector, func() store.Store) {
			st := NewObjectStore()
			return st, st.Injector, func() store.Store { return Must(st.CrashCopy(ctx, 2)) }
		},
	} {
		for _, creates := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,creates=%t", name, creates), func(t *testing.T) {
				AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
					st, injector, reboot := medium()
					db := Open(t, st)
					Check(t, WritePair(db, 1))
					child := Fork(t, st, db, "b")
					Check(t, WritePair(child, 2))
					Must(db.MergeBranch(ctx, "b"))
					if Check(t, WritePair(child, 3)); creates {
						Put(t, child, "c", Rows{1: 1})
					}
					f.Ops = fault.Changes &^ (fault.Write | fault.Mkdir | fault.Remove)
					crash := injector.Inject(f)
					_, err := db.MergeBranch(ctx, "b")
					injector.Crash()

					db = Open(t, reboot(), Takeover)
					n := int64(2)
					if err == nil || len(Must(Read(db, "a"))) == 3 {
						n = 3
					}
					for ; n <= 3; n++ {
						WantRows(t, db, "a", Span(0, n, 1, n))
						WantRows(t, db, "b", Span(0, n, 1, n))
						if has := slices.Contains(db.Tables(), "c"); has != (creates && n == 3) {
							t.Fatalf("round %d has the tables %v", n, db.Tables())
						}
						Upkeep(t, db)
						Must(db.MergeBranch(ctx, "b"))
					}
					WantOffsets(t, db, map[string]int64{"s": 1})
					return crash.Fired()
				})
			})
		}
	}
}

// A writer that stalls in a merge must not take away its successor's base.
func TestStalledMerge(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		st := Process(shared)
		old := Open(t, st)
		Put(t, old, "t", Rows{0: 1})
		child := Fork(t, Process(shared), old, "b")
		Put(t, child, "t", Rows{1: 1})
		Must(old.MergeBranch(ctx, "b"))
		Put(t, child, "t", Rows{2: 1})
		var db *freshet.DB
		want := Span(0, 3, 1, 1)
		next := func() {
			change := Rows{int64(len(want)): 1, 1: int64(len(want))}
			maps.Copy(want, change)
			Put(t, child, "t", change)
			Must(db.MergeBranch(ctx, "b"))
			Upkeep(t, db)
			Upkeep(t, child)
		}
		struck, err := Stall(st, f, func() error { _, err := old.MergeBranch(ctx, "b"); return err }, func() {
			db = Open(t, Process(shared), Takeover)
			next()
			next()
		})
		if err != nil {
			WantError(t, err, freshet.ErrFenced)
		}
		next()
		WantRows(t, db, "t", want)
		if n, _ := Usage(shared, manifest.ExtPin); n > 3 {
			t.Errorf("%d pins are left, more than the fork's and two bases", n)
		}
		return struck
	})
}

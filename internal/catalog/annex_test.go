package catalog_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// tiny gives two tables an annex, and each flush of both a new one.
var tiny = freshet.Option(func(c *engine.Config) { c.Sizes = sizes.Tiny() })

// advance writes some rounds of a pair of tables, and collects all that it can after each.
func advance(t *testing.T, db *freshet.DB, from, to int64) {
	for round := from; round <= to; round++ {
		Check(t, WritePair(db, round))
		Upkeep(t, db)
	}
}

func wantWhole(t *testing.T, st store.Store) {
	t.Helper()
	_, err := freshet.Verify(ctx, st)
	Check(t, err)
}

func TestAnnexesLastAsLongAsWhatRestsOnThem(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st, tiny)
		advance(t, db, 1, 1)
		Check(t, db.CreateTag(ctx, "x"))
		advance(t, db, 2, 3)
		Check(t, db.CreateBranch(ctx, "b"))
		advance(t, db, 4, 5)
		wantWhole(t, st)
		WantRows(t, Snapshot(t, Open(t, st, ReadOnly), freshet.At("x")), "a", Rows{0: 1})
		WantPair(t, Open(t, st, ReadOnly, freshet.WithBranch("b")), 3)

		Check(t, errors.Join(db.DeleteTag(ctx, "x"), db.DeleteBranch(ctx, "b"), db.DropTable(ctx, "a"), db.DropTable(ctx, "b")))
		Upkeep(t, db)
		if n, _ := Usage(st, "/annexes/"); n > 0 {
			t.Errorf("%d annexes are left", n)
		}
	})
}

// Each of these meets a writer that replaces and collects every annex, at each of its requests.
func TestOvertakenWhileReadingOrWritingAnnexes(t *testing.T) {
	t.Parallel()
	maintain := func(work func(*freshet.DB) error, opts ...freshet.Option) func(*testing.T, store.Store) error {
		return func(t *testing.T, st store.Store) error {
			db, err := TryOpen(t, st, append(opts, tiny, Maintenance)...)
			if err != nil {
				return err
			}
			return work(db)
		}
	}
	for name, work := range map[string]func(*testing.T, store.Store) error{
		"open by listing": maintain(func(*freshet.DB) error { return nil }, freshet.WithoutVersionHint()),
		"fork":            maintain(func(db *freshet.DB) error { return db.CreateBranch(ctx, "b") }),
		"collect":         maintain(func(db *freshet.DB) error { return db.GC(ctx, freshet.Retain(0)) }),
		"read a tag": maintain(func(db *freshet.DB) error {
			snap, err := db.Snapshot(ctx, freshet.At("x"))
			if errors.Is(err, freshet.ErrExpired) || errors.Is(err, freshet.ErrNotFound) {
				return nil
			} else if err != nil {
				return err
			}
			return snap.Close()
		}),
		"verify": func(_ *testing.T, st store.Store) error {
			_, err := freshet.Verify(ctx, st)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				db, st := Open(t, Process(shared), tiny), Process(shared)
				advance(t, db, 1, 1)
				Check(t, db.CreateTag(ctx, "x"))
				advance(t, db, 2, 2)
				struck, err := Stall(st, f, func() error { return work(t, st) }, func() {
					Check(t, db.DeleteTag(ctx, "x"))
					advance(t, db, 3, 4)
				})
				Check(t, err)
				advance(t, db, 5, 5)
				wantWhole(t, Process(shared))
				return struck
			})
		})
	}
}

func TestCommitDoesWithoutAnAnnex(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fault.Fault{
		"it cannot be stored": {Ops: fault.Upload, Name: "/annexes/", Times: -1},
		"it fills the disk":   {Err: store.ErrNoSpace, Ops: fault.Create, Name: ".manifest"},
	} {
		Bubble(t, name, func(t *testing.T) {
			st := NewObjectStore()
			db := Open(t, st, tiny)
			Put(t, db, "a", Rows{1: 1})
			failure := st.Inject(f)
			Put(t, db, "b", Rows{2: 2})
			if n, _ := Usage(st, "/annexes/"); n > 0 || !failure.Fired() {
				t.Errorf("there are %d annexes, and the fault has struck: %t", n, failure.Fired())
			}
			WantRows(t, Open(t, st, ReadOnly), "b", Rows{2: 2})
		})
	}
}

func TestDamagedAnnex(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(store.Store, string) error{
		"lost":    func(st store.Store, name string) error { return st.Delete(ctx, name) },
		"changed": func(st store.Store, name string) error { return st.Put(ctx, name, []byte("x")) },
	} {
		Bubble(t, name, func(t *testing.T) {
			st := NewObjectStore()
			db := Open(t, st, tiny)
			Check(t, errors.Join(WritePair(db, 1), db.Flush(ctx), db.Close()))
			copies := Must(MainChain(st).Head(ctx)).Annexes()
			annex := copies[len(copies)-2].Name
			wantDamage := func(damage []freshet.Damage) {
				t.Helper()
				if !slices.EqualFunc(damage, []string{annex}, func(d freshet.Damage, name string) bool { return d.Object == name }) {
					t.Errorf("the damage is %v, want that of %s", damage, annex)
				}
			}

			Check(t, harm(st, annex))
			WantPair(t, Open(t, st, ReadOnly), 1)
			report, _ := freshet.Verify(ctx, st)
			wantDamage(report.Damage)

			Check(t, harm(st, copies[len(copies)-1].Name))
			_, err := TryOpen(t, st, ReadOnly)
			if !errors.Is(err, freshet.ErrCorrupt) || !strings.Contains(err.Error(), annex) {
				t.Errorf("opening gives %v", err)
			}
			report, _ = freshet.Verify(ctx, st)
			wantDamage(report.Damage)
			to := NewObjectStore()
			wantDamage(Must(freshet.Salvage(ctx, st, to)).Damage)
			WantPair(t, Open(t, to), 1) // from an older version, and the log
		})
	}
}

// Once a fork is deleted, nothing keeps the annexes of its parent that it rests on. Its own
// manifest is still the only one to name the forks that were deleted before it.
func TestDeletedForkIsSweptWithoutItsTables(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		db := Open(t, st, tiny)
		advance(t, db, 1, 1)
		Check(t, db.CreateBranch(ctx, "child"))
		child := Open(t, st, tiny, freshet.WithBranch("child"))
		Check(t, errors.Join(child.CreateBranch(ctx, "grandchild"), child.DeleteBranch(ctx, "grandchild"), child.Close()))
		fork := &catalog.Chain{Store: st, Dir: Must(MainChain(st).Head(ctx)).Branch("child").Dir}
		shared := Must(fork.Get(ctx, 1)).Annexes()
		Check(t, errors.Join(db.DeleteBranch(ctx, "child"), db.DropTable(ctx, "a"), db.DropTable(ctx, "b")))
		for _, f := range shared {
			Check(t, st.Delete(ctx, f.Name))
		}
		Upkeep(t, db)
		_, all := Usage(st, "/manifests/")
		if _, main := Usage(st, manifest.Main.Manifests()); all != main || len(shared) == 0 {
			t.Errorf("%d bytes of forks' manifests are left, which rested on %v", all-main, shared)
		}
	})
}

package freshet_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var (
	longerExpiry = freshet.SetExpiry(freshet.Expiry{Column: "seen", After: 100 * time.Hour})
	threeNotes   = map[string]string{"a/0": "x", "b/0": "x", "c/0": "x"}
)

// onceAfterPass makes a change of three keys a large one. After so many of its passes, it clears *fn and calls it.
func onceAfterPass(n int, fn *func()) freshet.Option {
	return func(c *engine.Config) {
		c.Sizes, c.Large = sizes.Tiny(), func(passes int) {
			if call := *fn; passes == n && call != nil {
				*fn = nil
				call()
			}
		}
	}
}

func TestMergeOfALongerExpiryBringsNothingBack(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		var clock hours
		ctx := t.Context()
		db, table := openNotes(t, st, expiringNotes(), clock.option)
		dbtest.Check(t, db.CreateBranch(ctx, "f"))
		fork := dbtest.Open(t, st, freshet.WithBranch("f"), clock.option)
		dbtest.Check(t, dbtest.Must(fork.Table("notes")).Alter(ctx, freshet.SetExpiry(freshet.Expiry{})))
		dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("a", 1, hour(0))}))
		clock.Store(3)
		wantTexts(t, table, map[string]string{})
		dbtest.Must(db.MergeBranch(ctx, "f"))
		wantTexts(t, table, map[string]string{})
	})
}

func TestDeletingExpiredRowsIsNoChangeToAMerge(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		var clock hours
		ctx := t.Context()
		db, table := openNotes(t, st, expiringNotes(), clock.option)
		dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("a", 1, hour(0))}))
		dbtest.Check(t, db.CreateBranch(ctx, "f"))
		fork := dbtest.Open(t, st, freshet.WithBranch("f"), clock.option)
		clock.Store(1)
		dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("a", 2, hour(50))}))
		clock.Store(3)
		dbtest.Check(t, fork.Compact(ctx)) // as its background sweep would; nobody writes to the fork
		if _, err := db.MergeBranch(ctx, "f"); err != nil {
			t.Errorf("merge of an untouched fork: %v", err)
		}
		dbtest.Must(db.MergeBranch(ctx, "f", freshet.PreferSource()))
		wantTexts(t, table, map[string]string{"a/0": "x"})
	})
}

func TestDeletingExpiredRowsIsNoConflictOnATable(t *testing.T) {
	for name, change := range map[string]func(*freshet.DB, *freshet.Batch, *freshet.Table){
		"dropped": func(_ *freshet.DB, b *freshet.Batch, old *freshet.Table) { b.DropTable(old) },
		"replaced": func(db *freshet.DB, b *freshet.Batch, old *freshet.Table) {
			b.DropTable(old)
			b.UpsertMaps(b.CreateTable(db, "notes", noteSpec("")), []values{seenAt("new", 1, nil)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			var clock hours
			ctx, st := t.Context(), store.NewMemory()
			db, table := openNotes(t, st, expiringNotes(), clock.option)
			dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("gone", 1, hour(0)), seenAt("left", 1, nil)}))
			dbtest.Check(t, db.CreateBranch(ctx, "f"))
			commit(t, db, freshet.Result{}, func(b *freshet.Batch) { change(db, b, table) })
			clock.Store(3)
			fork := dbtest.Open(t, st, freshet.WithBranch("f"), clock.option)
			dbtest.Check(t, fork.Compact(ctx)) // deletes the expired row
			if result := dbtest.Must(db.MergeBranch(ctx, "f", freshet.PreferSource())); len(result.Conflicts) > 0 || result.Upserted > 0 {
				t.Errorf("the merge of an untouched fork gave %+v", result)
			}

			dbtest.Must(dbtest.Must(fork.Table("notes")).DeleteWhere(ctx, "doc = 'left'"))
			_, err := db.MergeBranch(ctx, "f")
			dbtest.WantError(t, err, freshet.ErrConflict)
		})
	}
}

// renewedInAFork returns a table with a row that expires at hour 2, and a function that merges
// a branch which has renewed the row and added two. That fails unless it brings all three.
func renewedInAFork(t *testing.T, st store.Store, opts ...freshet.Option) (*freshet.DB, *freshet.Table, func() error) {
	ctx := t.Context()
	db, table := openNotes(t, st, expiringNotes(), opts...)
	dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("a", 1, hour(0))}))
	dbtest.Check(t, db.CreateBranch(ctx, "f"))
	fork := dbtest.Must(dbtest.Open(t, st, append(opts, freshet.WithBranch("f"))...).Table("notes"))
	dbtest.Check(t, fork.UpsertMaps(ctx, []values{seenAt("a", 2, hour(50)), seenAt("b", 1, nil), seenAt("c", 1, nil)}))
	return db, table, func() error {
		result, err := db.MergeBranch(ctx, "f", freshet.PreferTarget())
		if err == nil && (result.Upserted != 3 || len(result.Conflicts) > 0) {
			err = fmt.Errorf("the merge gave %+v", result)
		}
		return err
	}
}

func TestRowsThatExpireAmidAMergeAreNoConflict(t *testing.T) {
	t.Run("a compaction amid a large one", func(t *testing.T) {
		var clock hours
		var amid func()
		db, table, merge := renewedInAFork(t, store.NewMemory(), clock.option, onceAfterPass(1, &amid))
		amid = func() {
			clock.Store(3)
			dbtest.Check(t, db.Compact(t.Context()))
		}
		dbtest.Check(t, merge())
		if wantTexts(t, table, threeNotes); amid != nil {
			t.Error("the merge was not a large one")
		}
	})
	dbtest.Bubble(t, "a new expiry amid a small one", func(t *testing.T) {
		var clock hours
		st := dbtest.NewObjectStore()
		_, table, merge := renewedInAFork(t, st, clock.option)
		struck, err := dbtest.Stall(st, fault.Fault{Effect: fault.Hold, Ops: fault.Changes, Name: manifest.ExtPin}, merge, func() {
			clock.Store(3)
			dbtest.Check(t, table.Alter(t.Context(), longerExpiry))
		})
		if wantTexts(t, table, threeNotes); !struck || err != nil {
			t.Errorf("held: %t; %v", struck, err)
		}
	})
}

func TestTheBaseOfAMergeLacksRowsThatHadExpired(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		t.Run(fmt.Sprint("deleted=", deleted), func(t *testing.T) {
			var clock hours
			ctx, st := t.Context(), store.NewMemory()
			db, table := openNotes(t, st, expiringNotes(), clock.option)
			dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("a", 1, hour(0)), seenAt("b", 1, hour(0))}))
			dbtest.Check(t, db.CreateBranch(ctx, "f"))
			fork := dbtest.Open(t, st, freshet.WithBranch("f"), clock.option)
			dbtest.Check(t, table.Alter(ctx, longerExpiry))
			if clock.Store(3); deleted {
				dbtest.Check(t, fork.Compact(ctx))
			}
			dbtest.Must(db.MergeBranch(ctx, "f"))

			// The source has neither row now. So it does not delete a, and its b is a new one.
			forked := dbtest.Must(fork.Table("notes"))
			dbtest.Check(t, forked.Alter(ctx, longerExpiry))
			dbtest.Check(t, forked.UpsertMaps(ctx, []values{seenAt("b", 2, hour(50))}))
			result := dbtest.Must(db.MergeBranch(ctx, "f", freshet.PreferSource()))
			if len(result.Conflicts) != 1 || result.Conflicts[0].Key[0] != "b" {
				t.Errorf("the merge gave %+v, want a conflict on b", result)
			}
			wantTexts(t, table, map[string]string{"a/0": "x", "b/0": "x"})
		})
	}
}

func TestAMergeLosesNoRowThatBothSidesCameToKeep(t *testing.T) {
	var clock hours
	var amid func()
	ctx, st := t.Context(), store.NewMemory()
	db, table := openNotes(t, st, expiringNotes(), clock.option, onceAfterPass(0, &amid))
	dbtest.Check(t, db.CreateBranch(ctx, "f"))
	fork := dbtest.Must(dbtest.Open(t, st, freshet.WithBranch("f"), clock.option).Table("notes"))
	dbtest.Check(t, table.Alter(ctx, longerExpiry))
	dbtest.Check(t, fork.UpsertMaps(ctx, []values{seenAt("a", 1, hour(0)), seenAt("b", 1, nil), seenAt("c", 1, nil)}))
	amid = func() {
		dbtest.Check(t, fork.Alter(ctx, longerExpiry))
		clock.Store(3)
		dbtest.Check(t, table.Alter(ctx, freshet.SetExpiry(freshet.Expiry{})))
	}
	dbtest.Must(db.MergeBranch(ctx, "f"))
	if wantTexts(t, table, threeNotes); amid != nil {
		t.Error("the merge was not a large one")
	}
}

func TestADeleteIsMergedAfterTheClockWentBack(t *testing.T) {
	var clock hours
	ctx, st := t.Context(), store.NewMemory()
	db, table := openNotes(t, st, expiringNotes(), clock.option)
	dbtest.Check(t, table.UpsertMaps(ctx, []values{seenAt("a", 1, hour(0))}))
	clock.Store(3)
	dbtest.Check(t, db.CreateBranch(ctx, "f"))
	clock.Store(1)
	dbtest.Check(t, table.Alter(ctx, longerExpiry))
	fork := dbtest.Must(dbtest.Open(t, st, freshet.WithBranch("f"), clock.option).Table("notes"))
	dbtest.Must(fork.DeleteWhere(ctx, "doc = 'a'"))
	dbtest.Must(db.MergeBranch(ctx, "f"))
	wantTexts(t, table, map[string]string{})
}

func TestAlteringAnotherTableDoesNotRestartAMerge(t *testing.T) {
	var clock hours
	var amid func()
	ctx, st := t.Context(), store.NewMemory()
	db, table, merge := renewedInAFork(t, st, clock.option, onceAfterPass(0, &amid))
	other := dbtest.Must(db.EnsureTable(ctx, "other", expiringNotes()))
	amid = func() {
		dbtest.Check(t, other.Alter(ctx, longerExpiry))
		amid = func() { t.Error("the merge began again") }
	}
	dbtest.Check(t, merge())
	wantTexts(t, table, threeNotes)
}

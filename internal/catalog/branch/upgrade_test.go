package branch_test

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// wantFormat checks the header of every manifest and pin in a store.
func wantFormat(t *testing.T, st store.Store, format int) {
	t.Helper()
	found := 0
	for _, o := range Must(st.List(ctx, "")) {
		if ext := path.Ext(o.Name); ext == ".manifest" || ext == manifest.ExtPin {
			found++
			if got := strings.Fields(string(Must(st.Get(ctx, o.Name))))[2]; got != fmt.Sprintf("%04d", format) {
				t.Errorf("%s has format %s, want %d", o.Name, got, format)
			}
		}
	}
	if found == 0 {
		t.Error("there is no manifest")
	}
}

// headFormats returns the format of main's head, and then of each other branch's.
func headFormats(st store.Store) string {
	main := Must(MainChain(st).Head(ctx))
	formats := []int{main.Format}
	for _, b := range main.Branches {
		formats = append(formats, Must(MainChain(st).Of(b.Dir).Head(ctx)).Format)
	}
	return fmt.Sprint(formats)
}

func TestDatabaseKeepsItsFormat(t *testing.T) {
	t.Parallel()
	for format, option := range map[int]freshet.Option{1: InFormat1, 2: nil} {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			OnEachStore(t, func(t *testing.T, st store.Store) {
				Check(t, Open(t, st, option).Close())
				db := Open(t, st)
				Put(t, db, "t", Rows{1: 1})
				Check(t, Open(t, st, Maintenance).CreateTag(ctx, "beside"))
				Put(t, Fork(t, st, db, "b"), "new", Rows{2: 2})
				Must(db.MergeBranch(ctx, "b"))
				Upkeep(t, db)
				copied, tagged, salvaged := NewObjectStore(), NewObjectStore(), NewObjectStore()
				Check(t, errors.Join(db.CopyTo(ctx, copied), db.CopyTo(ctx, tagged, freshet.At("beside")), db.Close()))
				Must(freshet.Salvage(ctx, st, salvaged))
				for _, st := range []store.Store{st, copied, tagged, salvaged} {
					wantFormat(t, st, format)
				}
			})
		})
	}
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st, InFormat1)
		Put(t, db, "t", Rows{1: 1})
		Check(t, db.CreateTag(ctx, "old"))
		child := Fork(t, st, db, "child")
		Check(t, child.CreateBranch(ctx, "grandchild"))
		Put(t, child, "t", Rows{2: 2})
		follower := Open(t, st, ReadOnly)
		WantError(t, follower.Upgrade(ctx), freshet.ErrReadOnly)
		WantError(t, Open(t, st, Maintenance).Upgrade(ctx), freshet.ErrReadOnly)
		err := Must(MainChain(st).Head(ctx)).Require(manifest.Format2, "a marvel")
		if WantError(t, err, freshet.ErrInvalid); !strings.Contains(err.Error(), "a marvel needs format 2") || !strings.Contains(err.Error(), "freshet upgrade") {
			t.Errorf("the error is %q", err)
		}

		Check(t, db.Upgrade(ctx))
		head := Must(MainChain(st).Head(ctx))
		Check(t, errors.Join(head.Require(manifest.Format2, "a marvel"), db.Upgrade(ctx)))
		if again := Must(MainChain(st).Head(ctx)); again.Version != head.Version {
			t.Error("a second upgrade committed a version")
		}
		// The child's writer still has its old state, and must not bring that back.
		Put(t, db, "t", Rows{3: 3})
		Upkeep(t, child)
		Upkeep(t, db)
		if got := headFormats(st); got != "[2 2 2]" {
			t.Errorf("the branches have the formats %s", got)
		}
		Check(t, follower.Refresh(ctx))
		WantRows(t, follower, "t", Rows{1: 1, 3: 3})
		WantRows(t, child, "t", Rows{1: 1, 2: 2})
		WantRows(t, Snapshot(t, db, freshet.At("old")), "t", Rows{1: 1})

		back := NewObjectStore()
		Check(t, db.CopyTo(ctx, back, freshet.At("old")))
		wantFormat(t, back, 1)
	})
}

func TestUpgradeCutShort(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		st := Process(shared)
		db := Open(t, st, InFormat1)
		Put(t, db, "t", Rows{1: 1})
		Check(t, errors.Join(db.CreateBranch(ctx, "a"), db.CreateBranch(ctx, "b")))
		crash := st.Inject(f)
		err := db.Upgrade(ctx)
		before := headFormats(shared)
		if err == nil && before != "[2 2 2]" || before[1] == '1' && before != "[1 1 1]" {
			t.Fatalf("the branches have the formats %s after %v", before, err)
		}
		b := Open(t, Process(shared), freshet.WithBranch("b"))
		if got := headFormats(shared); got[5] != got[1] {
			t.Errorf("the branches have the formats %s once the last has a writer", got)
		}
		Check(t, b.Upgrade(ctx))
		if got := headFormats(shared); got != "[2 2 2]" {
			t.Errorf("the branches have the formats %s", got)
		}
		WantRows(t, b, "t", Rows{1: 1})
		return crash.Fired()
	})
}

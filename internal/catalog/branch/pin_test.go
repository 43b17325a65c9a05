package branch_test

import (
	"errors"
	"testing"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

func TestReadAtTagOrVersion(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		Check(t, errors.Join(WritePair(db, 1), db.Flush(ctx), WritePair(db, 2)))
		version, tagger := db.Stats().Version, Open(t, st, Maintenance)
		Check(t, WritePair(db, 3))
		Check(t, tagger.CreateTag(ctx, ".. a tag"))
		Check(t, errors.Join(Must(db.Table("a")).Alter(ctx, freshet.DropColumn("v")), db.DropTable(ctx, "b")))
		for n, at := range map[int64]freshet.AtOption{1: freshet.AtVersion(version), 3: freshet.At(".. a tag")} {
			snap := Snapshot(t, db, at)
			WantRows(t, snap, "a", Span(0, n, 1, n))
			WantRows(t, snap, "b", Span(0, n, 1, n))
			if got := Must(snap.Offsets(ctx))["s"]; got != n {
				t.Errorf("the offset is %d, want %d", got, n)
			}
		}
		for _, name := range []string{"other", "9999"} {
			_, err := db.Snapshot(ctx, freshet.At(name))
			WantError(t, err, freshet.ErrNotFound)
		}
		WantError(t, db.CreateTag(ctx, ".. a tag"), freshet.ErrConflict)
		WantError(t, db.CreateTag(ctx, "12"), freshet.ErrInvalid)
		WantError(t, db.DeleteTag(ctx, "other"), freshet.ErrNotFound)
		WantError(t, Open(t, st, ReadOnly).CreateTag(ctx, "other"), freshet.ErrReadOnly)
	})
}

func TestDeleteThroughStaleHandle(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		create := func() { Check(t, errors.Join(db.CreateTag(ctx, "x"), db.CreateBranch(ctx, "x"))) }
		create()
		tags, branches, late := Open(t, st, Maintenance), Open(t, st, Maintenance), Open(t, st, Maintenance)
		Check(t, errors.Join(db.DeleteTag(ctx, "x"), db.DeleteBranch(ctx, "x")))
		create()
		Check(t, errors.Join(tags.DeleteTag(ctx, "x"), branches.DeleteBranch(ctx, "x")))
		if tags, branches := Must(db.Tags(ctx)), Must(db.Branches(ctx)); len(tags) > 0 || len(branches) > 1 {
			t.Fatalf("left %v and %v", tags, branches)
		}
		WantError(t, late.DeleteTag(ctx, "x"), freshet.ErrNotFound)
	})
}

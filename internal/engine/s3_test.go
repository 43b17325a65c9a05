package engine_test

import (
	"errors"
	"testing"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store/s3store"
)

func TestFakeS3Flows(t *testing.T) { testFlows(t, s3test.Start(t, nil).URL) }

func TestRealS3Flows(t *testing.T) { testFlows(t, s3test.Real(t)) }

func testFlows(t *testing.T, url string) {
	st, dst := Must(s3store.New(ctx, url+"/db")), Must(s3store.New(ctx, url+"/copy"))
	old := Original(t, st)
	follower := Open(t, st, ReadOnly)
	WantPair(t, follower, 4)

	_, err := TryOpen(t, st)
	WantError(t, err, freshet.ErrLocked)
	db := Open(t, st, Takeover)
	large := Span(0, LargeRows, 1, 1)
	Put(t, db, "large", large)
	Upkeep(t, db)
	WantError(t, WritePair(old, 5), freshet.ErrFenced)

	child := Fork(t, st, db, "b")
	large[7] = 7
	Put(t, child, "large", Rows{7: 7})
	Must(db.MergeBranch(ctx, "b"))
	Check(t, errors.Join(child.Close(), db.DeleteBranch(ctx, "b")))
	Upkeep(t, db)
	if n, size := Usage(st, "branches/"); size > 48 {
		t.Errorf("the deleted branch has left %d objects of %d bytes", n, size)
	}
	Check(t, follower.Refresh(ctx))
	WantRows(t, follower, "large", large)
	WantRows(t, Snapshot(t, follower, freshet.At("two")), "b", Span(0, 2, 1, 2))

	Check(t, errors.Join(db.CopyTo(ctx, dst), db.Close()))
	WantRows(t, Open(t, dst, ReadOnly), "large", large)
	WantCopy(t, dst)
	WantPair(t, Open(t, st), 4)
}

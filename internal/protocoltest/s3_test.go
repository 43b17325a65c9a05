package protocoltest

import (
	"errors"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store/s3store"
)

func TestFakeS3Flows(t *testing.T) { testFlows(t, s3test.Start(t, nil).URL) }

func TestRealS3Flows(t *testing.T) { testFlows(t, s3test.Real(t)) }

func testFlows(t *testing.T, url string) {
	st, dst := must(s3store.New(ctx, url+"/db")), must(s3store.New(ctx, url+"/copy"))
	old := original(t, st)
	follower := open(t, st, readOnly)
	wantPair(t, follower, 4)

	_, err := tryOpen(t, st)
	wantError(t, err, freshet.ErrLocked)
	db := open(t, st, takeover)
	large := span(0, largeRows, 1, 1)
	put(t, db, "large", large)
	upkeep(t, db)
	wantError(t, writePair(old, 5), freshet.ErrFenced)

	child := fork(t, st, db, "b")
	large[7] = 7
	put(t, child, "large", rows{7: 7})
	must(db.MergeBranch(ctx, "b"))
	check(t, errors.Join(child.Close(), db.DeleteBranch(ctx, "b")))
	upkeep(t, db)
	if n, size := usage(st, "branches/"); size > 48 {
		t.Errorf("the deleted branch has left %d objects of %d bytes", n, size)
	}
	check(t, follower.Refresh(ctx))
	wantRows(t, follower, "large", large)
	wantRows(t, snapshot(t, follower, freshet.At("two")), "b", span(0, 2, 1, 2))

	check(t, errors.Join(db.CopyTo(ctx, dst), db.Close()))
	wantRows(t, open(t, dst, readOnly), "large", large)
	wantCopy(t, dst)
	wantPair(t, open(t, st), 4)
}

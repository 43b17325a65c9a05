package freshet_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// changes checks the feed since a cursor, unless want is empty, and returns the next.
func (r *rig) changes(since, want string) string {
	r.Helper()
	feed, err := r.Changes(r.Context(), freshet.ChangeQuery{Since: since})
	check(r.T, err)
	same(r.T, feed.Cursor(), since)
	if got := drain(r.T, feed); want != "" {
		same(r.T, got, want)
	}
	return feed.Cursor()
}

func TestChangesAreNet(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "v", i64)})
	r.put("id v", 1, 1, 2, 2, 3, 3, 4, 4)
	check(t, r.Delete(t.Context(), r.rows("id", 4)))
	cursor := r.changes("", "1 1 upsert; 2 2 upsert; 3 3 upsert")
	check(t, r.Delete(t.Context(), r.rows("id", 1, 2)))
	check(t, r.db.Flush(t.Context()))
	r.put("id v", 2, 20, 5, 5, 5, 50)
	r.inEveryLayout(func() { r.changes(cursor, "1 <nil> delete; 2 20 upsert; 5 50 upsert") })
}

func TestCursorExpiresOnlyWithADeleteAfterIt(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	r.put("id", 1, 2)
	before := r.changes("", "")
	check(t, r.Delete(t.Context(), r.rows("id", 1)))
	after := r.changes(before, "1 delete")
	r.put("id", 3)
	r.hours.Store(2)
	check(t, r.db.Compact(t.Context()))
	r.changes(after, "3 upsert")
	_, err := r.Changes(t.Context(), freshet.ChangeQuery{Since: before})
	refused(t, err, freshet.ErrExpired)
	_, err = r.Changes(t.Context(), freshet.ChangeQuery{Since: after[1:]})
	refused(t, err, freshet.ErrInvalid, "not a cursor")
	_, err = newRig(t, freshet.TableSpec{Schema: columns("id", i64)}).Changes(t.Context(), freshet.ChangeQuery{Since: after})
	refused(t, err, freshet.ErrExpired, "another table")
}

func TestChangesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
		cursor := r.changes("", "")
		wait := func(ctx context.Context) <-chan any {
			outcome := make(chan any, 1)
			go func() {
				if feed, err := r.Changes(ctx, freshet.ChangeQuery{Since: cursor, Wait: true}); err != nil {
					outcome <- err
				} else {
					outcome <- drain(t, feed)
				}
			}()
			synctest.Wait()
			same(t, len(outcome), 0)
			return outcome
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, served := wait(ctx), wait(t.Context())
		cancel()
		refused(t, (<-cancelled).(error), context.Canceled)
		r.put("id", 1)
		same(t, <-served, "1 upsert")

		cursor = r.changes(cursor, "")
		closed := wait(t.Context())
		check(t, r.db.Close())
		refused(t, (<-closed).(error), freshet.ErrClosed)
	})
}

func TestCursorExpiresWhenANameIsReused(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "a", i64, "b", i64)})
	r.put("id a b", 1, 1, 1)
	first := r.changes("", "")
	check(t, r.Alter(t.Context(), freshet.DropColumn("b"), freshet.RenameColumn("a", "c")))
	r.put("id c", 2, 2)
	second := r.changes(first, "2 2 upsert")
	check(t, r.Alter(t.Context(), freshet.AddColumn(arrow.Field{Name: "b", Type: i64})))
	r.put("id b", 3, 3)
	r.inEveryLayout(func() {
		r.changes(second, "3 <nil> 3 upsert")
		_, err := r.Changes(t.Context(), freshet.ChangeQuery{Since: first})
		refused(t, err, freshet.ErrExpired, `"b"`)
	})
	_, err := r.Changes(t.Context(), freshet.ChangeQuery{Columns: []string{"b"}})
	refused(t, err, freshet.ErrInvalid, "key")
}

func TestCursorExpiresWithADefaultUnderAnyName(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	r.put("id", 1)
	before := r.changes("", "")
	check(t, r.Alter(t.Context(), freshet.AddColumn(arrow.Field{Name: "a", Type: i64}), freshet.SetDefault("a", 7)))
	after := r.changes("", "1 7 upsert")
	check(t, r.Alter(t.Context(), freshet.RenameColumn("a", "b")))
	check(t, r.Alter(t.Context(), freshet.RenameColumn("b", "c")))
	r.put("id", 2)
	r.inEveryLayout(func() {
		r.changes(after, "2 7 upsert")
		_, err := r.Changes(t.Context(), freshet.ChangeQuery{Since: before})
		refused(t, err, freshet.ErrExpired, `"c" has been added with a default`)
	})
}

// An alteration moves no mark, so only the version of the definition tells who is behind.
func TestCursorFromAfterAnAlteration(t *testing.T) {
	ctx, r := t.Context(), newRig(t, freshet.TableSpec{Schema: columns("id", i64)})
	r.put("id", 1)
	check(t, r.db.CreateTag(ctx, "old"))
	follower := dbtest.Must(dbtest.Open(t, r.store, freshet.WithReadOnly(), r.opts[0]).Table("t"))
	check(t, r.Alter(ctx, freshet.AddColumn(arrow.Field{Name: "a", Type: i64}), freshet.SetDefault("a", 7)))
	q := freshet.ChangeQuery{Since: r.changes("", "1 7 upsert")}

	feed := dbtest.Must(follower.Changes(ctx, q))
	same(t, drain(t, feed), "")
	same(t, feed.Cursor(), q.Since)

	_, err := dbtest.Must(dbtest.Snapshot(t, r.db, freshet.At("old")).Table("t")).Changes(ctx, q)
	refused(t, err, freshet.ErrInvalid, "after the snapshot")

	backup := store.NewMemory()
	check(t, r.db.CopyTo(ctx, backup))
	copied := func() *freshet.Table { return dbtest.Must(dbtest.Open(t, backup, freshet.WithReadOnly()).Table("t")) }
	feed = dbtest.Must(copied().Changes(ctx, freshet.ChangeQuery{}))
	same(t, drain(t, feed), "1 7 upsert")
	check(t, r.db.UpdateCopy(ctx, backup, freshet.At("old")))
	_, err = copied().Changes(ctx, freshet.ChangeQuery{Since: feed.Cursor()})
	refused(t, err, freshet.ErrExpired, "ahead of table")
}

// A feed that is dropped half way lets go of its files, even if its reader was
// locked to a thread.
func TestDroppedFeedEnds(t *testing.T) {
	disk := fault.NewDisk(1)
	r := &rig{T: t, store: disk.Store()}
	var err error
	r.db, err = freshet.OpenStore(t.Context(), r.store)
	check(t, err)
	r.Table, err = r.db.EnsureTable(t.Context(), "t", freshet.TableSpec{Schema: columns("id", i64), Key: []string{"id"}})
	check(t, err)
	r.put("id", 1)
	check(t, r.db.Flush(t.Context()))

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, read := range []bool{false, true} {
		feed, err := r.Changes(t.Context(), freshet.ChangeQuery{})
		check(t, err)
		same(t, read && feed.Next(), read)
	}
	check(t, r.db.Close())
	for disk.Handles() > 0 {
		runtime.GC()
	}
}

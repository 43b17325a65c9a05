package gc_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

const tableRows = 5000

// overwrite gives every row of table t a value, in one generation, and returns the bytes of that.
func overwrite(t *testing.T, db *freshet.DB, v int64) int64 {
	t.Helper()
	Put(t, db, "t", Span(0, tableRows, 1, v))
	Check(t, db.Compact(ctx))
	return db.Stats().Tables[0].Bytes
}

// measure returns a handle's usage, which must add up to the store.
func measure(t *testing.T, db *freshet.DB, st store.Store) freshet.DiskUsage {
	t.Helper()
	synctest.Wait() // for hints
	u := Must(db.MeasureDisk(ctx))
	if _, all := Usage(st, ""); u.Total() != all || db.Stats().Disk != u {
		t.Fatalf("the store has %d bytes, the measurement %+v, and Stats %+v", all, u, db.Stats().Disk)
	}
	return u
}

func wantAbout(t *testing.T, what string, got, want int64) {
	t.Helper()
	if got < want*9/10 || got > want*12/10 {
		t.Errorf("%s has %d bytes, want about %d", what, got, want)
	}
}

func TestEachByteHasItsUse(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		size := overwrite(t, db, 1)
		Check(t, db.CreateTag(ctx, "x"))
		overwrite(t, db, 2)
		fork := Fork(t, st, db, "b")
		overwrite(t, fork, 3)
		overwrite(t, db, 4)
		Snapshot(t, db)
		overwrite(t, db, 5)
		Check(t, errors.Join(db.GC(ctx, freshet.Retain(0)), fork.GC(ctx, freshet.Retain(0))))
		overwrite(t, db, 6)
		Put(t, db, "t", Span(0, tableRows/2, 1, 7))
		Check(t, errors.Join(db.Flush(ctx), db.GC(ctx)))
		Put(t, db, "t", Rows{1: 8})
		for _, handle := range []*freshet.DB{db, Open(t, st, ReadOnly)} {
			u := measure(t, handle, st)
			wantAbout(t, "live", u.Live, size)
			wantAbout(t, "dead", u.Dead, size/2)
			wantAbout(t, "tags", u.Tags, size)
			wantAbout(t, "snapshots", u.Snapshots, size)
			if u.Branches < 2*size || u.Retained < size || u.Log == 0 || u.Indexes != 0 || u.Other > 70<<10 {
				t.Errorf("a table of %d bytes has %+v", size, u)
			}
		}
		wantAbout(t, "the fork's live", measure(t, fork, st).Live, size)

		Check(t, errors.Join(db.DeleteTag(ctx, "x"), Must(db.Table("t")).Alter(ctx, freshet.AddIndex(freshet.OrderedIndex("v"))), db.WaitForIndexes(ctx)))
		if u := measure(t, db, st); u.Tags != 0 || u.Indexes != db.Stats().Tables[0].Indexes[0].Bytes {
			t.Errorf("with an index and no tag it has %+v", u)
		}
	})
}

func TestMeasuringIsCheap(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		db := Open(t, st)
		for _, tag := range []string{"a", "b", "c", "d"} {
			Rewrite(t, db, 1)
			Check(t, db.CreateTag(ctx, tag))
		}
		measure(t, db, st)
		Measure(t, st, "a second measurement", 3, 0, func() error {
			_, err := db.MeasureDisk(ctx)
			return err
		})
		follower := Open(t, st, ReadOnly, Background)
		st.ResetStats()
		time.Sleep(20 * time.Minute)
		if u, n := follower.Stats().Disk, st.Stats().Count(fault.List); u.Tags == 0 || u.Measured.IsZero() || n != 1 {
			t.Errorf("an idle follower has %+v after %d listings", u, n)
		}
	})
}

func TestCapExpiresTheOldestVersions(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		size := overwrite(t, db, 0)
		Check(t, errors.Join(db.CreateTag(ctx, "x"), db.Close()))
		limit := 8 * size
		Check(t, Open(t, st, freshet.WithRetentionCap(limit)).Close())
		db = Open(t, st, Background)
		overwrite(t, db, 1)
		snap := Snapshot(t, db)
		var versions []uint64
		for v := range int64(20) {
			overwrite(t, db, v+2)
			versions = append(versions, db.Stats().Version)
			time.Sleep(time.Second) // for the workers, and far less than the retention
			if u := measure(t, db, st); u.Retained > limit || v > 10 && u.Retained < limit/2 {
				t.Fatalf("round %d retains %d bytes under a cap of %d", v, u.Retained, limit)
			}
		}
		follower := Open(t, st, ReadOnly)
		_, err := follower.Snapshot(ctx, freshet.AtVersion(versions[5]))
		WantError(t, err, freshet.ErrExpired)
		WantRows(t, Snapshot(t, follower, freshet.AtVersion(versions[18])), "t", Span(0, tableRows, 1, 20))
		WantRows(t, Snapshot(t, follower, freshet.At("x")), "t", Span(0, tableRows, 1, 0))
		WantRows(t, snap, "t", Span(0, tableRows, 1, 1))
	})
}

func TestShortLivedWritersKeepToTheCap(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		const limit = 300 << 10
		for v := range int64(10) {
			db := Open(t, st, Background, freshet.WithRetentionCap(limit))
			overwrite(t, db, v)
			Check(t, db.Close())
			if u := measure(t, Open(t, st, ReadOnly), st); u.Retained > limit {
				t.Fatalf("round %d leaves %+v", v, u)
			}
		}
	})
}

func TestCapIsStoredOnlyInFormat2(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st, InFormat1)
		overwrite(t, db, 1)
		overwrite(t, db, 2)
		Check(t, errors.Join(db.GC(ctx, freshet.RetainAtMost(1)), db.Close()))
		WantGenerations(t, st, 1)
		for _, limit := range []int64{-1, 1} {
			_, err := TryOpen(t, st, freshet.WithRetentionCap(limit))
			WantError(t, err, freshet.ErrInvalid)
		}
		Check(t, Open(t, st, freshet.WithRetentionCap(0)).Upgrade(ctx))
	})
}

func TestCrashWhileCapping(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
		const limit = 12 << 10
		disk := fault.NewDisk(1)
		db := Open(t, disk.Store(), freshet.WithRetentionCap(limit))
		Rewrite(t, db, 0)
		Check(t, db.CreateTag(ctx, "x"))
		for v := range int64(3) {
			Rewrite(t, db, v+1)
		}
		crash := disk.Inject(f)
		_ = db.GC(ctx)
		disk.Crash()

		st := disk.CrashCopy(uint64(f.Nth)).Store()
		Must(freshet.Verify(ctx, st))
		db = Open(t, st)
		Check(t, db.GC(ctx))
		if u := measure(t, db, st); u.Retained > limit {
			t.Errorf("it has %+v", u)
		}
		WantRows(t, db, "t", Span(0, 100, 1, 3))
		WantRows(t, Snapshot(t, db, freshet.At("x")), "t", Span(0, 100, 1, 0))
		return crash.Fired()
	})
}

func TestDeletedBranchIsRetained(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		fork := Fork(t, st, db, "b")
		size := overwrite(t, fork, 1)
		Check(t, errors.Join(fork.Close(), db.DeleteBranch(ctx, "b")))
		if u := measure(t, db, st); u.Branches != 0 || u.Retained < size {
			t.Errorf("a deleted branch of %d bytes leaves %+v", size, u)
		}
	})
}

// No commit drops the files of a deleted tag, so the writer's estimate does not have them.
func TestCloseCapsWhatATagHasLeft(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		const limit = 30 << 10
		db := Open(t, st, Background, freshet.WithRetentionCap(limit))
		overwrite(t, db, 1)
		Check(t, db.CreateTag(ctx, "x"))
		overwrite(t, db, 2)
		time.Sleep(time.Minute)
		Check(t, errors.Join(db.DeleteTag(ctx, "x"), db.Close()))
		if u := measure(t, Open(t, st, ReadOnly), st); u.Retained > limit {
			t.Errorf("it leaves %+v", u)
		}
	})
}

func TestExpiryNamesTheCap(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st, freshet.WithRetentionCap(1))
		overwrite(t, db, 1)
		version, follower := db.Stats().Version, Open(t, st, ReadOnly)
		overwrite(t, db, 2)
		Check(t, db.GC(ctx))
		_, versionErr := db.Snapshot(ctx, freshet.AtVersion(version))
		_, _, readErr := Must(follower.Table("t")).Get(ctx, 1)
		for _, err := range []error{versionErr, readErr} {
			if !errors.Is(err, freshet.ErrExpired) || !strings.Contains(err.Error(), "retention cap") {
				t.Errorf("a version that is seconds old gives %v", err)
			}
		}
	})
}

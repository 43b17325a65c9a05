package gc_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var ctx = context.Background()

func TestCollectionSparesWhatIsNeeded(t *testing.T) {
	t.Parallel()
	for name, mode := range Modes {
		t.Run(name, func(t *testing.T) {
			OnEachStore(t, func(t *testing.T, st store.Store) {
				db := Open(t, st)
				collector := db
				if mode != nil {
					collector = Open(t, st, mode)
				}
				// Nothing is read before the collection, so that no cache hides a loss.
				Rewrite(t, db, 1)
				Check(t, collector.CreateTag(ctx, "deleted"))
				Rewrite(t, db, 2)
				version := db.Stats().Version
				Rewrite(t, db, 3)
				Check(t, collector.CreateTag(ctx, "kept"))
				Rewrite(t, db, 4)
				Check(t, collector.CreateBranch(ctx, "b"))
				Rewrite(t, db, 5)
				present := Snapshot(t, db)
				Rewrite(t, db, 6)
				Rewrite(t, db, 7)
				ofTag, ofVersion := Snapshot(t, db, freshet.At("deleted")), Snapshot(t, db, freshet.AtVersion(version))
				Check(t, collector.DeleteTag(ctx, "deleted"))
				Check(t, collector.GC(ctx, freshet.Retain(0)))

				ofKept, child := Snapshot(t, db, freshet.At("kept")), Open(t, st, ReadOnly, freshet.WithBranch("b"))
				for v, from := range map[int64]Reader{1: ofTag, 2: ofVersion, 3: ofKept, 4: child, 5: present, 7: db} {
					WantRows(t, from, "t", Span(0, 100, 1, v))
				}
				Check(t, errors.Join(ofTag.Close(), ofVersion.Close(), ofKept.Close(), present.Close()))
				Check(t, errors.Join(db.DeleteTag(ctx, "kept"), db.DeleteBranch(ctx, "b"), db.GC(ctx, freshet.Retain(0))))
				WantGenerations(t, st, 1)
			})
		})
	}
}

func TestRetention(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st, freshet.WithRetention(time.Hour))
		Rewrite(t, db, 1)
		version := freshet.AtVersion(db.Stats().Version)
		time.Sleep(48 * time.Hour) // the period starts when a version is superseded
		within, past := Open(t, st, ReadOnly), Open(t, st, ReadOnly)
		Rewrite(t, db, 2)
		collector := Open(t, st, Maintenance)

		time.Sleep(59 * time.Minute)
		Rewrite(t, db, 3)
		Check(t, errors.Join(db.GC(ctx), collector.GC(ctx)))
		WantRows(t, within, "t", Span(0, 100, 1, 1))
		WantRows(t, Snapshot(t, collector, version), "t", Span(0, 100, 1, 1))

		time.Sleep(2 * time.Minute)
		Check(t, errors.Join(db.GC(ctx), collector.GC(ctx)))
		time.Sleep(2 * time.Hour)
		Check(t, collector.GC(ctx))
		_, err := Read(past, "t")
		WantError(t, err, freshet.ErrExpired)
		_, err = collector.Snapshot(ctx, version)
		WantError(t, err, freshet.ErrExpired)
		Check(t, past.Refresh(ctx))
		WantRows(t, past, "t", Span(0, 100, 1, 3))
	})
}

// While a collector is held, the writer goes on, and another collector overtakes it.
func TestStalledCollector(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		db, st := Open(t, Process(shared)), Process(shared)
		Rewrite(t, db, 1)
		Check(t, errors.Join(db.CreateBranch(ctx, "b"), db.DeleteBranch(ctx, "b")))
		Rewrite(t, db, 2)
		collector := Open(t, st, Maintenance)
		struck, err := Stall(st, f, func() error { return collector.GC(ctx, freshet.Retain(0)) }, func() {
			Check(t, db.CreateTag(ctx, "x"))
			Rewrite(t, db, 3)
			Check(t, db.CreateBranch(ctx, "b"))
			Rewrite(t, db, 4)
			Upkeep(t, db)
			Put(t, db, "t", Span(0, 100, 1, 5))
		})
		Check(t, err)
		follower := Open(t, shared, ReadOnly)
		WantRows(t, Snapshot(t, follower, freshet.At("x")), "t", Span(0, 100, 1, 2))
		WantRows(t, Open(t, shared, ReadOnly, freshet.WithBranch("b")), "t", Span(0, 100, 1, 3))
		WantRows(t, follower, "t", Span(0, 100, 1, 5))
		return struck
	})
}

func TestTagAgainstCollectionOnDisk(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		disk := fault.NewDisk(1)
		db := Open(t, disk.Store())
		Put(t, db, "t", Rows{0: 1})
		tagger := Open(t, disk.Store(), Maintenance)
		f.Ops = fault.Link | fault.Rename
		struck, err := Stall(disk, f, func() error { return tagger.CreateTag(ctx, "x") }, func() {
			for id := range int64(3) {
				Put(t, db, "t", Rows{id + 1: 1})
				Upkeep(t, db)
			}
		})
		Check(t, err)
		WantPrefix(t, Snapshot(t, db, freshet.At("x")), 1)
		return struck
	})
}

func TestLostFileIsDamageNotExpiry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		intact := NewObjectStore()
		db := Open(t, intact)
		Rewrite(t, db, 1)
		Put(t, db, "t", Rows{0: 2})
		Check(t, Open(t, intact, Maintenance).CreateTag(ctx, "x"))
		Rewrite(t, db, 3)
		Check(t, errors.Join(db.GC(ctx, freshet.Retain(0)), db.DropTable(ctx, "t")))
		Rewrite(t, db, 4)
		points := []freshet.AtOption{freshet.At("x"), freshet.AtVersion(db.Stats().Version)}
		Check(t, db.DropTable(ctx, "t"))

		damaged := 0
		for _, o := range Must(intact.List(ctx, "")) {
			st := Must(intact.CrashCopy(ctx, 1))
			if kind := manifest.Main.Parse(o.Name).Kind; kind != manifest.KindData && kind != manifest.KindPinned {
				continue
			}
			Check(t, st.Delete(ctx, o.Name))
			for _, at := range points {
				snap, err := Open(t, st, ReadOnly).Snapshot(ctx, at)
				if err == nil {
					_, err = Read(snap, "t")
				}
				if err != nil {
					WantError(t, err, freshet.ErrCorrupt)
					damaged++
				}
			}
		}
		if damaged != 4 {
			t.Errorf("%d reads failed, want those of a pin, its tail and two generations", damaged)
		}
	})
}

func TestCollectionSparesWorkUnderWay(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		st := Process(shared)
		db := Open(t, st)
		Rewrite(t, db, 1)
		Put(t, db, "t", Span(0, 50, 1, 2))
		struck, err := Stall(st, f, func() error { return db.Compact(ctx) }, func() {
			Check(t, Open(t, shared, Maintenance).GC(ctx, freshet.Retain(0)))
		})
		Check(t, err)
		want := Span(0, 100, 1, 1)
		for id := range int64(50) {
			want[id] = 2
		}
		WantRows(t, Open(t, shared, ReadOnly), "t", want)
		return struck
	})
}

// A collection takes a deleted tag while its snapshot is being opened. The next commit
// then lists its files as held, though they are gone.
func TestSnapshotOvertakenByCollectionIsRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		db := Open(t, st)
		for v, tag := range []string{"deleted", "kept"} {
			Rewrite(t, db, int64(v))
			Check(t, db.CreateTag(ctx, tag))
		}
		Rewrite(t, db, 2)
		var work sync.WaitGroup
		begin := func(fn func()) {
			work.Go(fn)
			synctest.Wait()
		}
		opening := st.Inject(fault.Fault{Effect: fault.Hold, After: true, Ops: fault.Get, Name: manifest.ExtPin})
		var err error
		begin(func() { _, err = db.Snapshot(ctx, freshet.At("deleted")) })
		Check(t, errors.Join(db.DeleteTag(ctx, "deleted"), db.GC(ctx, freshet.Retain(0))))

		// One commit is under way, and a flush waits for it before the snapshot does.
		Put(t, db, "t", Span(100, 1, 1, 3))
		flushing := st.Inject(fault.Fault{Effect: fault.Hold, Name: manifest.ExtGeneration})
		begin(func() { Check(t, db.Flush(ctx)) })
		committing := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Create, Name: ".manifest"})
		begin(func() { Snapshot(t, db, freshet.At("kept")) })
		begin(flushing.Release)
		begin(opening.Release)
		committing.Release()
		work.Wait()
		WantError(t, err, freshet.ErrNotFound)
	})
}

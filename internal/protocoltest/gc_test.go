package protocoltest

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// rewrite gives ids 0 to 99 of table t a value, in one generation.
func rewrite(t *testing.T, db *freshet.DB, v int64) {
	t.Helper()
	put(t, db, "t", span(0, 100, 1, v))
	check(t, db.Compact(ctx))
}

func wantGenerations(t *testing.T, st store.Store, want int) {
	t.Helper()
	if n, _ := usage(st, manifest.ExtGeneration); n != want {
		t.Fatalf("the store has %d generations, want %d", n, want)
	}
}

func TestCollectionSparesWhatIsNeeded(t *testing.T) {
	t.Parallel()
	for name, mode := range forkers {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, st store.Store) {
				db := open(t, st)
				collector := db
				if mode != nil {
					collector = open(t, st, mode)
				}
				// Nothing is read before the collection, so that no cache hides a loss.
				rewrite(t, db, 1)
				check(t, collector.CreateTag(ctx, "deleted"))
				rewrite(t, db, 2)
				version := db.Stats().Version
				rewrite(t, db, 3)
				check(t, collector.CreateTag(ctx, "kept"))
				rewrite(t, db, 4)
				check(t, collector.CreateBranch(ctx, "b"))
				rewrite(t, db, 5)
				present := snapshot(t, db)
				rewrite(t, db, 6)
				rewrite(t, db, 7)
				ofTag, ofVersion := snapshot(t, db, freshet.At("deleted")), snapshot(t, db, freshet.AtVersion(version))
				check(t, collector.DeleteTag(ctx, "deleted"))
				check(t, collector.GC(ctx, freshet.Retain(0)))

				ofKept, child := snapshot(t, db, freshet.At("kept")), open(t, st, readOnly, freshet.WithBranch("b"))
				for v, from := range map[int64]reader{1: ofTag, 2: ofVersion, 3: ofKept, 4: child, 5: present, 7: db} {
					wantRows(t, from, "t", span(0, 100, 1, v))
				}
				check(t, errors.Join(ofTag.Close(), ofVersion.Close(), ofKept.Close(), present.Close()))
				check(t, errors.Join(db.DeleteTag(ctx, "kept"), db.DeleteBranch(ctx, "b"), db.GC(ctx, freshet.Retain(0))))
				wantGenerations(t, st, 1)
			})
		})
	}
}

func TestRetention(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st, freshet.WithRetention(time.Hour))
		rewrite(t, db, 1)
		version := freshet.AtVersion(db.Stats().Version)
		time.Sleep(48 * time.Hour) // the period starts when a version is superseded
		within, past := open(t, st, readOnly), open(t, st, readOnly)
		rewrite(t, db, 2)
		collector := open(t, st, maintenance)

		time.Sleep(59 * time.Minute)
		rewrite(t, db, 3)
		check(t, errors.Join(db.GC(ctx), collector.GC(ctx)))
		wantRows(t, within, "t", span(0, 100, 1, 1))
		wantRows(t, snapshot(t, collector, version), "t", span(0, 100, 1, 1))

		time.Sleep(2 * time.Minute)
		check(t, errors.Join(db.GC(ctx), collector.GC(ctx)))
		time.Sleep(2 * time.Hour)
		check(t, collector.GC(ctx))
		_, err := read(past, "t")
		wantError(t, err, freshet.ErrExpired)
		_, err = collector.Snapshot(ctx, version)
		wantError(t, err, freshet.ErrExpired)
		check(t, past.Refresh(ctx))
		wantRows(t, past, "t", span(0, 100, 1, 3))
	})
}

func TestReadAtTagOrVersion(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st)
		check(t, errors.Join(writePair(db, 1), db.Flush(ctx), writePair(db, 2)))
		version, tagger := db.Stats().Version, open(t, st, maintenance)
		check(t, writePair(db, 3))
		check(t, tagger.CreateTag(ctx, ".. a tag"))
		check(t, errors.Join(must(db.Table("a")).Alter(ctx, freshet.DropColumn("v")), db.DropTable(ctx, "b")))
		for n, at := range map[int64]freshet.AtOption{1: freshet.AtVersion(version), 3: freshet.At(".. a tag")} {
			snap := snapshot(t, db, at)
			wantRows(t, snap, "a", span(0, n, 1, n))
			wantRows(t, snap, "b", span(0, n, 1, n))
			if got := must(snap.Offsets(ctx))["s"]; got != n {
				t.Errorf("the offset is %d, want %d", got, n)
			}
		}
		for _, name := range []string{"other", "9999"} {
			_, err := db.Snapshot(ctx, freshet.At(name))
			wantError(t, err, freshet.ErrNotFound)
		}
		wantError(t, db.CreateTag(ctx, ".. a tag"), freshet.ErrConflict)
		wantError(t, db.CreateTag(ctx, "12"), freshet.ErrInvalid)
		wantError(t, db.DeleteTag(ctx, "other"), freshet.ErrNotFound)
		wantError(t, open(t, st, readOnly).CreateTag(ctx, "other"), freshet.ErrReadOnly)
	})
}

func TestDeleteThroughStaleHandle(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st)
		create := func() { check(t, errors.Join(db.CreateTag(ctx, "x"), db.CreateBranch(ctx, "x"))) }
		create()
		tags, branches, late := open(t, st, maintenance), open(t, st, maintenance), open(t, st, maintenance)
		check(t, errors.Join(db.DeleteTag(ctx, "x"), db.DeleteBranch(ctx, "x")))
		create()
		check(t, errors.Join(tags.DeleteTag(ctx, "x"), branches.DeleteBranch(ctx, "x")))
		if tags, branches := must(db.Tags(ctx)), must(db.Branches(ctx)); len(tags) > 0 || len(branches) > 1 {
			t.Fatalf("left %v and %v", tags, branches)
		}
		wantError(t, late.DeleteTag(ctx, "x"), freshet.ErrNotFound)
	})
}

// While a collector is held, the writer goes on, and another collector overtakes it.
func TestStalledCollector(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		db, st := open(t, process(shared)), process(shared)
		rewrite(t, db, 1)
		check(t, errors.Join(db.CreateBranch(ctx, "b"), db.DeleteBranch(ctx, "b")))
		rewrite(t, db, 2)
		collector := open(t, st, maintenance)
		struck, err := stall(st, f, func() error { return collector.GC(ctx, freshet.Retain(0)) }, func() {
			check(t, db.CreateTag(ctx, "x"))
			rewrite(t, db, 3)
			check(t, db.CreateBranch(ctx, "b"))
			rewrite(t, db, 4)
			upkeep(t, db)
			put(t, db, "t", span(0, 100, 1, 5))
		})
		check(t, err)
		follower := open(t, shared, readOnly)
		wantRows(t, snapshot(t, follower, freshet.At("x")), "t", span(0, 100, 1, 2))
		wantRows(t, open(t, shared, readOnly, freshet.WithBranch("b")), "t", span(0, 100, 1, 3))
		wantRows(t, follower, "t", span(0, 100, 1, 5))
		return struck
	})
}

func TestTagAgainstCollectionOnDisk(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		disk := fault.NewDisk(1)
		db := open(t, disk.Store())
		put(t, db, "t", rows{0: 1})
		tagger := open(t, disk.Store(), maintenance)
		f.Ops = fault.Link | fault.Rename
		struck, err := stall(disk, f, func() error { return tagger.CreateTag(ctx, "x") }, func() {
			for id := range int64(3) {
				put(t, db, "t", rows{id + 1: 1})
				upkeep(t, db)
			}
		})
		check(t, err)
		wantPrefix(t, snapshot(t, db, freshet.At("x")), 1)
		return struck
	})
}

func TestLostFileIsDamageNotExpiry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		intact := newObjectStore()
		db := open(t, intact)
		rewrite(t, db, 1)
		put(t, db, "t", rows{0: 2})
		check(t, open(t, intact, maintenance).CreateTag(ctx, "x"))
		rewrite(t, db, 3)
		check(t, errors.Join(db.GC(ctx, freshet.Retain(0)), db.DropTable(ctx, "t")))
		rewrite(t, db, 4)
		points := []freshet.AtOption{freshet.At("x"), freshet.AtVersion(db.Stats().Version)}
		check(t, db.DropTable(ctx, "t"))

		damaged := 0
		for _, o := range must(intact.List(ctx, "")) {
			st := must(intact.CrashCopy(ctx, 1))
			if kind := manifest.Main.Parse(o.Name).Kind; kind != manifest.KindData && kind != manifest.KindPinned {
				continue
			}
			check(t, st.Delete(ctx, o.Name))
			for _, at := range points {
				snap, err := open(t, st, readOnly).Snapshot(ctx, at)
				if err == nil {
					_, err = read(snap, "t")
				}
				if err != nil {
					wantError(t, err, freshet.ErrCorrupt)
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
	atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		st := process(shared)
		db := open(t, st)
		rewrite(t, db, 1)
		put(t, db, "t", span(0, 50, 1, 2))
		struck, err := stall(st, f, func() error { return db.Compact(ctx) }, func() {
			check(t, open(t, shared, maintenance).GC(ctx, freshet.Retain(0)))
		})
		check(t, err)
		want := span(0, 100, 1, 1)
		for id := range int64(50) {
			want[id] = 2
		}
		wantRows(t, open(t, shared, readOnly), "t", want)
		return struck
	})
}

// A collection takes a deleted tag while its snapshot is being opened. The next commit
// then lists its files as held, though they are gone.
func TestSnapshotOvertakenByCollectionIsRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := newObjectStore()
		db := open(t, st)
		for v, tag := range []string{"deleted", "kept"} {
			rewrite(t, db, int64(v))
			check(t, db.CreateTag(ctx, tag))
		}
		rewrite(t, db, 2)
		var work sync.WaitGroup
		begin := func(fn func()) {
			work.Go(fn)
			synctest.Wait()
		}
		opening := st.Inject(fault.Fault{Effect: fault.Hold, After: true, Ops: fault.Get, Name: manifest.ExtPin})
		var err error
		begin(func() { _, err = db.Snapshot(ctx, freshet.At("deleted")) })
		check(t, errors.Join(db.DeleteTag(ctx, "deleted"), db.GC(ctx, freshet.Retain(0))))

		// One commit is under way, and a flush waits for it before the snapshot does.
		put(t, db, "t", span(100, 1, 1, 3))
		flushing := st.Inject(fault.Fault{Effect: fault.Hold, Name: manifest.ExtGeneration})
		begin(func() { check(t, db.Flush(ctx)) })
		committing := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Create, Name: ".manifest"})
		begin(func() { snapshot(t, db, freshet.At("kept")) })
		begin(flushing.Release)
		begin(opening.Release)
		committing.Release()
		work.Wait()
		wantError(t, err, freshet.ErrNotFound)
	})
}

func TestUnknownFilesStay(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st)
		rewrite(t, db, 1)
		check(t, db.CreateBranch(ctx, "b"))
		dir := string(must(mainChain(st).Head(ctx)).Branches[0].Dir)
		names := []string{
			"README", "main/notes.txt", "main/data/mine.arrow", "main/data/000001-00000000.arrow.bak", "main/log/keep.log",
			"main/manifests/1.manifest", "main/pins/x.pin", "branches/mine/data/000001-00000000.arrow", dir + "/notes.txt",
		}
		for _, name := range names {
			check(t, st.Put(ctx, name, []byte("mine")))
		}
		check(t, db.DeleteBranch(ctx, "b"))
		rewrite(t, db, 2)
		upkeep(t, db)
		for _, name := range names {
			if _, err := st.Get(ctx, name); err != nil {
				t.Error(err)
			}
		}
		wantRows(t, open(t, st, readOnly), "t", span(0, 100, 1, 2))
	})
}

func TestCrashDebrisIsFreed(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
		disk := fault.NewDisk(1)
		db := open(t, disk.Store())
		rewrite(t, db, 1)
		put(t, db, "t", span(0, 100, 1, 2))
		f.Ops = fault.CreateFile | fault.Link | fault.Rename
		crash := disk.Inject(f)
		_ = errors.Join(db.Compact(ctx), db.CreateTag(ctx, "x"))
		disk.Crash()

		st := disk.KillCopy(1).Store()
		db = open(t, st)
		if err := db.DeleteTag(ctx, "x"); err != nil {
			wantError(t, err, freshet.ErrNotFound)
		}
		rewrite(t, db, 3)
		upkeep(t, db)
		wantGenerations(t, st, 1)
		for _, part := range []string{".tmp", "/pins/", manifest.ExtDeletions} {
			if n, _ := usage(st, part); n > 0 {
				t.Errorf("%d files with %q are left", n, part)
			}
		}
		return crash.Fired()
	})
}

func TestSizeFollowsLiveData(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const keys = 2000
		st := newObjectStore()
		db := open(t, st, background, noRetention, freshet.WithMemtableSize(16<<10))
		put(t, db, "t", span(0, keys, 1, 0))
		upkeep(t, db)
		_, live := usage(st, "")
		for round := range int64(200) { // fifty times the live data, with no call for upkeep
			put(t, db, "t", span(round%4, keys/4, 4, round))
			time.Sleep(time.Second)
			if n, size := usage(st, ""); size > 4*live || n > 40 {
				t.Fatalf("round %d: %d objects of %d bytes, for %d live", round, n, size, live)
			}
		}
		check(t, db.DropTable(ctx, "t"))
		time.Sleep(time.Minute)
		for _, o := range must(st.List(ctx, "")) {
			if strings.Contains(o.Name, "/data/") {
				t.Errorf("%s outlives its table", o.Name)
			}
		}
	})
}

package gc_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

func TestUnknownFilesStay(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Open(t, st)
		Rewrite(t, db, 1)
		Check(t, db.CreateBranch(ctx, "b"))
		dir := string(Must(MainChain(st).Head(ctx)).Branches[0].Dir)
		names := []string{
			"README", "main/notes.txt", "main/data/mine.arrow", "main/data/000001-00000000.arrow.bak", "main/log/keep.log",
			"main/manifests/1.manifest", "main/pins/x.pin", "branches/mine/data/000001-00000000.arrow", dir + "/notes.txt",
		}
		for _, name := range names {
			Check(t, st.Put(ctx, name, []byte("mine")))
		}
		Check(t, db.DeleteBranch(ctx, "b"))
		Rewrite(t, db, 2)
		Upkeep(t, db)
		for _, name := range names {
			if _, err := st.Get(ctx, name); err != nil {
				t.Error(err)
			}
		}
		WantRows(t, Open(t, st, ReadOnly), "t", Span(0, 100, 1, 2))
	})
}

func TestCrashDebrisIsFreed(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
		disk := fault.NewDisk(1)
		db := Open(t, disk.Store())
		Rewrite(t, db, 1)
		Put(t, db, "t", Span(0, 100, 1, 2))
		f.Ops = fault.CreateFile | fault.Link | fault.Rename
		crash := disk.Inject(f)
		_ = errors.Join(db.Compact(ctx), db.CreateTag(ctx, "x"))
		disk.Crash()

		st := disk.KillCopy(1).Store()
		db = Open(t, st)
		if err := db.DeleteTag(ctx, "x"); err != nil {
			WantError(t, err, freshet.ErrNotFound)
		}
		Rewrite(t, db, 3)
		Upkeep(t, db)
		WantGenerations(t, st, 1)
		for _, part := range []string{".tmp", "/pins/", manifest.ExtDeletions} {
			if n, _ := Usage(st, part); n > 0 {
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
		st := NewObjectStore()
		db := Open(t, st, Background, NoRetention, freshet.WithMemtableSize(16<<10))
		Put(t, db, "t", Span(0, keys, 1, 0))
		Upkeep(t, db)
		_, live := Usage(st, "")
		for round := range int64(200) { // fifty times the live data, with no call for upkeep
			Put(t, db, "t", Span(round%4, keys/4, 4, round))
			time.Sleep(time.Second)
			if n, size := Usage(st, ""); size > 4*live || n > 40 {
				t.Fatalf("round %d: %d objects of %d bytes, for %d live", round, n, size, live)
			}
		}
		Check(t, db.DropTable(ctx, "t"))
		time.Sleep(time.Minute)
		for _, o := range Must(st.List(ctx, "")) {
			if strings.Contains(o.Name, "/data/") {
				t.Errorf("%s outlives its table", o.Name)
			}
		}
	})
}

package backup_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/s3store"
)

func TestCopyBetweenStores(t *testing.T) {
	server, n := s3test.Start(t, nil), 0
	stores := map[string]func() store.Store{
		"disk":   func() store.Store { return store.NewLocal(t.TempDir()) },
		"memory": store.NewMemory,
		"s3": func() store.Store {
			n++
			return Must(s3store.New(ctx, fmt.Sprint(server.URL, "/", n)))
		},
	}
	for from, source := range stores {
		t.Run("from "+from, func(t *testing.T) {
			st := source()
			Original(t, st)
			db := Open(t, st, Maintenance)
			for to, destination := range stores {
				t.Run("to "+to, func(t *testing.T) {
					dst := destination()
					Check(t, db.CopyTo(ctx, dst))
					WantError(t, db.CopyTo(ctx, dst), freshet.ErrConflict)
					WantCopy(t, dst)
				})
			}
		})
	}
}

func TestCopyOfPastOrBranch(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db := Original(t, st)
		tagged, fromReader, branched := store.NewMemory(), store.NewMemory(), store.NewMemory()
		Check(t, Open(t, st, ReadOnly).CopyTo(ctx, fromReader))
		WantCopy(t, fromReader)
		Check(t, db.CopyTo(ctx, tagged, freshet.At("two")))
		WantOffsets(t, Open(t, tagged, ReadOnly), map[string]int64{"s": 2})
		WantPair(t, Open(t, tagged), 2)

		child := Fork(t, st, db, "b")
		Check(t, errors.Join(WritePair(child, 5), child.CopyTo(ctx, branched)))
		WantPair(t, Open(t, branched), 5)
	})
}

func TestCopyResumes(t *testing.T) {
	t.Parallel()
	shared := store.NewMemory()
	Original(t, shared)
	for _, end := range []string{"source", "destination"} {
		t.Run(end, func(t *testing.T) {
			AtEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
				from, to := Must(Process(shared).CrashCopy(ctx, 1)), store.NewMemory()
				src, dst := Process(from), Process(to)
				db := Open(t, src, Maintenance)
				crash := map[string]*fault.Store{"source": src, "destination": dst}[end].Inject(f)
				err := db.CopyTo(ctx, dst)

				// Until the manifest is there, it is no database.
				if _, openErr := TryOpen(t, to, ReadOnly); openErr != nil {
					WantError(t, openErr, freshet.ErrNotFound)
					if err == nil {
						t.Fatal("the copy reported success")
					}
					before, _ := Usage(to, manifest.ExtGeneration)
					dst = Process(to)
					uploads := dst.Inject(fault.Fault{Ops: fault.Upload, Name: manifest.ExtGeneration, Nth: generationsInCopy - before + 1})
					Check(t, Open(t, from, Maintenance).CopyTo(ctx, dst))
					if n, _ := Usage(to, manifest.ExtGeneration); uploads.Fired() || n != generationsInCopy {
						t.Fatalf("the copy has %d generations, of which %d were there", n, before)
					}
				}
				WantCopy(t, to)
				return crash.Fired()
			})
		})
	}
}

// generationsInCopy is two flushes of two tables.
const generationsInCopy = 4

func TestCopyBesideWriter(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared, dst := store.NewMemory(), store.NewMemory()
		db, st := Open(t, Process(shared), NoRetention), Process(shared)
		Check(t, errors.Join(WritePair(db, 1), db.Flush(ctx), WritePair(db, 2)))
		copier := Open(t, st, Maintenance)
		struck, err := Stall(st, f, func() error { return copier.CopyTo(ctx, dst) }, func() {
			Check(t, WritePair(db, 3))
			Upkeep(t, db)
		})
		Check(t, err)
		WantPair(t, Open(t, dst), 2)
		Upkeep(t, db)
		WantGenerations(t, shared, 2) // its pin is gone
		return struck
	})
}

// A handle that is left from the old database must neither pass its rows off as
// current nor collect by its manifest.
func TestRestoreUnderAnOpenHandle(t *testing.T) {
	t.Parallel()
	OnEachStore(t, func(t *testing.T, st store.Store) {
		db, backup := Open(t, st), NewObjectStore()
		Put(t, db, "t", Rows{1: 1})
		Check(t, db.CopyTo(ctx, backup))
		for v := range int64(5) {
			Put(t, db, "t", Rows{1: v + 2})
			Check(t, db.Flush(ctx))
		}
		Check(t, db.Close())
		left := Open(t, st, Maintenance)
		for _, o := range Must(st.List(ctx, "")) {
			Check(t, st.Delete(ctx, o.Name))
		}
		Check(t, Open(t, backup, ReadOnly).CopyTo(ctx, st))
		db = Open(t, st)
		Put(t, db, "t", Rows{2: 2})
		Check(t, db.Close())

		refreshErr, gcErr := left.Refresh(ctx), left.GC(ctx)
		WantRows(t, Open(t, st, ReadOnly), "t", Rows{1: 1, 2: 2})
		WantError(t, refreshErr, freshet.ErrCorrupt)
		WantError(t, gcErr, freshet.ErrCorrupt)
	})
}

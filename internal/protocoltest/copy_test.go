package protocoltest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/s3store"
)

// original writes four rounds, with a tag of unflushed rows at the second, dead
// rows, an index, and the last round still in the log.
func original(t *testing.T, st store.Store) *freshet.DB {
	db := open(t, st)
	check(t, errors.Join(writePair(db, 1), must(db.Table("a")).Alter(ctx, freshet.AddIndex(freshet.OrderedIndex("v")))))
	check(t, errors.Join(writePair(db, 2), open(t, st, maintenance).CreateTag(ctx, "two")))
	check(t, errors.Join(writePair(db, 3), db.Flush(ctx), db.WaitForIndexes(ctx), writePair(db, 4)))
	return db
}

// wantCopy checks a copy of the original, also after it has been written to.
func wantCopy(t *testing.T, st store.Store) {
	t.Helper()
	db := open(t, st, freshet.WithMustExist())
	wantPair(t, db, 4)
	wantOffsets(t, db, map[string]int64{"s": 4})
	check(t, writePair(db, 5))
	upkeep(t, db)
	follower := open(t, st, readOnly)
	wantPair(t, follower, 5)
	wantRows(t, snapshot(t, follower, freshet.At("two")), "a", span(0, 2, 1, 2))
}

func TestCopyBetweenStores(t *testing.T) {
	server, n := s3test.Start(t, nil), 0
	stores := map[string]func() store.Store{
		"disk":   func() store.Store { return store.NewLocal(t.TempDir()) },
		"memory": store.NewMemory,
		"s3": func() store.Store {
			n++
			return must(s3store.New(ctx, fmt.Sprint(server.URL, "/", n)))
		},
	}
	for from, source := range stores {
		t.Run("from "+from, func(t *testing.T) {
			st := source()
			original(t, st)
			db := open(t, st, maintenance)
			for to, destination := range stores {
				t.Run("to "+to, func(t *testing.T) {
					dst := destination()
					check(t, db.CopyTo(ctx, dst))
					wantError(t, db.CopyTo(ctx, dst), freshet.ErrConflict)
					wantCopy(t, dst)
				})
			}
		})
	}
}

func TestCopyOfPastOrBranch(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := original(t, st)
		tagged, fromReader, branched := store.NewMemory(), store.NewMemory(), store.NewMemory()
		check(t, open(t, st, readOnly).CopyTo(ctx, fromReader))
		wantCopy(t, fromReader)
		check(t, db.CopyTo(ctx, tagged, freshet.At("two")))
		wantOffsets(t, open(t, tagged, readOnly), map[string]int64{"s": 2})
		wantPair(t, open(t, tagged), 2)

		child := fork(t, st, db, "b")
		check(t, errors.Join(writePair(child, 5), child.CopyTo(ctx, branched)))
		wantPair(t, open(t, branched), 5)
	})
}

func TestCopyResumes(t *testing.T) {
	t.Parallel()
	shared := store.NewMemory()
	original(t, shared)
	for _, end := range []string{"source", "destination"} {
		t.Run(end, func(t *testing.T) {
			atEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
				from, to := must(process(shared).CrashCopy(ctx, 1)), store.NewMemory()
				src, dst := process(from), process(to)
				db := open(t, src, maintenance)
				crash := map[string]*fault.Store{"source": src, "destination": dst}[end].Inject(f)
				err := db.CopyTo(ctx, dst)

				// Until the manifest is there, it is no database.
				if _, openErr := tryOpen(t, to, readOnly); openErr != nil {
					wantError(t, openErr, freshet.ErrNotFound)
					if err == nil {
						t.Fatal("the copy reported success")
					}
					before, _ := usage(to, manifest.ExtGeneration)
					dst = process(to)
					uploads := dst.Inject(fault.Fault{Ops: fault.Upload, Name: manifest.ExtGeneration, Nth: generationsInCopy - before + 1})
					check(t, open(t, from, maintenance).CopyTo(ctx, dst))
					if n, _ := usage(to, manifest.ExtGeneration); uploads.Fired() || n != generationsInCopy {
						t.Fatalf("the copy has %d generations, of which %d were there", n, before)
					}
				}
				wantCopy(t, to)
				return crash.Fired()
			})
		})
	}
}

// generationsInCopy is two flushes of two tables.
const generationsInCopy = 4

func TestCopyBesideWriter(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared, dst := store.NewMemory(), store.NewMemory()
		db, st := open(t, process(shared), noRetention), process(shared)
		check(t, errors.Join(writePair(db, 1), db.Flush(ctx), writePair(db, 2)))
		copier := open(t, st, maintenance)
		struck, err := stall(st, f, func() error { return copier.CopyTo(ctx, dst) }, func() {
			check(t, writePair(db, 3))
			upkeep(t, db)
		})
		check(t, err)
		wantPair(t, open(t, dst), 2)
		upkeep(t, db)
		wantGenerations(t, shared, 2) // its pin is gone
		return struck
	})
}

// A handle that is left from the old database must neither pass its rows off as
// current nor collect by its manifest.
func TestRestoreUnderAnOpenHandle(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db, backup := open(t, st), newObjectStore()
		put(t, db, "t", rows{1: 1})
		check(t, db.CopyTo(ctx, backup))
		for v := range int64(5) {
			put(t, db, "t", rows{1: v + 2})
			check(t, db.Flush(ctx))
		}
		check(t, db.Close())
		left := open(t, st, maintenance)
		for _, o := range must(st.List(ctx, "")) {
			check(t, st.Delete(ctx, o.Name))
		}
		check(t, open(t, backup, readOnly).CopyTo(ctx, st))
		db = open(t, st)
		put(t, db, "t", rows{2: 2})
		check(t, db.Close())

		refreshErr, gcErr := left.Refresh(ctx), left.GC(ctx)
		wantRows(t, open(t, st, readOnly), "t", rows{1: 1, 2: 2})
		wantError(t, refreshErr, freshet.ErrCorrupt)
		wantError(t, gcErr, freshet.ErrCorrupt)
	})
}

package catalog_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// crowd is enough of anything for its list to be annexed.
const crowd = 200

// manifestBytes returns the size of all the versions, pins and annexes in a store.
func manifestBytes(st store.Store) (total int64) {
	for _, folder := range []string{"/manifests/", "/pins/", "/annexes/"} {
		_, size := Usage(st, folder)
		total += size
	}
	return total
}

func TestManifestsGrowWithWhatChanges(t *testing.T) {
	t.Parallel()
	for name, add := range map[string]func(db *freshet.DB, name string) error{
		"tables": func(db *freshet.DB, name string) error { return TryPut(db, name, Rows{1: 1}) },
		"tags":   func(db *freshet.DB, name string) error { return db.CreateTag(ctx, name) },
		"forks":  func(db *freshet.DB, name string) error { return db.CreateBranch(ctx, name) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var written []int64
			for _, n := range []int{crowd, 10 * crowd} {
				st := store.NewMemory()
				db := Open(t, st)
				for i := range n {
					Check(t, add(db, TableName(i)))
				}
				Check(t, db.Flush(ctx))
				written = append(written, manifestBytes(st))

				const rounds = 20
				for i := range int64(rounds) {
					Put(t, db, TableName(int(i)), Rows{1: i})
					Check(t, db.Compact(ctx))
				}
				if each := (manifestBytes(st) - written[len(written)-1]) / rounds; each > 64<<10 {
					t.Errorf("among %d, a flush and its compaction write %d bytes", n, each)
				}
			}
			if written[1] > 15*written[0] {
				t.Errorf("%d take %d bytes, and ten times as many %d", crowd, written[0], written[1])
			}
		})
	}
}

// crowded returns a writer with many tables, each of which has its number as the value of id 0.
func crowded(t *testing.T, st store.Store) *freshet.DB {
	db := Open(t, st)
	for i := range crowd {
		Put(t, db, TableName(i), Rows{0: int64(i)})
	}
	Check(t, db.Flush(ctx))
	return db
}

func TestAnnexesCostNoRoundTrip(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		few, many := NewObjectStore(), NewObjectStore()
		db := Open(t, few)
		Put(t, db, TableName(0), Rows{0: 0})
		Check(t, errors.Join(db.CreateBranch(ctx, "b"), db.Close()))
		db = crowded(t, many)
		for i := range crowd {
			Check(t, db.CreateBranch(ctx, TableName(i)))
		}
		Check(t, errors.Join(db.CreateBranch(ctx, "b"), db.Close()))

		for name, mode := range map[string][]freshet.Option{"read-only": {ReadOnly}, "writer": nil, "fork": {freshet.WithBranch("b")}} {
			open := func(st *fault.Store, requests, roundTrips int) fault.Stats {
				return Measure(t, st, name, requests, roundTrips, func() error {
					_, err := TryOpen(t, st, mode...)
					return err
				})
			}
			plain := open(few, 0, 0)
			if name == "fork" {
				plain.RoundTrips++ // a first version is found by a listing, with nothing to read beside
			}
			open(many, plain.Count(fault.Any)+8, plain.RoundTrips)
		}
	})
}

func TestFollowerRereadsNoAnnex(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		db, st := crowded(t, Process(shared)), Process(shared)
		Check(t, db.CreateTag(ctx, "x"))
		follower := Open(t, st, ReadOnly)
		annexRead := st.Inject(fault.Fault{Name: manifest.ExtAnnex})
		Put(t, db, TableName(crowd-1), Rows{1: 1})
		Check(t, errors.Join(db.Flush(ctx), follower.Refresh(ctx)))
		WantRows(t, follower, TableName(crowd-1), Rows{0: crowd - 1, 1: 1})
		WantRows(t, Snapshot(t, follower, freshet.At("x")), TableName(crowd-1), Rows{0: crowd - 1})
		if annexRead.Fired() {
			t.Error("it read an annex")
		}
	})
}

func TestTagsForksAndCopiesShareTables(t *testing.T) {
	t.Parallel()
	st, copied := store.NewMemory(), store.NewMemory()
	db := crowded(t, st)
	before := manifestBytes(st)
	for i := range 10 {
		Check(t, errors.Join(db.CreateTag(ctx, TableName(i)), db.CreateBranch(ctx, TableName(i))))
	}
	const whole = 500 * crowd // about the bytes of the tables
	if added := manifestBytes(st) - before; added > whole {
		t.Errorf("the tags and forks took %d bytes", added)
	}
	Check(t, db.CopyTo(ctx, copied))
	if size := manifestBytes(copied); size > 5*whole {
		t.Errorf("the copy has %d bytes of manifests", size)
	}
	db = Open(t, copied)
	Check(t, db.DropTable(ctx, TableName(7)))
	Upkeep(t, db)
	WantRows(t, Snapshot(t, Open(t, copied, ReadOnly), freshet.At(TableName(9))), TableName(7), Rows{0: 7})
}

// A snapshot makes the manifest list each file that a compaction replaces.
func TestHeldFilesAreNotListedAgain(t *testing.T) {
	t.Parallel()
	st := store.NewMemory()
	db := crowded(t, st)
	for id := range int64(3) {
		WriteAll(t, db, crowd, Rows{id + 1: 1})
		Check(t, db.Flush(ctx))
	}
	snap, before := Snapshot(t, db), manifestBytes(st)
	Check(t, db.Compact(ctx))
	if each := (manifestBytes(st) - before) / crowd; each > 16<<10 {
		t.Errorf("each compaction wrote %d bytes", each)
	}
	Check(t, Open(t, st, Maintenance).GC(ctx, freshet.Retain(0)))
	for i := range crowd {
		WantRows(t, snap, TableName(i), Rows{0: int64(i), 1: 1, 2: 1, 3: 1})
	}
}

func TestSmallIndexesShareACommit(t *testing.T) {
	t.Parallel()
	db, indexed := Open(t, store.NewMemory()), Spec
	indexed.Indexes = []freshet.Index{freshet.OrderedIndex("v")}
	for i := range crowd {
		Check(t, Must(db.EnsureTable(ctx, TableName(i), indexed)).Upsert(ctx, Batch(Rows{1: 1})))
	}
	Check(t, db.Flush(ctx))
	before := db.Stats().Version
	Check(t, db.WaitForIndexes(ctx))
	if commits := db.Stats().Version - before; commits > crowd/16 {
		t.Errorf("%d indexes took %d commits", crowd, commits)
	}
}

// Each commit takes time for every generation of the table, and a round that is interrupted is lost.
func TestIndexRoundsDoubleUpToAQuarterOfTheGenerations(t *testing.T) {
	t.Parallel()
	oneAtATime := *sizes.Default()
	oneAtATime.IndexStep = oneAtATime.IndexLag
	for generations, want := range map[int64]uint64{
		20:  7,  // rounds of 1, 1, 2, 4, 5, 5 and 2
		200: 10, // of 1, 1, 2, 4, 8, 16, 32, 50, 50 and 36
	} {
		db, indexed := Open(t, store.NewMemory(), func(c *engine.Config) { c.Sizes = &oneAtATime }), Spec
		indexed.Indexes = []freshet.Index{freshet.OrderedIndex("v")}
		table := Must(db.EnsureTable(ctx, "t", indexed))
		for id := range generations {
			Check(t, errors.Join(table.Upsert(ctx, Batch(Rows{id: 1})), db.Flush(ctx)))
		}
		before := db.Stats().Version
		Check(t, db.WaitForIndexes(ctx))
		after := db.Stats()
		if commits, covered := after.Version-before, after.Tables[0].Indexes[0].Covered; commits != want || covered != generations {
			t.Errorf("of %d generations, %d commits indexed %d", generations, commits, covered)
		}
	}
}

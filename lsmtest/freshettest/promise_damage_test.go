package freshettest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

// The adapter damages the files of tables and of the log. This file has the rest of what the
// manual says of damage.

func (s *shop) flip(names ...string) {
	for _, name := range names {
		data := slices.Clone(or(s.store.Get(s.ctx, name)))
		data[len(data)/2] ^= 1
		s.must(s.store.Put(s.ctx, name, data))
	}
}

func (s *shop) isDamaged(names ...string) {
	s.Helper()
	report, err := freshet.Verify(s.ctx, s.store)
	s.gives(freshet.ErrCorrupt, err)
	var got []string
	for _, damage := range report.Damage {
		got = append(got, damage.Object)
	}
	s.equal("the damage", got, names)
}

// salvages requires that the salvage of a branch has some items, and owns up to a number of losses.
func (s *shop) salvages(branch string, losses int, ids ...int64) {
	s.Helper()
	to := store.NewMemory()
	report, err := freshet.Salvage(s.ctx, s.store, to, freshet.WithBranch(branch))
	s.must(err)
	s.equal(fmt.Sprint("the number of ", report.Lost), len(report.Lost), losses)
	db := or(freshet.OpenStore(s.ctx, to))
	defer db.Close()
	s.must(s.put(db, 9))
	s.has(db, append(ids, 9)...)
}

func checkDamagedManifests(s *shop) {
	s.must(s.db.CreateBranch(s.ctx, "trial"))
	trial := s.open(manual, freshet.WithBranch("trial"))
	s.must(s.put(trial, 4), trial.Close(), s.db.CreateTag(s.ctx, "friday"), s.put(s.db, 3), errOf(s.db.EnsureTable(s.ctx, "other", keyed())), s.db.Close())
	ofMain := s.files("main/manifests/")
	newest := ofMain[len(ofMain)-1:]

	s.flip(newest...)
	s.gives(freshet.ErrCorrupt, s.tryOpen(), s.tryOpen(freshet.WithReadOnly()))
	s.isDamaged(newest...)
	s.salvages("main", 1, 1, 2, 3)
	s.flip(newest...)

	s.flip(ofMain[1:3]...)
	s.isDamaged(ofMain[1:3]...)
	s.salvages("main", 0, 1, 2, 3)
	s.flip(ofMain[1:3]...)

	ofTrial := slices.DeleteFunc(s.files("/manifests/"), func(name string) bool { return slices.Contains(ofMain, name) })
	s.flip(ofTrial...)
	s.isDamaged(ofTrial...)
	s.salvages("trial", len(ofTrial), 1, 2, 4)
	s.flip(ofTrial...)

	pins := s.files(manifest.ExtPin)
	s.flip(pins...)
	s.isDamaged(pins...)
	s.salvages("main", 1, 1, 2, 3)
	maintainer := s.open(manual, freshet.WithMaintenance())
	s.gives(freshet.ErrCorrupt, errOf(maintainer.Snapshot(s.ctx, freshet.At("friday"))), maintainer.GC(s.ctx, freshet.Retain(0)))
	s.flip(pins...)

	s.must(s.store.Put(s.ctx, manifest.Main.Hint(), []byte("{")), s.tryOpen(freshet.WithReadOnly()))
	s.must(s.store.Put(s.ctx, manifest.Main.Hint(), []byte(`{"version": 999}`)), s.tryOpen(freshet.WithReadOnly()))
	s.isDamaged(manifest.Main.Manifest(999))

	for _, name := range s.files("main/manifests/") {
		s.must(s.store.Delete(s.ctx, name))
	}
	s.gives(freshet.ErrCorrupt, s.tryOpen(), errOf(freshet.Verify(s.ctx, s.store)), errOf(freshet.Salvage(s.ctx, s.store, store.NewMemory())))
}

// A writer remakes a damaged codebook and damaged codes.
func checkDamagedCodes(s *shop) {
	partitions := func(c *engine.Config) {
		table := *sizes.Tiny()
		table.AlwaysWalk, table.Partition = true, true
		c.Manual, c.Sizes = true, &table
	}
	s.reopen(partitions)
	s.must(s.items.Alter(s.ctx, freshet.DropIndex(itemSpec().Indexes[0]), freshet.DropIndex(itemSpec().Indexes[1]), freshet.DropIndex(itemSpec().Indexes[2]),
		freshet.AddIndex(itemSpec().Indexes[2])))
	for round := range int64(2) {
		s.must(s.put(s.db, 3, 4, 5, 6, 7, 8), s.db.Compact(s.ctx))
		s.reopen(partitions)
		s.must(s.db.GC(s.ctx, freshet.Retain(0)))
		s.flip(s.files(manifest.ExtIndex)[round]) // the codebook, and then the codes
		s.reopen(partitions)
		s.must(s.put(s.db, 1, 2, 3, 4), s.db.Compact(s.ctx))
		var did freshet.SearchStats
		hits := or(freshet.ToStructs[item](or(s.items.Search(s.ctx, freshet.Nearest{Vector: []float32{5, 1}, K: 1, Explain: &did}))))
		s.equal("the nearest item, and whether partitions found it", []any{hits[0].ID, did.Partitions > 0, did.Estimated > 0}, "[5 true true]")
	}
}

// A log of one kind is not taken for an empty one of the other.
func checkOtherLog(t *testing.T) {
	for _, objects := range []bool{false, true} {
		s := newShop(t, objects)
		s.must(s.db.Close())
		other := store.NewMemory()
		if objects {
			other = freshettest.NewFaultyDisk(1).Store()
		}
		for name, content := range filesOf(t, s.store) {
			s.must(other.Put(s.ctx, name, []byte(content)))
		}
		s.store = other
		s.gives(freshet.ErrInvalid, s.tryOpen(freshet.WithTakeover()), s.tryOpen(freshet.WithReadOnly()))
	}
}

// This alone has real files, and so real mappings.
func checkDirectory(t *testing.T) {
	s := newShop(t, false)
	dir := filepath.Join(t.TempDir(), "a", "b")
	s.must(s.db.CopyTo(s.ctx, store.NewLocal(dir)), os.WriteFile(filepath.Join(dir, "main", "notes.txt"), nil, 0o600))
	db := or(freshet.Open(s.ctx, dir, manual))
	defer db.Close()
	s.gives(freshet.ErrLocked, errOf(freshet.Open(s.ctx, dir)))
	s.must(s.put(db, 3), db.Compact(s.ctx), db.GC(s.ctx, freshet.Retain(0)), errOf(os.Stat(filepath.Join(dir, "main", "notes.txt"))))
	s.has(db, 1, 2, 3)
	if runtime.GOOS == "windows" {
		return // which cuts no mapped file
	}
	for _, name := range or(filepath.Glob(filepath.Join(dir, "main", "data", "*"+manifest.ExtGeneration))) {
		s.must(os.Truncate(name, 0))
	}
	items := or(db.Table("items"))
	s.gives(freshet.ErrCorrupt, errOf(structsOf[item](s.ctx, items, freshet.Query{})), errOf(items.GetMany(s.ctx, 1)), items.Patch(s.ctx, s.sample))
}

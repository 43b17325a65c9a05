package freshettest_test

import (
	"maps"
	"slices"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

// This file has copies that are brought up to date.

// elsewhere returns a shop on empty storage of the same kind.
func (s *shop) elsewhere() *shop {
	if s.objects {
		bucket := freshettest.NewFaultyStore(store.NewMemory(), 1)
		return &shop{T: s.T, ctx: s.ctx, store: bucket, Injector: bucket.Injector}
	}
	disk := freshettest.NewFaultyDisk(1)
	return &shop{T: s.T, ctx: s.ctx, store: disk.Store(), Injector: disk.Injector}
}

func checkUpdates(s *shop) {
	to, source := s.elsewhere(), s.open(manual, freshet.WithReadOnly())
	// update returns how many objects are new, of the tables, the unflushed writes and the tags.
	update := func(at ...freshet.AtOption) []int {
		before := to.files("")
		s.must(source.UpdateCopy(s.ctx, to.store, at...), errOf(freshet.Verify(s.ctx, to.store)))
		count := func(ext string) int {
			return len(slices.DeleteFunc(to.files(ext), func(name string) bool { return slices.Contains(before, name) }))
		}
		return []int{count(manifest.ExtGeneration), count(manifest.ExtTail), count(manifest.ExtPin)}
	}
	s.equal("what the first copy sends", update(), "[1 1 0]")
	follower, tail := to.open(manual, freshet.WithReadOnly()), to.bytes(manifest.ExtTail)
	shows := func(tags int, ids ...int64) {
		s.Helper()
		s.must(follower.Refresh(s.ctx))
		s.has(follower, ids...)
		s.equal("the copy's tags", len(or(follower.Tags(s.ctx))), tags)
	}
	s.must(s.put(s.db, 3))
	update()
	s.equal("the unflushed writes, each sent once", to.bytes(manifest.ExtTail), 2*tail)
	shows(0, 1, 2, 3)

	s.must(s.db.CreateTag(s.ctx, "friday"))
	s.equal("what a flush and a tag add", update(), "[1 1 1]")
	s.equal("what nothing adds", update(), "[0 1 0]")
	s.pass(time.Second)
	s.must(s.put(s.db, 4), s.db.DeleteTag(s.ctx, "friday"), s.db.CreateTag(s.ctx, "friday"), s.put(s.db, 5), s.db.Compact(s.ctx))
	s.equal("what another tag of that name and a compaction add", update(), "[2 1 1]")
	shows(1, 1, 2, 3, 4, 5)

	// It may be read, verified, collected and copied.
	maintainer := to.open(manual, freshet.WithMaintenance())
	s.must(maintainer.GC(s.ctx), maintainer.CopyTo(s.ctx, store.NewMemory()))
	update(freshet.At("friday"))
	shows(0, 1, 2, 3, 4)
	update()
	s.must(s.db.DeleteTag(s.ctx, "friday"))
	update()
	s.equal("old states stay for the period", len(to.files(manifest.ExtGeneration)) > 1, true)
	s.pass(time.Hour + time.Second)
	update()
	s.equal("the generations after it", len(to.files(manifest.ExtGeneration)), 1)

	restored := to.open(manual)
	s.must(s.put(restored, 6), restored.Compact(s.ctx), restored.GC(s.ctx, freshet.Retain(0)))
	shows(0, 1, 2, 3, 4, 5, 6)
}

// spoilers make a copy into a database that no update may replace.
func (s *shop) spoilers() map[string]func(to *shop) error {
	return map[string]func(*shop) error{
		"opened": func(to *shop) error { return to.tryOpen(manual) },
		"tagged": func(to *shop) error { return to.open(manual, freshet.WithMaintenance()).CreateTag(s.ctx, "mine") },
		"forked": func(to *shop) error { return to.open(manual, freshet.WithMaintenance()).CreateBranch(s.ctx, "mine") },
	}
}

func checkSpoiltCopies(s *shop) {
	for how, spoil := range s.spoilers() {
		for updates := range 2 {
			to := s.elsewhere()
			for range 1 + updates {
				s.must(s.db.UpdateCopy(s.ctx, to.store))
			}
			s.must(spoil(to))
			synctest.Wait() // for hints
			before := filesOf(s.T, to.store)
			s.gives(freshet.ErrConflict, s.db.UpdateCopy(s.ctx, to.store))
			s.equal("a copy that was "+how+" is left alone", maps.Equal(filesOf(s.T, to.store), before), true)
		}
	}
	other := store.NewMemory()
	s.must(s.elsewhere().open(manual).CopyTo(s.ctx, other))
	s.gives(freshet.ErrConflict, s.db.UpdateCopy(s.ctx, other), s.db.UpdateCopy(s.ctx, s.store))
	s.gives(freshet.ErrInvalid, s.db.UpdateCopy(s.ctx, nil))
	s.isUntouched()
}

// What happens to a destination during a copy is not overwritten either.
func checkRivalCopies(s *shop) {
	atFile := atNewFile("/data/")
	rivals := s.spoilers()
	rivals["updated"] = func(to *shop) error { return s.db.UpdateCopy(s.ctx, to.store) }
	for how, rival := range rivals {
		to := s.elsewhere()
		update := func() error { return s.db.UpdateCopy(s.ctx, to.store) }
		s.must(update())
		var rivalErr error
		err := meanwhile(to.Injector, atFile, update, func() { rivalErr = rival(to) })
		if !s.objects && (how == "opened" || how == "updated") { // there an update has the writer's lock
			s.gives(freshet.ErrLocked, rivalErr)
			s.must(err)
		} else {
			s.gives(freshet.ErrConflict, err)
			s.must(rivalErr)
		}
		s.must(errOf(freshet.Verify(s.ctx, to.store)))
		s.has(to.open(manual, freshet.WithReadOnly()), 1, 2)
	}
	to := s.elsewhere()
	s.gives(freshet.ErrConflict, meanwhile(to.Injector, atFile, func() error { return s.db.CopyTo(s.ctx, to.store) }, func() { s.must(to.tryOpen(manual)) }))
}

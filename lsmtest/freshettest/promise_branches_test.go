package freshettest_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

// A branch with a writer can be deleted only by a takeover on an object store.
func checkBranchLocks(s *shop) {
	s.must(s.db.CreateBranch(s.ctx, "trial"))
	trial := s.open(manual, freshet.WithBranch("trial"))
	follower := s.open(manual, freshet.WithBranch("trial"), freshet.WithReadOnly())
	forceful := s.open(freshet.WithMaintenance(), freshet.WithTakeover())
	s.gives(freshet.ErrLocked, s.db.DeleteBranch(s.ctx, "trial"), s.open(freshet.WithMaintenance()).DeleteBranch(s.ctx, "trial"), s.tryOpen(freshet.WithBranch("trial")))
	s.gives(freshet.ErrInvalid, trial.DeleteBranch(s.ctx, "trial"))
	s.must(s.put(trial, 3), trial.Flush(s.ctx), s.put(trial, 4))
	past := or(s.open(manual, freshet.WithBranch("trial"), freshet.WithReadOnly()).Table("items"))
	if s.objects {
		s.must(forceful.DeleteBranch(s.ctx, "trial"))
		s.gives(freshet.ErrFenced, s.put(trial, 5))
	} else {
		s.gives(freshet.ErrLocked, forceful.DeleteBranch(s.ctx, "trial"))
		s.has(trial, 1, 2, 3, 4)
		s.must(trial.Close(), forceful.DeleteBranch(s.ctx, "trial"))
	}
	s.must(s.db.GC(s.ctx))
	s.gives(freshet.ErrNotFound, follower.Refresh(s.ctx), s.tryOpen(freshet.WithBranch("trial")), s.db.DeleteBranch(s.ctx, "trial"), errOf(s.db.MergeBranch(s.ctx, "trial")))
	s.gives(freshet.ErrExpired, errOf(structsOf[item](s.ctx, past, freshet.Query{})))
	s.must(s.db.CreateBranch(s.ctx, "trial"))
	s.has(s.open(manual, freshet.WithBranch("trial")), 1, 2)
	s.isUntouched()
}

func checkFamily(s *shop) {
	s.pass(time.Hour)
	s.must(s.db.CreateBranch(s.ctx, "child"), s.db.CreateTag(s.ctx, "main's"))
	child := s.open(manual, freshet.WithBranch("child"))
	s.must(child.CreateBranch(s.ctx, "grandchild"), child.CreateTag(s.ctx, "child's"))
	now := time.Now().UTC()
	s.equal("the branches", or(child.Branches(s.ctx)), []freshet.Branch{{Name: "main"}, {Name: "child", Parent: "main", Created: now}, {Name: "grandchild", Parent: "child", Created: now}})
	tags := or(s.db.Tags(s.ctx))
	s.equal("the tags", tags, []freshet.Tag{{Name: "main's", Version: tags[0].Version, Created: now}})
	s.must(or(s.db.Snapshot(s.ctx, freshet.AtVersion(tags[0].Version))).Close())
	s.gives(freshet.ErrConflict, child.CreateBranch(s.ctx, "main"), child.CreateBranch(s.ctx, "child"), s.db.CreateBranch(s.ctx, "grandchild"))
	s.gives(freshet.ErrInvalid, errOf(child.MergeBranch(s.ctx, "main")), errOf(child.MergeBranch(s.ctx, "child")), errOf(s.db.MergeBranch(s.ctx, "grandchild")), child.DeleteBranch(s.ctx, "main"))
	s.gives(freshet.ErrNotFound, errOf(child.Snapshot(s.ctx, freshet.At("main's"))), s.db.DeleteTag(s.ctx, "child's"))

	// A table that the source has dropped and the target has changed is a conflict on the table.
	s.must(child.DropTable(s.ctx, "items"), child.Close())
	s.gives(freshet.ErrConflict, s.db.DeleteBranch(s.ctx, "child"))
	for _, change := range []func() error{func() error { return s.put(s.db, 3) }, func() error {
		return errors.Join(s.items.Delete(s.ctx, s.sample), s.items.Alter(s.ctx, freshet.SetZstd(true)))
	}} {
		s.must(change())
		conflict, ok := errors.AsType[*freshet.MergeError](errOf(s.db.MergeBranch(s.ctx, "child")))
		if !ok || len(conflict.Conflicts) != 1 || conflict.Conflicts[0].Table != "items" || conflict.Conflicts[0].Key != nil {
			s.Errorf("got the conflicts %v", conflict)
		}
	}
}

// Each time that another handle reads the log, the writer flushes that and collects it. The
// handle must get through all the same, with every write from before its call.
func checkRestlessWriter(s *shop) {
	ids := []int64{1, 2}
	write := func() {
		ids = append(ids, int64(len(ids)+1))
		s.must(s.put(s.db, ids[len(ids)-1]))
	}
	follower, maintainer := s.open(manual, freshet.WithReadOnly()), s.open(manual, freshet.WithMaintenance())
	copied := store.NewMemory()
	for _, c := range []struct {
		call   func() error
		result func() (*freshet.Snapshot, error)
	}{
		{func() error { return follower.Refresh(s.ctx) }, func() (*freshet.Snapshot, error) { return follower.Snapshot(s.ctx) }},
		{func() error { return maintainer.CreateTag(s.ctx, "friday") }, func() (*freshet.Snapshot, error) { return s.db.Snapshot(s.ctx, freshet.At("friday")) }},
		{func() error { return maintainer.CreateBranch(s.ctx, "trial") }, func() (*freshet.Snapshot, error) { return s.open(manual, freshet.WithBranch("trial")).Snapshot(s.ctx) }},
		{func() error { return errOf(freshet.Verify(s.ctx, s.store)) }, func() (*freshet.Snapshot, error) { return s.db.Snapshot(s.ctx) }},
		{func() error { return follower.CopyTo(s.ctx, copied) }, func() (*freshet.Snapshot, error) {
			db := or(freshet.OpenStore(s.ctx, copied, manual))
			defer db.Close()
			return db.Snapshot(s.ctx)
		}},
	} {
		write()
		least, ended := len(ids), make(chan error, 1)
		atLog := freshettest.Fault{Effect: freshettest.Hold, Ops: freshettest.OpAny &^ freshettest.OpChanges, Name: "main/log"}
		gate := s.Inject(atLog)
		go func() { ended <- c.call() }()
		for rounds := 0; len(ended) == 0; rounds++ {
			if synctest.Wait(); !gate.Fired() {
				s.pass(time.Second)
				continue
			}
			if rounds > 200 {
				s.Fatal("the call never gets through")
			}
			s.must(s.db.Flush(s.ctx), s.db.GC(s.ctx, freshet.Retain(0)))
			write()
			held := gate
			gate = s.Inject(atLog)
			held.Release()
		}
		gate.Release()
		s.must(<-ended)
		result := or(c.result())
		got := or(structsOf[item](s.ctx, or(result.Table("items")), freshet.Query{}))
		s.must(result.Close())
		if len(got) < least || !reflect.DeepEqual(got, itemsOf(ids[:len(got)]...)) {
			s.Errorf("got %d items, want the first %d or more", len(got), least)
		}
	}
}

// A copy that is killed keeps its files for a week, and no longer.
func checkAbandonedCopy(s *shop) {
	to := freshettest.NewFaultyStore(store.NewMemory(), 1)
	gate := to.Inject(freshettest.Fault{Effect: freshettest.Hold, Ops: freshettest.OpUpload, Times: -1})
	s.must(s.db.Flush(s.ctx))
	copied := make(chan error)
	go func() { copied <- s.open(manual, freshet.WithMaintenance()).CopyTo(s.ctx, to) }()
	<-gate.Reached()
	generations := func() int {
		s.must(s.db.GC(s.ctx, freshet.Retain(0)))
		return len(s.files(manifest.ExtGeneration))
	}
	s.must(s.db.Compact(s.ctx))
	s.pass(7*24*time.Hour - time.Minute)
	s.equal("the generations, with the copy's", generations(), 3)
	s.pass(2 * time.Minute)
	s.equal("the generations", generations(), 1)
	gate.Release()
	if err := <-copied; err != nil { // it may have read them already
		s.gives(freshet.ErrExpired, err)
	}
}

// files returns the names that have some text in them, in order.
func (s *shop) files(part string) (names []string) {
	for _, o := range or(s.store.List(s.ctx, "")) {
		if strings.Contains(o.Name, part) {
			names = append(names, o.Name)
		}
	}
	slices.Sort(names)
	return names
}

// A follower reads the log and then the manifest. A table that is made between the two must not
// show without the write that came before it.
func checkTableAfterWrite(s *shop) {
	follower, ended := s.open(manual, freshet.WithReadOnly()), make(chan error)
	gate := s.Inject(freshettest.Fault{Effect: freshettest.Hold, Ops: freshettest.OpAny &^ freshettest.OpChanges, Name: "main/manifests"})
	go func() { ended <- follower.Refresh(s.ctx) }()
	<-gate.Reached()
	s.must(s.put(s.db, 3), errOf(s.db.EnsureTable(s.ctx, "later", keyed())))
	gate.Release()
	s.must(<-ended)
	s.equal("the follower's tables", follower.Tables(), "[items later]")
	s.has(follower, 1, 2, 3)
}

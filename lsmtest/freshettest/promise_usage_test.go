package freshettest_test

import (
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// This file has what the bytes of a store are kept for, and the cap on those of the past.

// rewrite replaces every file of the table, and returns the names of the new ones.
func (s *shop) rewrite() []string {
	s.Helper()
	s.must(s.put(s.db, 1, 2), s.db.Flush(s.ctx), s.db.WaitForIndexes(s.ctx))
	old := s.files("main/data/")
	s.must(s.db.Compact(s.ctx))
	return slices.DeleteFunc(s.files("main/data/"), func(name string) bool { return slices.Contains(old, name) })
}

// bytes returns the size of the objects whose names have any of some texts in them.
func (s *shop) bytes(parts ...string) (sum int64) {
	for _, o := range or(s.store.List(s.ctx, "")) {
		if slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(o.Name, part) }) {
			sum += o.Size
		}
	}
	return sum
}

// latest returns the name of the newest manifest.
func (s *shop) latest() string { return slices.Max(s.files("main/manifests/0")) }

func (s *shop) usage(db *freshet.DB) freshet.DiskUsage {
	synctest.Wait() // for hints
	return or(db.MeasureDisk(s.ctx))
}

// Each set of files here has one keeper, or two of which the manual names the first. So a
// listing tells every part to the byte.
func checkUsage(s *shop) {
	s.must(s.store.Put(s.ctx, "notes.txt", make([]byte, 1000)))
	tagged := s.rewrite()
	s.must(s.db.CreateTag(s.ctx, "friday"))
	tagged = append(tagged, s.files("/pins/")...)
	s.must(s.db.CreateBranch(s.ctx, "twin"))
	forked := s.rewrite()
	s.must(s.db.CreateBranch(s.ctx, "trial"))
	forked = append(forked, slices.DeleteFunc(s.files("/pins/"), func(name string) bool { return slices.Contains(tagged, name) })...)
	held := s.rewrite()
	snapshot := or(s.db.Snapshot(s.ctx))
	current := s.rewrite()
	s.must(s.db.GC(s.ctx), s.put(s.db, 3)) // the writer lets go of the compaction's input
	synctest.Wait()

	generation := current[slices.IndexFunc(current, func(name string) bool { return strings.HasSuffix(name, manifest.ExtGeneration) })]
	want := freshet.DiskUsage{
		Measured: time.Now(), Live: s.bytes(generation), Indexes: s.bytes(current...) - s.bytes(generation), Log: s.bytes("main/log/"),
		Tags: s.bytes(tagged...), Branches: s.bytes(forked...) + s.bytes(manifest.Forks+"/"), Snapshots: s.bytes(held...),
	}
	ours := s.bytes("main/data/", "main/pins/", "main/log/", "main/manifests/0", manifest.Forks+"/")
	want.Retained = ours - s.bytes(s.latest()) - want.Total()
	want.Other = s.bytes("") - want.Total()
	follower := s.open(manual, freshet.WithReadOnly())
	s.equal("the usage before any measurement", follower.Stats().Disk, freshet.DiskUsage{})
	for _, db := range []*freshet.DB{s.db, follower} {
		s.equal("the usage", s.usage(db), want)
		s.equal("that of Stats", db.Stats().Disk, want)
	}

	s.must(snapshot.Close(), s.db.DeleteTag(s.ctx, "friday"), s.db.DeleteBranch(s.ctx, "twin"), s.db.DeleteBranch(s.ctx, "trial"), s.db.Flush(s.ctx))
	u := s.usage(s.db)
	s.equal("the parts that have lost their keepers", []int64{u.Tags, u.Branches, u.Snapshots}, "[0 0 0]")
	s.must(s.db.GC(s.ctx, freshet.Retain(0)))
	s.equal("what is retained but manifests", max(s.usage(s.db).Retained-s.bytes("main/manifests/"), 0), 0)
}

// A generation is divided in proportion to its rows, and deletion vectors are dead.
func checkDeadShare(s *shop) {
	s.must(s.put(s.db, 3, 4), s.db.Compact(s.ctx), s.db.GC(s.ctx, freshet.Retain(0)))
	quarter := s.bytes(manifest.ExtGeneration) / 4
	s.must(s.put(s.db, 1), s.db.Flush(s.ctx))
	u := s.usage(s.db)
	s.equal("the live and the dead", []int64{u.Live, u.Dead}, []int64{s.bytes(manifest.ExtGeneration) - quarter, quarter + s.bytes(manifest.ExtDeletions)})
}

// A handle measures each second on a disk and each minute on an object store, and 30 times less often when idle.
func checkGauge(s *shop) {
	interval := time.Second
	if s.objects {
		interval = time.Minute
	}
	s.reopen(freshet.WithRetention(0)) // or a collection would come, which is a change
	s.must(s.db.Compact(s.ctx))
	for _, db := range []*freshet.DB{s.db, s.open(freshet.WithReadOnly(), freshet.WithRefreshInterval(interval))} {
		age := func() time.Duration { return time.Since(db.Stats().Disk.Measured) }
		s.must(s.put(s.db, 3), s.db.Flush(s.ctx))
		s.pass(2 * interval)
		s.equal("a change is measured", age() <= 2*interval, true)
		var oldest time.Duration
		for range 40 {
			s.pass(interval)
			oldest = max(oldest, age())
		}
		if oldest < 20*interval || oldest > 30*interval {
			s.Errorf("an idle handle's measurement grows %v old", oldest)
		}
	}
}

// A cap expires the oldest versions, no more of them than it must, and nothing that is kept otherwise.
func checkCap(s *shop) {
	s.must(s.db.CreateTag(s.ctx, "friday"), s.put(s.db, 3), s.db.CreateBranch(s.ctx, "trial"))
	s.rewrite()
	snapshot := or(s.db.Snapshot(s.ctx))
	defer snapshot.Close()
	for range 3 {
		s.rewrite()
	}
	oldest := func() (v uint64) {
		for v = 1; ; v++ {
			if past, err := s.db.Snapshot(s.ctx, freshet.AtVersion(v)); err == nil {
				s.must(past.Close())
				return v
			} else if s.gives(freshet.ErrExpired, err); s.Failed() {
				s.FailNow()
			}
		}
	}
	// The commit of a floor supersedes the latest manifest too.
	retained := func() int64 { return s.usage(s.db).Retained + s.bytes(s.latest()) }
	s.gives(freshet.ErrInvalid, s.db.GC(s.ctx, freshet.RetainAtMost(-1)), s.tryOpen(freshet.WithRetentionCap(-1)))
	s.must(s.db.GC(s.ctx, freshet.RetainAtMost(0)), s.db.GC(s.ctx, freshet.RetainAtMost(retained())))
	s.equal("the oldest version, when all just fit", oldest(), 1)
	s.must(s.db.GC(s.ctx))
	s.must(s.db.GC(s.ctx, freshet.RetainAtMost(retained()-1)))
	s.equal("the oldest, when they just do not", oldest(), 2)
	for range 3 {
		limit := retained() * 2 / 3
		s.must(s.db.GC(s.ctx, freshet.RetainAtMost(limit)))
		if got := s.usage(s.db).Retained; got > limit || got < limit/2 {
			s.Errorf("a cap of %d leaves %d bytes", limit, got)
		}
	}
	s.must(s.db.GC(s.ctx, freshet.RetainAtMost(1)), errOf(freshet.Verify(s.ctx, s.store)))
	s.equal("the generations: two of the tag, one more of the branch, the snapshot's and the table's", len(s.files(manifest.ExtGeneration)), 5)
	s.equal("the snapshot's rows", len(or(structsOf[item](s.ctx, or(snapshot.Table("items")), freshet.Query{}))), 3)
}

// The cap is stored, and the writer keeps to it after each commit and at Close, long before the period is over.
func checkCapInBackground(s *shop) {
	const limit = 40 << 10
	s.reopen(manual, freshet.WithRetentionCap(limit))
	s.reopen()
	s.equal("the stored cap", s.db.Stats().RetentionCap, limit)
	within := func(when string) {
		s.Helper()
		if got := s.usage(s.open(manual, freshet.WithReadOnly())).Retained; got > limit {
			s.Errorf("%s, %d bytes are retained", when, got)
		}
	}
	large := []item{{ID: 1, Title: strings.Repeat("x", 2*limit), Vec: []float32{1, 1}}}
	for range 3 {
		s.must(freshet.UpsertStructs(s.ctx, s.items, large), s.db.Compact(s.ctx))
		s.pass(2 * time.Minute)
		s.rewrite()
		s.pass(time.Millisecond)
		within("just after a compaction")
	}
	for when, end := range []func() error{func() error { s.pass(2 * time.Minute); return nil }, func() error { return s.db.Close() }} {
		s.must(freshet.UpsertStructs(s.ctx, s.items, large), s.db.CreateTag(s.ctx, "large"))
		s.rewrite()
		s.pass(2 * time.Minute)
		s.must(s.db.DeleteTag(s.ctx, "large"), end())
		within([]string{"after a tag is deleted", "after Close"}[when])
	}
	s.reopen(manual, freshet.WithRetentionCap(0))
	s.equal("the cap that was removed", s.db.Stats().RetentionCap, 0)

	s.store = store.NewMemory()
	s.must(s.tryOpen(func(c *engine.Config) { c.Format = 1 }))
	s.gives(freshet.ErrInvalid, s.tryOpen(freshet.WithRetentionCap(limit)))
}

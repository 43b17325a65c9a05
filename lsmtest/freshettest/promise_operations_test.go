package freshettest_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

// checkOperations goes through what the manual promises to whoever runs a database.
func checkOperations(t *testing.T) {
	for name, check := range map[string]func(*shop){
		"usage": checkUsage, "dead share": checkDeadShare, "gauge": checkGauge,
		"cap": checkCap, "cap in the background": checkCapInBackground,
		"updates": checkUpdates, "spoilt copies": checkSpoiltCopies, "rival copies": checkRivalCopies,
		"logging": checkLogging, "expiry": checkExpiry, "overtaken tag": checkOvertakenTag, "restless salvage": checkRestlessSalvage,
	} {
		for storage, objects := range map[string]bool{"disk": false, "objects": true} {
			t.Run(name+"/"+storage, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { check(newShop(t, objects)) })
			})
		}
	}
}

// A journal is a logger's handler that keeps the level, message and attributes of each record.
type journal struct {
	slog.Handler
	mu    sync.Mutex
	lines []string
}

func (*journal) Enabled(context.Context, slog.Level) bool { return true }

func (j *journal) Handle(_ context.Context, r slog.Record) error {
	line := fmt.Sprint(r.Level, " ", r.Message)
	r.Attrs(func(a slog.Attr) bool { line += " " + a.String(); return true })
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
	return nil
}

// logged requires a record that has all of some words.
func (s *shop) logged(j *journal, words ...string) {
	s.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.ContainsFunc(j.lines, func(line string) bool {
		return !slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(line+" ", w) })
	}) {
		s.Errorf("no record has %q:\n%s", words, strings.Join(j.lines, "\n"))
	}
}

// atNewFile stops whoever begins a file with some text in its name.
func atNewFile(name string) freshettest.Fault {
	return freshettest.Fault{Effect: freshettest.Hold, Ops: freshettest.OpUpload | freshettest.OpCreate | freshettest.OpCreateFile, Name: name}
}

// meanwhile stops a call at a storage operation, does something else, and returns the call's error.
func meanwhile(in *freshettest.Injector, at freshettest.Fault, call func() error, other func()) error {
	gate, ended := in.Inject(at), make(chan error)
	go func() { ended <- call() }()
	<-gate.Reached()
	other()
	gate.Release()
	return <-ended
}

func checkLogging(s *shop) {
	j := new(journal)
	logger := freshet.WithLogger(slog.New(j))
	s.reopen(manual, logger, freshet.WithMemtableSize(1<<10))
	s.must(s.db.Flush(s.ctx), s.db.Compact(s.ctx))
	s.logged(j, "DEBUG", "flushed", "tables=1 ", "rows=1 ")
	s.logged(j, "DEBUG", "compacted", "table=items ", "generations=2 ", "rows=2 ")
	s.logged(j, "DEBUG", "index", "table=items ", "column=title ", "rows=2 ")

	files, versions := len(s.files("/data/")), len(s.files("/manifests/"))
	s.must(s.db.GC(s.ctx, freshet.Retain(0)))
	files, versions = files-len(s.files("/data/")), versions+1-len(s.files("/manifests/")) // it commits a floor
	s.logged(j, "DEBUG", "collected", fmt.Sprintf("files=%d ", files), fmt.Sprintf("versions=%d ", versions))

	// A write waits for the commit of a large change, and that counts as a stall.
	var b freshet.Batch
	b.Upsert(s.items, or(freshet.FromStructs(s.items, itemsOf(slices.Repeat([]int64{3}, 40)...))))
	bulk, written := or(s.db.Bulk(s.ctx)), make(chan error)
	s.must(bulk.Write(s.ctx, &b))
	s.must(meanwhile(s.Injector, atNewFile("/manifests/"), func() error { return errOf(bulk.Commit(s.ctx)) }, func() {
		go func() { written <- s.put(s.db, 4) }()
		s.pass(time.Second)
	}), <-written)
	s.equal("the stalls", []any{s.db.Stats().Stalls, s.db.Stats().StallTime}, "[1 1s]")
	s.logged(j, "DEBUG", "stalled", "large change", "took=1s ")
	s.logged(j, "INFO", "large change")
	s.has(s.db, 1, 2, 3, 4)

	if s.objects {
		s.db = s.open(manual, logger, freshet.WithTakeover())
		s.logged(j, "INFO", "took over")
	}
	outage := s.Inject(freshettest.Fault{Ops: freshettest.OpChanges, Name: "/log/", Times: -1})
	s.equal("a write fails", s.put(s.db, 5) != nil, true)
	outage.Release()
	s.logged(j, "ERROR", freshettest.ErrInjected.Error())
}

// Twice a minute the writer deletes the rows that have expired, for good.
func checkExpiry(s *shop) {
	type visit struct {
		ID   int64
		Seen time.Time
	}
	j := new(journal)
	s.reopen(freshet.WithLogger(slog.New(j)))
	t := or(s.db.EnsureTable(s.ctx, "visits", freshet.TableSpec{
		Schema: or(freshet.SchemaOf[visit]()), Key: []string{"id"}, Expiry: freshet.Expiry{Column: "seen", After: time.Hour},
	}))
	s.must(freshet.UpsertStructs(s.ctx, t, []visit{{1, time.Now().Add(-time.Hour + 10*time.Second)}, {2, time.Now()}}))
	snapshot := or(s.db.Snapshot(s.ctx))
	defer snapshot.Close()
	count := func(t *freshet.Table) any { return or(t.Count(s.ctx, freshet.Query{})) }
	s.pass(10*time.Second - time.Microsecond)
	s.equal("the rows just before one expires", count(t), 2)
	s.pass(time.Microsecond)
	s.equal("the rows then, and in an earlier snapshot", []any{count(t), count(or(snapshot.Table("visits")))}, "[1 2]")
	s.pass(30 * time.Second)
	s.logged(j, "DEBUG", "expired", "table=visits ", "rows=1 ")
	s.must(t.Alter(s.ctx, freshet.SetExpiry(freshet.Expiry{})))
	s.equal("the rows without expiry", count(t), 1)
}

// Each time that another handle stores a tag, the writer collects the version that it is of. It
// must get through, and then hold nothing back but the tag.
func checkOvertakenTag(s *shop) {
	maintainer, ended := s.open(manual, freshet.WithMaintenance()), make(chan error, 1)
	atPin := atNewFile(manifest.ExtPin)
	gate := s.Inject(atPin)
	go func() { ended <- maintainer.CreateTag(s.ctx, "friday") }()
	for rounds := 0; len(ended) == 0; rounds++ {
		if synctest.Wait(); rounds > 20 {
			s.Fatal("the tag never gets through")
		}
		if gate.Fired() {
			s.rewrite()
			s.must(s.db.GC(s.ctx, freshet.Retain(0)))
			held := gate
			gate = s.Inject(atPin)
			held.Release()
		} else {
			s.pass(time.Second)
		}
	}
	gate.Release()
	s.must(<-ended)
	s.rewrite()
	s.must(s.db.GC(s.ctx, freshet.Retain(0)), errOf(freshet.Verify(s.ctx, s.store)))
	s.equal("the generations, of the table and the tag", len(s.files(manifest.ExtGeneration)), 2)
}

func checkRestlessSalvage(s *shop) {
	to := s.elsewhere()
	salvage := func() error { return errOf(freshet.Salvage(s.ctx, s.store, to.store)) }
	s.gives(freshet.ErrConflict, meanwhile(to.Injector, atNewFile("/data/"), salvage, func() { s.must(s.db.Flush(s.ctx)) }))
	s.gives(freshet.ErrNotFound, errOf(freshet.Verify(s.ctx, to.store)))
	s.must(s.db.Close(), salvage())
	s.has(to.open(manual), 1, 2)
}

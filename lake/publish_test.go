package lake_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

var plain, rewrite = lake.PublishOptions{}, lake.PublishOptions{Rewrite: true}

func TestPublishRounds(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s, dst := newSource(t, seed, intKind, textKind), store.NewMemory()
			for round := range 30 {
				// Seed 2 always rewrites, and seed 3 keeps changing its mind.
				opts := lake.PublishOptions{Rewrite: seed == 2 || seed == 3 && round%7 > 3, Retention: time.Nanosecond}
				s.churn()
				result := s.publish(dst, opts)
				if again := must(lake.Publish(t.Context(), s.Table, dst, opts)); again != (lake.PublishResult{Version: result.Version, Rows: result.Rows}) {
					t.Fatalf("round %d: %+v, and with no change %+v", round, result, again)
				}
				if opts.Rewrite && slices.ContainsFunc(logOf(dst).Files, func(f delta.File) bool { return f.DeletionVector != nil }) {
					t.Fatalf("round %d left a deletion vector", round)
				}
			}
		})
	}
}

func TestPublishEveryType(t *testing.T) {
	s, dst := newSource(t, 1, everyKind...), store.NewMemory()
	s.publish(dst, plain)
	s.upsert(0, 40)
	s.publish(dst, plain)
	s.upsert(30, 31)
	s.flush()
	s.publish(dst, rewrite)
}

func TestPublishManyBlocks(t *testing.T) {
	const rows = 70_000
	s, dst := newSource(t, 1), store.NewMemory()
	ids := array.NewInt64Builder(memory.DefaultAllocator)
	for _, opts := range []lake.PublishOptions{plain, rewrite} {
		for id := range int64(rows) {
			ids.Append(id)
		}
		check(s.Upsert(t.Context(), array.NewRecordBatch(s.Schema(), []arrow.Array{ids.NewArray()}, rows)))
		s.delete(100, rows-4000)
		s.publish(dst, opts)
	}
}

func TestPublishWritesOnlyWhatChanged(t *testing.T) {
	s, dst := newSource(t, 1, intKind), fault.NewStore(store.NewMemory(), 1)
	for _, step := range []struct {
		name                      string
		do                        func()
		written, vectors, removed int
	}{
		{"a generation", func() { s.upsert(0, 10); s.flush() }, 1, 0, 0},
		{"unflushed rows", func() { s.upsert(5, 15) }, 1, 1, 0},
		{"their flush", s.flush, 0, 0, 0},
		{"a delete", func() { s.delete(14, 15) }, 0, 1, 0},
		{"more rows", func() { s.upsert(20, 25) }, 1, 0, 0},
		{"more in that memtable", func() { s.upsert(24, 30) }, 1, 1, 0},
		{"the flush of both", s.flush, 1, 1, 2},
		{"a generation that dies", func() { s.delete(0, 5) }, 0, 0, 1},
		{"a new column", func() { s.alter(freshet.AddColumn(nullable("x", number.Int8))) }, 0, 0, 0},
		{"a new index", func() { s.alter(freshet.AddIndex(freshet.OrderedIndex("x"))) }, 0, 0, 0},
		{"a rename", func() { s.alter(freshet.RenameColumn("c0", "y")) }, 2, 2, 2},
		{"a compaction", func() { check(s.db.Compact(t.Context())) }, 1, 0, 2},
	} {
		step.do()
		dst.ResetStats()
		got := s.publish(dst, plain)
		if got.FilesWritten != step.written || dst.Stats().Count(fault.Upload) != step.written || got.DeletionVectors != step.vectors || got.FilesRemoved != step.removed {
			t.Errorf("%s: got %+v and %v, want %+v", step.name, got, dst.Stats(), step)
		}
	}
}

func TestPublishHidesDroppedColumn(t *testing.T) {
	for _, publishBetween := range []bool{false, true} {
		s, dst := newSource(t, 1, intKind), store.NewMemory()
		s.write(`[{"id": 1, "c0": 7}]`)
		s.publish(dst, plain)
		if s.alter(freshet.DropColumn("c0")); publishBetween {
			s.publish(dst, plain)
		}
		s.alter(freshet.AddColumn(nullable("c0", intKind.dt)))
		s.publish(dst, plain)
		wantRows(t, open(t, dst), lake.Query{}, `{"c0":null,"id":1}`)
	}
}

func TestPublishSurvivesEachFailure(t *testing.T) {
	t.Parallel()
	s, base := newSource(t, 1, intKind), fault.NewStore(store.NewMemory(), 1)
	opts := lake.PublishOptions{Retention: time.Nanosecond}
	for i := range 10 { // so that the next commit has a checkpoint, and files to delete
		s.upsert(i%5, i%5+2)
		s.publish(base, opts)
	}
	before := s.rows()
	s.upsert(10, 20)
	after := s.rows()

	for _, f := range []fault.Fault{{}, {Ops: fault.Changes, After: true}, {Ops: fault.Changes, Effect: fault.Crash, After: true}} {
		for f.Nth = 1; ; f.Nth++ {
			dst := must(base.CrashCopy(t.Context(), 1))
			injection := dst.Inject(f)
			result, err := lake.Publish(t.Context(), s.Table, dst, opts)
			if !injection.Fired() {
				if check(err); dst.Stats().Count(fault.Delete) == 0 || dst.Stats().Count(fault.Put) == 0 {
					t.Fatalf("the publish had no upkeep: %v", dst.Stats())
				}
				break
			}
			dst = must(dst.CrashCopy(t.Context(), 1))
			got := mirrored(t, dst)
			isOld, isNew := slices.Equal(got, before), slices.Equal(got, after)
			if unknown := errors.Is(err, freshet.ErrUnknownOutcome); !isOld && !isNew || !unknown && isNew != result.Committed || err == nil && !isNew {
				t.Fatalf("%+v: got %+v, %v, and the rows %v", f, result, err, got)
			}
			if again := s.publish(dst, opts); again.Version != 10 || logOf(dst).Checkpoint != 10 {
				t.Fatalf("%+v: then %+v, with checkpoint %d", f, again, logOf(dst).Checkpoint)
			}
		}
	}
}

func TestPublishReadsBackLostReply(t *testing.T) {
	s, dst := newSource(t, 1, intKind), fault.NewStore(store.NewMemory(), 1)
	s.upsert(0, 5)
	dst.Inject(fault.Fault{Ops: fault.Create, Name: ".json", After: true})
	if got := s.publish(dst, plain); got.Version != 0 || !got.Committed {
		t.Errorf("got %+v", got)
	}
}

func TestRivalPublishers(t *testing.T) {
	for _, c := range []struct {
		name             string
		write, snapshot  bool
		version, parquet int
	}{
		{name: "the same state", version: 0, parquet: 1},
		{name: "a write after the winner", write: true, version: 1, parquet: 2},
		{name: "an older snapshot", write: true, snapshot: true, version: 0, parquet: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, shared := newSource(t, 1, intKind), store.NewMemory()
			s.upsert(0, 5)
			table := s.Table
			if c.snapshot {
				snap := must(s.db.Snapshot(t.Context()))
				defer snap.Close()
				table = must(snap.Table("items"))
			}
			slow, done := fault.NewStore(shared, 1), make(chan error)
			held := slow.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Create, Name: ".json"})
			go func() {
				_, err := lake.Publish(t.Context(), table, slow, plain)
				done <- err
			}()
			<-held.Reached()
			if c.write {
				s.upsert(3, 8)
			}
			s.publish(shared, plain)
			if c.write && !c.snapshot {
				s.upsert(9, 10)
			}
			held.Release()
			if err := <-done; c.snapshot {
				wantError(t, err, freshet.ErrConflict, "does not go back")
			} else {
				check(err)
			}
			if !slices.Equal(mirrored(t, shared), s.rows()) || logOf(shared).Version != int64(c.version) || len(namesIn(shared, "part-")) != c.parquet {
				t.Errorf("got %v in %v", mirrored(t, shared), namesIn(shared, ""))
			}
		})
	}
}

func TestPublishBesideWriter(t *testing.T) {
	t.Parallel()
	s, dst := newSource(t, 1, intKind), store.NewLocal(t.TempDir())
	s.upsert(0, 20)
	rounds := make(chan struct{})
	var publishers sync.WaitGroup
	for range 2 {
		follower := must(freshet.OpenStore(t.Context(), s.store, freshet.WithReadOnly(), freshet.WithRefreshInterval(0)))
		defer follower.Close()
		publishers.Go(func() {
			for range rounds {
				result, err := lake.Publish(t.Context(), must(follower.Table("items")), dst, plain)
				if rows := len(mirrored(t, dst)) - 1; rows != 20 || err != nil && !errors.Is(err, delta.ErrOvertaken) {
					t.Errorf("got %+v, %v, and %d rows", result, err, rows)
				}
			}
		})
	}
	for i := range 16 {
		rounds <- struct{}{}
		if s.upsert(i, i+4); i%3 == 0 {
			s.flush()
			s.compactNewest()
		}
	}
	close(rounds)
	publishers.Wait()
	s.publish(dst, plain)
}

func namesIn(st store.Store, prefix string) (names []string) {
	for _, o := range must(st.List(context.Background(), "")) {
		if strings.HasPrefix(o.Name, prefix) {
			names = append(names, o.Name)
		}
	}
	return names
}

func TestPublishFromFollower(t *testing.T) {
	s, dst := newSource(t, 1, intKind), store.NewMemory()
	follower := must(freshet.OpenStore(t.Context(), s.store, freshet.WithReadOnly(), freshet.WithRefreshInterval(0)))
	defer follower.Close()
	s.upsert(0, 5)
	must(lake.Publish(t.Context(), must(follower.Table("items")), dst, plain))
	if got := s.publish(dst, plain); got.Committed {
		t.Error("the follower left out acknowledged writes")
	}
}

func TestPublishNeverGoesBack(t *testing.T) {
	s, dst := newSource(t, 1, intKind), store.NewMemory()
	hold := func() *freshet.Table {
		snap := must(s.db.Snapshot(t.Context()))
		t.Cleanup(func() { check(snap.Close()) })
		return must(snap.Table("items"))
	}
	s.upsert(0, 5)
	s.publish(dst, plain)
	s.upsert(5, 6)
	between := hold()
	s.delete(5, 6)
	s.publish(dst, plain)
	_, err := lake.Publish(t.Context(), between, dst, plain)
	wantError(t, err, freshet.ErrConflict, "later state")

	s.delete(0, 1)
	uncompacted := hold()
	check(s.db.Compact(t.Context()))
	s.publish(dst, plain)
	if got := must(lake.Publish(t.Context(), uncompacted, dst, plain)); got.Committed {
		t.Errorf("a compaction was undone: %+v", got)
	}

	s.alter(freshet.DropColumn("c0"))
	s.publish(dst, plain)
	_, err = lake.Publish(t.Context(), uncompacted, dst, plain)
	wantError(t, err, freshet.ErrConflict, "later state")
}

func TestPublishRefusesOtherDestinations(t *testing.T) {
	s := newSource(t, 1, intKind)
	s.upsert(0, 5)
	tampered := func(change func(*deltaWriter, *delta.Add)) func(store.Store) {
		return func(dst store.Store) {
			s.publish(dst, plain)
			change(&deltaWriter{t: t, store: dst, version: 1}, logOf(dst).Files[0].Add)
		}
	}
	for want, fill := range map[string]func(store.Store){
		`holds "notes.txt"`:       func(dst store.Store) { check(dst.Put(t.Context(), "notes.txt", []byte("x"))) },
		"Freshet did not publish": func(dst store.Store) { newDelta(t, dst, nil, "id", `"long"`) },
		"mirrors another table":   func(dst store.Store) { newSource(t, 1, intKind).publish(dst, plain) },
		"another branch": func(dst store.Store) {
			check(s.db.CreateBranch(t.Context(), "fork"))
			fork := must(freshet.OpenStore(t.Context(), s.store, freshet.WithBranch("fork"), freshet.WithReadOnly()))
			defer fork.Close()
			must(lake.Publish(t.Context(), must(fork.Table("items")), dst, plain))
		},
		`mirror, at "more.parquet"`: tampered(func(w *deltaWriter, _ *delta.Add) { w.add("more.parquet", []byte("x"), nil) }),
		`mirror, at "part-`:         tampered(func(w *deltaWriter, add *delta.Add) { w.setDeleted(add, 1) }),
	} {
		dst := fault.NewStore(store.NewMemory(), 1)
		fill(dst)
		dst.ResetStats()
		_, err := lake.Publish(t.Context(), s.Table, dst, plain)
		if wantError(t, err, freshet.ErrConflict, want); dst.Stats().Count(fault.Changes) > 0 {
			t.Errorf("%s: the store was changed: %v", want, dst.Stats())
		}
	}
}

func TestPublishRefusesWhatDeltaCannotHold(t *testing.T) {
	for want, f := range map[string]arrow.Field{
		`column "unit price": Delta forbids ' '`:            nullable("unit price", number.Int8),
		`column "s": field "a=b": Delta forbids '='`:        nullable("s", arrow.ListOf(arrow.StructOf(nullable("a=b", number.Int8)))),
		`field "A": Delta ignores case`:                     nullable("s", arrow.StructOf(nullable("a", number.Int8), nullable("A", number.Int8))),
		`column "n": no Delta type holds null`:              nullable("n", arrow.Null),
		`column "i": no Delta type holds month_interval`:    nullable("i", fixed.MonthInterval),
		`column "d": no Delta type holds decimal256(39, 0)`: nullable("d", &arrow.Decimal256Type{Precision: 39}),
		`column "d": no Delta type holds decimal(5, -1)`:    nullable("d", &arrow.Decimal128Type{Precision: 5, Scale: -1}),
	} {
		s := newSource(t, 1)
		s.alter(freshet.AddColumn(f))
		_, err := lake.Publish(t.Context(), s.Table, store.NewMemory(), plain)
		wantError(t, err, freshet.ErrInvalid, want)
	}

	for value, dt := range map[string]arrow.DataType{"1001": fixed.Timestamp_ns, "9223372036855": fixed.Timestamp_s, "86400001": fixed.Date64} {
		s, dst := newSource(t, 1, kind{dt: dt}), store.NewMemory()
		s.write(`[{"id": 1, "c0": 0}, {"id": 2, "c0": 0}, {"id": 3, "c0": ` + value + `}]`)
		_, err := lake.Publish(t.Context(), s.Table, dst, plain)
		if wantError(t, err, freshet.ErrInvalid, fmt.Sprintf(`column "c0": the %s value %s`, dt, value)); len(namesIn(dst, "")) > 0 {
			t.Errorf("it left %v", namesIn(dst, ""))
		}
		s.delete(3, 4) // a dead row is no obstacle
		s.publish(dst, plain)
		s.delete(1, 2)
		s.publish(dst, plain)
	}
}

func TestPublishRawNanos(t *testing.T) {
	s, dst := newSource(t, 1, kind{dt: fixed.Timestamp_ns}), store.NewMemory()
	s.write(`[{"id": 1, "c0": 2000}]`)
	s.publish(dst, plain)
	s.write(`[{"id": 2, "c0": 1700000000000000001}]`)
	must(lake.Publish(t.Context(), s.Table, dst, lake.PublishOptions{RawNanos: true}))
	if got, want := mirrored(t, dst)[1:], []string{`["1","2000"]`, `["2","1700000000000000001"]`}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPublishDeletesOnlyExpiredFiles(t *testing.T) {
	t.Parallel()
	s, dst := newSource(t, 1, intKind), store.NewMemory()
	rounds := func(n int, retention time.Duration) {
		for i := range n {
			s.upsert(i, i+2)
			s.publish(dst, lake.PublishOptions{Retention: retention})
		}
	}
	rounds(5, 0)
	expired := slices.Concat(namesIn(dst, "part-"), namesIn(dst, "deletion_vector_"))
	debris, underWay := delta.NewCommit(3).NewFile(), delta.NewCommit(31).NewFile()
	for _, name := range []string{debris, underWay, "notes.txt"} {
		check(dst.Put(t.Context(), name, []byte("x")))
	}
	s.delete(0, 99)
	left := func(names ...string) int {
		return len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return namesIn(dst, name) == nil }))
	}

	// By version 20, only the first checkpoint remembers those files.
	if rounds(16, 0); left(expired...) != len(expired) || left(debris) != 0 {
		t.Fatalf("within the retention period, %d of %d files are left, and %d of debris", left(expired...), len(expired), left(debris))
	}
	if rounds(10, time.Nanosecond); left(expired...) != 0 || left(underWay, "notes.txt") != 2 {
		t.Fatalf("after it, there are %v", namesIn(dst, ""))
	}

	for version := range int64(31) {
		check(dst.Delete(t.Context(), delta.CommitName(version)))
	}
	if got := s.publish(dst, plain); got.Committed || !strings.HasPrefix(string(must(dst.Get(t.Context(), "_delta_log/_last_checkpoint"))), `{"version":30,`) {
		t.Errorf("from the checkpoint alone: %+v", got)
	}
}

func TestMirrorShowsDefaultsAndLosesExpiredRows(t *testing.T) {
	type event struct {
		ID int64
		At time.Time
	}
	ctx, dst, now := t.Context(), store.NewMemory(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	db := dbtest.Open(t, store.NewMemory(), func(c *engine.Config) { c.Now = func() time.Time { return now } })
	table := must(db.EnsureTable(ctx, "t", freshet.TableSpec{
		Schema: must(freshet.SchemaOf[event]()), Key: []string{"id"}, Expiry: freshet.Expiry{Column: "at", After: time.Hour},
	}))
	check(freshet.UpsertStructs(ctx, table, []event{{1, now}, {2, now.Add(time.Hour)}}))
	check(db.Flush(ctx))
	must(lake.Publish(ctx, table, dst, plain))
	check(table.Alter(ctx, freshet.AddColumn(dbtest.Field("n")), freshet.SetDefault("n", 7)))
	must(lake.Publish(ctx, table, dst, plain))
	columns := lake.Query{Columns: []string{"id", "n"}}
	wantRows(t, open(t, dst), columns, `{"id":1,"n":7}`, `{"id":2,"n":7}`)
	now = now.Add(time.Hour)
	must(lake.Publish(ctx, table, dst, plain))
	wantRows(t, open(t, dst), columns, `{"id":2,"n":7}`)
}

// A tag goes by its own expiry and the present time, so what is published after it may have more rows, or as many others.
func TestMirrorRegainsExpiredRows(t *testing.T) {
	type event struct {
		ID int64
		At time.Time
	}
	for _, c := range []struct{ rewrite, longer bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		for deleted, want := range map[int][]string{0: {`{"id":1}`, `{"id":2}`, `{"id":3}`}, 2: {`{"id":1}`, `{"id":3}`}} {
			ctx, dst, now := t.Context(), store.NewMemory(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
			db := dbtest.Open(t, store.NewMemory(), func(c *engine.Config) { c.Now = func() time.Time { return now } })
			table := must(db.EnsureTable(ctx, "t", freshet.TableSpec{
				Schema: must(freshet.SchemaOf[event]()), Key: []string{"id"}, Expiry: freshet.Expiry{Column: "at", After: time.Hour},
			}))
			check(freshet.UpsertStructs(ctx, table, []event{{1, now}, {2, now.Add(5 * time.Hour)}, {3, now.Add(5 * time.Hour)}}))
			check(db.Flush(ctx))
			check(db.CreateTag(ctx, "before"))
			must(table.DeleteWhere(ctx, "id = ?", deleted))
			early := must(db.Snapshot(ctx))
			if c.longer {
				check(table.Alter(ctx, freshet.SetExpiry(freshet.Expiry{Column: "at", After: 10 * time.Hour})))
			} else {
				table = must(early.Table("t"))
			}
			now = now.Add(2 * time.Hour)

			ids, opts := lake.Query{Columns: []string{"id"}}, lake.PublishOptions{Rewrite: c.rewrite}
			tag := must(db.Snapshot(ctx, freshet.At("before")))
			must(lake.Publish(ctx, must(tag.Table("t")), dst, opts))
			check(tag.Close())
			wantRows(t, open(t, dst), ids, `{"id":2}`, `{"id":3}`)
			first := must(lake.Publish(ctx, table, dst, opts))
			wantRows(t, open(t, dst), ids, want...)
			if again := must(lake.Publish(ctx, table, dst, opts)); again.Version != first.Version {
				t.Errorf("%+v: publishing the same rows made version %d after %d", c, again.Version, first.Version)
			}
			check(early.Close())
		}
	}
}

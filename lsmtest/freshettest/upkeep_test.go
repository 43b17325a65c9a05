package freshettest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

func TestFailedFlushIsReportedAndNotOvertaken(t *testing.T) {
	for _, c := range []struct {
		op   freshettest.Op
		name string
	}{
		{freshettest.OpMkdir, "/data"},
		{freshettest.OpCreateFile, ".arrow"},
		{freshettest.OpWrite, ".arrow"},
		{freshettest.OpSync, ".arrow"},
		{freshettest.OpRename, ".arrow"},
		{freshettest.OpSyncDir, "/data"},
		{freshettest.OpCreateFile, ".manifest"},
		{freshettest.OpWrite, ".manifest"},
		{freshettest.OpSync, ".manifest"},
		{freshettest.OpLink, ".manifest"},
		{freshettest.OpSyncDir, "/manifests"},
	} {
		for _, heals := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v %s heals=%v", c.op, strings.Trim(c.name, "./"), heals), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { failFlush(t, freshettest.Fault{Ops: c.op, Name: c.name, Times: -1}, heals) })
			})
		}
	}
}

func failFlush(t *testing.T, fault freshettest.Fault, heals bool) {
	var (
		logged bytes.Buffer
		core   *engine.Engine
	)
	ctx, d := t.Context(), freshettest.NewFaultyDisk(1)
	db, table := open(t, d, freshet.WithLogger(slog.New(slog.NewTextHandler(&logged, nil))),
		func(c *engine.Config) { c.Opened = func(e *engine.Engine) { core = e } })
	must(t, put(ctx, table, first.ID, first.Body))
	synctest.Wait()
	injection := d.Inject(fault)
	w, err := core.Writer()
	must(t, err)
	must(t, w.Sequencer.Freeze(ctx))
	time.Sleep(time.Second) // of the bubble's clock, in which it tries again
	synctest.Wait()
	stats := db.Stats()
	if stats.BackgroundFailures == 0 || !errors.Is(stats.BackgroundError, freshettest.ErrInjected) || stats.Flushes != 0 {
		t.Fatalf("Stats has %d flushes, %d failures and the error %v", stats.Flushes, stats.BackgroundFailures, stats.BackgroundError)
	}
	if text := logged.String(); !strings.Contains(text, "flush") || !strings.Contains(text, freshettest.ErrInjected.Error()) {
		t.Fatalf("the log says %q", text)
	}

	want := []row{first}
	// A disk that has failed to sync a folder cannot be trusted, and may end all writing.
	if err := put(ctx, table, second.ID, second.Body); err == nil {
		want = append(want, second)
	} else if heals = false; fault.Ops != freshettest.OpSyncDir || !errors.Is(err, freshet.ErrFailed) {
		t.Fatal(err)
	}
	if heals {
		injection.Release()
		must(t, db.Flush(ctx))
		time.Sleep(time.Minute)
		if stats := db.Stats(); stats.BackgroundError != nil || stats.Tables[0].MemtableRows != 0 {
			t.Fatalf("after the retry, %d rows are not flushed and the error is %v", stats.Tables[0].MemtableRows, stats.BackgroundError)
		}
	} else if db.Flush(ctx) == nil {
		t.Fatal("a flush overtook the one that fails")
	}
	wantRows(t, table, want...)
	_, table = open(t, crash(d, 1))
	wantRows(t, table, want...)
}

func TestReaderThatWritesEnds(t *testing.T) {
	// The bubble turns a deadlock into the end of the context.
	synctest.Test(t, func(t *testing.T) {
		const rows, budget = 4000, 1 << 20
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		db, table := open(t, freshettest.NewFaultyDisk(1), freshet.WithMemoryBudget(budget), freshet.WithGenerationSize(budget), freshet.WithRetention(0))
		batch := make([]row, 0, 100)
		for id := range int64(rows) {
			if batch = append(batch, row{id, fmt.Sprintf("%3000d", id)}); len(batch) == cap(batch) {
				must(t, freshet.UpsertStructs(ctx, table, batch))
				batch = batch[:0]
			}
		}
		synctest.Wait() // for the flushes of the load
		r, err := table.Scan(ctx, freshet.Query{})
		must(t, err)
		defer r.Release()
		// Each batch of the scan is over the budget, so the next must wait for its flush.
		read, flushes := int64(0), db.Stats().Flushes
		for r.Next() {
			must(t, table.Upsert(ctx, r.RecordBatch()))
			read += r.RecordBatch().NumRows()
		}
		must(t, r.Err())
		synctest.Wait() // for the last flush
		if live, flushes := len(rowsOf(t, table)), db.Stats().Flushes-flushes; read != rows || live != rows || flushes < 3 {
			t.Errorf("the scan gave %d rows and left %d, with %d flushes; want %d and several", read, live, flushes, rows)
		}
	})
}

func TestManyDictionaries(t *testing.T) {
	ctx, d := t.Context(), freshettest.NewFaultyDisk(1)
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "body", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}},
	}, nil)
	db, _ := open(t, d, manual)
	table, err := db.EnsureTable(ctx, "words", freshet.TableSpec{Schema: schema, Key: []string{"id"}})
	must(t, err)
	var want []row
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	for id := range int64(200) {
		want = append(want, row{id, fmt.Sprint("word ", id)})
		b := array.NewRecordBuilder(mem, schema)
		b.Field(0).(*array.Int64Builder).Append(id)
		must(t, b.Field(1).(*array.BinaryDictionaryBuilder).AppendString(want[id].Body))
		batch := b.NewRecordBatch()
		must(t, table.Upsert(ctx, batch))
		batch.Release()
		b.Release()
	}
	mem.AssertSize(t, 0)
	wantRows(t, table, want...)
	replayed, _ := open(t, d.CrashCopy(1), manual)
	wantRows(t, ensure(t, replayed, "words"), want...)
	must(t, db.Flush(ctx))
	wantRows(t, table, want...)
	_, err = table.DeleteWhere(ctx, "id = 0")
	must(t, err)
	must(t, db.Compact(ctx))
	reopened, _ := open(t, d.CrashCopy(1), manual)
	wantRows(t, ensure(t, reopened, "words"), want[1:]...)
}

func TestNoSpaceLeft(t *testing.T) {
	for _, room := range []int64{0, 100, 3000, 10_000} {
		t.Run(fmt.Sprint(room, " bytes left"), func(t *testing.T) { fillDisk(t, room) })
	}
}

func fillDisk(t *testing.T, room int64) {
	const garbage = 100 << 10
	ctx, d := t.Context(), freshettest.NewFaultyDisk(1)
	db, table := open(t, d, manual)
	for _, body := range []string{strings.Repeat("x", garbage), first.Body} {
		must(t, put(ctx, table, first.ID, body))
		must(t, db.Compact(ctx))
	}
	must(t, db.GC(ctx)) // which takes the log, and leaves the versions of the last hour
	d.SetCapacity(d.Used() + room)

	want := []row{first}
	var err error
	for id := int64(2); err == nil && id < 1000; id++ {
		r := row{id, fmt.Sprintf("%500d", id)}
		if err = put(ctx, table, r.ID, r.Body); err == nil {
			want = append(want, r)
		}
	}
	if !errors.Is(err, freshet.ErrNoSpace) {
		t.Fatalf("got %v, want ErrNoSpace", err)
	}
	if err := put(ctx, table, second.ID, second.Body); !errors.Is(err, freshet.ErrNoSpace) {
		t.Fatalf("the next write gave %v, want ErrNoSpace", err)
	}
	wantRows(t, table, want...)
	must(t, db.Close())

	full := d.Used()
	d.SetCapacity(full)
	db, table = open(t, d, freshet.WithReadOnly())
	wantRows(t, table, want...)
	must(t, db.Close())
	db, _ = open(t, d, freshet.WithMaintenance())
	must(t, db.GC(ctx, freshet.Retain(0)))
	must(t, db.Close())
	if freed := full - d.Used(); freed < garbage {
		t.Fatalf("collection freed %d bytes, want at least %d", freed, garbage)
	}
	_, table = open(t, d, manual)
	must(t, put(ctx, table, 0, "room again"))
	wantRows(t, table, append(want, row{0, "room again"})...)
}

func TestTagOvertakenByCollection(t *testing.T) {
	for _, fault := range []freshettest.Fault{
		{Ops: freshettest.OpSync, Name: ".pin"},
		{Ops: freshettest.OpSync, Name: ".manifest"},
	} {
		t.Run(fault.Name[1:], func(t *testing.T) {
			ctx, d := t.Context(), freshettest.NewFaultyDisk(1)
			db, table := open(t, d, manual, freshet.WithRetention(0))
			must(t, put(ctx, table, first.ID, first.Body))
			tagger, _ := open(t, d, manual, freshet.WithMaintenance())
			fault.Effect = freshettest.Hold
			gate, tagged := d.Inject(fault), make(chan error, 1)
			defer gate.Release()
			go func() { tagged <- tagger.CreateTag(ctx, "tag") }()
			<-gate.Reached()
			for range 3 {
				must(t, put(ctx, table, first.ID, first.Body))
				must(t, db.Flush(ctx))
			}
			must(t, db.GC(ctx))
			gate.Release()
			must(t, <-tagged)

			past, err := db.Snapshot(ctx, freshet.At("tag"))
			must(t, err)
			defer past.Close()
			table, err = past.Table("t")
			must(t, err)
			wantRows(t, table, first)
		})
	}
}

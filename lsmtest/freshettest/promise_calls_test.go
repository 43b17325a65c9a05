package freshettest_test

import (
	"context"
	"errors"
	"io"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

// This file makes every call in every state that a handle can be in.

// A need is what a call takes.
type need uint8

const (
	readsTable need = 1 << iota
	writesTable
	reads
	maintains
	writes

	anything = writes<<1 - 1
)

// callAll requires that the calls with some needs give an error of a kind.
func (s *shop) callAll(ctx context.Context, db *freshet.DB, t *freshet.Table, needs need, kind error) {
	s.Helper()
	rows, nearest := s.sample, freshet.Nearest{Vector: []float32{1, 1}, K: 1}
	released := func(r array.RecordReader, err error) error {
		if err == nil {
			r.Release()
		}
		return err
	}
	closed := func(c io.Closer, err error) error {
		if err == nil {
			err = c.Close()
		}
		return err
	}
	batch := func(fill func(*freshet.Batch)) error {
		var b freshet.Batch
		fill(&b)
		return errOf(db.Write(ctx, &b))
	}
	for _, c := range []struct {
		need
		name string
		call func() error
	}{
		{readsTable, "Scan", func() error { return released(t.Scan(ctx, freshet.Query{})) }},
		{readsTable, "Count", func() error { return errOf(t.Count(ctx, freshet.Query{})) }},
		{readsTable, "Parts", func() error { return errOf(t.Parts(ctx)) }},
		{readsTable, "Get", func() error { _, _, err := t.Get(ctx, 1); return err }},
		{readsTable, "GetMany", func() error { return errOf(t.GetMany(ctx, 1, 2)) }},
		{readsTable, "Take", func() error { return errOf(t.Take(ctx, []uint64{0})) }},
		{readsTable, "Search", func() error { return errOf(t.Search(ctx, nearest)) }},
		{readsTable, "SearchMany", func() error { return errOf(t.SearchMany(ctx, nearest, [][]float32{{1, 1}})) }},
		{readsTable, "SearchText", func() error { return errOf(t.SearchText(ctx, freshet.Match{Text: "red", K: 1})) }},
		{readsTable, "SearchHybrid", func() error {
			return errOf(t.SearchHybrid(ctx, freshet.Hybrid{Text: "red", Vector: nearest.Vector, K: 1}))
		}},
		{readsTable, "Changes", func() error { return released(t.Changes(ctx, freshet.ChangeQuery{})) }},
		{readsTable, "Stack", func() error { return closed(t.Stack(ctx)) }},
		{readsTable, "ScanStructs", func() error { return errOf(structsOf[item](ctx, t, freshet.Query{})) }},
		{writesTable, "Upsert", func() error { return t.Upsert(ctx, rows) }},
		{writesTable, "UpsertStructs", func() error { return freshet.UpsertStructs(ctx, t, itemsOf(3)) }},
		{writesTable, "Patch", func() error { return t.Patch(ctx, rows) }},
		{writesTable, "Delete", func() error { return t.Delete(ctx, rows) }},
		{writesTable, "DeleteWhere", func() error { return errOf(t.DeleteWhere(ctx, "id > 0")) }},
		{writesTable, "Batch.Upsert", func() error { return batch(func(b *freshet.Batch) { b.Upsert(t, rows) }) }},
		{writesTable, "Batch.Truncate", func() error { return batch(func(b *freshet.Batch) { b.Truncate(t) }) }},
		{writesTable, "Alter", func() error { return t.Alter(ctx, freshet.DropColumn("price")) }},
		{reads, "Snapshot", func() error { return closed(db.Snapshot(ctx)) }},
		{reads, "AtVersion", func() error { return closed(db.Snapshot(ctx, freshet.AtVersion(max(db.Stats().Version, 1)))) }},
		{reads, "Offsets", func() error { return errOf(db.Offsets(ctx)) }},
		{reads, "Tags", func() error { return errOf(db.Tags(ctx)) }},
		{reads, "Branches", func() error { return errOf(db.Branches(ctx)) }},
		{reads, "CopyTo", func() error { return db.CopyTo(ctx, store.NewMemory()) }},
		{maintains, "CreateTag", func() error { return db.CreateTag(ctx, "new") }},
		{maintains, "DeleteTag", func() error { return db.DeleteTag(ctx, "new") }},
		{maintains, "CreateBranch", func() error { return db.CreateBranch(ctx, "new") }},
		{maintains, "DeleteBranch", func() error { return db.DeleteBranch(ctx, "new") }},
		{maintains, "GC", func() error { return db.GC(ctx) }},
		{writes, "Batch.Advance", func() error { return batch(func(b *freshet.Batch) { b.Advance("source", 0, 1) }) }},
		{writes, "Bulk", func() error { return closed(db.Bulk(ctx)) }},
		{writes, "EnsureTable", func() error { return errOf(db.EnsureTable(ctx, "new", keyed())) }},
		{writes, "DropTable", func() error { return db.DropTable(ctx, "items") }},
		{writes, "MergeBranch", func() error { return errOf(db.MergeBranch(ctx, "new")) }},
		{writes, "Sync", func() error { return db.Sync(ctx) }},
		{writes, "Flush", func() error { return db.Flush(ctx) }},
		{writes, "Compact", func() error { return db.Compact(ctx) }},
		{writes, "WaitForIndexes", func() error { return db.WaitForIndexes(ctx) }},
		{writes, "Upgrade", func() error { return db.Upgrade(ctx) }},
	} {
		if c.need&needs == 0 {
			continue
		}
		if err := c.call(); !errors.Is(err, kind) || errors.Is(err, freshet.ErrUnknownOutcome) {
			s.Errorf("%s gave %v, want %v", c.name, err, kind)
		}
	}
}

func structsOf[T any](ctx context.Context, t *freshet.Table, q freshet.Query) (rows []T, _ error) {
	for row, err := range freshet.ScanStructs[T](ctx, t, q) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func checkEndedContext(s *shop) {
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	s.callAll(ended, s.db, s.items, anything, context.Canceled)
	s.gives(context.Canceled,
		errOf(freshet.OpenStore(ended, store.NewMemory())), s.open(freshet.WithReadOnly()).Refresh(ended),
		errOf(freshet.Verify(ended, s.store)), errOf(freshet.Salvage(ended, s.store, store.NewMemory())))
	s.isUntouched()
}

func checkClosed(s *shop) {
	feed := or(s.items.Changes(s.ctx, freshet.ChangeQuery{}))
	for feed.Next() {
		s.equal("the feed's last column", feed.Schema().Field(int(feed.RecordBatch().NumCols())-1).Name, "_op")
	}
	waited := make(chan error)
	go func() { waited <- errOf(s.items.Changes(s.ctx, freshet.ChangeQuery{Since: feed.Cursor(), Wait: true})) }()
	bulk, follower := or(s.db.Bulk(s.ctx)), s.open(freshet.WithReadOnly())
	var b freshet.Batch
	b.Upsert(s.items, s.sample)
	s.must(bulk.Write(s.ctx, &b))
	synctest.Wait()
	s.must(s.db.Close(), s.db.Close(), follower.Close())

	s.callAll(s.ctx, s.db, s.items, anything, freshet.ErrClosed)
	s.gives(freshet.ErrClosed, <-waited, errOf(s.db.Table("items")), errOf(s.items.Spec()), s.db.Refresh(s.ctx), follower.Refresh(s.ctx),
		bulk.Write(s.ctx, &b), errOf(bulk.Commit(s.ctx)))
	s.equal("what is left", []any{s.db.Tables(), s.items.Schema() == nil, s.db.Stats().Tables}, "[[] true []]")
	s.reopen(manual)
	s.isUntouched()
}

func checkFollowers(s *shop) {
	synctest.Wait() // for the writer's hints
	changes := s.Stats().Count(freshettest.OpChanges)
	follower := s.open(freshet.WithReadOnly())
	s.callAll(s.ctx, follower, or(follower.Table("items")), readsTable|reads, nil)
	s.callAll(s.ctx, follower, or(follower.Table("items")), writesTable|maintains|writes, freshet.ErrReadOnly)
	s.must(errOf(follower.EnsureTable(s.ctx, "items", itemSpec())), follower.Stats().WriteError, follower.Close(), errOf(freshet.Verify(s.ctx, s.store)))
	s.equal("the changes that a follower and Verify have made", s.Stats().Count(freshettest.OpChanges)-changes, 0)

	maintainer := s.open(freshet.WithMaintenance())
	s.callAll(s.ctx, maintainer, or(maintainer.Table("items")), readsTable|reads|maintains, nil)
	s.callAll(s.ctx, maintainer, or(maintainer.Table("items")), writesTable|writes, freshet.ErrReadOnly)
	s.isUntouched()
}

func checkSnapshotCalls(s *shop) {
	snapshot := or(s.db.Snapshot(s.ctx))
	t := or(snapshot.Table("items"))
	s.callAll(s.ctx, s.db, t, writesTable, freshet.ErrReadOnly)
	s.isUntouched()
	s.callAll(s.ctx, s.db, t, readsTable, nil)

	s.must(s.put(s.db, 3))
	feed := or(s.items.Changes(s.ctx, freshet.ChangeQuery{}))
	for feed.Next() {
		continue
	}
	s.gives(freshet.ErrInvalid, errOf(t.Changes(s.ctx, freshet.ChangeQuery{Since: feed.Cursor()})))
	s.gives(freshet.ErrNotFound, errOf(snapshot.Table("other")))
	s.must(snapshot.Close(), snapshot.Close())
	s.callAll(s.ctx, s.db, t, readsTable, freshet.ErrClosed)
	s.gives(freshet.ErrClosed, errOf(snapshot.Table("items")), errOf(snapshot.Offsets(s.ctx)))
	s.equal("its tables", snapshot.Tables(), "[]")
}

// A handle on a table is no handle on a later one of its name.
func checkNoTable(s *shop) {
	s.callAll(s.ctx, s.db, nil, readsTable|writesTable, freshet.ErrInvalid)
	var b freshet.Batch
	b.Upsert(s.items, s.sample)
	bulk := or(s.db.Bulk(s.ctx))
	s.must(bulk.Write(s.ctx, &b), s.db.DropTable(s.ctx, "items"))
	s.gives(freshet.ErrNotFound, s.db.DropTable(s.ctx, "items"), errOf(s.db.Table("items")))
	or(s.db.EnsureTable(s.ctx, "items", itemSpec()))
	s.callAll(s.ctx, s.db, s.items, readsTable|writesTable, freshet.ErrNotFound)
	s.gives(freshet.ErrNotFound, errOf(s.db.Write(s.ctx, &b)), errOf(bulk.Commit(s.ctx)), errOf(s.items.Spec()))
	s.has(s.db)
}

func checkFailed(s *shop) {
	outage := s.Inject(freshettest.Fault{Ops: freshettest.OpChanges, Name: "/log/", Times: -1})
	err := s.put(s.db, 3)
	outage.Release()
	s.equal("the write's error is the handle's", errors.Is(err, freshet.ErrFailed), true)
	s.gives(freshet.ErrFailed, s.db.Stats().WriteError, s.db.CreateTag(s.ctx, "new"))
	s.callAll(s.ctx, s.db, s.items, writesTable|writes, freshet.ErrFailed)
	s.callAll(s.ctx, s.db, s.items, readsTable|reads, nil)
	s.isUntouched()
}

func checkFenced(s *shop) {
	s.gives(freshet.ErrLocked, s.tryOpen())
	if !s.objects {
		s.gives(freshet.ErrLocked, s.tryOpen(freshet.WithTakeover()))
		return
	}
	successor := s.open(manual, freshet.WithTakeover())
	s.must(s.put(successor, 4))
	s.gives(freshet.ErrFenced, s.db.CreateTag(s.ctx, "new"), s.db.CreateBranch(s.ctx, "new"), s.put(s.db, 3), s.db.Stats().WriteError)
	s.callAll(s.ctx, s.db, s.items, writesTable|writes, freshet.ErrFenced)
	s.callAll(s.ctx, s.db, s.items, readsTable|reads, nil)
	s.has(s.db, 1, 2)
	s.must(s.db.Close())
	s.gives(freshet.ErrLocked, s.tryOpen())
	s.has(successor, 1, 2, 4)
}

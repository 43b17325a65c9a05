package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

func (a *adapter) Changes(ctx context.Context, table, cursor string) (ops []lsmtest.Op, next string, err error) {
	d, r := diceFor(a.seed, table), a.reader
	if d.oneIn(4) {
		s, err := a.db.Snapshot(ctx)
		if err != nil {
			return nil, "", err
		}
		defer s.Close()
		r.tables = s
	}
	q, reorder := freshet.ChangeQuery{Since: cursor}, d.oneIn(3)
	got, err := attempt(ctx, r, table, d, func(ctx context.Context, t *freshet.Table) (feed, error) {
		if reorder {
			q.Columns = withRowID(t)[1:]
			slices.Reverse(q.Columns)
		}
		return readFeed(ctx, t, q)
	})
	if err == nil && a.sound() && a.small() {
		err = a.checkFeed(ctx, table, q, got)
	}
	kinds := map[any]lsmtest.OpKind{"upsert": lsmtest.OpUpsert, "delete": lsmtest.OpDelete}
	for _, row := range got.rows {
		ops = append(ops, lsmtest.Op{Kind: kinds[cut(row, "_op")], Table: table, Rows: []lsmtest.Row{row}})
	}
	return ops, got.cursor, err
}

// checkFeed asks more of a feed than the kit does, and has others read it too.
func (a *adapter) checkFeed(ctx context.Context, table string, q freshet.ChangeQuery, got feed) error {
	d := diceFor(a.seed, "feeds")
	err := a.checkOnlyNew(ctx, table, q.Since, got)
	if err == nil && !d.oneIn(3) && !d.plain && !a.expiring() {
		err = cmp.Or(a.checkFollowerFeed(ctx, table, q, got), a.checkWaiting(ctx, table, got.cursor))
	}
	if err == nil && d.oneIn(2) && (!a.expiring() || !a.opts.Background) {
		err = a.reads.start(ctx, a.db, map[string]string{table: q.Since})
	}
	return err
}

// checkOnlyNew requires that a feed has as many upserts as there are live rows that were
// written since its cursor. An older row would do the kit's copy no harm.
func (a *adapter) checkOnlyNew(ctx context.Context, table, since string, got feed) error {
	live, err := from(a.reader, table, func(t *freshet.Table) ([]lsmtest.Row, error) {
		return drain(t.Scan(ctx, freshet.Query{Columns: []string{rowID}}))
	})
	if err != nil {
		return err
	}
	next, known := a.firstIDs[since]
	written := 0
	for _, row := range live {
		if id := row[rowID].(uint64); id >= next {
			written, next = written+1, id+1
		}
	}
	a.firstIDs[got.cursor] = next
	upserts := slices.DeleteFunc(slices.Clone(got.rows), func(row lsmtest.Row) bool { return row["_op"] != "upsert" })
	if known && len(upserts) != written {
		return fmt.Errorf("a feed has the upserts %v, but %d live rows were written since its cursor", upserts, written)
	}
	return nil
}

// A feed is all that one gave.
type feed struct {
	rows   []lsmtest.Row
	cursor string
}

// readFeed requires that the cursor moves only once the feed has been read to its end.
func readFeed(ctx context.Context, t *freshet.Table, q freshet.ChangeQuery) (feed, error) {
	f, err := t.Changes(ctx, q)
	if err != nil {
		return feed{}, err
	}
	defer f.Release()
	var rows []lsmtest.Row
	for more := true; more; {
		if more = f.Next(); more {
			rows = decode(rows, f.RecordBatch())
		}
		if (more || f.Err() != nil) && f.Cursor() != q.Since {
			return feed{}, errors.New("a feed has moved its cursor before its end")
		}
	}
	return feed{rows, f.Cursor()}, cmp.Or(f.Err(), checkColumns(f.Schema(), t.Schema(), q.Columns, opField))
}

// cursorOf returns a table's cursor for the present.
func cursorOf(ctx context.Context, t *freshet.Table) (string, error) {
	f, err := readFeed(ctx, t, freshet.ChangeQuery{})
	return f.cursor, err
}

// feedReaders read feeds beside the kit's own, and last from one of those to the next. They are
// dismissed before anything but a write could give them another answer than the writer's.
type feedReaders struct {
	follower *freshet.DB // it catches up only when a cursor makes it
	waiter   *waiter
}

func (f *feedReaders) dismissFollower() {
	if f.follower != nil {
		_ = f.follower.Close() // it only frees
		f.follower = nil
	}
}

func (f *feedReaders) dismiss() {
	f.dismissFollower()
	if f.waiter != nil {
		f.waiter.cancel()
		<-f.waiter.done
	}
	*f = feedReaders{}
}

// checkFollowerFeed gives a follower that lags the writer's newest cursor, and then the one before.
func (a *adapter) checkFollowerFeed(ctx context.Context, table string, q freshet.ChangeQuery, want feed) (err error) {
	if a.feeds.follower == nil {
		a.feeds.follower, err = a.openReadOnly(ctx, a.storage.forFollower(), a.branch)
	}
	var t *freshet.Table
	if err == nil {
		t, err = a.feeds.follower.Table(table)
	}
	check := func(since string, rows []lsmtest.Row) error {
		got, err := readFeed(ctx, t, freshet.ChangeQuery{Since: since, Columns: q.Columns})
		if err == nil && (got.cursor != want.cursor || !sameRows(got.rows, rows)) {
			return fmt.Errorf("it has %v, and the writer's %v", got, feed{rows, want.cursor})
		}
		return err
	}
	if err == nil {
		err = check(want.cursor, nil)
	}
	if err == nil {
		err = check(q.Since, want.rows)
	}
	if err == nil || a.opts.NoRetention && errors.Is(err, freshet.ErrExpired) {
		return nil // what the follower reads may have been collected
	}
	return fmt.Errorf("a follower's feed: %w", err)
}

// A waiter is a call for a feed that waits for a write. It is also that call's context, and
// so learns when the wait begins.
type waiter struct {
	context.Context
	cancel        context.CancelFunc
	table, cursor string
	waits, done   chan struct{}
	once          sync.Once
	err           error
}

func (w *waiter) Done() <-chan struct{} {
	w.once.Do(func() { close(w.waits) })
	return w.Context.Done()
}

// checkWaiting requires that a feed which was left to wait has come if the table's cursor has
// moved, and only then. It leaves another to wait.
func (a *adapter) checkWaiting(ctx context.Context, table, cursor string) error {
	w := a.feeds.waiter
	if a.buffered || w != nil && w.table != table { // a feed that came would sync the log
		return nil
	}
	if w != nil && w.cursor != cursor {
		select {
		case <-w.done:
		case <-ctx.Done():
			return fmt.Errorf("a feed still waits, though its table has been written: %w", ctx.Err())
		}
		if w.cancel(); w.err != nil && !errors.Is(w.err, freshet.ErrExpired) {
			return fmt.Errorf("a feed that waited: %w", w.err)
		}
		w = nil
	}
	if w == nil {
		t, err := a.db.Table(table)
		if err != nil {
			return err
		}
		w = startWaiter(ctx, t, cursor)
		a.feeds.waiter = w
	}
	select {
	case <-w.done:
		return errors.Join(errors.New("a feed has not waited for a write"), w.err)
	default:
		return nil
	}
}

// startWaiter returns once the call waits, or has ended.
func startWaiter(ctx context.Context, t *freshet.Table, cursor string) *waiter {
	w := &waiter{table: t.Name(), cursor: cursor, waits: make(chan struct{}), done: make(chan struct{})}
	w.Context, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(w.done)
		var f *freshet.Feed
		if f, w.err = t.Changes(w, freshet.ChangeQuery{Since: cursor, Wait: true}); w.err == nil {
			f.Release()
		}
	}()
	select {
	case <-w.waits:
	case <-w.done:
	}
	return w
}

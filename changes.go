package freshet

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
)

// A ChangeQuery asks for the changes to a table.
type ChangeQuery struct {
	// Since is the cursor of an earlier feed. Empty starts with all the rows.
	Since string
	// Wait makes Changes wait until the table has been written since the cursor.
	Wait bool
	// Columns are as in [Query], and include the key.
	Columns []string
}

// Changes returns the net changes from a cursor up to now: for each key that was
// written, its live row or a delete. Applying them to a copy of the table as it
// was at the cursor gives the table as it is. The copy needs no ordering column,
// and must not have one: late events are already left out. To follow a table, call
// Changes in a loop, with Wait and each feed's cursor.
//
// Cursors outlive restarts. One is [ErrExpired] once a compaction has dropped a
// delete after it, which takes the retention period or [TableSpec.KeepDeletes],
// whichever is longer, or once an Alter has given one column's name to another.
func (t *Table) Changes(ctx context.Context, q ChangeQuery) (feed *Feed, err error) {
	var s *snapshot.State
	if t == nil || t.snap != nil || ctx.Err() != nil {
		_, s, err = t.view(ctx)
	} else {
		s, err = t.db.engine.AwaitChanges(ctx, t.ref, q.Since, q.Wait)
	}
	if err != nil {
		return nil, err
	}
	if feed, err = t.feed(ctx, s, q); err != nil {
		s.Release()
	}
	return feed, err
}

// feed starts a feed over s, which it then releases at its end. After an error that is
// left to the caller.
func (t *Table) feed(ctx context.Context, s *snapshot.State, q ChangeQuery) (*Feed, error) {
	at, _ := s.Index(t.ref.ID)
	since, err := engine.ParseCursor(s, at, q.Since)
	if err != nil {
		return nil, err
	}
	if since != nil && since.Writes() > s.Marks[at].Writes() {
		return nil, errs.Invalid("the cursor is from after the snapshot")
	}
	if err := t.db.engine.FixIDs(ctx); err != nil {
		return nil, err
	}
	schema, batches, err := read.Changes(ctx, s.View(at), since, q.Columns)
	if err != nil {
		return nil, err
	}
	next, stop := gate.Pull(batches)
	f := &Feed{schema: schema, cursor: q.Since, end: engine.Cursor(s, at), next: next}
	f.stop = func() {
		stop()
		s.Release()
	}
	f.cleanup = runtime.AddCleanup(f, func(stop func()) { go stop() }, f.stop)
	f.refs.Store(1)
	return f, nil
}

// A Feed is an array.RecordReader of changes. Its last column is "_op", which is
// "upsert" or "delete" and the same throughout a batch. A delete has its key and
// ordering value, and NULL elsewhere. No key comes twice.
//
// A Feed is for one goroutine. Read it to its end, or release it: one that is
// dropped keeps its memtables and files until the garbage collector finds it.
type Feed struct {
	schema      *arrow.Schema
	cursor, end string
	next        func() (arrow.RecordBatch, error, bool)
	stop        func() // nil once it has ended
	cleanup     runtime.Cleanup
	batch       arrow.RecordBatch
	err         error
	refs        atomic.Int64
}

var _ array.RecordReader = (*Feed)(nil)

// Cursor returns where the next feed should start: after this one, once Next has
// reached its end without error, and until then where this one started.
func (f *Feed) Cursor() string { return f.cursor }

// Next moves to the next batch. It returns false at the end and on an error.
func (f *Feed) Next() (ok bool) {
	if f.stop == nil {
		return false
	}
	f.batch, f.err, ok = f.next()
	if !ok {
		f.cursor = f.end
	}
	if !ok || f.err != nil {
		f.finish()
	}
	return f.stop != nil
}

func (f *Feed) finish() {
	if f.stop != nil {
		f.cleanup.Stop()
		f.stop()
		f.stop, f.batch = nil, nil
	}
}

// Schema returns the schema of the batches.
func (f *Feed) Schema() *arrow.Schema { return f.schema }

// RecordBatch returns the current batch.
func (f *Feed) RecordBatch() arrow.RecordBatch { return f.batch }

// Record returns the current batch.
//
// Deprecated: Use RecordBatch. Arrow's RecordReader asks for both.
func (f *Feed) Record() arrow.RecordBatch { return f.batch }

// Err returns the error that ended the feed, if one did.
func (f *Feed) Err() error { return f.err }

// Retain adds a reference.
func (f *Feed) Retain() { f.refs.Add(1) }

// Release drops a reference. The last one ends the feed.
func (f *Feed) Release() {
	if f.refs.Add(-1) == 0 {
		f.finish()
	}
}

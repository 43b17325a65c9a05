package freshet

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/stream"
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
// Changes in a loop, with Wait and each feed's cursor. A row that has expired is a delete, and
// may come as one again when its space is reclaimed.
//
// Cursors outlive restarts. One is [ErrExpired] once a compaction has dropped a
// delete after it, which takes the retention period or [TableSpec.KeepDeletes],
// whichever is longer, or once an Alter has given one column's name to another, or
// added one with a default. On a snapshot, one from after a later write or Alter is [ErrInvalid].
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
	if since != nil && engine.Behind(s, at, since) {
		return nil, errs.Invalid("the cursor is from after the snapshot")
	}
	if err := t.db.engine.FixIDs(ctx); err != nil {
		return nil, err
	}
	v := t.clocked(s.View(at))
	schema, produce, err := read.Changes(ctx, v, since, q.Columns)
	if err != nil {
		return nil, err
	}
	f := &Feed{since: q.Since, end: engine.Cursor(s, at, v.Cutoff)}
	stream.Start(&f.reader, schema, s.Release, produce)
	return f, nil
}

// A Feed is an [array.RecordReader] of changes, with all the methods of one: Next, RecordBatch,
// Schema, Err, Retain and Release. Its last column is "_op", which is "upsert" or "delete"
// and the same throughout a batch. A delete has its key and ordering value, and NULL
// elsewhere. No key comes twice.
//
// A Feed is for one goroutine. Read it to its end and check its Err, or release it: one that
// is dropped keeps its memtables and files until the garbage collector finds it.
type Feed struct {
	reader
	since, end string
}

type reader = stream.Reader

var _ array.RecordReader = (*Feed)(nil)

// Cursor returns where the next feed should start: after this one, once Next has
// reached its end without error, and until then where this one started.
func (f *Feed) Cursor() string {
	if stream.Complete(&f.reader) {
		return f.end
	}
	return f.since
}

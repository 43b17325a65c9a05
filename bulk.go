package freshet

import (
	"cmp"
	"context"
	"runtime"

	"github.com/freshet-db/freshet/internal/engine"
)

// A Bulk is one atomic write that comes as a stream of batches, of any total size: a
// backfill, a reload, or a large transaction of a source database.
//
// It acts as a single [Batch] of all its operations and offsets would, at the moment
// of its commit. Until then no reader sees any of it, and other writers go on. It keeps its
// rows in files, and holds back collection while it is open.
type Bulk struct {
	db      *DB
	bulk    *engine.Bulk
	cleanup runtime.Cleanup
}

// Bulk starts a bulk write, which ends with [Bulk.Commit] or [Bulk.Close]. It needs
// format 2; see [DB.Upgrade].
func (db *DB) Bulk(ctx context.Context) (*Bulk, error) {
	w, err := db.engine.Writer()
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	b := &Bulk{db: db}
	if b.bulk, err = w.Bulk(); err != nil {
		return nil, err
	}
	b.cleanup = runtime.AddCleanup(b, func(dropped *engine.Bulk) { go dropped.Close() }, b.bulk)
	return b, nil
}

// Write adds a batch, which the caller may then reuse. After [ErrInvalid] none of that batch
// is added, and the bulk write can go on. After a failure to store it, Commit fails too.
func (b *Bulk) Write(ctx context.Context, batch *Batch) error {
	defer runtime.KeepAlive(b)
	if err := batch.check(b.db); err != nil {
		return err
	}
	return b.bulk.Write(ctx, batch.ops, batch.advances)
}

// Commit applies every batch, all or nothing, with the errors of [DB.Write]. Whatever it
// returns, the bulk write has ended.
func (b *Bulk) Commit(ctx context.Context) (Result, error) {
	b.cleanup.Stop()
	result, err := b.bulk.Commit(ctx)
	return Result(result), err
}

// Close abandons the bulk write, unless it has been committed. It never fails.
func (b *Bulk) Close() error {
	b.cleanup.Stop()
	b.bulk.Close()
	return nil
}

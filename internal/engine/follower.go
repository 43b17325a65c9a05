package engine

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/wal"
)

// A follower keeps a handle that does not write up with the one that does. It changes
// nothing in the store.
type follower struct {
	*handle
	asOf atomic.Int64 // when the last good refresh began, in Unix nanoseconds

	lock gate.Lock // guards what follows
	// at is what has been read so far, with a reference of its own, or nil. It is
	// published once the manifest has vouched for the log that it came from.
	at     *snapshot.State
	reader *wal.Reader
	size   int64 // of at's memtables
}

// maxRereads is how often new tables make one refresh read the log again. Without a limit, a
// writer that makes thousands would hold it up until the last.
const maxRereads = 3

// reset forgets what has been read, so that the next refresh starts from the manifest.
func (f *follower) reset() {
	if f.at != nil {
		f.at.Release()
	}
	f.at, f.reader, f.size = nil, nil, 0
}

func (f *follower) refresh(ctx context.Context) error {
	if err := f.lock.Lock(ctx); err != nil {
		return err
	}
	defer f.lock.Unlock()
	began := f.Config.Now()
	if err := f.follow(ctx); err != nil {
		return f.unlessDeleted(ctx, err)
	}
	if s := f.Peek(); s.Layout != f.at.Layout || s.Progress != f.at.Progress {
		if s.Layout != f.at.Layout {
			f.at.Acquire()
		}
		f.update(func(*snapshot.State) *snapshot.State { return f.at })
	}
	f.Budget.Memtables.Store(f.size)
	f.accountIndexes()
	f.asOf.Store(began.UnixNano())
	return nil
}

// follow reads on until the follower has every write that was acknowledged before
// the call, and nothing that the manifest does not vouch for.
func (f *follower) follow(ctx context.Context) (err error) {
	head := f.chain.Known() // if it is stale, the check below finds out
	if head == nil {
		if head, err = f.chain.Head(ctx); err != nil {
			return err
		}
	}
	for chase, rereads := new(catalog.Chase), 0; ; {
		var readErr error
		if f.at == nil {
			readErr = f.restart(ctx, head)
		} else {
			head = f.at.Manifest
		}
		if readErr == nil {
			readErr = f.reader.Read(ctx, f.apply)
		}
		// The log may have been flushed and collected under the reader, or hold
		// records of a table that is newer than the manifest.
		before := head
		if head, err = f.chain.Head(ctx); err != nil {
			return err
		}
		if !head.SameLog(&before.Content) {
			f.reset()
			if flushed, err := chase.Lost(ctx, f.chain, head); err != nil {
				return err
			} else if flushed && head.Tail == nil {
				return f.restart(ctx, head)
			}
			continue
		}
		if head.Base != before.Base && f.at != nil {
			layout := f.at.Next(head, snapshot.Known{}, true)
			progress := layout.Carry(f.at.Layout, f.at.Progress)
			f.at.Release()
			f.at = &snapshot.State{Layout: layout, Progress: progress}
		}
		sameTable := func(a, b *manifest.Table) bool { return a.ID == b.ID }
		if !slices.EqualFunc(head.Tables, before.Tables, sameTable) && rereads < maxRereads {
			rereads++ // the writes before a new table may have come after the log was read
		} else if readErr == nil || head.Base == before.Base {
			return readErr
		}
	}
}

// restart begins again from a manifest's replay mark.
func (f *follower) restart(ctx context.Context, head *manifest.Manifest) (err error) {
	tail, err := manifest.ReadTail(ctx, f.pool, head.Tail)
	if err != nil {
		return err
	}
	//mutant:follower-drops-tail
	if f.at, err = f.Peek().Load(head, tail); err != nil {
		return err
	}
	f.reader = wal.NewReader(f.store, f.chain.Dir.Log(), head.Log)
	sizes.Give(f.reader, f.Config.Sizes)
	return nil
}

func (f *follower) apply(data []byte) error {
	progress, size, err := f.at.Replay(f.at.Progress, data)
	f.at, f.size = &snapshot.State{Layout: f.at.Layout, Progress: progress}, f.size+int64(size)
	return err
}

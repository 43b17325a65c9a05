package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/wal"
)

// A freeze is every table's memtable, ended at one position in the log.
type freeze struct {
	log      wal.Position
	ticket   wal.Ticket
	progress *snapshot.Progress
	ends     map[uint64]manifest.Mark // of the tables with unflushed writes
	bytes    int64
}

// A backlog is the freezes that are not flushed yet, oldest first. The sequencer adds to
// it, and the flusher takes from it.
type backlog struct {
	mu      sync.Mutex
	freezes []*freeze
}

func (b *backlog) push(f *freeze) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.freezes = append(b.freezes, f)
}

func (b *backlog) pop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.freezes = slices.Delete(b.freezes, 0, 1)
}

func (b *backlog) list() []*freeze {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.freezes)
}

// full reports whether the memtables are due for a freeze by their size or that
// of their log. The caller holds the lock.
func (q *Sequencer) full() bool {
	size := q.Config.MemtableSize
	if q.cramped.Load() {
		size /= 2
	}
	return q.memBytes >= size || q.logBytes >= 2*size
}

// freeze ends the memtables, if anything was written. The caller holds the lock.
func (q *Sequencer) freeze() {
	if q.logBytes == 0 {
		return
	}
	f := &freeze{progress: q.tip, ends: map[uint64]manifest.Mark{}, bytes: q.memBytes}
	f.log, f.ticket = q.log.Cut()
	q.memBytes, q.logBytes = 0, 0
	q.update(func(s *snapshot.State) *snapshot.State {
		for i, t := range s.Tables {
			if end := q.tip.Mark(i); end != t.Next {
				f.ends[t.ID] = end
			}
		}
		return &snapshot.State{Layout: s.Freeze(q.tip), Progress: s.Progress}
	})
	q.frozen.push(f)
	q.Budget.Trim()
	q.wake(flushing)
}

// Freeze ends the memtables and leaves their flush to others.
func (q *Sequencer) Freeze(ctx context.Context) error {
	return q.exclusively(ctx, func(context.Context) error { q.freeze(); return nil }, false)
}

// freezeIfDue ends the memtables if they are full, or their log has grown old.
func (q *Sequencer) freezeIfDue(ctx context.Context) error {
	age := maxObjectLogAge
	if q.local {
		age = maxLogAge
	}
	return q.exclusively(ctx, func(context.Context) error {
		if q.full() || q.Config.Now().Sub(q.since) >= age {
			q.freeze()
		}
		return nil
	}, false)
}

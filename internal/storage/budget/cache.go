package budget

import (
	"container/list"
	"sync/atomic"
)

// An entry is what the cache knows of a Slot that is full.
type entry struct {
	size  int64
	shelf *Shelf
	used  *atomic.Bool
	evict func()
}

// Cached returns the bytes in the cache.
func (b *Budget) Cached() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.cached
}

// Trim evicts from the cache what the other accounts have claimed since.
func (b *Budget) Trim() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.makeRoom(0)
}

func (b *Budget) admit(e entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.makeRoom(e.size)
	b.count(e.shelf, e.size)
	b.clock.PushBack(e)
}

// makeRoom evicts in clock order: an entry used since its last turn gets another.
func (b *Budget) makeRoom(size int64) {
	limit := max(b.total/4*3-b.Memtables.Load()-b.Indexes.Load()-b.queries.Load(), b.LeastCache())
	// Entries of under a few KiB are the arrays of mapped columns. Those are quick to make again, and
	// are all pointers, so that a cache full of them slows the collector, and the heap overshoots.
	most := int(max(b.total>>12, 256))
	for chances := b.clock.Len(); b.clock.Len() > most || b.cached+size > limit && b.clock.Len() > 0; chances-- {
		if front := b.clock.Front(); chances > 0 && front.Value.(entry).used.Swap(false) {
			b.clock.MoveToBack(front)
		} else {
			b.evict(front)
		}
	}
}

func (b *Budget) evict(at *list.Element) {
	e := b.clock.Remove(at).(entry)
	b.count(e.shelf, -e.size)
	e.evict()
}

func (b *Budget) count(s *Shelf, size int64) {
	b.cached, s.size = b.cached+size, s.size+size
	if s.closed {
		b.stale += size
	}
}

// A Shelf is the part of the cache that comes from one file. Without it, what was read
// from files that are gone would stay until the cache was full.
type Shelf struct {
	budget *Budget
	size   int64 // guarded by budget.mu, as is closed
	closed bool
}

// NewShelf returns an empty shelf. A nil Budget has a nil one, to which nothing may be charged.
func (b *Budget) NewShelf() *Shelf {
	if b == nil {
		return nil
	}
	return &Shelf{budget: b}
}

// Close says, once, that the shelf's values are of no more use. Evicting them takes a pass
// over the whole cache, which is put off until it frees an eighth.
func (s *Shelf) Close() {
	if s == nil {
		return
	}
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	s.closed, b.stale = true, b.stale+s.size
	if b.stale <= b.cached/8 {
		return
	}
	for next := b.clock.Front(); next != nil; {
		at := next
		next = at.Next()
		if at.Value.(entry).shelf.closed {
			b.evict(at)
		}
	}
}

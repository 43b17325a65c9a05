// Package budget divides one amount of memory among memtables, indexes in the
// making and the cache. It evicts only from the cache: the owners of the other
// two report their sizes, and keep to their limits themselves.
package budget

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/gate"
)

// A Budget holds the accounts. Memtables may take a third and indexes a quarter.
// The cache has what they leave of three quarters, and at least an eighth; the
// rest is slack for the buffers of flushes and compactions, and for a memtable that
// is flushed under a scan.
type Budget struct {
	Memtables, Indexes atomic.Int64 // bytes in use

	total  int64
	mu     sync.Mutex
	cached int64
	clock  list.List // of entry, the next to consider first
}

type entry struct {
	size  int64
	used  *atomic.Bool
	evict func()
}

// New returns a Budget of total bytes.
func New(total int64) *Budget { return &Budget{total: total} }

// Total returns the whole budget.
func (b *Budget) Total() int64 { return b.total }

// MemtableLimit returns the share of memtables.
func (b *Budget) MemtableLimit() int64 { return b.total / 3 }

// IndexLimit returns the share of indexes in the making.
func (b *Budget) IndexLimit() int64 { return b.total / 4 }

// LeastCache returns the bytes that the cache may always hold.
func (b *Budget) LeastCache() int64 { return b.total / 8 }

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
	b.cached += e.size
	b.clock.PushBack(e)
}

// makeRoom evicts in clock order: an entry used since its last turn gets another.
func (b *Budget) makeRoom(size int64) {
	limit := max(b.total/4*3-b.Memtables.Load()-b.Indexes.Load(), b.LeastCache())
	for chances := b.clock.Len(); b.cached+size > limit && b.clock.Len() > 0; chances-- {
		front := b.clock.Front()
		e := front.Value.(entry)
		if chances > 0 && e.used.Swap(false) {
			b.clock.MoveToBack(front)
			continue
		}
		b.clock.Remove(front)
		b.cached -= e.size
		e.evict()
	}
}

// A Slot holds one value that is loaded on first use and may be evicted. A hit
// takes no lock. An evicted value stays valid for those who have it.
type Slot[T any] struct {
	value   atomic.Pointer[T]
	used    atomic.Bool
	loading gate.Lock
}

// Peek returns the value, or nil if it is not loaded.
func (s *Slot[T]) Peek() *T {
	v := s.value.Load()
	if v != nil && !s.used.Load() {
		s.used.Store(true)
	}
	return v
}

// Set fills the slot with a value that is never evicted.
func (s *Slot[T]) Set(v T) { s.value.Store(&v) }

// Load returns the value. If that is absent, one caller at a time calls load, and an
// error is not remembered. Load reports the heap bytes to charge to b. A value of
// none is never evicted, and b may then be nil.
func (s *Slot[T]) Load(ctx context.Context, b *Budget, load func() (T, int, error)) (T, error) {
	if v := s.Peek(); v != nil {
		return *v, nil
	}
	var none T
	if err := s.loading.Lock(ctx); err != nil {
		return none, err
	}
	defer s.loading.Unlock()
	if v := s.Peek(); v != nil {
		return *v, nil
	}
	v, size, err := load()
	if err != nil {
		return none, err
	}
	s.value.Store(&v)
	if size > 0 {
		b.admit(entry{int64(size), &s.used, func() { s.value.Store(nil) }})
	}
	return v, nil
}

// Package budget divides one amount of memory among memtables, indexes in the
// making, queries and the cache. It evicts only from the cache: the owners of the others
// report their sizes, and keep to their limits themselves.
package budget

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// A Budget holds the accounts. Memtables may take a third, indexes a quarter and queries a third.
// The cache has what they leave of three quarters, and at least an eighth; the
// rest is slack for the buffers of flushes and compactions, and for a memtable that
// is flushed under a scan.
type Budget struct {
	Memtables atomic.Int64 // bytes in use
	Indexes   *Account

	total   int64
	queries atomic.Int64 // bytes in leases
	mu      sync.Mutex
	cached  int64
	stale   int64     // the part of cached that is on closed shelves
	clock   list.List // of entry, the next to consider first
}

// New returns a Budget of total bytes.
func New(total int64) *Budget { return &Budget{Indexes: new(Account), total: total} }

// Total returns the whole budget.
func (b *Budget) Total() int64 { return b.total }

// MemtableLimit returns the share of memtables.
func (b *Budget) MemtableLimit() int64 { return b.total / 3 }

// IndexLimit returns the share of indexes in the making.
func (b *Budget) IndexLimit() int64 { return b.total / 4 }

// LeastCache returns the bytes that the cache may always hold.
func (b *Budget) LeastCache() int64 { return b.total / 8 }

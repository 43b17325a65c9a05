package budget

import "sync/atomic"

// QueryLimit returns the share of all the sorts and aggregates that are under way.
func (b *Budget) QueryLimit() int64 { return b.total / 3 }

// A Lease is the memory of one query. It is safe for concurrent use.
type Lease struct {
	budget *Budget
	size   atomic.Int64
}

// Lease returns an empty lease.
func (b *Budget) Lease() *Lease { return &Lease{budget: b} }

// Take adds to the lease, or reports that the share of queries has no room. However full that is,
// a query may have a thirty-second of the budget, so that large ones cannot starve small ones.
func (l *Lease) Take(size int64) bool {
	b := l.budget
	own, all := l.size.Add(size), b.queries.Add(size)
	if all > b.QueryLimit() && own > b.total/32 {
		l.size.Add(-size)
		b.queries.Add(-size)
		return false
	}
	b.Trim()
	return true
}

// Size returns the bytes that the lease holds.
func (l *Lease) Size() int64 { return l.size.Load() }

// Release gives back all that has been taken so far.
func (l *Lease) Release() { l.budget.queries.Add(-l.size.Swap(0)) }

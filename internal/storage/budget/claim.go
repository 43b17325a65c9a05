package budget

import (
	"runtime"
	"sync/atomic"
)

// An Account is the bytes of indexes in the making. The engine counts those of its current
// layout from time to time. Whoever adds to them in between, or builds one elsewhere, makes a Claim.
type Account struct{ counted, claimed atomic.Int64 }

// Load returns the bytes in use.
func (a *Account) Load() int64 { return a.counted.Load() + a.claimed.Load() }

// CountIndexes replaces the last count of the indexes' bytes.
func (b *Budget) CountIndexes(size int64) {
	if b.Indexes.counted.Swap(size) < size {
		b.Trim()
	}
}

// A Claim is bytes of the share of indexes that no count includes. It ends when it is released,
// or else when it is collected along with the memory that it stands for: an index that only
// snapshots hold has no other end. The zero Claim is empty. It is safe for concurrent use.
type Claim struct{ tab atomic.Pointer[tab] }

// A tab outlives its Claim. It must not lead to the Budget, whose cache may lead back to the Claim.
type tab struct {
	account *Account
	size    atomic.Int64
}

func (t *tab) clear() { t.account.claimed.Add(-t.size.Swap(0)) }

// Add claims more bytes, always of the same Budget. It is for the caller to keep to the limit.
func (c *Claim) Add(b *Budget, size int64) {
	if c.tab.Load() == nil {
		if t := (&tab{account: b.Indexes}); c.tab.CompareAndSwap(nil, t) {
			runtime.AddCleanup(c, (*tab).clear, t)
		}
	}
	c.tab.Load().size.Add(size)
	b.Indexes.claimed.Add(size)
	b.Trim()
}

// Release gives back all that has been claimed so far.
func (c *Claim) Release() {
	if t := c.tab.Load(); t != nil {
		t.clear()
	}
}

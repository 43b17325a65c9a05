// Package radix sorts entries that carry a key hash in their upper half.
package radix

import (
	"slices"

	"github.com/freshet-db/freshet/internal/base/gate"
)

// SortByHash orders entries by their upper 32 bits. For the half million keys
// of a memtable it is several times faster than slices.Sort, which it uses for
// fewer entries than least.
func SortByHash(entries []uint64, least int) {
	if len(entries) < least {
		slices.Sort(entries)
		return
	}
	// One counting pass leaves a few entries in each bucket, as hashes are uniform.
	bits := 8
	for bits < 16 && len(entries)>>bits > 4 {
		bits++
	}
	ends := make([]uint32, 1<<bits+1)
	for i, e := range entries {
		gate.Pace(i)
		ends[e>>(64-bits)+1]++
	}
	for i := 1; i < len(ends); i++ {
		ends[i] += ends[i-1]
	}
	for i, e := range slices.Clone(entries) {
		gate.Pace(i)
		entries[ends[e>>(64-bits)]] = e
		ends[e>>(64-bits)]++
	}
	start := uint32(0)
	for i, end := range ends[:1<<bits] {
		gate.Pace(i*8 + 7)
		sortBucket(entries[start:end])
		start = end
	}
}

func sortBucket(bucket []uint64) {
	if len(bucket) > 48 {
		slices.Sort(bucket)
		return
	}
	for i := 1; i < len(bucket); i++ {
		e, j := bucket[i], i
		for ; j > 0 && bucket[j-1] > e; j-- {
			bucket[j] = bucket[j-1]
		}
		bucket[j] = e
	}
}

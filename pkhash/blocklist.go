package pkhash

import (
	"bytes"
	"math/bits"
	"runtime"
	"slices"
)

// A BlockList holds every key written to a source. Writes are numbered from
// zero, and a search can be limited to the first so many, as a snapshot needs.
// The zero BlockList is empty. It is not safe for concurrent use.
type BlockList struct {
	keys Keys    // one for each write
	prev []int32 // for each write, the one before it of the same key, or -1
	// slots is an open-addressed table of hash<<32 | newest write + 1.
	slots    []uint64
	shift    uint // takes a hash to its first slot
	distinct int
}

// Len returns the number of writes.
func (b *BlockList) Len() int { return len(b.prev) }

// Keys returns a view of the key of each write so far.
func (b *BlockList) Keys() Keys { return b.keys }

// Earlier returns, for each write so far, the one before it of the same key, or
// -1. The caller must not change the slice, and may read it beside later writes.
func (b *BlockList) Earlier() []int32 { return b.prev }

// Grow makes room for n more writes.
func (b *BlockList) Grow(n int) {
	b.prev = grow(b.prev, n)
	b.keys.items = grow(b.keys.items, n)
	if (b.distinct+n)*4 <= len(b.slots)*3 {
		return
	}
	old, log := b.slots, bits.Len(uint(max(b.distinct+n, 8)*4/3))
	b.slots, b.shift = make([]uint64, 1<<log), uint(32-log)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := int(slot >> 32 >> b.shift)
		for b.slots[i] != 0 {
			i = (i + 1) & (len(b.slots) - 1)
		}
		b.slots[i] = slot
	}
}

// grow doubles, where append would add a quarter and copy more often.
func grow[T any](s []T, n int) []T {
	if cap(s)-len(s) >= n {
		return s
	}
	return slices.Grow(s, max(n, len(s)))
}

// Add records a write of each of keys, in order.
func (b *BlockList) Add(keys *Keys) {
	b.Grow(keys.Len())
	first, base := b.keys.Len(), uint32(len(b.keys.data))
	b.keys.data = append(grow(b.keys.data, len(keys.data)), keys.data...)
	var touched uint64
	for _, it := range keys.items {
		b.keys.items = append(b.keys.items, item{base + it.end, it.hash})
		// These loads do not depend on each other, so their cache misses overlap.
		touched |= b.slots[it.hash>>b.shift]
	}
	runtime.KeepAlive(touched)
	for i, it := range keys.items {
		slot := b.slot(keys.Key(i), it.hash)
		if *slot == 0 {
			b.distinct++
		}
		b.prev = append(b.prev, int32(uint32(*slot))-1)
		*slot = uint64(it.hash)<<32 | uint64(first+i+1)
	}
}

// slot returns the slot that holds key, or the empty one that would.
func (b *BlockList) slot(key []byte, hash uint32) *uint64 {
	for i := int(hash >> b.shift); ; i = (i + 1) & (len(b.slots) - 1) {
		slot := b.slots[i]
		if slot == 0 || uint32(slot>>32) == hash && bytes.Equal(b.keys.Key(int(uint32(slot))-1), key) {
			return &b.slots[i]
		}
	}
}

// Find returns the newest write of a key among the first n.
func (b *BlockList) Find(key []byte, hash uint32, n int) (write int, ok bool) {
	if b.distinct == 0 {
		return 0, false
	}
	write = int(uint32(*b.slot(key, hash))) - 1
	for write >= max(n, 0) {
		write = int(b.prev[write])
	}
	return write, write >= 0
}

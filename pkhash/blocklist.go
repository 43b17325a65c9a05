package pkhash

import (
	"bytes"
	"math/bits"
	"runtime"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// A BlockList holds every key written to a source. Writes are numbered from
// zero, and a search can be limited to the first so many, as a snapshot needs.
// The zero BlockList is empty. It is not safe for concurrent use.
type BlockList struct {
	carrier //nolint:unused // sizes.Of and sizes.Give reach it through an interface

	keys Keys    // one for each write
	prev []int32 // for each write, the one before it of the same key, or -1
	// slots is an open-addressed table of hash<<32 | newest write + 1.
	slots    []uint64
	shift    uint // takes a hash to its first slot
	distinct int

	// Every few writes of a key, one is a landmark. A search in the past bisects those, and
	// walks prev only from there. Most keys are written too seldom to have any.
	landmarks map[string][]int32 // ascending
	depth     []uint8            // for each write, the steps back to a landmark or to the key's first write
}

type carrier = sizes.Carrier //nolint:unused // sizes.Of and sizes.Give reach it through an interface

// Len returns the number of writes.
func (b *BlockList) Len() int { return len(b.prev) }

// Keys returns a view of the key of each write so far.
func (b *BlockList) Keys() Keys { return b.keys }

// Earlier returns, for each write so far, the one before it of the same key, or
// -1. The caller must not change the slice, and may read it beside later writes.
func (b *BlockList) Earlier() []int32 { return b.prev }

// Grow makes room for n more writes.
func (b *BlockList) Grow(n int) {
	b.prev, b.depth = grow(b.prev, n), grow(b.depth, n)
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
	b.depth = b.depth[:b.keys.Len()] // the new ones are zero
	walk := sizes.Of(b).ChainWalk
	for i, it := range keys.items {
		slot, write := b.slot(keys.Key(i), it.hash), first+i
		earlier := int32(uint32(*slot)) - 1
		switch {
		case earlier < 0:
			b.distinct++
		case b.depth[earlier]+1 < walk:
			b.depth[write] = b.depth[earlier] + 1
		default:
			b.addLandmark(string(keys.Key(i)), write)
		}
		b.prev = append(b.prev, earlier)
		*slot = uint64(it.hash)<<32 | uint64(write+1)
	}
}

func (b *BlockList) addLandmark(key string, write int) {
	if b.landmarks == nil {
		b.landmarks = map[string][]int32{}
	}
	b.landmarks[key] = append(b.landmarks[key], int32(write))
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

// Find returns the newest write of a key among the first n. Its time is at worst
// logarithmic in the writes of that key.
func (b *BlockList) Find(key []byte, hash uint32, n int) (write int, ok bool) {
	if b.distinct == 0 {
		return 0, false
	}
	n = max(n, 0)
	write = b.approach(key, hash, n)
	for write >= n {
		write = int(b.prev[write])
	}
	return write, write >= 0
}

// Touch brings what Find reads for probes [from, to) into the processor's cache. Within each of its
// passes the loads do not depend on each other, so their misses overlap.
func (b *BlockList) Touch(probes *Probes, from, to int) {
	if b.distinct == 0 {
		return
	}
	var touched uint64
	for j := from; j < to; j++ {
		touched |= b.slots[probes.Hash(j)>>b.shift]
	}
	for j := from; j < to; j++ {
		if slot := b.slots[probes.Hash(j)>>b.shift]; slot != 0 && uint32(slot>>32) == probes.Hash(j) {
			kernel.Prefetch(b.keys.items[uint32(slot)-1:][:1])
		}
	}
	runtime.KeepAlive(touched)
}

// approach returns where Find starts to walk: at the key's first landmark from write n
// onward, or else at its newest write, or at -1.
func (b *BlockList) approach(key []byte, hash uint32, n int) int {
	newest := int(uint32(*b.slot(key, hash))) - 1
	if newest < n {
		return newest
	}
	landmarks := b.landmarks[string(key)]
	if i, _ := slices.BinarySearch(landmarks, int32(n)); i < len(landmarks) {
		return int(landmarks[i])
	}
	return newest
}

package group

import (
	"math/bits"
	"math/rand/v2"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// A numbering gives each word the next number when it first comes. It is a hash table with open
// addressing, which takes many words at once so that their cache misses overlap.
type numbering struct {
	slots  []slot
	n      int
	cached int // the most slots that stay in the processor's cache
}

type slot struct {
	word uint64
	id   uint32 // one more than the number; zero if the slot is free
}

// mixSeed keeps anyone who chooses the values from choosing their slots.
var mixSeed = rand.Uint64()

func mix(word uint64) uint64 {
	high, low := bits.Mul64(word^mixSeed, 0x9E3779B97F4A7C15)
	return high ^ low
}

func (t *numbering) size() int { return len(t.slots) * int(unsafe.Sizeof(slot{})) }

// assign finds the number of each word.
func (t *numbering) assign(ids []uint32, words []uint64) {
	const ahead = 32
	t.reserve(t.n + len(words))
	if len(t.slots) <= t.cached {
		t.probe(ids, words)
		return
	}
	for i, word := range words {
		ids[i] = uint32(mix(word)) & uint32(len(t.slots)-1)
	}
	for from := 0; from < len(words); from += ahead {
		to := min(from+ahead, len(words))
		kernel.PrefetchRows(t.slots, 1, ids[to:min(to+ahead, len(words))])
		t.probe(ids[from:to], words[from:to])
	}
}

func (t *numbering) probe(ids []uint32, words []uint64) {
	slots, mask := t.slots, uint64(len(t.slots)-1)
	ids = ids[:len(words)]
	for i, word := range words {
		at := mix(word) & mask
		for slots[at].word != word && slots[at].id != 0 {
			at = (at + 1) & mask
		}
		if slots[at].id == 0 {
			t.n++
			slots[at] = slot{word, uint32(t.n)}
		}
		ids[i] = slots[at].id - 1
	}
}

// reserve makes room for n words, with at least three eighths of the slots free.
func (t *numbering) reserve(n int) {
	if n*8 <= len(t.slots)*5 {
		return
	}
	old := t.slots
	t.slots = make([]slot, 1<<bits.Len(uint(n*8/5)))
	mask := uint64(len(t.slots) - 1)
	for _, s := range old {
		if s.id == 0 {
			continue
		}
		at := mix(s.word) & mask
		for t.slots[at].id != 0 {
			at = (at + 1) & mask
		}
		t.slots[at] = s
	}
}

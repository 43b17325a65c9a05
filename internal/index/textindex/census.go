package textindex

import (
	"math/bits"
	"sync"

	"github.com/freshet-db/freshet/internal/base/mask"
)

// A census holds the statistics of one index under one live mask. Neither the
// mask nor the positions that it spans ever change, so nor does the census.
type census struct {
	live *mask.Mask
	totals
	frequent sync.Map // a term with long postings -> the live rows that hold it
}

// A censusCache keeps the censuses of the last few masks: the newest, and those
// of some open snapshots.
type censusCache struct {
	mu     sync.Mutex
	recent [4]*census
}

func (c *censusCache) get(docs documents, live *mask.Mask) *census {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := 0
	for i < len(c.recent)-1 && (c.recent[i] == nil || c.recent[i].live != live) {
		i++
	}
	found := c.recent[i]
	if found == nil || found.live != live {
		found = newCensus(docs, live)
	}
	copy(c.recent[1:], c.recent[:i])
	c.recent[0] = found
	return found
}

// newCensus starts from the totals of all rows, since most are live.
func newCensus(docs documents, live *mask.Mask) *census {
	c := &census{live: live, totals: docs.totals}
	for _, length := range docs.lengths[live.Len():] {
		c.add(length, -1)
	}
	if live.Count() == live.Len() {
		return c
	}
	var words [64]uint64
	for from := 0; from < live.Len(); from += 64 * len(words) {
		for i, w := range live.Words(words[:], from, min(64*len(words), live.Len()-from)) {
			for dead := ^w; dead != 0; dead &= dead - 1 {
				if position := from + 64*i + bits.TrailingZeros64(dead); position < live.Len() {
					c.add(docs.lengths[position], -1)
				}
			}
		}
	}
	return c
}

// frequency counts the live rows among the positions of a term, which are all
// within the mask. It keeps the count if they are at least many.
func (c *census) frequency(term string, positions []uint32, many int) int {
	if c.live.Count() == c.live.Len() {
		return len(positions)
	}
	long := len(positions) >= many
	if long {
		if n, ok := c.frequent.Load(term); ok {
			return n.(int)
		}
	}
	n := 0
	for _, position := range positions {
		if c.live.Has(position) {
			n++
		}
	}
	if long {
		c.frequent.Store(term, n)
	}
	return n
}

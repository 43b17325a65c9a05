package textindex

import (
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/mask"
)

// A census holds the statistics of the first positions of one index under one live mask.
// Neither the mask nor those rows ever change, so nor does the census.
type census struct {
	live *mask.Mask
	span int // the positions that it is of
	totals
	frequent sync.Map // a term with long postings -> the live rows that hold it
}

// censusOf returns the census of as many of a mask's positions as an index covers now.
func censusOf(ctx context.Context, x Index, live *mask.Mask) (*census, error) {
	docs := x.documents()
	span := min(docs.covered, live.Len())
	if c := x.censuses().get(live, span); c != nil {
		return c, nil
	}
	c := &census{live: live, span: span, totals: docs.totals} // most rows are live, so it starts from all
	if live.Count() < live.Len() || span < docs.covered {
		lengths, err := x.lengths(ctx)
		if err != nil {
			return nil, err
		}
		c.leaveOut(lengths[:docs.covered])
	}
	x.censuses().put(c)
	return c, nil
}

// leaveOut takes the rows that are dead, or past the span, from the totals.
func (c *census) leaveOut(lengths []uint32) {
	for _, length := range lengths[c.span:] {
		c.add(length, -1)
	}
	if c.live.Count() == c.live.Len() {
		return
	}
	for i, dead := range c.live.Dead() {
		for ; dead != 0; dead &= dead - 1 {
			if position := 64*i + bits.TrailingZeros64(dead); position < c.span {
				c.add(lengths[position], -1)
			}
		}
	}
}

// frequency counts the live rows among the positions of a term, which are all
// within the span. It keeps the count if they are at least many.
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

// A censusCache keeps the censuses of the last few masks: the newest, and those
// of some open snapshots.
type censusCache struct {
	mu     sync.Mutex
	recent [4]*census // the last to be used first
}

func (cache *censusCache) get(live *mask.Mask, span int) *census {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	i := slices.IndexFunc(cache.recent[:], func(c *census) bool { return c != nil && c.live == live && c.span == span })
	if i < 0 {
		return nil
	}
	cache.promote(cache.recent[i], i)
	return cache.recent[0]
}

func (cache *censusCache) put(c *census) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.promote(c, len(cache.recent)-1)
}

// promote puts c first, in place of number i.
func (cache *censusCache) promote(c *census, i int) {
	copy(cache.recent[1:], cache.recent[:i])
	cache.recent[0] = c
}

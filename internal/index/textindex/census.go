package textindex

import (
	"context"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-db/freshet/internal/base/mask"
)

// A census holds the statistics of the first positions of one index under one live mask.
// Neither the mask nor those rows ever change, so nor does the census.
//
// Each write makes a new mask, and to count again would take longer than the search. So a census
// is derived from the last if it can be, and they share the counts of their terms.
type census struct {
	live *mask.Mask
	span int // the positions that it is of
	totals

	killed   []uint32  // the rows that have died since the first of its line
	frequent *sync.Map // a term with a long list -> its tally in some census of the line
	derived  bool      // it has a successor, which owns the room after killed; under the cache's lock
}

// A tally is the live rows of a term in the census that had this span and so many killed rows.
type tally struct{ rows, span, killed int }

// censusOf returns the census of the first positions of a mask, which an index covers.
func censusOf(ctx context.Context, x Index, live *mask.Mask, span int) (*census, error) {
	c, earlier := x.censuses().get(live, span)
	if c != nil {
		return c, nil
	}
	docs := x.documents()
	c = &census{live: live, span: span, totals: docs.totals, frequent: new(sync.Map)}
	if live.Count() < live.Len() || span < docs.covered {
		lengths, err := x.lengths(ctx)
		if err != nil {
			return nil, err
		}
		if earlier == nil || !c.derive(earlier, lengths.exact) {
			c.leaveOut(lengths.exact[:docs.covered]) // most rows are live, so it starts from all
		}
	}
	x.censuses().put(c)
	return c, nil
}

// derive puts c in the line of an earlier census, unless the killed rows would then take more
// than about a bit for each position.
func (c *census) derive(earlier *census, lengths []uint32) bool {
	killed, ok := c.live.Killed(earlier.killed, earlier.live, earlier.span, c.span/32+2)
	if !ok {
		return false
	}
	c.totals, c.killed, c.frequent = earlier.totals, killed, earlier.frequent
	for _, position := range killed[len(earlier.killed):] {
		c.add(lengths[position], -1)
	}
	for position := earlier.span; position < c.span; position++ {
		if c.live.Has(uint32(position)) {
			c.add(lengths[position], 1)
		}
	}
	return true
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

// frequency counts the live rows of a term within the span. It keeps the count if the term
// has at least many rows. The index covered no more than reach positions when it gave the list.
func (c *census) frequency(term string, l list, reach, many int) int {
	if l.n == 0 || c.live.Count() == c.live.Len() && reach == c.span {
		return l.n
	}
	if l.n < many {
		return c.recount(l, tally{})
	}
	kept, _ := c.frequent.Load(term)
	t, _ := kept.(tally)
	switch since := len(c.killed) - t.killed; {
	case since == 0 && t.span == c.span:
		return t.rows
	case since < 0 || t.span > c.span: // it is of a later census
		return c.recount(l, tally{})
	case since > l.n/16+1:
		t = tally{}
	}
	rows := c.recount(l, t)
	c.frequent.Store(strings.Clone(term), tally{rows, c.span, len(c.killed)})
	return rows
}

// recount brings a tally of an earlier census, or the zero one, up to c.
func (c *census) recount(l list, t tally) int {
	rows := walkers.Get().(*cursor)
	rows.start(l)
	if t.rows > 0 {
		for _, position := range slices.Sorted(slices.Values(c.killed[t.killed:])) {
			t.rows -= oneIf(int(position) < t.span && rows.find(position))
		}
	}
	for from := uint32(t.span); int(from) < c.span; from = rows.end {
		rows.reach(from)
		rows.decode()
		some := rows.rows
		for len(some) > 0 && some[0] < from {
			some = some[1:]
		}
		for len(some) > 0 && int(some[len(some)-1]) >= c.span {
			some = some[:len(some)-1]
		}
		t.rows += c.live.CountOf(some)
	}
	rows.close()
	walkers.Put(rows)
	return t.rows
}

var walkers = sync.Pool{New: func() any { return new(cursor) }}

// A censusCache keeps the censuses of the last few masks: the newest, and those
// of some open snapshots.
type censusCache struct {
	mu     sync.Mutex
	recent [4]*census // the last to be used first
}

// get returns the census of a mask. Failing that, it may give the caller one to derive it from.
func (cache *censusCache) get(live *mask.Mask, span int) (own, earlier *census) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for i, c := range cache.recent {
		if c != nil && c.live == live && c.span == span {
			cache.promote(c, i)
			return c, nil
		}
	}
	dead := func(m *mask.Mask) int { return m.Len() - m.Count() }
	for _, c := range cache.recent {
		if c != nil && !c.derived && c.span <= span && dead(c.live) <= dead(live) {
			c.derived = true
			return nil, c
		}
	}
	return nil, nil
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

package textindex

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// A Part is one source of a table, as a snapshot sees it.
type Part struct {
	sizes.Carrier
	// Index covers at least Live.Len positions. Later ones do not exist yet.
	Index Index
	// Live rows make the statistics.
	Live *mask.Mask
	// Eligible rows are the live ones that may be returned. Nil means all.
	Eligible *mask.Mask
}

// A Hit is a row that holds a word of the query.
type Hit struct {
	Part     int
	Position uint32
	Score    float64
}

// The parameters of BM25.
const (
	saturation   = 1.2  // k1
	lengthWeight = 0.75 // b
)

// A term is a word of the query.
type term struct {
	frequency int // live rows that hold it
	idf       float64
	postings  []postings // in each part
}

// Search returns the k best eligible rows that hold any word of text, best
// first, with ties in the order of part and position. A repeated word counts
// once.
//
// The statistics are those of the live rows of all parts whose text is not NULL.
// So a row's score is the same, to the bit, however the rows are spread.
func Search(ctx context.Context, parts []Part, text string, k int) ([]Hit, error) {
	if k <= 0 || k > limits.K {
		return nil, errs.Invalid("k is %d, not between 1 and %d", k, limits.K)
	}
	if len(text) > limits.FilterBytes {
		return nil, errs.Invalid("the text to search for is over the limit of %d bytes", limits.FilterBytes)
	}
	var all totals
	lengths, censuses := make([][]uint32, len(parts)), make([]*census, len(parts))
	for i, p := range parts {
		docs := p.Index.documents()
		if len(docs.lengths) < p.Live.Len() {
			return nil, fmt.Errorf("a text index covers %d of %d positions", len(docs.lengths), p.Live.Len())
		}
		lengths[i], censuses[i] = docs.lengths[:p.Live.Len()], p.Index.censuses().get(docs, p.Live)
		all.rows += censuses[i].rows
		all.words += censuses[i].words
	}
	terms, err := resolve(ctx, parts, censuses, text, all.rows)
	if err != nil || len(terms) == 0 {
		return nil, err
	}
	r := ranker{perWord: saturation * lengthWeight * float64(all.rows) / float64(all.words)}
	r.best.Reset(k)
	for i, p := range parts {
		if err := r.rank(ctx, i, terms, lengths[i], cmp.Or(p.Eligible, p.Live), sizes.Of(p.Carrier).TextWindow); err != nil {
			return nil, err
		}
	}
	hits := slices.Grow([]Hit(nil), len(r.best.Hits()))
	for _, h := range r.best.Sorted() {
		hits = append(hits, Hit{int(h.ID >> 32), uint32(h.ID), -h.Distance})
	}
	return hits, nil
}

// resolve returns the terms that some live row holds, rarest first. Scores are
// summed in that order, which does not depend on the layout.
func resolve(ctx context.Context, parts []Part, censuses []*census, text string, rows int64) ([]term, error) {
	var terms []term
	for _, word := range termsOf(text) {
		if ctx.Err() != nil {
			break
		}
		t := term{postings: make([]postings, len(parts))}
		for i, part := range parts {
			p := part.Index.postings(word)
			if n := len(p.positions); n > 0 && int(p.positions[n-1]) >= part.Live.Len() {
				n, _ = slices.BinarySearch(p.positions, uint32(part.Live.Len()))
				p.positions = p.positions[:n]
			}
			t.postings[i] = p
			t.frequency += censuses[i].frequency(word, p.positions, sizes.Of(part.Carrier).LongPostings)
		}
		if df := float64(t.frequency); df > 0 {
			t.idf = math.Log(1 + (float64(rows)-df+0.5)/(df+0.5))
			terms = append(terms, t)
		}
	}
	slices.SortStableFunc(terms, func(x, y term) int { return x.frequency - y.frequency })
	return terms, ctx.Err()
}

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
	for i, dead := range live.Dead() {
		for ; dead != 0; dead &= dead - 1 {
			c.add(docs.lengths[64*i+bits.TrailingZeros64(dead)], -1)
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

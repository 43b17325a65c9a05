package hnsw

import (
	"math"
	"slices"
)

// An entry is a node and its distance, packed to sort by distance, then node.
type entry uint64

const (
	expanded entry = 1 << iota // its links have been followed
	rejected                   // it is only a way to other nodes
)

// farthest sorts after every real entry.
const farthest entry = math.MaxUint64

var infinity = float32(math.Inf(1))

// entryOf maps the bits of d so that they sort as the floats do, negative ones too.
func entryOf(d float32, node uint32) entry {
	b := math.Float32bits(d)
	return entry(b^(uint32(int32(b)>>31)|1<<31))<<32 | entry(node)<<2
}

func (e entry) node() uint32 { return uint32(e) >> 2 }

func (e entry) distance() float32 {
	b := uint32(e >> 32)
	return math.Float32frombits(b ^ (uint32(int32(^b)>>31) | 1<<31))
}

// insert adds e to sorted entries, and returns its index.
func insert(sorted []entry, e entry) ([]entry, int) {
	at := 0
	for n := len(sorted); n > 0; n /= 2 {
		at += (n + 1) / 2 & -one(sorted[at+(n-1)/2] < e)
	}
	sorted = slices.Grow(sorted, 1)[:len(sorted)+1]
	copy(sorted[at+1:], sorted[at:])
	sorted[at] = e
	return sorted, at
}

// one returns 1 for true. It compiles to no branch, for tests that no processor could predict.
func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// A pool holds the nearest nodes met so far, in order, up to the ef-th that is
// not rejected. It is both the queue of a walk and its result.
type pool struct {
	entries  []entry
	ef       int
	accepted int // entries that are not rejected
	next     int // entries before this are expanded
}

func (p *pool) reset(ef int) { *p = pool{entries: p.entries[:0], ef: ef} }

// reach returns the distance that a node must beat to enter.
func (p *pool) reach() float32 {
	if p.accepted < p.ef {
		return infinity
	}
	return p.entries[len(p.entries)-1].distance()
}

// add inserts e, and drops all that then lies beyond the ef-th accepted entry.
func (p *pool) add(e entry) {
	var at int
	p.entries, at = insert(p.entries, e)
	p.next = min(p.next, at)
	if p.accepted += one(e&rejected == 0); p.accepted < p.ef {
		return
	}
	n := len(p.entries)
	for p.entries[n-1]&rejected != 0 || p.accepted > p.ef {
		n--
		p.accepted -= one(p.entries[n]&rejected == 0)
	}
	p.entries, p.next = p.entries[:n], min(p.next, n)
}

// peek moves next to the nearest entry that is not expanded, if there is one.
func (p *pool) peek() bool {
	for p.next < len(p.entries) && p.entries[p.next]&expanded != 0 {
		p.next++
	}
	return p.next < len(p.entries)
}

// rewind makes every entry unexpanded.
func (p *pool) rewind() {
	for i := range p.entries {
		p.entries[i] &^= expanded
	}
	p.next = 0
}

// A Horizon makes the walks of one query in several graphs act as one: none goes
// far beyond the ef-th nearest eligible row that any has found. So each graph is
// searched by its share of the neighbours, whatever its size.
type Horizon struct {
	nearest  pool // shared by walks
	sure     pool // shared by scans
	eligible int
}

// Reset readies h for a query, given the eligible rows of all the graphs.
func (h *Horizon) Reset(k, ef, eligible int) {
	h.eligible = eligible
	h.nearest.reset(ef)
	h.sure.reset(k)
}

package hnsw

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/kernel"
	"github.com/freshet-db/freshet/internal/mask"
)

// An entry is a node and its distance, packed to sort by distance, then node.
type entry uint64

const (
	expanded entry = 1 << iota // its links have been followed
	rejected                   // it is only a way to other nodes
)

func entryOf(d float32, node uint32) entry {
	b := math.Float32bits(d)
	return entry(b^(uint32(int32(b)>>31)|1<<31))<<32 | entry(node)<<2
}

func (e entry) node() uint32 { return uint32(e) >> 2 }

func (e entry) distance() float32 {
	b := uint32(e >> 32)
	return math.Float32frombits(b ^ (uint32(int32(^b)>>31) | 1<<31))
}

// A Walk is one search in one graph. Its caller can pause it, to let what other
// graphs have found bound the rest.
type Walk struct {
	view  *view
	probe probe
	allow *mask.Mask // nil allows every node
	limit uint32     // nodes from here on are not allowed

	// pool holds the nearest nodes met so far, in order, up to the ef-th allowed one.
	pool    []entry
	ef      int
	allowed int // entries that are not rejected
	next    int // entries before this are expanded
	budget  int // nodes that may still be scored

	k, eligible int
	walked      bool
	scanned     bool // the pool comes from a scan, and is final

	seen  []uint8 // seen[node] == epoch once the node is scored
	epoch uint8

	nodes  []uint32
	scores []float32
	code   []int8
	origin []float32 // zeros
}

// reset readies w to collect ef nodes of v, with no filter and no budget.
func (w *Walk) reset(v *view, ef int) {
	w.view, w.ef, w.budget = v, ef, math.MaxInt
	w.allow, w.limit = nil, absent
	w.pool, w.allowed, w.next = w.pool[:0], 0, 0
	w.walked, w.scanned = false, false
	w.seen = sized(w.seen, len(v.twin))
	if w.epoch++; w.epoch == 0 {
		clear(w.seen[:cap(w.seen)])
		w.epoch = 1
	}
}

// descend goes greedily from the top of the graph to just above layer. All that
// it scores on the way stays in the pool, so no node is scored twice.
func (w *Walk) descend(layer int) {
	w.visit([]uint32{w.view.entry})
	for l := w.view.height - 1; l > layer; l-- {
		w.explore(l, 1, 0)
		w.rewind()
	}
}

// rewind prepares the pool for the layer below.
func (w *Walk) rewind() {
	for i := range w.pool {
		w.pool[i] &^= expanded
	}
	w.next = 0
}

// explore follows links in a layer, nearest node first, while that node is
// among the first beam of the pool or sorts before bound, and the budget lasts.
func (w *Walk) explore(layer, beam int, bound entry) {
	for w.budget > 0 {
		for w.next < len(w.pool) && w.pool[w.next]&expanded != 0 {
			w.next++
		}
		if w.next == len(w.pool) || w.next >= beam && w.pool[w.next] >= bound {
			return
		}
		w.pool[w.next] |= expanded
		w.visit(w.view.neighbours(layer, w.pool[w.next].node()))
	}
}

// visit scores those of links that are new, and pools the near ones. Its loops
// avoid branches, which could not be predicted.
func (w *Walk) visit(links []uint32) {
	v := w.view
	w.nodes = sized(w.nodes, len(links))
	nodes, seen, epoch, n := w.nodes, w.seen, w.epoch, 0
	for i := range links {
		node := atomic.LoadUint32(&links[i])
		nodes[n] = node
		n += one(seen[node] != epoch)
		seen[node] = epoch
	}
	nodes = nodes[:n]
	w.budget -= n
	v.prefetch(nodes)
	w.scores = v.score(w.scores, &w.probe, nodes)

	worst := float32(math.Inf(1))
	if w.allowed == w.ef {
		worst = w.pool[len(w.pool)-1].distance()
	}
	scores := w.scores
	n = 0
	for i, d := range scores {
		nodes[n], scores[n] = nodes[i], d
		n += one(d < worst)
	}
	kernel.PrefetchRows(v.links[0], 2*v.M, nodes[:n])
	for i, node := range nodes[:n] {
		w.offer(entryOf(scores[i], node))
	}
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// offer puts e in the pool, and drops what then lies beyond the ef-th allowed entry.
func (w *Walk) offer(e entry) {
	if w.allows(e.node()) || w.view.hasTwins && w.allowsTwinOf(e.node()) {
		w.allowed++
	} else {
		e |= rejected
	}
	var at int
	w.pool, at = insert(w.pool, e)
	w.next = min(w.next, at)
	if w.allowed < w.ef {
		return
	}
	n := len(w.pool)
	for w.pool[n-1]&rejected != 0 || w.allowed > w.ef {
		n--
		w.allowed -= one(w.pool[n]&rejected == 0)
	}
	w.pool, w.next = w.pool[:n], min(w.next, n)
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

func (w *Walk) allows(node uint32) bool {
	return node < w.limit && (w.allow == nil || w.allow.Has(node))
}

func (w *Walk) allowsTwinOf(node uint32) bool {
	for t := range w.view.twinsOf(node) {
		if w.allows(t) {
			return true
		}
	}
	return false
}

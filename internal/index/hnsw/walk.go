package hnsw

import (
	"math"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
)

// A Walk is one search in one graph.
//
// Most of its time would go in waiting for memory, so following a node's links
// has two halves: gather starts to load the codes, and score uses them. Other
// work goes between the two.
type Walk struct {
	view  *view
	probe probe
	allow *mask.Mask // nil allows every node
	limit uint32     // nodes from here on are not allowed

	pool
	layer   int
	horizon *Horizon // may be nil
	beam    int      // entries that are expanded even beyond the horizon
	budget  int      // nodes that may still be scored

	scanner
	selected selection
	outlying bool // hits may be in the fringe

	source          int32
	k               int
	walked, scanned bool

	seen  []uint8 // seen[node] == epoch once the node is gathered
	epoch uint8

	gathered, ahead []uint32
	scores          []float32
	code            []int8
}

// start readies w to collect ef nodes of v, with no filter and no budget.
func (w *Walk) start(v *view, ef int) {
	w.view, w.budget, w.gathered = v, math.MaxInt, w.gathered[:0]
	w.allow, w.limit, w.horizon = nil, absent, nil
	w.walked, w.scanned = false, false
	w.reset(ef)
	w.seen = sized(w.seen, len(v.twin))
	w.forget()
}

// forget makes every node unseen.
func (w *Walk) forget() {
	if w.epoch++; w.epoch == 0 {
		clear(w.seen[:cap(w.seen)])
		w.epoch = 1
	}
}

// gather returns those of links that are unseen, in dst's storage if it is
// enough, and starts to load them.
func (w *Walk) gather(dst, links []uint32) []uint32 {
	dst = sized(dst, len(links))
	seen, epoch, n := w.seen, w.epoch, 0
	for i := range links {
		node := atomic.LoadUint32(&links[i])
		dst[n] = node
		n += one(seen[node] != epoch)
		seen[node] = epoch
	}
	w.budget -= n
	w.view.prefetch(dst[:n])
	return dst[:n]
}

// enter finds the nodes from which to walk a layer.
func (w *Walk) enter(layer int) {
	v, p := w.view, &w.probe
	if p.metric != Dot {
		w.gathered = w.gather(w.gathered, []uint32{w.descend(layer)})
		return
	}
	// What wins for the vectors around the query is likely to win for it too.
	p.aimCode(L2, p.Code, p.term)
	at := w.descend(0)
	p.aimCode(Dot, p.Code, p.term)
	visit := func(links []uint32) {
		w.ahead = w.gather(w.ahead, links)
		w.score(w.ahead)
	}
	around := v.linksBy(L2, 0, at)
	for i := range around {
		visit(v.linksBy(Dot, 0, atomic.LoadUint32(&around[i])))
	}
	var hubs [maxHubs + 1]uint32
	for i, h := range v.hubs {
		hubs[i] = h.Node
		if h.Norm == 0 {
			hubs[i] = at
		}
	}
	hubs[maxHubs] = at
	visit(hubs[:])
}

// descend goes greedily from the top of the graph, and returns the node at which
// it arrives in a layer.
func (w *Walk) descend(layer int) uint32 {
	v := w.view
	at, best := v.entry, infinity
	w.layer = v.height - 1
	for links := []uint32{at}; w.layer > layer; links = v.neighbours(w.layer, at) {
		w.ahead = w.gather(w.ahead, links)
		w.scores = v.score(w.scores, &w.probe, w.ahead)
		nearest := farthest
		for i, d := range w.scores {
			nearest = min(nearest, entryOf(d, w.ahead[i]))
		}
		if nearest.distance() < best {
			at, best = nearest.node(), nearest.distance()
		} else {
			w.layer--
		}
	}
	w.forget()
	return at
}

// Step advances the walk by one node, and reports whether there is more to do.
// Stepping several walks in turn lets each wait for memory while the others work.
func (w *Walk) Step() bool {
	// A walk alone runs a node ahead of itself. Now and then that node would have
	// been displaced by the ones still to be scored, which costs less than waiting.
	if w.horizon == nil && w.peek() {
		w.ahead = w.gather(w.ahead, w.take())
		w.score(w.gathered)
		w.gathered, w.ahead = w.ahead, w.gathered
		return w.budget > 0
	}
	w.score(w.gathered)
	w.gathered = w.gathered[:0]
	if !w.peek() || w.horizon != nil && w.next >= w.beam && w.entries[w.next].distance() > w.horizon.nearest.reach() {
		return false
	}
	w.gathered = w.gather(w.gathered, w.take())
	return w.budget > 0
}

// take returns the links of the entry that peek found.
func (w *Walk) take() []uint32 {
	w.entries[w.next] |= expanded
	return w.view.neighbours(w.layer, w.entries[w.next].node())
}

// shiftsPerScore is how many entries of the pool can be moved along in the time
// that it takes to score a node.
const shiftsPerScore = 256

// score pools those of nodes that are near enough.
func (w *Walk) score(nodes []uint32) {
	v := w.view
	w.scores = v.score(w.scores, &w.probe, nodes)
	reach, shared := w.reach(), float32(0)
	if w.horizon != nil {
		shared = w.horizon.nearest.reach()
		if len(w.entries) >= w.beam {
			reach = min(reach, max(shared, w.entries[w.beam-1].distance()))
		}
	}
	scores, n := w.scores, 0
	for i, d := range scores {
		nodes[n], scores[n] = nodes[i], d
		n += one(d < reach)
	}
	kernel.PrefetchRows(v.links[0], v.degree(0), nodes[:n])
	w.budget -= n * len(w.entries) / shiftsPerScore
	for i, node := range nodes[:n] {
		e := entryOf(scores[i], node)
		if wanted := w.allows(node) || v.hasTwins && w.allowsTwinOf(node); !wanted {
			e |= rejected
		} else if w.horizon != nil && scores[i] < shared {
			w.horizon.nearest.add(e)
		}
		w.add(e)
	}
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

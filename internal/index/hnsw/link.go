package hnsw

import (
	"slices"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/parallel"
)

// A crew is the goroutines' scratch for one call of Extend.
type crew struct {
	workers []*worker
	plans   [batchSize]plan
}

// A plan is what one new node asks of the graph.
type plan struct {
	backLinks []backLink
	blurred   bool
}

type backLink struct {
	metric Metric
	layer  int
	from   uint32
}

type worker struct {
	Walk
	ranked []entry
	peers  []uint32
	chosen []uint32
}

func newCrew(n int) *crew {
	c := &crew{workers: make([]*worker, min(max(n, 1), batchSize/4))}
	for i := range c.workers {
		c.workers[i] = new(worker)
	}
	return c
}

// link adds a batch of nodes in two steps, neither of which needs a lock. First
// each chooses its neighbours, in a graph that nobody is changing. Then those
// link back, each in the hands of one worker. Both read only the builder's own
// memory, so neither can fail.
func (b *builder) link(nodes []uint32, c *crew) {
	shares := len(c.workers)
	_ = parallel.Crew(shares, len(nodes), func(worker, i int) error {
		c.workers[worker].choose(&b.view, nodes[i], nodes[:i], &c.plans[i])
		return nil
	})
	_ = parallel.Crew(shares, shares, func(worker, share int) error {
		for i, node := range nodes {
			for _, l := range c.plans[i].backLinks {
				if int(l.from)%shares == share {
					c.workers[worker].linkBack(&b.view, l, node)
				}
			}
		}
		return nil
	})
	for i, node := range nodes {
		b.blurred += one(c.plans[i].blurred)
		if h := heightOf(node); h > b.height {
			b.height, b.entry = h, node
		}
	}
}

// choose gives a new node its links.
func (w *worker) choose(v *view, node uint32, earlier []uint32, p *plan) {
	p.backLinks = p.backLinks[:0]
	top := heightOf(node) - 1
	w.approach(v, L2, node, top, v.EfConstruction)
	for layer := top; layer >= 0; layer-- {
		w.survey(v, layer, earlier)
		p.blurred = w.blurred(v, node)
		p.assign(v, L2, layer, node, w.diversify(v, v.M))
	}
	if v.Metric == Dot {
		w.approach(v, Dot, node, 0, max(v.EfConstruction/2, v.M))
		w.survey(v, 0, earlier)
		p.assign(v, Dot, 0, node, w.rankedNodes())
	}
}

// approach aims the worker at a node, and brings it down to where a layer's walk starts.
func (w *worker) approach(v *view, m Metric, node uint32, layer, ef int) {
	w.start(v, ef)
	v.aimAt(&w.probe, m, node)
	if v.height > 0 {
		w.enter(layer)
	}
}

// survey ranks the nodes of a layer that are nearest the probe. The earlier
// nodes of the batch cannot be reached yet, so it scores each of them.
func (w *worker) survey(v *view, layer int, earlier []uint32) {
	w.ranked, w.peers = w.ranked[:0], w.peers[:0]
	if layer < v.height {
		for w.layer = layer; w.Step(); {
		}
		w.rewind()
		w.ranked = append(w.ranked, w.entries...)
	}
	for _, e := range earlier {
		if layer == 0 || heightOf(e) > layer {
			w.peers = append(w.peers, e)
		}
	}
	w.rank(v, w.peers, w.ef)
}

// assign links a new node to as many of chosen as fit, and asks for links back.
func (p *plan) assign(v *view, m Metric, layer int, node uint32, chosen []uint32) {
	links := v.linksBy(m, layer, node)
	setLinks(links, node, chosen)
	for _, to := range chosen[:min(len(chosen), len(links))] {
		p.backLinks = append(p.backLinks, backLink{m, layer, to})
	}
}

// setLinks stores atomically, since searches read the list meanwhile.
func setLinks(links []uint32, node uint32, chosen []uint32) {
	for i := range links {
		to := node
		if i < len(chosen) {
			to = chosen[i]
		}
		if links[i] != to {
			atomic.StoreUint32(&links[i], to)
		}
	}
}

// blurred reports whether rounding moves node by more than an eighth of the
// distance to its tenth neighbour.
func (w *worker) blurred(v *view, node uint32) bool {
	return v.coded && len(w.ranked) >= 10 && 64*v.blur(node) > w.ranked[9].distance()
}

// rank merges nodes into w.ranked by their distance from the probe, and keeps
// the nearest n.
func (w *worker) rank(v *view, nodes []uint32, n int) {
	w.scores = v.score(w.scores, &w.probe, nodes)
	for i, d := range w.scores {
		if e := entryOf(d, nodes[i]); len(w.ranked) < n || e < w.ranked[n-1] {
			w.ranked, _ = insert(w.ranked[:min(len(w.ranked), n-1)], e)
		}
	}
}

// diversify picks up to n of w.ranked, nearest first, passing over any that is
// nearer to a picked node than to the probe: the links then point all ways.
func (w *worker) diversify(v *view, n int) []uint32 {
	ranked, nodes := w.ranked, w.rankedNodes()
	w.chosen = w.chosen[:0]
	var picked probe
	for len(nodes) > 0 {
		w.chosen = append(w.chosen, nodes[0])
		if len(w.chosen) == n {
			break
		}
		v.aimAt(&picked, L2, nodes[0])
		w.scores = v.score(w.scores, &picked, nodes[1:])
		kept := 0
		for i, d := range w.scores {
			e := ranked[i+1]
			ranked[kept], nodes[kept] = e, e.node()
			kept += one(d >= e.distance())
		}
		nodes = nodes[:kept]
	}
	return w.chosen
}

func (w *worker) rankedNodes() []uint32 {
	w.peers = w.peers[:0]
	for _, e := range w.ranked {
		w.peers = append(w.peers, e.node())
	}
	return w.peers
}

// linkBack adds a link to a node's list, thinning the list if it is full.
func (w *worker) linkBack(v *view, l backLink, to uint32) {
	links := v.linksBy(l.metric, l.layer, l.from)
	if free := slices.Index(links, l.from); free >= 0 {
		atomic.StoreUint32(&links[free], to)
		return
	}
	w.ranked, w.peers = w.ranked[:0], append(append(w.peers[:0], links...), to)
	v.prefetch(w.peers)
	v.aimAt(&w.probe, l.metric, l.from)
	w.rank(v, w.peers, len(w.peers))
	if l.metric == Dot {
		setLinks(links, l.from, w.rankedNodes())
	} else {
		setLinks(links, l.from, w.diversify(v, len(links)))
	}
}

// Package hnsw is Freshet's vector graph: a hierarchical navigable small world
// in flat arrays, over 8-bit codes of the vectors.
//
// A node is a row's position. The graph only grows, and knows nothing of
// liveness: each search brings its own mask. It proposes candidates, which the
// caller scores exactly. It reads no source and opens no file.
//
// Searches take no lock. They work on a published copy of the graph's header
// whose arrays the builder goes on filling. A node is written in full before
// any link to it is stored, and links are stored and loaded atomically, so a
// search may pass through nodes newer than its header, or see a list of links
// half replaced, and still meets only whole nodes.
package hnsw

import (
	"math"
	"sync"
	"sync/atomic"
)

// Metric says how a query is compared with a node.
type Metric uint8

// The metrics. Smaller is nearer.
const (
	L2     Metric = iota // squared
	Cosine               // half of L2; the caller gives unit vectors
	Dot                  // negated
)

const (
	// MaxRows is the number of positions that a graph can cover.
	MaxRows = 1 << 30

	// MaxNorm bounds the squared length of nodes and queries, so that no
	// distance overflows.
	MaxNorm = 1e30
)

// Config fixes the shape of a graph.
type Config struct {
	Metric         Metric
	Dim            int
	M              int // links of a node in an upper layer; the base has twice as many
	EfConstruction int // candidates considered for a new node's links
}

// BytesPerRow estimates the memory that a row takes while the graph is built.
func (c Config) BytesPerRow() int {
	const bookkeeping = 4 + 4 + 12 // twin, sums, firsts
	s := space{dim: c.Dim, coded: worthCoding(c.Dim)}
	n := s.bytesPerRow() + 8*c.M + 4*c.M/(fanout-1) + bookkeeping
	if c.worthSketching() {
		n += (&space{dim: sketchDim, coded: true}).bytesPerRow()
	}
	return n
}

// A Graph indexes the positions [0, Covered()). It is safe for concurrent use.
type Graph struct {
	cfg  Config
	view atomic.Pointer[view]
	heap atomic.Int64

	mu      sync.Mutex // held by Extend and WriteTo
	builder *builder
}

// New returns an empty graph.
func New(cfg Config) *Graph {
	g := &Graph{cfg: cfg}
	g.view.Store(&view{Config: cfg, space: space{dim: cfg.Dim}})
	return g
}

// Covered returns the number of positions indexed. It never falls.
func (g *Graph) Covered() int { return g.view.Load().n }

// Size returns the bytes that the graph holds on the heap.
func (g *Graph) Size() int64 { return g.heap.Load() }

// A view is the graph at one moment. Its arrays have room for len(twin) nodes.
type view struct {
	Config
	space
	sketch sketch
	fringe fringe

	n      int    // positions covered
	height int    // layers in use; 0 while there is no node
	entry  uint32 // a node of the top layer
	links  [maxHeight][]uint32

	// Rows whose codes are equal would fill each other's links and trap a
	// search. Only the first is linked; twin leads from it to the newest of the
	// others, and on to ever older ones, until 0. A position without a vector
	// has the value absent.
	twin     []uint32
	hasTwins bool

	// The longest vectors win most inner products, yet lie where few links
	// lead, so a Dot search starts from them too.
	hubs [maxHubs]hub
}

type hub struct {
	Node uint32
	Norm float32 // 0 in an unused slot
}

const (
	absent    = math.MaxUint32
	maxHubs   = 64
	maxHeight = 7

	// Of every fanout slots in a layer, one rises to the next. So a node's slot
	// in any layer follows from its position, with no table to look it up in.
	fanoutBits = 4
	fanout     = 1 << fanoutBits
)

// heightOf returns the number of layers that hold node. A hash picks the slot
// that rises, so that periodic data is sampled fairly.
func heightOf(node uint32) int {
	h := 1
	for ; h < maxHeight; h++ {
		x := (uint64(node>>fanoutBits)<<3 | uint64(h)) * 0x9e3779b97f4a7c15
		x = (x ^ x>>32) * 0xd6e8feb86659fd93
		if uint32(x>>(64-fanoutBits)) != node%fanout {
			break
		}
		node >>= fanoutBits
	}
	return h
}

// degree returns the length of a list of links in a layer.
func (c Config) degree(layer int) int {
	if layer == 0 {
		return 2 * c.M
	}
	return c.M
}

// linksLen returns the length of a layer's array for n positions.
func (c Config) linksLen(layer, n int) int {
	shift := layer * fanoutBits
	return (n + 1<<shift - 1) >> shift * c.degree(layer)
}

// neighbours returns a node's links. Unused ones are last, and point to the
// node itself, which a search has already seen: it needs no count.
func (v *view) neighbours(layer int, node uint32) []uint32 {
	d := v.degree(layer)
	return v.links[layer][int(node>>(layer*fanoutBits))*d:][:d]
}

// linksBy returns the part of a node's links that is chosen by a metric. Links
// are Euclidean, for those keep a graph connected. But the winners of an inner
// product lie at far corners of the data, so under Dot some of the base's links
// lead to the node's own winners.
func (v *view) linksBy(m Metric, layer int, node uint32) []uint32 {
	links := v.neighbours(layer, node)
	if v.Metric != Dot || layer > 0 {
		return links
	}
	near := len(links) - v.M*3/4
	if m == Dot {
		return links[near:]
	}
	return links[:near]
}

// isLinked reports whether a position holds a vector and is not a twin. A twin's
// links are never set, so all are zero; no other node links to node 0 twice.
func (v *view) isLinked(node uint32) bool {
	if v.twin[node] == absent {
		return false
	}
	return !v.hasTwins || node == 0 || v.neighbours(0, node)[0]|v.neighbours(0, node)[1] != 0
}

// twinsOf yields the rows that share a linked node's code.
func (v *view) twinsOf(node uint32) func(yield func(uint32) bool) {
	return func(yield func(uint32) bool) {
		// Insisting on descent ends the chain in a damaged graph too.
		for last, t := uint32(absent), atomic.LoadUint32(&v.twin[node]); t != 0 && t < last; last, t = t, v.twin[t] {
			if !yield(t) {
				return
			}
		}
	}
}

// grow moves the view to new arrays with room for n nodes. Searches under way
// keep the old ones, which no longer change.
func (v *view) grow(n int) {
	v.space.grow(n)
	if v.sketch.exists() {
		v.sketch.short.grow(n)
	}
	v.twin = resized(v.twin, n)
	for l := range v.links {
		v.links[l] = resized(v.links[l], v.linksLen(l, n))
	}
}

func (v *view) size() int64 {
	size := int64(len(v.twin)) * int64(4+v.bytesPerRow())
	size += int64(len(v.sketch.short.terms)*v.sketch.short.bytesPerRow() + len(v.sketch.axes.codes))
	size += 4 * int64(cap(v.fringe.nodes))
	for _, l := range v.links {
		size += 4 * int64(len(l))
	}
	return size
}

func resized[T any](s []T, n int) []T {
	out := make([]T, n)
	copy(out, s)
	return out
}

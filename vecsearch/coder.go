//go:build !windows

package vecsearch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand"
	"slices"
	"sync"
	"sync/atomic"

	coder "github.com/coder/hnsw"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/hnsw"
)

// A coderGraph adapts github.com/coder/hnsw, which is not safe for concurrent
// use, has no filter, and panics if a key is added twice or deleted.
type coderGraph struct {
	cfg     hnsw.Config
	covered atomic.Int64
	hollow  bool // it was stored on Windows, without its nodes

	extending sync.Mutex
	mu        sync.RWMutex
	graph     *coder.Graph[uint32]
}

func newCoderGraph(cfg hnsw.Config) *coderGraph {
	return &coderGraph{cfg: cfg, graph: &coder.Graph[uint32]{
		Distance: kernel.L2, Rng: rand.New(rand.NewSource(1)), M: cfg.M, Ml: 0.25, EfSearch: cfg.EfConstruction,
	}}
}

// coderBytesPerRow counts the vector, and a node with a map of links in each of
// the 4/3 layers that a row reaches on average.
func coderBytesPerRow(cfg hnsw.Config) int { return 4*cfg.Dim + (128+40*cfg.M)*4/3 }

func (g *coderGraph) Covered() int { return int(g.covered.Load()) }
func (g *coderGraph) Size() int64  { return g.covered.Load() * int64(coderBytesPerRow(g.cfg)) }

func (g *coderGraph) Extend(ctx context.Context, rows hnsw.Rows, upTo, _ int) error {
	g.extending.Lock()
	defer g.extending.Unlock()
	for pos := g.Covered(); pos < upTo; pos++ {
		v, err := rows(pos)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		v = slices.Clone(v) // before the lock: it may lie in a mapping, and fault
		g.mu.Lock()
		if v != nil {
			g.graph.Add(coder.MakeNode(uint32(pos), v))
		}
		g.covered.Add(1)
		g.mu.Unlock()
	}
	return nil
}

// coderOverFetch is the number of rows asked for each one wanted. The library
// stops at the first step that does not improve, once it has as many as were
// asked for, so only a large request makes it look around.
const coderOverFetch = 16

// search over-fetches in proportion to the rows rejected, and asks again for
// four times as many while it is short.
func (g *coderGraph) search(r *hnsw.Request) walk {
	if g.hollow {
		return nil
	}
	g.mu.RLock()
	defer g.mu.RUnlock()
	view, n := *g.graph, g.graph.Len()
	view.Distance = g.distance
	w := &coderWalk{done: n == 0} // all its vectors may be NULL
	for fetch := min(r.Ef, n) * coderOverFetch * ((g.Covered() + r.Eligible/2) / r.Eligible); n > 0; fetch *= 4 {
		// A node costs as much as some dozens of rows of an exact scan.
		if 16*fetch > r.Eligible && !sizes.Of(r.Carrier).AlwaysWalk {
			break
		}
		view.EfSearch = min(fetch, n)
		nodes := view.Search(r.Vector, view.EfSearch)
		w.walked, w.found = true, w.found[:0]
		for _, node := range nodes {
			if int(node.Key) < r.Limit && r.Allow.Has(node.Key) {
				w.found = append(w.found, hnsw.Candidate{Source: r.Source, Position: node.Key, Distance: g.distance(r.Vector, node.Value), Slack: 1e-6})
			}
		}
		if len(nodes) < view.EfSearch {
			break // the graph is in pieces, and the nearest rows may be in another
		}
		w.done = len(w.found) >= min(r.K, r.Eligible) || len(nodes) == n
		if w.done {
			break
		}
	}
	w.found = contenders(w.found, r.K)
	return w
}

func (g *coderGraph) distance(a, b []float32) float32 {
	switch g.cfg.Metric {
	case hnsw.Dot:
		return -kernel.Dot(a, b)
	case hnsw.Cosine:
		return kernel.L2(a, b) / 2
	}
	return kernel.L2(a, b)
}

// A coderWalk is over as soon as it is made.
type coderWalk struct {
	found        []hnsw.Candidate
	walked, done bool
}

func (w *coderWalk) Step() bool                    { return false }
func (w *coderWalk) Finish() bool                  { return w.done }
func (w *coderWalk) Route() (walked, scanned bool) { return w.walked, false }
func (w *coderWalk) Close()                        {}

func (w *coderWalk) Candidates(dst []hnsw.Candidate) []hnsw.Candidate {
	return append(dst, w.found...)
}

// WriteTo stores the number of positions covered, then the library's own export.
func (g *coderGraph) WriteTo(w io.Writer) (int64, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	// Export wants a function from the library's global registry, for its name.
	view := *g.graph
	view.Distance = coder.EuclideanDistance
	buf := bytes.NewBuffer(binary.LittleEndian.AppendUint32(nil, uint32(g.Covered())))
	if !g.hollow {
		if err := view.Export(buf); err != nil {
			return 0, err
		}
	}
	return buf.WriteTo(w)
}

func loadCoderGraph(cfg hnsw.Config, data []byte) (graph, error) {
	g := newCoderGraph(cfg)
	e := export{rest: data}
	covered := e.uint32()
	g.hollow = len(data) == 4
	if g.hollow {
		g.covered.Store(int64(covered))
		return g, nil
	}
	if covered > hnsw.MaxRows || !e.sound(cfg.Dim, covered) {
		return nil, errors.New("its coder/hnsw graph is not valid")
	}
	want := *g.graph
	if err := g.graph.Import(bytes.NewReader(data[4:])); err != nil {
		return nil, err
	}
	g.graph.Distance, g.graph.M, g.graph.Ml, g.graph.EfSearch = want.Distance, want.M, want.Ml, want.EfSearch
	g.covered.Store(int64(covered))
	return g, nil
}

// An export reads the library's format, to check what Import trusts: it would
// allocate any length that it reads, and a dangling link panics in a search.
type export struct {
	rest []byte
	bad  bool
}

func (e *export) skip(n int) {
	if n > len(e.rest) {
		e.bad, n = true, len(e.rest)
	}
	e.rest = e.rest[n:]
}

func (e *export) uint32() (x uint32) {
	if len(e.rest) >= 4 {
		x = binary.LittleEndian.Uint32(e.rest)
	}
	e.skip(4)
	return x
}

func (e *export) int() int64 {
	x, n := binary.Varint(e.rest)
	e.bad = e.bad || n <= 0
	e.skip(max(n, 0))
	return x
}

// count reads the number of things to follow, each of a byte or more.
func (e *export) count() int {
	n := e.int()
	e.bad = e.bad || n < 0 || n > int64(len(e.rest))
	if e.bad {
		return 0
	}
	return int(n)
}

// sound reports whether every layer has nodes of dim dimensions below covered, all of them
// in the layer beneath, and links only among themselves.
func (e *export) sound(dim int, covered uint32) bool {
	e.int()           // version
	e.int()           // M
	e.skip(8)         // Ml
	e.int()           // EfSearch
	e.skip(e.count()) // name of the distance
	var below map[uint32]bool
	for range e.count() {
		layer, links := map[uint32]bool{}, []uint32(nil)
		for range e.count() {
			key := e.uint32()
			if key >= covered || below != nil && !below[key] || e.count() != dim {
				return false
			}
			layer[key] = true
			e.skip(4 * dim)
			for range e.count() {
				links = append(links, e.uint32())
			}
		}
		for _, key := range links {
			e.bad = e.bad || !layer[key]
		}
		if e.bad || len(layer) == 0 {
			return false
		}
		below = layer
	}
	return !e.bad && len(e.rest) == 0
}

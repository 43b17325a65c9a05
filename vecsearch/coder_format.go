//go:build !windows

package vecsearch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	coder "github.com/coder/hnsw"

	"github.com/freshet-db/freshet/internal/index/hnsw"
)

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

package hnsw

import (
	"bytes"
	"context"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// Rows returns the vector at a position, valid until the next call, or nil to
// leave the position out. Its squared length is at most MaxNorm.
type Rows func(pos int) ([]float32, error)

// batchSize is the number of rows linked at a time.
const batchSize = 128

// A builder adds rows to its own view, of which the graph publishes copies.
type builder struct {
	view
	firsts []uint32  // open-addressed set of the linked nodes, plus one, by identity
	sums   []float32 // of each vector's values, or 0 if unknown: tells twins that truly differ

	fitted  int  // rows that existed when the centre was chosen
	refit   bool // no other centre is to be tried
	blurred int  // nodes whose code is coarse beside the distance to their neighbours
}

// Extend indexes the positions [Covered(), upTo) on up to workers goroutines,
// whose number does not affect the result. It may read earlier rows again.
// After an error it can be called again.
func (g *Graph) Extend(ctx context.Context, rows Rows, upTo, workers int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	crew := newCrew(workers)
	for g.Covered() < upTo {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := g.prepare(rows, upTo); err != nil {
			return err
		}
		b := g.builder
		if err := b.add(rows, min(b.n+batchSize, upTo), crew); err != nil {
			return err
		}
		size := b.size() + 4*int64(len(b.firsts)+len(b.sums))
		if old := g.view.Load(); b.n >= old.n {
			v := b.view
			g.view.Store(&v)
		} else {
			size += old.size()
		}
		g.heap.Store(size)
	}
	return nil
}

// prepare leaves g with a builder that has room for upTo rows. If the codes have
// proved too coarse, that builder starts again: once with a new centre, if the
// first was chosen on little of the data, and otherwise with float32. Searches
// use the old graph until the new one has caught up.
func (g *Graph) prepare(rows Rows, upTo int) (err error) {
	b := g.builder
	switch {
	case b == nil && g.Covered() > 0:
		b = &builder{view: *g.view.Load(), fitted: g.Covered()}
	case b == nil:
		b, err = newBuilder(g.cfg, worthCoding(g.cfg.Dim), rows, upTo)
	case b.blurred > 32+b.n/50:
		if b, err = newBuilder(g.cfg, !b.refit && upTo >= 2*b.fitted, rows, upTo); err == nil {
			b.refit = true
		}
	}
	if err != nil {
		return err
	}
	if room := len(b.twin); room < upTo {
		b.reserve(min(max(upTo, room+room/2), MaxRows))
	}
	g.builder = b
	return nil
}

func newBuilder(cfg Config, coded bool, rows Rows, n int) (b *builder, err error) {
	b = &builder{view: view{Config: cfg, space: space{dim: cfg.Dim, coded: coded}}, fitted: n}
	if coded && cfg.Metric == Dot {
		b.centre, b.refit = make([]float32, cfg.Dim), true
	} else if coded {
		b.centre, err = median(rows, n, cfg.Dim)
	}
	return b, err
}

// median returns the median of each coordinate over a sample of n rows. Unlike the
// mean, it ignores outliers.
func median(rows Rows, n, dim int) ([]float32, error) {
	var sample []float32
	for pos := 0; pos < n; pos += n/128 | 1 {
		v, err := rows(pos)
		if err != nil {
			return nil, err
		}
		sample = append(sample, v...)
	}
	centre, values := make([]float32, dim), make([]float32, len(sample)/dim)
	for i := 0; i < dim && len(values) > 0; i++ {
		for j := range values {
			values[j] = sample[j*dim+i]
		}
		slices.Sort(values)
		centre[i] = values[len(values)/2]
	}
	return centre, nil
}

func (b *builder) reserve(n int) {
	b.grow(n)
	b.sums = resized(b.sums, n)
	b.firsts = make([]uint32, 1<<bits.Len(uint(n+n/2)))
	for node := range uint32(b.n) {
		if b.twin[node] != absent {
			b.first(node)
		}
	}
}

// first returns the earliest node with the same identity as node.
func (b *builder) first(node uint32) uint32 {
	data, scale := b.identity(node)
	for i := xxhash.Sum64(data) + uint64(scale)*0x9e3779b97f4a7c15>>32; ; i++ {
		slot := &b.firsts[i&uint64(len(b.firsts)-1)]
		if *slot == 0 {
			*slot = node + 1
			return node
		}
		if d, s := b.identity(*slot - 1); s == scale && bytes.Equal(d, data) {
			return *slot - 1
		}
	}
}

// add indexes one batch. It reads all the rows before it changes anything that
// a search can reach, so an error leaves the graph whole.
func (b *builder) add(rows Rows, upTo int, crew *crew) error {
	var present []hub
	for pos := b.n; pos < upTo; pos++ {
		v, err := rows(pos)
		if err != nil {
			return err
		}
		b.twin[pos] = absent
		if v != nil {
			b.set(uint32(pos), v)
			b.sums[pos] = sum(v)
			present = append(present, hub{uint32(pos), kernel.Dot(v, v)})
		}
	}
	nodes, linked := make([]uint32, 0, len(present)), present[:0]
	for _, p := range present {
		if first := b.first(p.Node); first != p.Node {
			b.addTwin(first, p.Node)
			continue
		}
		b.twin[p.Node] = 0
		nodes, linked = append(nodes, p.Node), append(linked, p)
	}
	b.updateSketch(upTo)
	b.link(nodes, crew)
	for _, p := range linked {
		b.addHub(p)
	}
	from := b.n
	b.n = upTo
	b.updateFringe(from)
	return nil
}

func sum(v []float32) (s float32) {
	for _, x := range v {
		s += x
	}
	return s
}

// addTwin chains node to first. If the two vectors differ by more than noise,
// the codes are too coarse for them.
func (b *builder) addTwin(first, node uint32) {
	b.twin[node], b.hasTwins = b.twin[first], true
	atomic.StoreUint32(&b.twin[first], node)
	if apart := b.sums[node] - b.sums[first]; b.coded && b.sums[first] != 0 && max(apart, -apart) > b.terms[node].Scale/16 {
		b.blurred++
	}
}

func (b *builder) addHub(h hub) {
	if b.Metric != Dot || h.Norm <= b.hubs[maxHubs-1].Norm {
		return
	}
	at := slices.IndexFunc(b.hubs[:], func(o hub) bool { return o.Norm < h.Norm })
	copy(b.hubs[at+1:], b.hubs[at:])
	b.hubs[at] = h
}

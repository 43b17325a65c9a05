package hnsw

import (
	"math"
	"slices"
	"unsafe"

	"github.com/freshet-db/freshet/internal/kernel"
)

// A space holds the graph's copy of the vectors: 8-bit codes of their offsets
// from a centre, or plain float32 where codes gain nothing or blur too much.
type space struct {
	dim   int
	coded bool

	centre []float32
	codes  []int8
	terms  []kernel.Term

	floats []float32
}

// worthCoding reports whether codes suit a dimension. Sixteen floats already
// fit one cache line.
func worthCoding(dim int) bool { return dim > 16 && dim <= kernel.MaxCode }

// width returns the length of a code.
func (s *space) width() int { return (s.dim + kernel.CodeAlign - 1) &^ (kernel.CodeAlign - 1) }

func (s *space) bytesPerRow() int {
	if s.coded {
		return s.width() + int(unsafe.Sizeof(kernel.Term{}))
	}
	return 4 * s.dim
}

func (s *space) grow(n int) {
	if s.coded {
		s.centre, s.codes, s.terms = slices.Clone(s.centre), resized(s.codes, n*s.width()), resized(s.terms, n)
	} else {
		s.floats = resized(s.floats, n*s.dim)
	}
}

func (s *space) code(node uint32) []int8      { return s.codes[int(node)*s.width():][:s.width()] }
func (s *space) vector(node uint32) []float32 { return s.floats[int(node)*s.dim:][:s.dim] }

func (s *space) set(node uint32, v []float32) {
	if s.coded {
		s.terms[node] = kernel.Encode(s.code(node), v, s.centre)
	} else {
		copy(s.vector(node), v)
	}
}

// identity returns what makes two nodes twins.
func (s *space) identity(node uint32) (data []byte, scale uint32) {
	if s.coded {
		return bytesOf(s.code(node)), math.Float32bits(s.terms[node].Scale)
	}
	return bytesOf(s.vector(node)), 0
}

// blur returns the expected squared distance between a node's vector and its code.
func (s *space) blur(node uint32) float32 {
	if !s.coded {
		return 0
	}
	scale := s.terms[node].Scale
	return scale * scale * float32(s.dim) / 12
}

// A probe is a vector prepared for comparison with nodes.
type probe struct {
	kernel.Probe
	metric Metric
	vector []float32
	term   kernel.Term
}

// aimAt makes p measure squared distances from a node.
func (s *space) aimAt(p *probe, node uint32) {
	p.metric = L2
	if s.coded {
		p.term = s.terms[node]
		p.Probe = kernel.Probe{Code: s.code(node), Offset: p.term.Norm, Weight: 1, Factor: -2 * p.term.Scale}
	} else {
		p.vector = s.vector(node)
	}
}

// aim makes p measure distances from a query, whose code goes into scratch.
func (w *Walk) aim(q []float32) {
	v, p := w.view, &w.probe
	p.metric, p.vector = v.Metric, q
	if !v.coded {
		return
	}
	w.code = sized(w.code, v.width())
	clear(w.code[v.dim:])
	p.Code = w.code
	if v.Metric == Dot {
		// q·x = q·centre + q·(x - centre), so the query is not centred.
		w.origin = sized(w.origin, v.dim)
		p.term = kernel.Encode(p.Code, q, w.origin)
		p.Offset, p.Weight, p.Factor = -kernel.Dot(q, v.centre), 0, -p.term.Scale
		return
	}
	p.term, p.Weight = kernel.Encode(p.Code, q, v.centre), v.Metric.weight()
	p.Offset, p.Factor = p.Weight*p.term.Norm, -2*p.Weight*p.term.Scale
}

// weight turns what the float32 kernel gives into a distance.
func (m Metric) weight() float32 { return [...]float32{L2: 1, Cosine: 0.5, Dot: -1}[m] }

func (s *space) prefetch(nodes []uint32) {
	if s.coded {
		kernel.PrefetchRows(s.codes, s.width(), nodes)
		kernel.PrefetchRows(s.terms, 1, nodes)
	} else {
		kernel.PrefetchRows(s.floats, s.dim, nodes)
	}
}

// score returns the distances from p to nodes, in dst's storage if it is enough.
func (s *space) score(dst []float32, p *probe, nodes []uint32) []float32 {
	dst = sized(dst, len(nodes)+kernel.ScoreSpare)
	switch {
	case s.coded:
		kernel.Score(dst, &p.Probe, s.codes, s.terms, nodes)
		return dst[:len(nodes)]
	case p.metric == Dot:
		kernel.DotAt(dst, p.vector, s.floats, nodes)
	default:
		kernel.L2At(dst, p.vector, s.floats, nodes)
	}
	dst = dst[:len(nodes)]
	if p.metric != L2 {
		for i := range dst {
			dst[i] *= p.metric.weight()
		}
	}
	return dst
}

// slack returns how much farther than node, at distance d, another node may
// seem although it is truly nearer: four deviations of the rounding error in
// the difference of their scores.
func (s *space) slack(p *probe, node uint32, d float32) float32 {
	const rounding = 1e-6
	if !s.coded {
		if p.metric == Cosine {
			return rounding
		}
		return 0
	}
	// Rounding to a step gives each value a variance of step²/12.
	t := s.terms[node]
	vq, vx := float64(p.term.Scale*p.term.Scale/12), float64(t.Scale*t.Scale/12)
	if p.metric == Dot {
		return float32(4*math.Sqrt(2*(vq*float64(t.Norm)+vx*float64(p.term.Norm)))) + rounding*max(d, -d)
	}
	squared := float64(max(d, 0) / p.Weight)
	return p.Weight * float32(4*math.Sqrt(8*squared*(vq+vx))+vx*float64(s.dim))
}

// sized returns s with length n, or a new zeroed slice if s is too small.
func sized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}

func bytesOf[T any](s []T) []byte {
	var elem T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(elem)))
}

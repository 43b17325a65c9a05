package hnsw

import (
	"math"
	"slices"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// A space holds the graph's copy of the vectors: 8-bit codes of their offsets
// from a centre, or plain float32 where codes gain nothing or blur too much.
type space struct {
	dim   int
	coded bool

	centre []float32 // zero under Dot, which a shift would change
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

// aimAt makes p measure from a node.
func (s *space) aimAt(p *probe, m Metric, node uint32) {
	if s.coded {
		p.aimCode(m, s.code(node), s.terms[node])
	} else {
		p.metric, p.vector = m, s.vector(node)
	}
}

// aim makes the walk's probe measure from a query.
func (w *Walk) aim(q []float32) {
	v := w.view
	w.probe.metric, w.probe.vector = v.Metric, q
	if v.coded {
		w.code = sized(w.code, v.width())
		clear(w.code[v.dim:])
		w.probe.aimCode(v.Metric, w.code, kernel.Encode(w.code, q, v.centre))
	}
}

func (p *probe) aimCode(m Metric, code []int8, t kernel.Term) {
	p.metric, p.term = m, t
	if by := m.weight(); m == Dot {
		p.Probe = kernel.Probe{Code: code, Factor: by * t.Scale}
	} else {
		p.Probe = kernel.Probe{Code: code, Offset: by * t.Norm, Weight: by, Factor: -2 * by * t.Scale}
	}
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
	switch {
	case s.coded:
		return p.slack(s.terms[node], s.dim, d)
	case p.metric == Cosine:
		return floatError
	}
	return 0
}

// floatError bounds the relative error of a short sum in float32.
const floatError = 1e-6

func (p *probe) slack(t kernel.Term, dim int, d float32) float32 {
	// Rounding to a step gives each value a variance of step²/12.
	vq, vx := float64(p.term.Scale*p.term.Scale/12), float64(t.Scale*t.Scale/12)
	if p.metric == Dot {
		return float32(4*math.Sqrt(2*(vq*float64(t.Norm)+vx*float64(p.term.Norm)))) + floatError*max(d, -d)
	}
	squared := float64(max(d, 0) / p.Weight)
	return p.Weight * float32(4*math.Sqrt(8*squared*(vq+vx))+vx*float64(dim))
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

package vecsearch

import (
	"fmt"
	"math"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/index/hnsw"
)

// A Metric is a distance between vectors. Smaller is nearer.
type Metric uint8

// The metrics.
const (
	L2     = Metric(hnsw.L2)     // the squared Euclidean distance
	Cosine = Metric(hnsw.Cosine) // 1 - cos; a zero vector is at 1 from every vector
	Dot    = Metric(hnsw.Dot)    // the negated inner product
)

var metricNames = [...]string{L2: "l2", Cosine: "cosine", Dot: "dot"}

// String returns "l2", "cosine" or "dot".
func (m Metric) String() string {
	if m > Dot {
		return fmt.Sprintf("Metric(%d)", uint8(m))
	}
	return metricNames[m]
}

// ParseMetric is the inverse of String. It ignores letter case.
func ParseMetric(name string) (Metric, error) {
	for m, known := range metricNames {
		if strings.EqualFold(name, known) {
			return Metric(m), nil
		}
	}
	return 0, errs.Invalid("%q is not a metric; use l2, cosine or dot", name)
}

// A target is a query vector with its squared length.
type target struct {
	vector []float32
	norm   float32
}

// distances sets dst[i] to the distance from t to row at[i] of rows, or to NaN
// if that row is not finite. Cosine needs the rows' squared lengths in norms.
// Every route ends here, so a row's distance does not depend on the route.
func (m Metric) distances(dst []float32, t target, rows []float32, at []uint32, norms []float32) {
	if m == L2 {
		kernel.L2At(dst, t.vector, rows, at)
	} else {
		kernel.DotAt(dst, t.vector, rows, at)
	}
	for i, d := range dst[:len(at)] {
		switch {
		case !finite(d), m == Cosine && !(ordinary(t.norm) && ordinary(norms[i])):
			dst[i] = m.carefulDistance(t.vector, rows[int(at[i])*len(t.vector):])
		case m == Cosine:
			dst[i] = cosineDistance(float64(d), float64(t.norm), float64(norms[i]))
		case m == Dot:
			dst[i] = 0 - d // never -0
		}
	}
}

// carefulDistance works in float64, where no sum of float32 products overflows
// or underflows.
func (m Metric) carefulDistance(a, b []float32) float32 {
	var ab, aa, bb, l2 float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb, l2 = ab+x*y, aa+x*x, bb+y*y, l2+(x-y)*(x-y)
	}
	switch {
	case !finite(bb):
		return float32(math.NaN())
	case m == L2:
		return float32(l2)
	case m == Dot:
		return float32(0 - ab)
	case aa == 0 || bb == 0:
		return 1
	}
	return cosineDistance(ab, aa, bb)
}

func cosineDistance(ab, aa, bb float64) float32 {
	return float32(min(max(1-ab/math.Sqrt(aa*bb), 0), 2))
}

func finite[T float32 | float64](x T) bool { return x*0 == 0 }

// ordinary reports whether a squared length is far from float32's limits.
func ordinary(norm float32) bool { return norm > 1/hnsw.MaxNorm && norm < hnsw.MaxNorm }

// wideNorm returns the squared length of v, which is finite if and only if v is.
func wideNorm(v []float32) float64 {
	if norm := kernel.Dot(v, v); ordinary(norm) {
		return float64(norm)
	}
	var norm float64
	for _, x := range v {
		norm += float64(x) * float64(x)
	}
	return norm
}

// forIndex returns v as an index takes it, using buf if it must be scaled; they may
// be the same. It returns nil for a vector that is not finite, and for a stray,
// which no index holds: under Cosine one without a direction, and otherwise one so
// long that distances could overflow.
func (m Metric) forIndex(buf, v []float32) (_ []float32, stray bool) {
	norm := wideNorm(v)
	switch {
	case !finite(norm):
		return nil, false
	case m != Cosine && norm <= hnsw.MaxNorm:
		return v, false
	case m != Cosine || norm == 0:
		return nil, true
	case math.Abs(norm-1) < 1e-6: // as most embeddings are, and scaling would only round
		return v, false
	}
	by := 1 / math.Sqrt(norm)
	for i, x := range v {
		buf[i] = float32(float64(x) * by)
	}
	return buf[:len(v)], false
}

// strayDistance returns the least distance from t to a stray.
func (m Metric) strayDistance(t target) float32 {
	switch {
	case m == Cosine:
		return 1
	case m == L2 && t.norm < hnsw.MaxNorm/4:
		return hnsw.MaxNorm / 4
	}
	return float32(math.Inf(-1))
}

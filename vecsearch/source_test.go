package vecsearch_test

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

// A table is a source whose column 0 is a vector and whose column 1, "pos", is
// the row's position. A nil vector is NULL.
type table struct {
	sizes.Carrier
	vectors [][]float32
	dim     int
	bounds  []int
	blocks  [][2]arrow.Array
	live    *scan.Mask
	err     error
}

func newTable(dim, blockRows int, vectors [][]float32) *table {
	t := &table{vectors: vectors, dim: dim, bounds: []int{0}, live: mask.Full(len(vectors))}
	lists := array.NewFixedSizeListBuilder(memory.DefaultAllocator, int32(dim), arrow.PrimitiveTypes.Float32)
	values, positions := lists.ValueBuilder().(*array.Float32Builder), array.NewInt64Builder(memory.DefaultAllocator)
	for pos, v := range vectors {
		if v == nil {
			lists.AppendNull()
		} else {
			lists.Append(true)
			values.AppendValues(v, nil)
		}
		if positions.Append(int64(pos)); positions.Len() == blockRows || pos == len(vectors)-1 {
			t.blocks, t.bounds = append(t.blocks, [2]arrow.Array{lists.NewArray(), positions.NewArray()}), append(t.bounds, pos+1)
		}
	}
	return t
}

func (t *table) Name() string                             { return "table" }
func (t *table) Bounds() []int                            { return t.bounds }
func (t *table) Live(context.Context) (*scan.Mask, error) { return t.live, nil }
func (t *table) Stats(int, int) *scan.Stats               { return nil }

func (t *table) Column(_ context.Context, block, col int) (arrow.Array, error) {
	return t.blocks[block][col], t.err
}

// without returns a snapshot of t in which some rows are dead.
func (t *table) without(dead func(pos int) bool) *table {
	var kill []uint32
	for pos := range t.vectors {
		if dead(pos) {
			kill = append(kill, uint32(pos))
		}
	}
	out := *t
	out.live = t.live.Derive(len(t.vectors), kill)
	return &out
}

func (t *table) index(tb testing.TB, cfg vecsearch.Config) *vecsearch.Index {
	tb.Helper()
	cfg.Dim = t.dim
	x := vecsearch.NewIndex(cfg)
	t.extend(tb, x, len(t.vectors))
	return x
}

func (t *table) extend(tb testing.TB, x *vecsearch.Index, upTo int) {
	tb.Helper()
	if err := x.Extend(tb.Context(), t, 0, upTo, 2); err != nil || x.Covered() != upTo {
		tb.Fatalf("Extend to %d: covered %d, error %v", upTo, x.Covered(), err)
	}
}

const clusters = 16

// clustered returns points of which the i-th is in cluster i%clusters. The
// clusters are the same for every seed.
func clustered(seed uint64, n, dim int) [][]float32 {
	r := rand.New(rand.NewPCG(0, 0))
	centres := make([]float32, clusters*dim)
	for i := range centres {
		centres[i] = 3 + float32(r.NormFloat64())
	}
	r = rand.New(rand.NewPCG(seed, 1))
	out := make([][]float32, n)
	for i := range out {
		out[i] = slices.Clone(centres[i%clusters*dim:][:dim])
		for j := range out[i] {
			out[i][j] += float32(r.NormFloat64()) * 2 / float32(2+j/4)
		}
	}
	return out
}

// line returns (i, 0, 0…) for each i below n.
func line(n, dim int) [][]float32 {
	out := make([][]float32, n)
	for i := range out {
		out[i] = make([]float32, dim)
		out[i][0] = float32(i)
	}
	return out
}

func distance(m vecsearch.Metric, a, b []float32) float64 {
	var ab, aa, bb, l2 float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb, l2 = ab+x*y, aa+x*x, bb+y*y, l2+(x-y)*(x-y)
	}
	switch {
	case math.IsNaN(bb) || math.IsInf(bb, 0):
		return math.NaN()
	case m == vecsearch.L2:
		return l2
	case m == vecsearch.Dot:
		return -ab
	case aa*bb == 0:
		return 1
	}
	return 1 - ab/math.Sqrt(aa*bb)
}

// check searches, asserts every guarantee against a plain model, and returns the recall.
func check(t *testing.T, parts []vecsearch.Part, q vecsearch.Query, vectors [][]float32) (float64, vecsearch.Usage) {
	t.Helper()
	results, usage, err := vecsearch.Search(t.Context(), parts, q, vectors)
	if err != nil || len(results) != len(vectors) {
		t.Fatalf("%d results, error %v", len(results), err)
	}
	found, wanted := 0, 0
	for i, hits := range results {
		var all []float64
		for _, p := range parts {
			tab := p.Source.(*table)
			for pos, v := range tab.vectors {
				if v != nil && tab.live.Has(uint32(pos)) {
					all = append(all, distance(q.Metric, vectors[i], v))
				}
			}
		}
		all = slices.DeleteFunc(all, math.IsNaN)
		slices.Sort(all)
		if k := min(cmp.Or(q.K, 10), len(all)); len(hits) != k {
			t.Fatalf("vector %d: %d hits, want %d", i, len(hits), k)
		}
		for j, h := range hits {
			tab := parts[h.Source].Source.(*table)
			if !tab.live.Has(h.Position) || tab.vectors[h.Position] == nil {
				t.Fatalf("vector %d: hit %v is not eligible", i, h)
			}
			d := distance(q.Metric, vectors[i], tab.vectors[h.Position])
			if h.Distance != float32(d) && !(math.Abs(float64(h.Distance)-d) <= 1e-4*max(1, math.Abs(d))) {
				t.Fatalf("vector %d: hit %v is at %v", i, h, d)
			}
			if j > 0 && cmp.Or(cmp.Compare(hits[j-1].Distance, h.Distance), hits[j-1].Source-h.Source, int(hits[j-1].Position)-int(h.Position)) >= 0 {
				t.Fatalf("vector %d: hit %v follows %v", i, h, hits[j-1])
			}
			if kth := all[len(hits)-1]; d <= kth+1e-6*math.Abs(kth)+1e-6 || float32(d) == float32(kth) {
				found++
			}
		}
		wanted += len(hits)
	}
	if wanted == 0 {
		return 1, usage
	}
	return float64(found) / float64(wanted), usage
}

// tiny returns the parts with their sources under the tiny sizes.
func tiny(parts []vecsearch.Part) []vecsearch.Part { return under(sizes.Tiny(), parts) }

// walking returns the parts with the exact-scan threshold at zero.
func walking(parts []vecsearch.Part) []vecsearch.Part {
	if len(parts) == 0 {
		return nil
	}
	t := *sizes.Of(parts[0].Source)
	t.AlwaysWalk = true
	return under(&t, parts)
}

func under(t *sizes.Table, parts []vecsearch.Part) []vecsearch.Part {
	parts = slices.Clone(parts)
	for i, p := range parts {
		src := *p.Source.(*table)
		src.Carrier, parts[i].Source = sizes.Carry(t), &src
	}
	return parts
}

// wantRecall is check with the exact-scan threshold at zero.
func wantRecall(t *testing.T, least float64, parts []vecsearch.Part, q vecsearch.Query, vectors [][]float32) vecsearch.Usage {
	t.Helper()
	recall, usage := check(t, walking(tiny(parts)), q, vectors)
	if recall < least || usage.Graph == 0 {
		t.Errorf("recall %.3f with %+v, want %v from a graph", recall, usage, least)
	}
	return usage
}

func eachGraph(t *testing.T, f func(t *testing.T, cfg vecsearch.Config)) {
	t.Run("own", func(t *testing.T) { f(t, vecsearch.Config{EfConstruction: 40}) })
	t.Run("coder", func(t *testing.T) {
		if runtime.GOOS == "windows" {
			t.Skip("coder/hnsw does not build on Windows")
		}
		f(t, vecsearch.Config{Coder: true, M: 8, EfConstruction: 16})
	})
}

func only(src *table, x *vecsearch.Index) []vecsearch.Part {
	return []vecsearch.Part{{Source: src, Index: x}}
}

var metrics = []vecsearch.Metric{vecsearch.L2, vecsearch.Cosine, vecsearch.Dot}

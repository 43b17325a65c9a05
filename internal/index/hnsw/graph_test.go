package hnsw

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// cloud returns points that vary much along a few directions and little along the rest.
func cloud(seed uint64, n, dim int) [][]float32 {
	r, directions := rand.New(rand.NewPCG(0, 0)), make([]float32, 8*dim)
	for i := range directions {
		directions[i] = float32(r.NormFloat64())
	}
	r = rand.New(rand.NewPCG(seed, 1))
	out, z := make([][]float32, n), make([]float32, 8)
	for i := range out {
		for j := range z {
			z[j] = float32(r.NormFloat64())
		}
		out[i] = make([]float32, dim)
		kernel.DotRows(out[i], z, directions)
		for j := range out[i] {
			out[i][j] += r.Float32()
		}
	}
	return out
}

// grown returns a graph that met the rows in steps, starting from one.
func grown(t testing.TB, rows [][]float32, workers int) *Graph {
	t.Helper()
	g := New(Config{Dim: len(rows[0]), M: 8, EfConstruction: 32})
	for n := 1; g.Covered() < len(rows); n += 1 + n/2 {
		before := g.Covered()
		err := g.Extend(t.Context(), func(pos int) ([]float32, error) {
			if g.Covered() < before {
				t.Error("Covered fell")
			}
			return rows[pos], nil
		}, min(n, len(rows)), workers)
		if err != nil {
			t.Fatal(err)
		}
	}
	return g
}

// recall returns the share of the ten nearest allowed rows that are candidates,
// and the mean number of candidates.
func recall(t *testing.T, g *Graph, rows, queries [][]float32, allow *mask.Mask, walk bool) (share, candidates float64) {
	t.Helper()
	table := *sizes.Default()
	table.AlwaysWalk = walk
	for _, q := range queries {
		w := g.Search(&Request{Vector: q, Allow: allow, Limit: len(rows), Eligible: allow.Count(), K: 10, Ef: 64, Carrier: sizes.Carry(&table)})
		for w.Step() {
		}
		ok := w.Finish()
		if _, scanned := w.Route(); !ok || scanned == walk {
			t.Fatalf("finished %v, scanned %v", ok, scanned)
		}
		found := w.Candidates(nil)
		w.Close()
		var nearest []Candidate
		for pos, v := range rows {
			if allow.Has(uint32(pos)) {
				nearest = append(nearest, Candidate{Position: uint32(pos), Distance: kernel.L2(q, v)})
			}
		}
		slices.SortFunc(nearest, func(a, b Candidate) int { return cmp.Compare(a.Distance, b.Distance) })
		for _, want := range nearest[:10] {
			share += float64(one(slices.ContainsFunc(found, func(c Candidate) bool { return c.Position == want.Position })))
		}
		candidates += float64(len(found))
	}
	return share / float64(10*len(queries)), candidates / float64(len(queries))
}

func TestCodesFollowTheData(t *testing.T) {
	const n, dim = 1000, 24
	for _, c := range []struct {
		name         string
		change       func(i int, x float32) float32
		coded, refit bool
	}{
		{"plain", func(_ int, x float32) float32 { return x }, true, false},
		{"far from the origin", func(_ int, x float32) float32 { return x + 1e4 }, true, false},
		{"outliers", func(i int, x float32) float32 { return x * float32(1+99*one(i%100 == 50)) }, true, false},
		{"first row an outlier", func(i int, x float32) float32 { return x + float32(1e3*one(i == 0)) }, true, true},
		{"growing scale", func(i int, x float32) float32 { return x * float32(1+i) }, true, false},
		{"drift", func(i int, x float32) float32 { return x + float32(i*i)/100 }, false, true},
		{"distant clusters", func(i int, x float32) float32 { return x + float32(i%3)*300 }, false, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			rows := cloud(1, n, dim)
			var queries [][]float32
			for i, v := range rows {
				for j, x := range v {
					v[j] = c.change(i, x)
				}
				if i%30 == 7 {
					queries = append(queries, v)
				}
			}
			g := grown(t, rows, 2)
			if b := g.builder; b.coded != c.coded || b.refit != c.refit {
				t.Errorf("coded %v, refit %v", b.coded, b.refit)
			}
			if got, candidates := recall(t, g, rows, queries, mask.Full(n), true); got < 0.95 || candidates > 20 {
				t.Errorf("recall %.3f from %.1f candidates", got, candidates)
			}
		})
	}
}

func TestLongLine(t *testing.T) {
	const n = 5000
	var rows, queries [][]float32
	for i := range n {
		if rows = append(rows, []float32{float32(200 * i), 0}); i%500 == 0 {
			queries = append(queries, []float32{float32(200*i) + 1, 0})
		}
	}
	if got, _ := recall(t, grown(t, rows, 2), rows, queries, mask.Full(n), true); got != 1 {
		t.Errorf("recall %.3f", got)
	}
}

// Rows that differ by less than a code can show are all candidates, and trap nothing.
func TestNearTwins(t *testing.T) {
	rows := cloud(1, 1000, 32)
	for i := 101; i < 600; i++ {
		copy(rows[i], rows[100])
		rows[i][i%32] += float32(i) * 1e-7
	}
	g := grown(t, rows, 2)
	if got, _ := recall(t, g, rows, append(cloud(2, 30, 32), rows[333]), mask.Full(1000), true); got < 0.97 || !g.builder.hasTwins {
		t.Errorf("recall %.3f, twins %v", got, g.builder.hasTwins)
	}
}

func store(t *testing.T, g *Graph) []byte {
	t.Helper()
	var buf bytes.Buffer
	if _, err := g.WriteTo(&buf); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func TestWorkersDoNotChangeTheGraph(t *testing.T) {
	rows := cloud(1, 1000, 20)
	if !bytes.Equal(store(t, grown(t, rows, 1)), store(t, grown(t, rows, 5))) {
		t.Error("the graphs differ")
	}
}

func TestSketchLosesNothing(t *testing.T) {
	const n, dim = 2600, 400
	rows, queries := cloud(1, n, dim), cloud(2, 20, dim)
	for _, v := range rows[2200:] { // along no axis of the sketch
		slices.Reverse(v)
	}
	for _, q := range queries[10:] {
		slices.Reverse(q)
	}
	built := grown(t, rows, 2)
	g, err := Load(built.cfg, store(t, built))
	if err != nil || !g.view.Load().sketch.exists() {
		t.Fatalf("no sketch, error %v", err)
	}
	allow := mask.FromDead(n, slices.Repeat([]uint64{0x5555555555555555}, n/64))
	if got, candidates := recall(t, g, rows, queries, allow, false); got != 1 || candidates > 20 {
		t.Errorf("recall %.3f from %.1f candidates", got, candidates)
	}
}

func TestNoiseHasNoAxes(t *testing.T) {
	const n, dim = 400, 400
	r, rows := rand.New(rand.NewPCG(1, 1)), make([]float32, n*dim)
	for row := range slices.Chunk(rows, dim) {
		for i := range row {
			row[i] = float32(r.NormFloat64())
		}
		normalise(row)
	}
	if principalAxes(rows, dim) != nil {
		t.Error("noise got a sketch")
	}
}

func TestOneSlotInSixteenRises(t *testing.T) {
	var counts [maxHeight + 1]int
	for node := range uint32(1 << 16) {
		for h := range min(heightOf(node), 5) {
			counts[h]++
		}
	}
	if want := []int{1 << 16, 1 << 12, 1 << 8, 1 << 4, 1}; !slices.Equal(counts[:5], want) {
		t.Errorf("layers of %v nodes, want %v", counts[:5], want)
	}
}

func TestEntriesSortByDistance(t *testing.T) {
	want := []float32{-infinity, -2, -1e-40, 0, 1e-40, 1, 3, infinity}
	var sorted []entry
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(len(want)) {
		sorted, _ = insert(sorted, entryOf(want[i], MaxRows-1-uint32(i)))
	}
	for i, e := range sorted {
		if e.distance() != want[i] || e.node() != MaxRows-1-uint32(i) {
			t.Errorf("entry %d is node %d at %v", i, e.node(), e.distance())
		}
	}
}

package vecsearch_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

func TestScenarios(t *testing.T) {
	for _, dim := range []int{2, 20} { // float32 in the graph, then codes
		origin := line(1, dim)
		moved := append(line(201, dim)[1:], append([]float32{9999}, origin[0][1:]...))
		rewritten := append(slices.Repeat(origin, 500), line(201, dim)[1:]...)
		for _, c := range []struct {
			name    string
			rows    [][]float32
			dead    func(pos int) bool
			k       int
			queries [][]float32
		}{
			{"vector moved away", moved, func(p int) bool { return p == 0 }, 1, origin},
			{"fewer than k", line(1000, dim), func(p int) bool { return p < 500 }, 10, origin},
			{"ten rows left", line(1000, dim), func(p int) bool { return p < 990 }, 10, origin},
			{"vector set to NULL", append(line(2, dim), nil), func(p int) bool { return p == 0 }, 2, origin},
			{"unchanged vector rewritten", rewritten, func(p int) bool { return p < 499 }, 1, rewritten[499:560]},
			{"many live at one point", rewritten, func(int) bool { return false }, 3, rewritten[499:505]},
		} {
			t.Run(fmt.Sprint(c.name, "/", dim), func(t *testing.T) {
				eachGraph(t, func(t *testing.T, cfg vecsearch.Config) {
					if cfg.Coder && dim > 2 {
						t.Skip("coder/hnsw has no codes")
					}
					tab := newTable(dim, 64, c.rows)
					wantRecall(t, 1, only(tab.without(c.dead), tab.index(t, cfg)), vecsearch.Query{K: c.k}, c.queries)
				})
			})
		}
	}
}

// Whatever the layout, and whatever is in the vectors, the guarantees hold.
func TestGuarantees(t *testing.T) {
	eachGraph(t, func(t *testing.T, cfg vecsearch.Config) {
		for seed := range uint64(40) {
			r := rand.New(rand.NewPCG(seed, 2))
			cfg.Dim, cfg.Metric = []int{1, 3, 17, 40}[r.IntN(4)], metrics[r.IntN(3)]
			var parts []vecsearch.Part
			for range r.IntN(4) {
				rows := awkward(r, r.IntN(200), cfg.Dim)
				var x *vecsearch.Index
				if r.IntN(5) > 0 {
					x = vecsearch.NewIndex(cfg)
					newTable(cfg.Dim, 50, rows).extend(t, x, max(len(rows)-r.IntN(2)*r.IntN(100), 0))
				}
				deadShare := r.Float64()
				tab := newTable(cfg.Dim, 1+r.IntN(100), rows[:max(len(rows)-r.IntN(2)*r.IntN(100), 0)])
				parts = append(parts, vecsearch.Part{Source: tab.without(func(int) bool { return r.Float64() < deadShare }), Index: x})
			}
			queries := slices.DeleteFunc(awkward(r, 10, cfg.Dim), func(v []float32) bool {
				return v == nil || math.IsNaN(distance(vecsearch.L2, v, v))
			})
			q := vecsearch.Query{Metric: cfg.Metric, K: []int{0, 1, 50, math.MaxInt}[r.IntN(4)], Ef: []int{0, 1, math.MaxInt}[r.IntN(3)]}
			check(t, parts, q, queries)
			check(t, walking(tiny(parts)), q, queries)
			q.Exact = true
			if recall, usage := check(t, parts, q, queries); recall != 1 || usage.Graph+usage.Codes > 0 {
				t.Fatalf("seed %d: an exact search has recall %v with %+v", seed, recall, usage)
			}
		}
	})
}

// awkward returns vectors among which are NULLs, repeats, zeros and extremes.
func awkward(r *rand.Rand, n, dim int) [][]float32 {
	rows := clustered(r.Uint64(), n, dim)
	for i, v := range rows {
		switch kind := r.IntN(40); kind {
		case 0, 1:
			rows[i] = nil
		case 2, 3, 4:
			rows[i] = rows[r.IntN(i+1)]
		case 5, 6, 7, 8, 9, 10:
			by := []float32{0, 1e-30, 1e13, 1e30, float32(math.Inf(1)), float32(math.NaN())}[kind-5]
			for j := range v {
				v[j] = max(v[j], -v[j]) * by
			}
		}
	}
	return rows
}

func TestRecall(t *testing.T) {
	const dim = 32
	rows := clustered(1, 2400, dim)
	for _, pos := range []int{0, 1000, 2000} {
		for j := range rows[pos] {
			rows[pos][j] *= 100
		}
	}
	tab, queries := newTable(dim, 1000, rows), clustered(2, 10*clusters, dim)
	var ofOneCluster [][]float32
	for q := range slices.Chunk(queries, clusters) {
		ofOneCluster = append(ofOneCluster, q[0])
	}
	for _, m := range metrics {
		x := tab.index(t, vecsearch.Config{Metric: m, EfConstruction: 50})
		for name, dead := range map[string]func(int) bool{
			"all":             func(int) bool { return false },
			"half":            func(p int) bool { return p/clusters%2 == 0 },
			"a tenth":         func(p int) bool { return p/clusters%10 > 0 },
			"other clusters":  func(p int) bool { return p%clusters == 0 },
			"another cluster": func(p int) bool { return p%clusters != 1 },
		} {
			t.Run(fmt.Sprint(m, "/", name), func(t *testing.T) {
				parts, q := only(tab.without(dead), x), vecsearch.Query{Metric: m}
				if usage := wantRecall(t, 0.95, parts, q, ofOneCluster); usage.Exact > 0 {
					t.Errorf("the index needed help: %+v", usage)
				}
				if recall, usage := check(t, parts, q, ofOneCluster); recall < 0.95 {
					t.Errorf("recall %.3f with %+v", recall, usage)
				}
			})
		}
	}
}

// The neighbours may all lie in the smallest source.
func TestSourcesShareTheWork(t *testing.T) {
	const dim = 32
	var groups [3][][]float32
	for i, v := range clustered(3, 4000, dim) {
		g := i / clusters % 2
		if i%clusters == 0 {
			g = 2
		}
		groups[g] = append(groups[g], v)
	}
	var parts []vecsearch.Part
	for _, rows := range groups {
		tab := newTable(dim, 500, rows)
		parts = append(parts, vecsearch.Part{
			Source: tab.without(func(p int) bool { return p%7 < 3 }), Index: tab.index(t, vecsearch.Config{EfConstruction: 40}),
		})
	}
	queries := clustered(4, 2*clusters, dim)
	if usage := wantRecall(t, 0.98, parts, vecsearch.Query{}, queries); usage != (vecsearch.Usage{Graph: 3 * len(queries)}) {
		t.Errorf("usage %+v", usage)
	}
}

func TestRoutes(t *testing.T) {
	const dim = 64
	tab, query := newTable(dim, 4096, clustered(5, 12000, dim)), clustered(6, 1, dim)
	x := vecsearch.NewIndex(vecsearch.Config{Dim: dim, M: 8, EfConstruction: 16})
	tab.extend(t, x, 11990)
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "vec", Type: tab.blocks[0][0].DataType()}, {Name: "pos", Type: arrow.PrimitiveTypes.Int64},
	}, nil)
	for _, c := range []struct {
		below  int
		metric vecsearch.Metric
		want   vecsearch.Usage
	}{
		{12000, vecsearch.L2, vecsearch.Usage{Graph: 1, Exact: 1}},
		{11990, vecsearch.L2, vecsearch.Usage{Graph: 1}},
		{1000, vecsearch.L2, vecsearch.Usage{Codes: 1}},
		{20, vecsearch.L2, vecsearch.Usage{Exact: 1}},
		{11990, vecsearch.Dot, vecsearch.Usage{Exact: 1}},
		{0, vecsearch.L2, vecsearch.Usage{}},
	} {
		filter, err := scan.Compile(schema, "pos < ?", c.below)
		if err != nil {
			t.Fatal(err)
		}
		got, usage, err := vecsearch.Search(t.Context(), only(tab, x), vecsearch.Query{Metric: c.metric, Filter: filter}, query)
		if err != nil || usage != c.want {
			t.Fatalf("%+v: usage %+v, error %v", c, usage, err)
		}
		masked := tab.without(func(p int) bool { return p >= c.below })
		want, _, err := vecsearch.Search(t.Context(), only(masked, nil), vecsearch.Query{Metric: c.metric}, query)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: got %v, want %v, error %v", c, got, want, err)
		}
	}
}

func TestDistancesDoNotDependOnTheRoute(t *testing.T) {
	const dim = 37
	tab, queries := newTable(dim, 70, clustered(9, 200, dim)), clustered(10, 5, dim)
	for _, m := range metrics {
		parts := only(tab, tab.index(t, vecsearch.Config{Metric: m}))
		walked, usage, err1 := vecsearch.Search(t.Context(), walking(parts), vecsearch.Query{Metric: m, Ef: 150}, queries)
		exact, _, err2 := vecsearch.Search(t.Context(), parts, vecsearch.Query{Metric: m, Exact: true}, queries)
		if err := errors.Join(err1, err2); err != nil || usage.Exact > 0 || !reflect.DeepEqual(walked, exact) {
			t.Errorf("%v: %v with %+v, but exactly %v, error %v", m, walked, usage, exact, err)
		}
	}
}

func TestManyVectorsEqualSingleSearches(t *testing.T) {
	const dim = 50
	tab, queries := newTable(dim, 700, clustered(7, 1500, dim)), clustered(8, 150, dim)
	for _, m := range metrics {
		x := vecsearch.NewIndex(vecsearch.Config{Metric: m, Dim: dim, EfConstruction: 20})
		tab.extend(t, x, 800)
		parts, q := only(tab, x), vecsearch.Query{Metric: m, K: 5}
		together, _, err := vecsearch.Search(t.Context(), parts, q, queries)
		if err != nil {
			t.Fatal(err)
		}
		for i := range queries {
			alone, _, err := vecsearch.Search(t.Context(), parts, q, queries[i:i+1])
			if err != nil || !slices.Equal(alone[0], together[i]) {
				t.Fatalf("%v, vector %d: %v alone, %v together, error %v", m, i, alone, together[i], err)
			}
		}
	}
}

// A zero vector, at distance 1, is nearer than one that points away.
func TestCosineOfZero(t *testing.T) {
	eachGraph(t, func(t *testing.T, cfg vecsearch.Config) {
		cfg.Metric = vecsearch.Cosine
		tab := newTable(2, 10, [][]float32{{-1, 0}, {0, 0}, {-1, 1}, {2, 0}})
		wantRecall(t, 1, only(tab, tab.index(t, cfg)), vecsearch.Query{Metric: vecsearch.Cosine, K: 2}, [][]float32{{1, 0}, {0, 0}})
	})
}

func TestBadQueries(t *testing.T) {
	tab := newTable(2, 10, line(5, 2))
	x := tab.index(t, vecsearch.Config{})
	for _, c := range []struct {
		q       vecsearch.Query
		index   *vecsearch.Index
		vectors [][]float32
		want    string
	}{
		{vecsearch.Query{K: -1}, x, line(1, 2), "negative"},
		{vecsearch.Query{Metric: 9}, x, line(1, 2), "Metric(9)"},
		{vecsearch.Query{Column: 1}, x, line(1, 2), "int64"},
		{vecsearch.Query{}, x, line(1, 3), "2 dimensions, not 3"},
		{vecsearch.Query{}, nil, line(1, 3), "2 dimensions, not 3"},
		{vecsearch.Query{}, x, [][]float32{{1, 2}, {1}}, "vector 1 has 1 dimensions"},
		{vecsearch.Query{}, x, [][]float32{{}}, "empty"},
		{vecsearch.Query{}, x, [][]float32{{1, float32(math.NaN())}}, "NaN"},
	} {
		_, _, err := vecsearch.Search(t.Context(), only(tab, c.index), c.q, c.vectors)
		if !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error about %q", err, c.want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := vecsearch.Search(ctx, only(tab, x), vecsearch.Query{}, line(1, 2)); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
	tab.err = errors.New("unreadable")
	for _, parts := range [][]vecsearch.Part{only(tab, x), walking(only(tab, x))} {
		if _, _, err := vecsearch.Search(t.Context(), parts, vecsearch.Query{}, line(3, 2)); !errors.Is(err, tab.err) {
			t.Errorf("unreadable source: got %v", err)
		}
	}
}

func TestParseMetric(t *testing.T) {
	for name, want := range map[string]vecsearch.Metric{"l2": vecsearch.L2, "Cosine": vecsearch.Cosine, "dot": vecsearch.Dot} {
		if m, err := vecsearch.ParseMetric(name); err != nil || m != want || m.String() != strings.ToLower(name) {
			t.Errorf("%s: got %v, error %v", name, m, err)
		}
	}
	if _, err := vecsearch.ParseMetric("l1"); !errors.Is(err, errs.ErrInvalid) {
		t.Errorf("l1: got %v", err)
	}
}

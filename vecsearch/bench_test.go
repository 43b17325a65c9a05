package vecsearch_test

import (
	"testing"

	"github.com/freshet-db/freshet/vecsearch"
)

const benchRows, benchDim = 20000, 128

func BenchmarkSearch(b *testing.B) {
	tab, queries := newTable(benchDim, 8192, clustered(1, benchRows, benchDim)), clustered(2, 1000, benchDim)
	x := tab.index(b, vecsearch.Config{})
	for _, c := range []struct {
		name  string
		parts []vecsearch.Part
	}{
		{"graph", only(tab, x)},
		{"graph, half dead", only(tab.without(func(p int) bool { return p/clusters%2 == 0 }), x)},
		{"codes, a tenth live", only(tab.without(func(p int) bool { return p%10 > 0 }), x)},
		{"exact", only(tab, nil)},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, _, err := vecsearch.Search(b.Context(), c.parts, vecsearch.Query{}, queries[i%len(queries):][:1]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkExtend(b *testing.B) {
	tab := newTable(benchDim, 8192, clustered(1, benchRows, benchDim))
	for b.Loop() {
		tab.index(b, vecsearch.Config{})
	}
	b.ReportMetric(float64(b.N*benchRows)/b.Elapsed().Seconds(), "rows/s")
}

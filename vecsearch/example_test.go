package vecsearch_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-db/freshet/vecsearch"
)

func Example() {
	ctx := context.Background()

	// Any scan.Source will do. In this one row i is (i, 0), and the first 500 are dead.
	source := newTable(2, 256, line(1000, 2)).without(func(pos int) bool { return pos < 500 })

	// The index need not keep up: the last 100 rows are scanned exactly.
	index := vecsearch.NewIndex(vecsearch.Config{Metric: vecsearch.L2, Dim: 2})
	if err := index.Extend(ctx, source, 0, 900, 1); err != nil {
		log.Fatal(err)
	}

	parts := []vecsearch.Part{{Source: source, Index: index}}
	hits, _, err := vecsearch.Search(ctx, parts, vecsearch.Query{K: 2}, [][]float32{{490, 0}, {1001, 0}})
	if err != nil {
		log.Fatal(err)
	}
	for i := range hits {
		for _, h := range hits[i] {
			fmt.Printf("vector %d: position %d at %v\n", i, h.Position, h.Distance)
		}
	}
	// Output:
	// vector 0: position 500 at 100
	// vector 0: position 501 at 121
	// vector 1: position 999 at 4
	// vector 1: position 998 at 9
}

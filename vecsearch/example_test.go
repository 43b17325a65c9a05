package vecsearch_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-db/freshet/scan"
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

func ExampleCodebook() {
	ctx := context.Background()

	// Row i of the first source is (i, 0, 0…), and the second carries on from 1,000.
	const dim = 32
	vectors := line(2000, dim)
	sources := []scan.Source{newTable(dim, 256, vectors[:1000]), newTable(dim, 256, vectors[1000:])}

	sample, err := vecsearch.NewSample(ctx, sources, vecsearch.Training{Metric: vecsearch.L2, Dim: dim})
	if err != nil {
		log.Fatal(err)
	}
	codebook, err := sample.Train(ctx)
	if err != nil {
		log.Fatal(err)
	}

	// Each source has an index of its own. They share the codebook, so they are searched as one.
	var parts []vecsearch.Part
	for _, source := range sources {
		index := vecsearch.NewIndex(vecsearch.Config{Metric: vecsearch.L2, Dim: dim, Codebook: codebook})
		if err := index.Extend(ctx, source, 0, 1000, 1); err != nil {
			log.Fatal(err)
		}
		parts = append(parts, vecsearch.Part{Source: source, Index: index})
	}

	query := make([]float32, dim)
	query[0] = 999.25
	hits, usage, err := vecsearch.Search(ctx, parts, vecsearch.Query{K: 2}, [][]float32{query})
	if err != nil {
		log.Fatal(err)
	}
	for _, h := range hits[0] {
		fmt.Printf("source %d: position %d at %v\n", h.Source, h.Position, h.Distance)
	}
	fmt.Println(usage.Partitions, "sources by partitions,", usage.Exact, "exactly")
	// Output:
	// source 0: position 999 at 0.0625
	// source 1: position 0 at 0.5625
	// 2 sources by partitions, 0 exactly
}

package scan_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-db/freshet/scan"
)

func Example() {
	// A source with the rows (n, digit) for n from 0 to 49, in blocks of ten.
	// The row at position 37 has been replaced or deleted.
	src := numbers(50, 10, 37).withStats()

	f, err := scan.Compile(numbersSchema, "n > ? AND digit IN ?", 25, []int{2, 7})
	if err != nil {
		log.Fatal(err)
	}
	r := scan.New(context.Background(), numbersSchema, []scan.Source{src}, scan.Options{Filter: f, Columns: []int{0}})
	defer r.Release()
	for r.Next() {
		fmt.Println(r.RecordBatch().Column(0))
	}
	if err := r.Err(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("blocks pruned:", r.Explain()[0].Pruned)
	// Output:
	// [27 32 42 47]
	// blocks pruned: 2
}

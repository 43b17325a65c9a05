package memtable_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/scan"
)

func Example() {
	columns := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "v", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	}, nil)
	table, err := memtable.New(columns, "id")
	if err != nil {
		log.Fatal(err)
	}
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns,
		strings.NewReader(`[{"id": 1, "v": 100}, {"id": 2, "v": 200}, {"id": 1, "v": null}]`))
	if err != nil {
		log.Fatal(err)
	}
	if err := table.Upsert(rows); err != nil {
		log.Fatal(err)
	}

	// The newest row of key 1 fails the filter, and the old one does not stand in.
	filter, err := scan.Compile(columns, "v IS NOT NULL")
	if err != nil {
		log.Fatal(err)
	}
	r := scan.New(context.Background(), columns, []scan.Source{table.View()}, scan.Options{Filter: filter, Columns: []int{0, 1}})
	defer r.Release()
	for r.Next() {
		fmt.Println(r.RecordBatch().Columns())
	}
	// Output: [[2] [200]]
}

package generation_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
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
	ctx, st := context.Background(), store.NewMemory()
	if err := flush.Write(ctx, st, "first.arrow", table.View()); err != nil {
		log.Fatal(err)
	}

	// A generation shows the newest row of each key, in arrival order.
	g, err := generation.Open(ctx, st, "first.arrow")
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	r := scan.New(ctx, g.Schema(), []scan.Source{g}, scan.Options{Columns: []int{0, 1}})
	defer r.Release()
	for r.Next() {
		fmt.Println(r.RecordBatch().Columns())
	}
	// Output: [[2 1] [200 (null)]]
}

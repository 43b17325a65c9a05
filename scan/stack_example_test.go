package scan_test

import (
	"context"
	"errors"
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

// Key 1 is flushed with a value, and then again with NULL. A filter must not bring the
// first back.
func ExampleNewStack() {
	ctx, st := context.Background(), store.NewMemory()
	columns := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "v", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	}, nil)
	var layers []scan.Layer
	for i, text := range []string{`[{"id": 1, "v": 100}, {"id": 2, "v": 200}]`, `[{"id": 1, "v": null}]`} {
		rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(text))
		if err != nil {
			log.Fatal(err)
		}
		table, err := memtable.New(columns, "id")
		if err != nil {
			log.Fatal(err)
		}
		name := fmt.Sprint(i, ".arrow")
		if err := errors.Join(table.Upsert(rows), flush.Write(ctx, st, name, table.View())); err != nil {
			log.Fatal(err)
		}
		g, err := generation.Open(ctx, st, name)
		if err != nil {
			log.Fatal(err)
		}
		defer g.Close()
		layers = append(layers, g)
	}

	stack, err := scan.NewStack(layers, scan.StackOptions{})
	if err != nil {
		log.Fatal(err)
	}
	sources, err := stack.Now().Sources(ctx)
	if err != nil {
		log.Fatal(err)
	}
	filter, err := scan.Compile(columns, "v IS NOT NULL")
	if err != nil {
		log.Fatal(err)
	}
	r := scan.New(ctx, columns, sources, scan.Options{Filter: filter, Columns: []int{0, 1}})
	defer r.Release()
	for r.Next() {
		fmt.Println(r.RecordBatch().Columns())
	}
	// Output: [[2] [200]]
}

package flush_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/memtable"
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

	// Any Arrow reader takes the file. It sees every row, in arrival order.
	data, err := st.Get(ctx, "first.arrow")
	if err != nil {
		log.Fatal(err)
	}
	file, err := ipc.NewFileReader(bytes.NewReader(data))
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	block, err := file.RecordBatch(0)
	fmt.Println(block.Columns(), err)
	// Output: [[1 2 1] [100 200 (null)]] <nil>
}

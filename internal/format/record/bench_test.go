package record

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

func events(n int) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "at", Type: arrow.PrimitiveTypes.Int64},
		{Name: "price", Type: arrow.PrimitiveTypes.Float64},
		{Name: "title", Type: arrow.BinaryTypes.String},
	}, nil))
	for i := range n {
		b.Field(0).(*array.Int64Builder).Append(int64(i))
		b.Field(1).(*array.Int64Builder).Append(int64(i))
		b.Field(2).(*array.Float64Builder).Append(float64(i))
		b.Field(3).(*array.StringBuilder).Append(fmt.Sprintf("%040d", i))
	}
	return b.NewRecordBatch()
}

// BenchmarkEncode compares a record with one IPC message. The IPC writer is reused
// and has sent its schema, which is the best case for it.
func BenchmarkEncode(b *testing.B) {
	for _, n := range []int{1, 1000} {
		rows := events(n)
		b.Run(fmt.Sprintf("rows=%d/record", n), func(b *testing.B) {
			c := Change{Table: tableID, Def: must(schema.New("t", schema.Spec{Schema: rows.Schema(), Key: []string{"id"}})), Cols: column.Data(rows.Columns())}
			c.SetKeys(hasher, c.Cols)
			var out []byte
			b.ReportAllocs()
			for b.Loop() {
				out = c.Append(out[:0])
			}
			b.ReportMetric(float64(len(out)), "bytes")
		})
		b.Run(fmt.Sprintf("rows=%d/ipc", n), func(b *testing.B) {
			var out bytes.Buffer
			w := ipc.NewWriter(&out, ipc.WithSchema(rows.Schema()))
			err := w.Write(rows)
			b.ReportAllocs()
			for b.Loop() {
				if out.Reset(); err != nil {
					b.Fatal(err)
				}
				err = w.Write(rows)
			}
			b.ReportMetric(float64(out.Len()), "bytes")
		})
	}
}

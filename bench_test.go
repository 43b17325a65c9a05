package freshet_test

import (
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
)

// These benchmarks are for profiling. The comparisons with peers are in bench/.

const benchKeys = 1_000_000

var benchSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "ts", Type: arrow.PrimitiveTypes.Int64},
	{Name: "value", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
	{Name: "category", Type: arrow.BinaryTypes.String},
	{Name: "payload", Type: arrow.BinaryTypes.String},
}, nil)

func benchBatches(n, rows int) []arrow.RecordBatch {
	random := rand.New(rand.NewPCG(1, 2))
	b := array.NewRecordBuilder(memory.DefaultAllocator, benchSchema)
	batches, payload := make([]arrow.RecordBatch, n), make([]byte, 64)
	for i := range batches {
		for range rows {
			for j := range payload {
				payload[j] = 'A' + byte(random.Uint32()%58)
			}
			b.Field(0).(*array.Int64Builder).Append(random.Int64N(benchKeys))
			b.Field(1).(*array.Int64Builder).Append(int64(i))
			b.Field(2).(*array.Float64Builder).AppendValues([]float64{random.Float64()}, []bool{random.IntN(20) > 0})
			b.Field(3).(*array.StringBuilder).Append("cat" + strconv.Itoa(random.IntN(100)))
			b.Field(4).(*array.StringBuilder).Append(string(payload))
		}
		batches[i] = b.NewRecordBatch()
	}
	return batches
}

func benchTable(b *testing.B, batches []arrow.RecordBatch) (*freshet.DB, *freshet.Table) {
	db, err := freshet.Open(b.Context(), b.TempDir(), freshet.WithParallelism(1))
	check(b, err)
	b.Cleanup(func() { check(b, db.Close()) })
	table, err := db.EnsureTable(b.Context(), "rows", freshet.TableSpec{Schema: benchSchema, Key: []string{"id"}})
	check(b, err)
	for _, batch := range batches {
		check(b, table.Upsert(b.Context(), batch))
	}
	return db, table
}

func BenchmarkUpsert(b *testing.B) {
	batches := benchBatches(2000, 1000)
	for b.Loop() {
		db, _ := benchTable(b, batches)
		check(b, db.Flush(b.Context()))
	}
	b.ReportMetric(float64(b.N)*2e6/b.Elapsed().Seconds(), "rows/s")
}

func BenchmarkUpsertSingleRows(b *testing.B) {
	batches := benchBatches(10_000, 1)
	db, table := benchTable(b, nil)
	var next atomic.Int64
	b.SetParallelism(32)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if err := table.Upsert(b.Context(), batches[next.Add(1)%10_000]); err != nil {
				b.Error(err)
			}
		}
	})
	syncs := db.Stats().SyncLatency
	b.ReportMetric(float64(b.N)/float64(syncs.Count), "rows/sync")
	b.ReportMetric(float64(syncs.Sum)/float64(syncs.Count), "ns/sync")
}

func BenchmarkRead(b *testing.B) {
	db, table := benchTable(b, benchBatches(2000, 1000))
	b.Run("Scan", func(b *testing.B) {
		live, err := table.Count(b.Context(), freshet.Query{})
		check(b, err)
		b.ReportAllocs()
		for b.Loop() {
			r, err := table.Scan(b.Context(), freshet.Query{Where: "value > ?", Args: []any{0.895}, Columns: []string{"id", "value"}})
			check(b, err)
			for r.Next() {
				_ = r.RecordBatch()
			}
			check(b, r.Err())
		}
		b.ReportMetric(float64(b.N)*float64(live)/b.Elapsed().Seconds(), "live-rows/s")
	})
	check(b, db.Compact(b.Context()))
	b.Run("Get", func(b *testing.B) {
		ctx, random := b.Context(), rand.New(rand.NewPCG(3, 4))
		b.ReportAllocs()
		for b.Loop() {
			if _, _, err := table.Get(ctx, random.Int64N(benchKeys)); err != nil {
				b.Fatal(err)
			}
		}
	})
}

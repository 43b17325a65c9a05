package scan_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/scan"
)

const blockRows = 16384

var eventsSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64},
	{Name: "value", Type: arrow.PrimitiveTypes.Float64, Nullable: true},
	{Name: "category", Type: arrow.BinaryTypes.String},
}, nil)

// events has n upserts of keys uniform over n/2, which leaves 43% of them live.
func events(n int) *source {
	r := rand.New(rand.NewPCG(1, 1))
	newest := make([]int, n/2)
	var dead []uint32
	values, categories := array.NewFloat64Builder(memory.DefaultAllocator), array.NewStringBuilder(memory.DefaultAllocator)
	ids := int64s(n, func(i int) int64 {
		id := r.IntN(n / 2)
		if newest[id] > 0 {
			dead = append(dead, uint32(newest[id]-1))
		}
		newest[id] = i + 1
		if r.IntN(20) == 0 {
			values.AppendNull()
		} else {
			values.Append(r.Float64())
		}
		categories.Append(fmt.Sprint("category-", r.IntN(100)))
		return int64(id)
	})
	return newSource([]arrow.Array{ids, values.NewArray(), categories.NewArray()}, every(blockRows), dead).withStats()
}

func benchmarkScan(b *testing.B, schema *arrow.Schema, src scan.Source, where string, workers int) {
	b.ReportAllocs()
	for b.Loop() {
		r := scan.New(b.Context(), schema, []scan.Source{src},
			scan.Options{Filter: compile(b, schema, where), Columns: []int{0, 1}, Workers: workers})
		for r.Next() {
		}
		if r.Err() != nil {
			b.Fatal(r.Err())
		}
	}
	live, _ := src.Live(b.Context())
	b.ReportMetric(float64(live.Count()*b.N)/b.Elapsed().Seconds()/1e6, "Mlive/s")
}

func BenchmarkScan(b *testing.B) {
	src := events(2_000_000)
	for _, c := range []struct {
		name, where string
		workers     int
	}{
		{"float", "value > 0.895", 1},
		{"float on two cores", "value > 0.895", 2},
		{"all", "", 1},
		{"text", "category = 'category-42'", 1},
		{"text in", "category IN ('category-42', 'category-7', 'category-99')", 1},
		{"prefix", "category LIKE 'category-4%'", 1},
		{"like", "category LIKE '%y-42%'", 1},
		{"columns", "value > id", 1},
	} {
		b.Run(c.name, func(b *testing.B) { benchmarkScan(b, eventsSchema, src, c.where, c.workers) })
	}
}

// BenchmarkIndex selects 0.01% of 10 million unsorted rows.
func BenchmarkIndex(b *testing.B) {
	const n = 10_000_000
	shuffled := rand.New(rand.NewPCG(1, 1)).Perm(n)
	values := int64s(n, func(i int) int64 { return int64(shuffled[i]) })
	src := newSource([]arrow.Array{values, values}, every(blockRows), nil).withStats()
	// Only the entries that the filter can reach are built.
	index := src.withIndexes(nil, n)
	few := newSource([]arrow.Array{int64s(1000, func(i int) int64 { return int64(n/2 + i) })}, every(1000), nil).index(1000, 0)
	for pos, v := range shuffled {
		if i := v - n/2; i >= 0 && i < len(few) {
			few[i].pos = uint32(pos)
		}
	}
	index.ordered[0] = few
	const where = "n BETWEEN 5000000 AND 5000999"
	b.Run("scan", func(b *testing.B) { benchmarkScan(b, numbersSchema, src, where, 1) })
	b.Run("index", func(b *testing.B) { benchmarkScan(b, numbersSchema, index, where, 1) })
}

func BenchmarkEligible(b *testing.B) {
	src, f := events(100_000), compile(b, eventsSchema, "id < 25000")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := scan.Eligible(b.Context(), src, f); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkGather(b *testing.B) {
	const rows = 200_000
	sources, r := []scan.Source{events(rows)}, rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{10, 100_000} {
		refs := make([]scan.Ref, n)
		for i := range refs {
			refs[i].Position = r.Uint32N(rows)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := scan.Gather(b.Context(), eventsSchema, sources, []int{0, 1}, refs); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

package quiz

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/hnswlib"
)

// BatchRows is the most rows that Write passes in one call.
const BatchRows = 1000

// Schema is that of the tables that are searched.
func Schema(dim int) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "bucket", Type: arrow.PrimitiveTypes.Int64},
		{Name: "label", Type: arrow.PrimitiveTypes.Int64},
		{Name: "vector", Type: arrow.FixedSizeListOf(int32(dim), arrow.PrimitiveTypes.Float32)},
	}, nil)
}

// Write passes rows to Upsert or Delete in batches. Each key gets the vector at the matching place.
func Write(ctx context.Context, write func(context.Context, arrow.RecordBatch) error, keys []int64, v dataset.Vectors, places []int64) error {
	rb := array.NewRecordBuilder(memory.DefaultAllocator, Schema(v.Dim))
	defer rb.Release()
	lists := rb.Field(3).(*array.FixedSizeListBuilder)
	floats := lists.ValueBuilder().(*array.Float32Builder)
	for from := 0; from < len(keys); from += BatchRows {
		to := min(from+BatchRows, len(keys))
		floats.Resize((to - from) * v.Dim)
		for i := from; i < to; i++ {
			for c, x := range []int64{keys[i], bucket(keys[i]), v.Labels[places[i]]} {
				rb.Field(c).(*array.Int64Builder).Append(x)
			}
			lists.Append(true)
			floats.AppendValues(v.At(int(places[i])), nil)
		}
		if err := write(ctx, rb.NewRecordBatch()); err != nil {
			return err
		}
	}
	return nil
}

// copyFrom stores a result of Freshet's, from the hits of a query on.
func (h Hits) copyFrom(query int, found arrow.RecordBatch) {
	defer found.Release()
	c := found.Columns()
	copy(h.Keys[query*K:], c[0].(*array.Int64).Int64Values())
	copy(h.Distances[query*K:], c[len(c)-1].(*array.Float32).Float32Values())
}

// Exact is the ef that asks Freshet for an exact search. Zero asks for its default.
const Exact = -1

func nearest(ef int) freshet.Nearest {
	return freshet.Nearest{K: K, Ef: max(ef, 0), Exact: ef == Exact, Columns: []string{"id"}}
}

// Search answers each query by a call of its own.
func Search(ctx context.Context, t *freshet.Table) Searcher {
	return func(q *Quiz, ef int, into Hits) error {
		n := nearest(ef)
		for i := range q.Queries.Len() {
			n.Vector = q.Queries.At(i)
			if q.Where != nil {
				n.Where, n.Args = q.Where(i)
			}
			found, err := t.Search(ctx, n)
			if err != nil {
				return err
			}
			into.copyFrom(i, found)
		}
		return nil
	}
}

// SearchMany answers a quiz without filters in one call.
func SearchMany(ctx context.Context, t *freshet.Table) Searcher {
	return func(q *Quiz, ef int, into Hits) error {
		found, err := t.SearchMany(ctx, nearest(ef), slices.Collect(slices.Chunk(q.Queries.Values, q.Queries.Dim)))
		if err == nil {
			into.copyFrom(0, found)
		}
		return err
	}
}

// SearchGraph answers a quiz without filters from hnswlib.
func SearchGraph(g *hnswlib.Graph) Searcher {
	return func(q *Quiz, ef int, into Hits) error {
		return g.Search(q.Queries.Values, K, ef, into.Keys, into.Distances)
	}
}

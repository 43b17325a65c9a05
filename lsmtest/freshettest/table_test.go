package freshettest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

var orders = freshet.TableSpec{
	Schema: arrow.NewSchema([]arrow.Field{
		{Name: "shop", Type: arrow.PrimitiveTypes.Uint16},
		{Name: "order id", Type: arrow.BinaryTypes.String},
		{Name: "updated", Type: arrow.FixedWidthTypes.Timestamp_ns},
		{Name: "placed", Type: arrow.FixedWidthTypes.Timestamp_s, Nullable: true},
		{Name: "total", Type: &arrow.Decimal256Type{Precision: 50, Scale: 2}},
		{Name: "weight", Type: arrow.PrimitiveTypes.Float32, Nullable: true},
		{Name: "note", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, Nullable: true},
		{Name: "address", Type: arrow.StructOf(arrow.Field{Name: "city", Type: arrow.BinaryTypes.String}), Nullable: true},
		{Name: "embedding", Type: arrow.FixedSizeListOf(384, arrow.PrimitiveTypes.Float32), Nullable: true},
	}, nil),
	Key:     []string{"shop", "order id"},
	OrderBy: "updated",
	Indexes: []freshet.Index{
		freshet.OrderedIndex("total"), freshet.OrderedIndex("placed"), freshet.TextIndex("note"), freshet.OrderedIndex("note"),
		freshet.VectorIndex("embedding", freshet.Cosine, freshet.WithGraphLinks(32)),
	},
}

func ExampleTableOf() {
	ctx := context.Background()
	table, differences, err := freshettest.TableOf(ctx, "orders", orders)
	if err != nil {
		panic(err)
	}
	for _, d := range differences {
		fmt.Println(d)
	}
	cfg := lsmtest.Config{Tables: []lsmtest.Table{table}, Histories: 20, Sweeps: -1, LargeHistories: -1, SkipScenarios: true}
	report, err := lsmtest.Check(ctx, freshettest.Factory(freshettest.Options{}), cfg)
	fmt.Println(report.Histories, err)
	// Output:
	// column "shop" is tested as int32, not uint16
	// column "address" is left out: the kit has nothing like struct<city: utf8>
	// the ordered index on "note" is left out: the kit takes one index for a column
	// the vector index on "embedding" is tested without its options
	// 20 <nil>
}

func TestTableOfRefusesWhatFreshetDoes(t *testing.T) {
	for _, spec := range []freshet.TableSpec{{}, {Schema: orders.Schema, Key: []string{"weight"}}} {
		if _, _, err := freshettest.TableOf(t.Context(), "orders", spec); !errors.Is(err, freshet.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
	}
}

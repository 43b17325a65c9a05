package freshet_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func shop(ctx context.Context) (*freshet.DB, *freshet.Table) {
	db := must(freshet.OpenStore(ctx, store.NewMemory()))
	return db, must(db.EnsureTable(ctx, "items", freshet.TableSpec{
		Schema:  must(freshet.SchemaOf[Item]()),
		Key:     []string{"id"},
		Indexes: []freshet.Index{freshet.VectorIndex("style", freshet.L2)},
	}))
}

func Example() {
	ctx := context.Background()
	db, items := shop(ctx)
	defer db.Close()

	rows := []Item{{1, 10, [2]float32{0, 0}}, {2, 20, [2]float32{1, 0}}, {1, 99, [2]float32{9, 9}}}
	if err := freshet.UpsertStructs(ctx, items, rows); err != nil {
		log.Fatal(err)
	}
	// The first version of item 1 would pass the filter and be the nearest.
	for item, err := range freshet.ScanStructs[Item](ctx, items, freshet.Query{Where: "price < ?", Args: []any{50}}) {
		fmt.Println("cheap:", must(item, err).ID)
	}
	hits := must(items.Search(ctx, freshet.Nearest{Vector: []float32{0, 0}, K: 1}))
	fmt.Println("nearest:", must(freshet.ToStructs[Item](hits))[0].ID)
	// Output:
	// cheap: 2
	// nearest: 2
}

// A consumer stores its offset with the rows, so a redelivery changes nothing.
func ExampleBatch_Advance() {
	ctx := context.Background()
	db, items := shop(ctx)
	defer db.Close()

	var b freshet.Batch
	b.Upsert(items, must(freshet.FromStructs(items, []Item{{ID: 1}})))
	b.Advance("orders/3", 1000, 1001)
	fmt.Println(must(db.Write(ctx, &b)).Duplicate, must(db.Write(ctx, &b)).Duplicate)
	fmt.Println(must(db.Offsets(ctx)))
	// Output:
	// false true
	// map[orders/3:1001]
}

func ExampleTable_Changes() {
	ctx := context.Background()
	db, items := shop(ctx)
	defer db.Close()

	type change struct {
		ID int64
		Op string `freshet:"_op"`
	}
	cursor := ""
	follow := func() {
		feed := must(items.Changes(ctx, freshet.ChangeQuery{Since: cursor, Wait: true}))
		defer feed.Release()
		for feed.Next() {
			fmt.Println(must(freshet.ToStructs[change](feed.RecordBatch())))
		}
		cursor = must(feed.Cursor(), feed.Err())
	}
	if err := freshet.UpsertStructs(ctx, items, []Item{{ID: 1}, {ID: 2}}); err != nil {
		log.Fatal(err)
	}
	follow()
	must(items.DeleteWhere(ctx, "id = 1"))
	follow()
	// Output:
	// [{1 upsert} {2 upsert}]
	// [{1 delete}]
}

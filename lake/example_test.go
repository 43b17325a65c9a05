package lake_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/store"
)

func Example() {
	ctx := context.Background()
	files := store.NewMemory() // for a path, use lake.Open
	err := files.Create(ctx, "fruit.parquet", parquetOf(`[
		{"name": "apple", "v": [1, 0]},
		{"name": "pear",  "v": [2, 1]},
		{"name": "lime",  "v": [0, 9]}]`, nameField, vectorField))
	if err != nil {
		log.Fatal(err)
	}

	table, err := lake.OpenStore(ctx, files, lake.Origin{})
	if err != nil {
		log.Fatal(err)
	}
	defer table.Close()
	index, err := table.BuildIndex(ctx, store.NewMemory(), lake.IndexSpec{Column: "v"})
	if err != nil {
		log.Fatal(err)
	}
	defer index.Close()

	hits, err := index.Search(ctx, []float32{2, 2}, lake.Nearest{K: 2, Columns: []string{"name"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hits.Column(0), hits.Column(1))
	// Output: ["pear" "apple"] [1 5]
}

func ExamplePublish() {
	type Item struct {
		ID   int64
		Name string
	}
	ctx := context.Background()
	db := must(freshet.OpenStore(ctx, store.NewMemory()))
	defer db.Close()
	items := must(db.EnsureTable(ctx, "items", freshet.TableSpec{Schema: must(freshet.SchemaOf[Item]()), Key: []string{"id"}}))

	mirror := store.NewMemory() // or store.NewLocal, or s3store.New
	for _, rows := range [][]Item{{{1, "apple"}, {2, "pear"}}, {{2, "lime"}}} {
		if err := freshet.UpsertStructs(ctx, items, rows); err != nil {
			log.Fatal(err)
		}
		result, err := lake.Publish(ctx, items, mirror, lake.PublishOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("version %d: %d rows, new deletion vectors: %d\n", result.Version, result.Rows, result.DeletionVectors)
	}
	// Output:
	// version 0: 2 rows, new deletion vectors: 0
	// version 1: 2 rows, new deletion vectors: 1
}

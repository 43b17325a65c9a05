package shard_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/shard"
	"github.com/freshet-db/freshet/store"
)

func Example() {
	ctx := context.Background()
	root := store.NewMemory() // or store.NewLocal("data/big"), with databases in data/big/shard-0000 and so on
	const shards = 16
	if err := shard.Ensure(ctx, root, shards); err != nil {
		log.Fatal(err)
	}

	schema, err := freshet.SchemaOf[struct {
		ID    int64
		Title string
	}]()
	if err != nil {
		log.Fatal(err)
	}
	router, err := shard.NewRouter(shards, freshet.TableSpec{Schema: schema, Key: []string{"id"}})
	if err != nil {
		log.Fatal(err)
	}
	n, err := router.Key(42)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(shard.Name(n))
	fmt.Println(shard.Ensure(ctx, root, 32))
	// Output:
	// shard-0003
	// the set has 16 shards, not 32; to change that, write its rows to a new root
}

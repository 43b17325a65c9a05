package pkhash_test

import (
	"fmt"
	"log"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/pkhash"
)

func Example() {
	encode := func(names ...string) *pkhash.Keys {
		b := array.NewStringBuilder(memory.DefaultAllocator)
		b.AppendValues(names, nil)
		keys, err := pkhash.Encode(pkhash.Hasher{Seed: 1}, b.NewArray())
		if err != nil {
			log.Fatal(err)
		}
		return keys
	}

	// Every key that a newer source has hides that key in an older one.
	var newer pkhash.BlockList
	newer.Add(encode("pear", "plum", "pear"))

	names := []string{"apple", "pear"}
	older := encode(names...)
	for i, name := range names {
		if write, blocked := newer.Find(older.Key(i), older.Hash(i), newer.Len()); blocked {
			fmt.Println(name, "is blocked by write", write)
		} else {
			fmt.Println(name, "is live")
		}
	}
	// Output:
	// apple is live
	// pear is blocked by write 2
}

package wal_test

import (
	"context"
	"fmt"
	"log"

	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

func Example() {
	ctx, st := context.Background(), store.NewMemory()
	show := func(record []byte) error {
		fmt.Printf("replayed %q\n", record)
		return nil
	}
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}

	l, err := wal.Open(ctx, st, "log", wal.Options{Epoch: 1}, show)
	check(err)
	_, err = l.Append([]byte("saved elsewhere"))
	check(err)
	mark, _ := l.Cut()
	ticket, err := l.Append([]byte("only in the log"))
	check(err)
	check(l.Sync(ctx, ticket))
	check(l.Close())

	l, err = wal.Open(ctx, st, "log", wal.Options{Epoch: 2, From: mark}, show)
	check(err)
	check(l.Close())
	// Output: replayed "only in the log"
}

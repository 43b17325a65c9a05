package shard_test

import (
	"context"
	"errors"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/shard"
	"github.com/freshet-db/freshet/store"
)

// careless is a store that ignores If-None-Match.
type careless struct{ store.Store }

func (c careless) Create(ctx context.Context, name string, data []byte) error {
	return c.Put(ctx, name, data)
}

// Two jobs could each record their own number there.
func TestEnsureRefusesAStoreThatIgnoresCreateIfAbsent(t *testing.T) {
	root := careless{store.NewMemory()}
	if err := shard.Ensure(t.Context(), root, 2); !errors.Is(err, freshet.ErrInvalid) {
		t.Errorf("got the error %v", err)
	}
	if objects, err := root.List(t.Context(), ""); err != nil || len(objects) > 0 {
		t.Errorf("the root has %v, %v", objects, err)
	}
}

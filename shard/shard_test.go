package shard_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/shard"
	"github.com/freshet-db/freshet/store"
)

func TestOneRivalRecordsItsCount(t *testing.T) {
	root := store.NewLocal(filepath.Join(t.TempDir(), "new"))
	if _, err := shard.Count(t.Context(), root); !errors.Is(err, freshet.ErrNotFound) {
		t.Fatalf("an empty root: %v", err)
	}
	results := make([]error, 8)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = shard.Ensure(t.Context(), root, i+1) })
	}
	wg.Wait()
	n, err := shard.Count(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	for i, err := range results {
		if won := i+1 == n; won && err != nil || !won && !errors.Is(err, freshet.ErrConflict) {
			t.Errorf("%d shards are recorded, and asking for %d gave %v", n, i+1, err)
		}
	}
}

func TestEnsureAfterACrashInEnsure(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "shards.json.tmp-0123456789abcdef"), []byte(`{"for`), 0o666); err != nil {
		t.Fatal(err)
	}
	if err := shard.Ensure(t.Context(), store.NewLocal(dir), 3); err != nil {
		t.Fatal(err)
	}
	if n, err := shard.Count(t.Context(), store.NewLocal(dir)); n != 3 {
		t.Errorf("got %d shards, %v; want 3", n, err)
	}
}

type lostReply struct{ store.Store }

func (s lostReply) Create(ctx context.Context, name string, data []byte) error {
	return errors.Join(s.Store.Create(ctx, name, data), io.ErrUnexpectedEOF)
}

func TestEnsureOutlivesALostReply(t *testing.T) {
	root := store.NewMemory()
	if err := shard.Ensure(t.Context(), lostReply{root}, 3); err != nil {
		t.Fatal(err)
	}
	if data, _ := root.Get(t.Context(), "shards.json"); string(data) != `{"format":1,"shards":3}`+"\n" {
		t.Errorf("the record is %q", data)
	}
}

func TestEnsureRefuses(t *testing.T) {
	for _, c := range []struct {
		object, data string
		shards       int
		want         error
	}{
		{"shards.json", `{"format":1,"shards":2}`, 0, freshet.ErrInvalid},
		{"shards.json", `{"format":1,"shards":2}`, 10_001, freshet.ErrInvalid},
		{"shards.json", `{"format":1,"sha`, 2, freshet.ErrCorrupt},
		{"shards.json", `{"format":1,"shards":0}`, 2, freshet.ErrCorrupt},
		{"shard-0000/data", "", 2, freshet.ErrConflict},
	} {
		root := store.NewMemory()
		if err := root.Put(t.Context(), c.object, []byte(c.data)); err != nil {
			t.Fatal(err)
		}
		if err := shard.Ensure(t.Context(), root, c.shards); !errors.Is(err, c.want) {
			t.Errorf("%d shards beside %s %s: got %v, want %v", c.shards, c.object, c.data, err, c.want)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	root := store.NewMemory()
	if err := root.Put(t.Context(), "shards.json", []byte(`{"format":2,"shards":2}`)); err != nil {
		t.Fatal(err)
	}
	if n, err := shard.Count(t.Context(), root); err == nil || errors.Is(err, freshet.ErrNotFound) {
		t.Errorf("got %d, %v", n, err)
	}
}

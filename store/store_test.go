package store_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/storetest"
)

func Example() {
	ctx, st := context.Background(), store.NewMemory()
	if err := st.Create(ctx, "versions/1", []byte("mine")); err != nil {
		log.Fatal(err)
	}
	err := st.Create(ctx, "versions/1", []byte("yours"))
	data, _ := st.Get(ctx, "versions/1")
	fmt.Println(errors.Is(err, store.ErrExist), string(data))
	// Output: true mine
}

func TestConformance(t *testing.T) {
	for name, st := range map[string]store.Store{
		"memory": store.NewMemory(), "local": store.NewLocal(filepath.Join(t.TempDir(), "not", "yet")),
	} {
		if _, ok := st.(store.Mapper); !ok {
			t.Errorf("%s is no Mapper", name)
		}
		if err := storetest.Check(t.Context(), st); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLocalStaysInItsDirectory(t *testing.T) {
	ctx, parent := t.Context(), t.TempDir()
	st := store.NewLocal(filepath.Join(parent, "a", "db"))
	for _, name := range []string{"", ".", "..", "../x", "b/../../x", filepath.Join(parent, "x"), `..\x`, "x\x00"} {
		_, getErr := st.Get(ctx, name)
		_, _, mapErr := st.(store.Mapper).Map(ctx, name)
		_, listErr := st.List(ctx, name+"/")
		for i, err := range []error{
			getErr, mapErr, listErr, st.ReadAt(ctx, name, nil, 0), st.Create(ctx, name, nil), st.Put(ctx, name, nil),
			st.Upload(ctx, name, func(io.Writer) error { return nil }), st.Delete(ctx, name),
		} {
			if !errors.Is(err, errs.ErrInvalid) {
				t.Errorf("call %d with %q: %v", i, name, err)
			}
		}
	}

	objects, listErr := st.List(ctx, "")
	_, getErr := st.Get(ctx, "x")
	if err := errors.Join(listErr, st.Delete(ctx, "b/x")); err != nil || len(objects) > 0 || !errors.Is(getErr, store.ErrNotFound) {
		t.Errorf("a store that does not exist yet: %v, %v, %v", objects, err, getErr)
	}
	if made, _ := os.ReadDir(parent); len(made) > 0 {
		t.Errorf("%v was made without a write", made)
	}
}

// A writer that splits one stream among many objects has all their uploads open at once.
func TestUploadsMayWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which makes a deadlock a failure
		st := store.NewLocal(t.TempDir())
		var within func(n int) error
		within = func(n int) error {
			if n == 0 {
				return nil
			}
			return st.Upload(t.Context(), fmt.Sprint(n), func(io.Writer) error { return within(n - 1) })
		}
		if err := within(40); err != nil {
			t.Fatal(err)
		}
	})
}

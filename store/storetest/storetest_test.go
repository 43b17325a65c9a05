package storetest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/storetest"
)

func ExampleCheck() {
	ctx, st := context.Background(), store.NewMemory()
	fmt.Println(storetest.Check(ctx, st))
	fmt.Println(st.List(ctx, ""))
	// Output:
	// <nil>
	// [] <nil>
}

type (
	overwriting   struct{ store.Store }
	shortReading  struct{ store.Store }
	prefixListing struct{ store.Store }
	halfUploading struct{ store.Store }
)

func (s overwriting) Create(ctx context.Context, name string, data []byte) error {
	return s.Put(ctx, name, data)
}

func (s shortReading) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	if err := s.Store.ReadAt(ctx, name, p, off); !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return nil
}

func (s prefixListing) List(ctx context.Context, dir string) ([]store.Object, error) {
	all, err := s.Store.List(ctx, "")
	return slices.DeleteFunc(all, func(o store.Object) bool { return !strings.HasPrefix(o.Name, dir) }), err
}

func (s halfUploading) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	var buf bytes.Buffer
	return errors.Join(write(&buf), s.Put(ctx, name, buf.Bytes()))
}

func TestWrongStoresAreCaught(t *testing.T) {
	for rule, st := range map[string]store.Store{
		"one of rival Creates wins":    overwriting{store.NewMemory()},
		"ReadAt fills its buffer":      shortReading{store.NewMemory()},
		"List gives all":               prefixListing{store.NewMemory()},
		"Upload stores all or nothing": halfUploading{store.NewMemory()},
	} {
		if err := storetest.Check(t.Context(), st); !strings.Contains(fmt.Sprint(err), rule) {
			t.Errorf("%T: got %v", st, err)
		}
	}
}

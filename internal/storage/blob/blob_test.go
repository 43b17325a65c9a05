package blob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
)

// upload stores the sections "first", size bytes, and "last".
func upload(t *testing.T, st store.Store, size int) (file File, extents [3]Extent) {
	t.Helper()
	file, err := Upload(t.Context(), st, "object", func(w *Writer) (err error) {
		for i, p := range [][]byte{[]byte("first"), make([]byte, size), []byte("last")} {
			if extents[i], err = w.Section(p); err != nil {
				break
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return file, extents
}

func TestReadsAreChecked(t *testing.T) {
	remote := func() store.Store { return struct{ store.Store }{store.NewMemory()} }
	for name, c := range map[string]struct {
		st   store.Store
		size int
	}{"mapped": {store.NewMemory(), 3}, "fetched whole": {remote(), 3}, "fetched by range": {remote(), 8<<20 + 3}} {
		t.Run(name, func(t *testing.T) {
			ctx, pool := t.Context(), &Pool{Store: c.st, Budget: budget.New(1 << 20)}
			file, extents := upload(t, c.st, c.size)
			read := func(e Extent) (string, error) {
				object := pool.Acquire(file)
				defer object.Release()
				data, _, err := object.Read(ctx, e)
				return string(data), err
			}
			wantCorrupt := func(what string, err error) {
				t.Helper()
				if !errors.Is(err, errs.ErrCorrupt) || !strings.Contains(err.Error(), file.Name) {
					t.Errorf("%s: got %v", what, err)
				}
			}
			var streamed bytes.Buffer
			whole, err := pool.Fetch(ctx, file)
			if err := errors.Join(err, pool.Stream(ctx, file, &streamed)); err != nil || !bytes.Equal(whole, streamed.Bytes()) {
				t.Fatalf("Get and Stream differ, or fail: %v", err)
			}
			if got, err := read(extents[2]); got != "last" || err != nil || extents[2].Offset%8 != 0 {
				t.Errorf("got %q, %v at offset %d", got, err, extents[2].Offset)
			}
			for _, e := range []Extent{{Offset: -1, Size: 1}, {Size: -1}, {Offset: 1, Size: file.Size}, {Offset: 1 << 62, Size: 1 << 62}} {
				_, err := read(e)
				wantCorrupt("outside", err)
			}

			flipped := slices.Clone(whole)
			flipped[extents[2].Offset]++
			for what, data := range map[string][]byte{"flipped": flipped, "cut": whole[:extents[2].Offset], "missing": nil} {
				if err = c.st.Delete(ctx, file.Name); data != nil {
					err = c.st.Put(ctx, file.Name, data)
				}
				if got, readErr := read(extents[0]); err != nil || what == "flipped" && (got != "first" || readErr != nil) {
					t.Errorf("%s: another section gives %q, %v, %v", what, got, readErr, err)
				}
				_, err = read(extents[2])
				wantCorrupt(what, err)
				_, err = pool.Fetch(ctx, file)
				wantCorrupt(what, err)
				wantCorrupt(what, pool.Stream(ctx, file, io.Discard))
			}
		})
	}
}

// counted counts the mappings that are open.
type counted struct {
	store.Store
	open int
}

func (c *counted) Map(ctx context.Context, name string) ([]byte, func() error, error) {
	data, err := c.Get(ctx, name)
	c.open++
	return data, func() error { c.open--; return nil }, err
}

func TestLastReleaseUnmaps(t *testing.T) {
	st, released := &counted{Store: store.NewMemory()}, 0
	file, extents := upload(t, st, 0)
	pool := &Pool{Store: st, Released: func() { released++ }}
	objects := []*Object{pool.Acquire(file), pool.Acquire(file)}
	for _, object := range objects {
		if _, _, err := object.Read(t.Context(), extents[0]); err != nil || st.open != 1 || released != 0 || len(pool.Unlisted()) != 1 {
			t.Fatalf("%v, with %d mappings and %v in use", err, st.open, pool.Unlisted())
		}
		object.Release()
	}
	if st.open != 0 || released != 1 || len(pool.Unlisted()) != 0 {
		t.Errorf("%d mappings, %d releases, %v in use", st.open, released, pool.Unlisted())
	}
}

func TestOwnerExplainsAMissingObject(t *testing.T) {
	pool := &Pool{Store: store.NewMemory(), Missing: func(context.Context, string) error { return errs.ErrExpired }}
	if _, err := pool.Fetch(t.Context(), File{Name: "gone"}); !errors.Is(err, errs.ErrExpired) {
		t.Errorf("got %v", err)
	}
}

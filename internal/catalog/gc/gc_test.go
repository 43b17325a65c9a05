package gc_test

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

// A stubborn store refuses to delete one object, as Windows does a file that is mapped.
type stubborn struct {
	store.Store
	kept string
}

func (s *stubborn) Delete(ctx context.Context, name string) error {
	if name == s.kept {
		return &fs.PathError{Op: "remove", Path: name, Err: fs.ErrPermission}
	}
	return s.Store.Delete(ctx, name)
}

func names(t *testing.T, st store.Store) (names []string) {
	t.Helper()
	objects, err := st.List(t.Context(), "")
	Check(t, err)
	for _, o := range objects {
		names = append(names, o.Name)
	}
	slices.Sort(names)
	return names
}

// littered returns a database with garbage of each kind, and two deleted branches.
func littered(t *testing.T, st store.Store) *freshet.DB {
	t.Helper()
	type row struct{ ID int64 }
	schema, err := freshet.SchemaOf[row]()
	Check(t, err)
	ctx := t.Context()
	fill := func(branch string) *freshet.DB {
		db, err := freshet.OpenStore(ctx, st, freshet.WithBranch(branch), func(c *engine.Config) { c.Manual = true })
		Check(t, err)
		table, err := db.EnsureTable(ctx, "t", freshet.TableSpec{Schema: schema, Key: []string{schema.Field(0).Name}})
		Check(t, err)
		for id := range int64(3) {
			Check(t, freshet.UpsertStructs(ctx, table, []row{{id}}))
			Check(t, db.Flush(ctx))
		}
		Check(t, db.Compact(ctx))
		return db
	}
	db := fill("main")
	t.Cleanup(func() { Check(t, db.Close()) })
	for _, branch := range []string{"a", "b"} {
		Check(t, db.CreateBranch(ctx, branch))
		Check(t, fill(branch).Close())
		Check(t, db.DeleteBranch(ctx, branch))
	}
	return db
}

func TestCollectionGoesOnPastAnObjectThatStays(t *testing.T) {
	for name, is := range map[string]func(string) bool{
		"generation": func(name string) bool { return path.Ext(name) == ".arrow" && strings.HasPrefix(name, "main") },
		"log":        func(name string) bool { return strings.HasSuffix(name, "001.slot") && strings.HasPrefix(name, "main") },
		"of a fork":  func(name string) bool { return path.Ext(name) == ".arrow" && strings.HasPrefix(name, "branches") },
	} {
		t.Run(name, func(t *testing.T) {
			st := &stubborn{Store: store.NewMemory()}
			db := littered(t, st)
			all := names(t, st)
			st.kept = all[slices.IndexFunc(all, is)]
			kept := st.kept
			if err := db.GC(t.Context(), freshet.Retain(0)); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), kept) {
				t.Errorf("got %v, want a refusal of %s", err, kept)
			}
			left := names(t, st)
			st.kept = ""
			Check(t, db.GC(t.Context(), freshet.Retain(0)))
			needed := names(t, st)
			late := slices.DeleteFunc(left, func(name string) bool { return slices.Contains(needed, name) })
			if !slices.Equal(late, []string{kept}) {
				t.Errorf("the second collection took %q, want only %s", late, kept)
			}
			_, err := freshet.Verify(t.Context(), st)
			Check(t, err)
		})
	}
}

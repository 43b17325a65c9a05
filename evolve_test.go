package freshet_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

func wantRow(t *testing.T, table *freshet.Table, want values, key ...any) {
	t.Helper()
	if row, _, err := table.Get(t.Context(), key...); err != nil || !reflect.DeepEqual(row.Map(), want) {
		t.Fatalf("key %v has %v and %v, want %v", key, row.Map(), err, want)
	}
}

func TestBatchChangesTablesInOrder(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		ctx, db := t.Context(), dbtest.Open(t, st)
		dbtest.Put(t, db, "t", dbtest.Rows{1: 1, 2: 2})
		dbtest.Put(t, db, "gone", dbtest.Rows{1: 1})
		table := dbtest.Must(db.Table("t"))
		var b freshet.Batch
		b.PatchMaps(table, []values{{"id": 1, "v": 10}})
		b.Alter(table, freshet.RenameColumn("v", "w"), freshet.AddColumn(dbtest.Field("v")), freshet.SetDefault("v", 7), freshet.RenameTable("old"))
		b.PatchMaps(table, []values{{"id": 2, "w": 20, "v": nil}})
		b.UpsertMaps(table, []values{{"id": 3}})
		b.DropTable(dbtest.Must(db.Table("gone")))
		b.Upsert(b.CreateTable(db, "t", dbtest.Spec), dbtest.Batch(dbtest.Rows{5: 5}))
		b.Advance("source", 0, 1)

		failing := b
		failing.RequireAbsent(table, dbtest.Batch(dbtest.Rows{3: 0}))
		_, err := db.Write(ctx, &failing)
		dbtest.WantError(t, err, freshet.ErrConflict)
		dbtest.WantRows(t, db, "t", dbtest.Rows{1: 1, 2: 2})

		follower := dbtest.Open(t, st, dbtest.ReadOnly)
		if dbtest.Must(db.Write(ctx, &b)).Duplicate || !dbtest.Must(db.Write(ctx, &b)).Duplicate {
			t.Error("the second write, and only that, is a duplicate")
		}
		dbtest.Check(t, follower.Refresh(ctx))
		for _, db := range []*freshet.DB{db, follower} {
			if !slices.Equal(db.Tables(), []string{"old", "t"}) || table.Name() != "old" {
				t.Fatalf("the tables are %v", db.Tables())
			}
			old := dbtest.Must(db.Table("old"))
			wantRow(t, old, values{"id": int64(1), "w": int64(10), "v": int64(7)}, 1)
			wantRow(t, old, values{"id": int64(2), "w": int64(20), "v": nil}, 2)
			wantRow(t, old, values{"id": int64(3), "w": nil, "v": int64(7)}, 3)
			dbtest.WantRows(t, db, "t", dbtest.Rows{5: 5})
		}
		wantRefusal(t, db, freshet.ErrConflict, func(b *freshet.Batch) { b.CreateTable(db, "t", dbtest.Spec) })
		wantRefusal(t, db, freshet.ErrConflict, func(b *freshet.Batch) { b.Alter(table, freshet.RenameTable("t")) })
		dbtest.WantError(t, table.Alter(ctx, freshet.RenameTable("t")), freshet.ErrConflict)
		wantRefusal(t, db, freshet.ErrNotFound, func(b *freshet.Batch) { b.DropTable(table); b.Truncate(table) })
		wantRefusal(t, db, freshet.ErrConflict, func(b *freshet.Batch) {
			b.Alter(table, freshet.DropColumn("w"))
			dbtest.Check(t, table.Alter(ctx, freshet.SetZstd(true)))
		})
	})
}

func TestStoredRowsKeepTheFirstDefault(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	db := dbtest.Open(t, st)
	dbtest.Put(t, db, "t", dbtest.Rows{1: 1})
	fork, table := dbtest.Fork(t, st, db, "fork"), dbtest.Must(db.Table("t"))
	feed := dbtest.Must(table.Changes(ctx, freshet.ChangeQuery{}))
	for feed.Next() {
	}
	dbtest.Check(t, table.Alter(ctx, freshet.AddColumn(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int8}), freshet.SetDefault("n", 3)))
	_, err := table.Changes(ctx, freshet.ChangeQuery{Since: feed.Cursor()})
	dbtest.WantError(t, err, freshet.ErrExpired)
	dbtest.Check(t, table.Alter(ctx, freshet.WidenColumn("n", arrow.PrimitiveTypes.Int64), freshet.SetDefault("n", 400)))
	dbtest.Put(t, db, "t", dbtest.Rows{2: 2})
	dbtest.Put(t, fork, "t", dbtest.Rows{3: 3})
	dbtest.Must(db.MergeBranch(ctx, "fork"))
	for range 2 {
		dbtest.WantColumn(t, db, "t", "n", dbtest.Rows{1: 3, 2: 400, 3: 3})
		if n := dbtest.Must(table.Count(ctx, freshet.Query{Where: "n = 3"})); n != 2 {
			t.Errorf("counted %d rows", n)
		}
		dbtest.Upkeep(t, db)
	}
	dbtest.WantError(t, table.Alter(ctx, freshet.SetDefault("n", "many")), freshet.ErrInvalid)
	dbtest.WantError(t, table.Alter(ctx, freshet.SetDefault("id", 1)), freshet.ErrInvalid)
}

func TestWidenedKeyFindsItsRows(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		ctx := t.Context()
		db, table := openNotes(t, st, noteSpec("version"))
		dbtest.Check(t, table.UpsertMaps(ctx, []values{noteOf("a", -1, 1, "old"), noteOf("a", 0, 1, "old"), noteOf("a", 1, 1, "old"), noteOf("b", 0, 1, "old")}))
		_, cursor := feedOf(t, table, "")
		commit(t, db, freshet.Result{Deleted: 1}, func(b *freshet.Batch) {
			b.DeleteMaps(table, []values{noteOf("a", 1, 5, nil)})
			b.Replace(table, values{"doc": "b", "version": 5}, nil)
		})
		fork := dbtest.Must(dbtest.Fork(t, st, db, "fork").Table("notes"))
		dbtest.Check(t, fork.UpsertMaps(ctx, []values{noteOf("a", 0, 2, "fork")}))
		commit(t, db, freshet.Result{Late: 2}, func(b *freshet.Batch) {
			wide := b.Alter(table, freshet.WidenColumn("n", arrow.PrimitiveTypes.Int64))
			b.UpsertMaps(table, []values{noteOf("a", -1, 2, "new"), noteOf("a", 1, 2, "late"), noteOf("a", 1<<32, 2, "wide")})
			b.Replace(table, values{"doc": "b"}, chunks(wide, "b", 4, 1))
		})
		dbtest.Must(db.MergeBranch(ctx, "fork"))
		for range 2 {
			wantTexts(t, table, map[string]string{"a/-1": "new", "a/0": "fork", "a/4294967296": "wide"})
			if got, _ := feedOf(t, table, cursor); !strings.HasPrefix(got, "delete a/1, delete b/0, upsert") {
				t.Errorf("the feed has %s", got)
			}
			dbtest.Check(t, db.Compact(ctx))
		}
		dbtest.WantError(t, table.Alter(ctx, freshet.WidenColumn("n", &arrow.Decimal128Type{Precision: 30})), freshet.ErrInvalid)
	})
}

func TestEvolveAndConform(t *testing.T) {
	ctx, db := t.Context(), dbtest.Open(t, store.NewMemory())
	i32, i64, text := arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.BinaryTypes.String
	specOf := func(fields ...arrow.Field) freshet.TableSpec {
		return freshet.TableSpec{Schema: arrow.NewSchema(fields, nil), Key: []string{fields[0].Name}}
	}
	table := dbtest.Must(db.EnsureTable(ctx, "t", specOf(field("id", i32, "1"), field("a", text, "2"), field("b", i32, "3"))))
	dbtest.Check(t, table.UpsertMaps(ctx, []values{{"id": 1, "a": "x", "b": 2}}))

	optional := field("name", text, "2")
	optional.Nullable = true
	spec := specOf(field("key", i64, "1"), optional, field("c", i64, "4"))
	spec.Defaults, spec.Indexes = values{"c": 9}, []freshet.Index{freshet.OrderedIndex("c")}
	_, err := db.EnsureTable(ctx, "t", spec)
	dbtest.WantError(t, err, freshet.ErrConflict)
	spec.Evolve = true
	dbtest.Must(db.EnsureTable(ctx, "t", spec))
	dbtest.Check(t, table.UpsertMaps(ctx, []values{{"key": 1 << 40}}))
	wantRow(t, table, values{"key": int64(1), "name": "x", "b": int32(2), "c": int64(9)}, 1)

	// Another column under an old name takes a drop, and a narrower type takes more than that.
	spec = specOf(field("key", i64, "1"), field("b", text, "5"))
	spec.Evolve = true
	_, err = db.EnsureTable(ctx, "t", spec)
	if !errors.Is(err, freshet.ErrConflict) || errors.Is(err, freshet.ErrInvalid) {
		t.Errorf("got %v", err)
	}
	dbtest.Check(t, table.Alter(ctx, freshet.Conform(spec)))
	wantRow(t, table, values{"key": int64(1), "b": nil}, 1)
	version := db.Stats().Version
	commit(t, db, freshet.Result{}, func(b *freshet.Batch) { b.Alter(table, freshet.Conform(spec)) })
	if db.Stats().Version != version {
		t.Error("a table that conforms was altered")
	}
	dbtest.WantError(t, table.Alter(ctx, freshet.Conform(specOf(field("key", i64, "1"), field("b", i64, "5")))), freshet.ErrConflict)
}

func TestFormat1TakesNoneOfTheNewDefinitions(t *testing.T) {
	ctx := t.Context()
	db, table := openNotes(t, store.NewMemory(), noteSpec("version"), dbtest.InFormat1)
	for _, change := range []freshet.Change{
		freshet.SetDefault("text", "x"), freshet.SetExpiry(freshet.Expiry{Column: "seen"}),
		freshet.RenameTable("other"), freshet.WidenColumn("n", arrow.PrimitiveTypes.Int64),
	} {
		if err := table.Alter(ctx, change); !errors.Is(err, freshet.ErrInvalid) || !strings.Contains(err.Error(), "freshet upgrade") {
			t.Errorf("got %v", err)
		}
	}
	wantRefusal(t, db, freshet.ErrInvalid, func(b *freshet.Batch) { b.DropTable(table) })
	wantRefusal(t, db, freshet.ErrInvalid, func(b *freshet.Batch) { b.Replace(table, values{"doc": "a", "version": 1}, nil) })
}

func TestBatchCreatesItsTableOnce(t *testing.T) {
	ctx, db := t.Context(), dbtest.Open(t, store.NewMemory())
	var b freshet.Batch
	b.CreateTable(db, "t", dbtest.Spec)
	dbtest.Must(db.Write(ctx, &b))
	dbtest.Check(t, db.DropTable(ctx, "t"))
	_, err := db.Write(ctx, &b) // or the first table's cursors would pass for the second's
	dbtest.WantError(t, err, freshet.ErrConflict)
}

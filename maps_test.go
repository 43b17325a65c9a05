package freshet_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/store"
)

type values = map[string]any

// chunk is a row of the tables that are written from maps here.
type chunk struct {
	Doc     string
	N       int32
	Version int64
	Text    *string
	Seen    *time.Time
}

func noteSpec(orderBy string) freshet.TableSpec {
	return freshet.TableSpec{Schema: dbtest.Must(freshet.SchemaOf[chunk]()), Key: []string{"doc", "n"}, OrderBy: orderBy}
}

func openNotes(t *testing.T, st store.Store, spec freshet.TableSpec, opts ...freshet.Option) (*freshet.DB, *freshet.Table) {
	db := dbtest.Open(t, st, opts...)
	return db, dbtest.Must(db.EnsureTable(t.Context(), "notes", spec))
}

func noteOf(doc string, n, version int, text any) values {
	return values{"doc": doc, "n": n, "version": version, "text": text}
}

// wantTexts checks the text of each note by "doc/n", through a scan and the change feed.
func wantTexts(t *testing.T, table *freshet.Table, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	r := dbtest.Must(table.Scan(t.Context(), freshet.Query{Columns: []string{"doc", "n", "text"}}))
	defer r.Release()
	for r.Next() {
		for b, i := r.RecordBatch(), 0; i < int(b.NumRows()); i++ {
			got[b.Column(0).ValueStr(i)+"/"+b.Column(1).ValueStr(i)] = b.Column(2).ValueStr(i)
		}
	}
	if dbtest.Check(t, r.Err()); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if n := dbtest.Must(table.Count(t.Context(), freshet.Query{})); int(n) != len(want) {
		t.Fatalf("counted %d rows, want %d", n, len(want))
	}
}

func commit(t *testing.T, db *freshet.DB, want freshet.Result, fill func(*freshet.Batch)) {
	t.Helper()
	var b freshet.Batch
	fill(&b)
	if got, err := db.Write(t.Context(), &b); err != nil || got != want {
		t.Fatalf("got %+v and %v, want %+v", got, err, want)
	}
}

func wantRefusal(t *testing.T, db *freshet.DB, kind error, fill func(*freshet.Batch)) {
	t.Helper()
	dbtest.WantError(t, tryWrite(t, db, fill), kind)
}

func tryWrite(t *testing.T, db *freshet.DB, fill func(*freshet.Batch)) error {
	var b freshet.Batch
	fill(&b)
	_, err := db.Write(t.Context(), &b)
	return err
}

func TestPatchMapsKeepsAndClearsRowByRow(t *testing.T) {
	ctx := t.Context()
	_, table := openNotes(t, store.NewMemory(), noteSpec(""))
	seen := time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC)
	dbtest.Check(t, table.UpsertMaps(ctx, nil))
	dbtest.Check(t, table.UpsertMaps(ctx, []values{
		{"doc": "a", "n": 0, "version": 1.0}, noteOf("a", 1, 1, "one"), {"doc": "a", "n": 2, "version": 1, "text": "two", "seen": seen},
	}))
	dbtest.Check(t, table.PatchMaps(ctx, []values{
		{"doc": "a", "n": 0, "text": "zero"}, {"doc": "a", "n": 1, "text": nil}, {"doc": "a", "n": 2, "version": 2},
	}))
	wantTexts(t, table, map[string]string{"a/0": "zero", "a/1": "(null)", "a/2": "two"})

	row, _, err := table.Get(ctx, "a", 2)
	dbtest.Check(t, err)
	again := row.Map()
	again["doc"] = "b"
	dbtest.Check(t, table.UpsertMaps(ctx, []values{again}))
	row, _, _ = table.Get(ctx, "b", 2)
	if want := (values{"doc": "b", "n": int32(2), "version": int64(2), "text": "two", "seen": seen}); !reflect.DeepEqual(row.Map(), want) {
		t.Errorf("got %v, want %v", row.Map(), want)
	}
}

func TestBadMapsNameTheirRow(t *testing.T) {
	db, table := openNotes(t, store.NewMemory(), noteSpec(""))
	for column, bad := range map[string]values{
		"n": noteOf("a", 1<<40, 1, nil), "Text": {"doc": "a", "n": 1, "Text": "x"}, "doc": {"n": 1}, "text": noteOf("a", 1, 1, "\xff"),
	} {
		err := tryWrite(t, db, func(b *freshet.Batch) {
			b.PatchMaps(table, []values{{"doc": "a", "n": 0}, noteOf("a", 1, 1, nil)})
			b.PatchMaps(table, []values{{"doc": "a", "n": 0, "seen": nil}, noteOf("a", 0, 1, nil), bad})
		})
		dbtest.WantError(t, err, freshet.ErrInvalid)
		if e, ok := errors.AsType[*freshet.RowError](err); !ok || e.Table != "notes" || e.Op != 1 || e.Row != 2 || e.Column != column {
			t.Errorf("for column %q got %v", column, err)
		}
	}
}

func TestMove(t *testing.T) {
	dbtest.OnEachStore(t, func(t *testing.T, st store.Store) {
		db, table := openNotes(t, st, noteSpec("version"))
		dbtest.Check(t, table.UpsertMaps(t.Context(), []values{noteOf("a", 0, 5, "large"), noteOf("a", 1, 5, "other"), noteOf("z", 0, 9, "newer")}))
		dbtest.Check(t, db.Flush(t.Context()))
		move := func(want freshet.Result, doc string, n int, patch values) {
			t.Helper()
			commit(t, db, want, func(b *freshet.Batch) { b.Move(table, values{"doc": doc, "n": n}, patch) })
		}
		move(freshet.Result{Late: 1}, "a", 0, values{"doc": "b", "version": 4})
		move(freshet.Result{Missing: 1}, "a", 7, values{"doc": "b", "version": 6})
		move(freshet.Result{}, "a", 0, values{"doc": "b", "version": 6})
		move(freshet.Result{}, "b", 0, values{"version": 7})
		wantTexts(t, table, map[string]string{"b/0": "large", "a/1": "other", "z/0": "newer"})
		move(freshet.Result{Late: 1}, "b", 0, values{"doc": "z", "version": 8})
		commit(t, db, freshet.Result{Late: 1}, func(b *freshet.Batch) { b.UpsertMaps(table, []values{noteOf("a", 0, 5, "late")}) })
		wantTexts(t, table, map[string]string{"a/1": "other", "z/0": "newer"})
		wantRefusal(t, db, freshet.ErrInvalid, func(b *freshet.Batch) { b.Move(table, values{"doc": "a"}, values{"n": 1, "version": 9}) })
	})
}

func field(name string, dt arrow.DataType, sourceID string) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Metadata: arrow.NewMetadata([]string{freshet.SourceIDKey}, []string{sourceID})}
}

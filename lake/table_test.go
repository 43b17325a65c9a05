package lake_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

func corpus(t *testing.T, pattern string) []string {
	if os.Getenv("FRESHET_SHARED") == "" {
		t.Skip("FRESHET_SHARED is not set")
	}
	paths := must(filepath.Glob(filepath.Join(os.Getenv("FRESHET_SHARED"), "corpus", pattern)))
	if len(paths) == 0 {
		t.Fatal("nothing matches", pattern)
	}
	return paths
}

func TestDeltaCorpus(t *testing.T) {
	for _, expected := range corpus(t, "delta/*.expected.jsonl") {
		want := sortKeys(string(must(os.ReadFile(expected))))
		slices.Sort(want)
		local := store.NewLocal(strings.TrimSuffix(expected, ".expected.jsonl"))
		for _, st := range []store.Store{local, remote{local}} {
			got, err := drain(open(t, st).Scan(t.Context(), lake.Query{}))
			if slices.Sort(got); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s:\n got %v, %v\nwant %v", expected, got, err, want)
			}
		}
	}
}

func TestParquetCorpusScansAndFetchesAlike(t *testing.T) {
	for _, path := range corpus(t, "parquet/*.parquet") {
		table := must(lake.Open(t.Context(), path))
		r := must(table.Scan(t.Context(), lake.Query{}))
		rows := int64(0)
		for r.Next() {
			ids := make([]lake.RowID, r.RecordBatch().NumRows())
			for i := range ids {
				ids[i], rows = lake.RowID{File: filepath.Base(path), Row: rows}, rows+1
			}
			got := fmt.Sprint(must(table.Take(t.Context(), ids, lake.TakeOptions{})))
			if want := fmt.Sprint(r.RecordBatch()); got != want {
				t.Errorf("%s:\n got %v\nwant %v", path, got, want)
			}
		}
		if strings.Contains(path, "int96_from_spark") { // it goes beyond the year 2262
			wantError(t, r.Err(), errs.ErrCorrupt, "INT96")
		} else if r.Err() != nil || rows == 0 {
			t.Errorf("%s: %d rows, %v", path, rows, r.Err())
		}
		check(table.Close())
	}
}

func TestFolder(t *testing.T) {
	st := store.NewLocal(t.TempDir())
	large := arrow.Field{Name: "name", Type: arrow.BinaryTypes.LargeString}
	for name, data := range map[string][]byte{
		"year=2024/zip=01/a.parquet":                         parquetOf(`[{"id":1},{"id":2}]`, idField),
		"year=2025/zip=a%2Fb/b.parquet":                      parquetOf(`[{"id":3,"name":"c"}]`, nameField, idField),
		"year=__HIVE_DEFAULT_PARTITION__/zip=2/c.parquet":    parquetOf(`[{"id":4,"name":"d"}]`, idField, large),
		"year=__HIVE_DEFAULT_PARTITION__/zip=2/none.parquet": parquetOf(`[]`, idField),
		"_temporary/d.parquet":                               nil,
		"README":                                             nil,
	} {
		check(st.Put(t.Context(), name, data))
	}
	table := open(t, st)
	wantRows(t, table, lake.Query{},
		`{"id":1,"name":null,"year":2024,"zip":"01"}`, `{"id":2,"name":null,"year":2024,"zip":"01"}`,
		`{"id":3,"name":"c","year":2025,"zip":"a/b"}`, `{"id":4,"name":"d","year":null,"zip":"2"}`)
	wantRows(t, table, lake.Query{Columns: []string{"id"}, Limit: 3}, `{"id":1}`, `{"id":2}`, `{"id":3}`)
	wantRows(t, table, lake.Query{Columns: []string{"zip"}, Where: "name IS NULL AND id > ?", Args: []any{1}}, `{"zip":"01"}`)
	wantRows(t, table, lake.Query{Columns: []string{"_file", "_row"}, Where: "id = 2 OR year > 2024", Limit: 1},
		`{"_file":"year=2024/zip=01/a.parquet","_row":1}`)
	if !must(table.Schema(t.Context())).Field(1).Nullable {
		t.Error("a column that a file lacks is not nullable")
	}

	_, err := table.Scan(t.Context(), lake.Query{Columns: []string{"nome"}})
	wantError(t, err, errs.ErrInvalid, `no column "nome"`)
	check(st.Put(t.Context(), "z.parquet", parquetOf(`[{"id":"5"}]`, arrow.Field{Name: "id", Type: arrow.BinaryTypes.String})))
	_, err = table.Scan(t.Context(), lake.Query{})
	wantError(t, err, errs.ErrInvalid, `column "id" is int64 in "year=2024/zip=01/a.parquet" but utf8 in "z.parquet"`)
}

func TestOpenRefusals(t *testing.T) {
	dir := t.TempDir()
	for path, text := range map[string]string{dir: "no file named *.parquet", filepath.Join(dir, "typo"): "does not exist"} {
		_, err := lake.Open(t.Context(), path)
		wantError(t, err, errs.ErrNotFound, text)
	}
	check(os.WriteFile(filepath.Join(dir, "a.csv"), []byte("id,name\n1,one\n"), 0o666))
	_, err := lake.Open(t.Context(), filepath.Join(dir, "a.csv"))
	wantError(t, err, errs.ErrCorrupt, `"a.csv" cannot be read as Parquet`)

	newDelta(t, store.NewLocal(filepath.Join(dir, "inner")), nil, "id", `"long"`)
	_, err = lake.Open(t.Context(), dir)
	wantError(t, err, errs.ErrInvalid, `inner" is a Delta table`)
}

// Each of these folders has files with rows that are no longer live.
func TestFolderOfATableIsNotPlainParquet(t *testing.T) {
	for _, c := range []struct {
		marker, opened, text string
		kind                 error
	}{
		{"metadata/v2.metadata.json", "", "an Iceberg table", errs.ErrInvalid},
		{"inner/.hoodie/hoodie.properties", "", `inner" is a Hudi table`, errs.ErrInvalid},
		{delta.CommitName(0), "day=1/hour=2", "is a Delta table", errs.ErrInvalid},
		{delta.NewCommit(0).NewFile(), "", "first publish", errs.ErrNotFound},
	} {
		dir := t.TempDir()
		for _, name := range []string{"day=1/hour=2/a.parquet", "metadata/notes.json", "_old/metadata/v1.metadata.json"} {
			check(store.NewLocal(dir).Put(t.Context(), name, parquetOf(`[{"id":1}]`, idField)))
		}
		check(must(lake.Open(t.Context(), filepath.Join(dir, c.opened))).Close())

		check(store.NewLocal(dir).Put(t.Context(), c.marker, parquetOf(`[{"id":1}]`, idField)))
		_, err := lake.Open(t.Context(), filepath.Join(dir, c.opened))
		wantError(t, err, c.kind, c.text)
	}
}

func TestDeltaFollowsItsLog(t *testing.T) {
	w := newDelta(t, store.NewMemory(), []string{"day"}, "id", `"long"`, "day", `"date"`)
	table := open(t, w.store)
	wantRows(t, table, lake.Query{})

	first := w.add("day=1/a%20b%25.parquet", parquetOf(`[{"id":1},{"id":2},{"id":3}]`, idField), map[string]string{"day": "2026-01-02"})
	w.setDeleted(first, 1)
	wantRows(t, table, lake.Query{}, `{"day":"2026-01-02","id":1}`, `{"day":"2026-01-02","id":3}`)

	w.commit(metadata([]string{"day"}, "id", `"long"`, "day", `"date"`, "Name", `"string"`))
	w.add("s3://bucket/table/e.parquet", parquetOf(`[{"id":4,"name":"d"}]`, idField, nameField), nil)
	w.setDeleted(first, 0, 1)
	wantRows(t, table, lake.Query{}, `{"Name":null,"day":"2026-01-02","id":3}`, `{"Name":"d","day":null,"id":4}`)

	// A file that its partition rules out is not opened.
	check(w.store.Delete(t.Context(), "day=1/a b%.parquet"))
	wantRows(t, table, lake.Query{Columns: []string{"id"}, Where: "day IS NULL AND id > 0"}, `{"id":4}`)
	_, err := drain(table.Scan(t.Context(), lake.Query{}))
	wantError(t, err, errs.ErrNotFound, "a b%.parquet")
}

func TestDeltaTypesOverOlderFiles(t *testing.T) {
	w := newDelta(t, store.NewMemory(), nil, "at", `"timestamp"`, "s",
		`{"type":"array","elementType":{"type":"struct","fields":[{"name":"new","type":"double"},{"name":"id","type":"long"}]}}`)
	w.add("a", parquetOf(`[{"at":"1969-12-31T23:59:59.9999995Z","s":[{"id":1},null]}]`,
		arrow.Field{Name: "at", Type: arrow.FixedWidthTypes.Timestamp_ns},
		arrow.Field{Name: "s", Type: arrow.ListOf(arrow.StructOf(idField))}), nil)
	table := open(t, w.store)
	wantRows(t, table, lake.Query{}, `{"at":"1969-12-31T23:59:59.999999Z","s":[{"id":1,"new":null},null]}`)

	w.commit(metadata(nil, "at", `"long"`))
	_, err := drain(table.Scan(t.Context(), lake.Query{}))
	wantError(t, err, errs.ErrInvalid, `"a", column "at": the file holds timestamp`)
}

func TestTake(t *testing.T) {
	w := newDelta(t, remote{store.NewMemory()}, []string{"p"}, "id", `"long"`, "p", `"string"`)
	var rows []string
	for id := range 400 {
		rows = append(rows, fmt.Sprintf(`{"id":%d}`, id))
	}
	data := parquetOf("["+strings.Join(rows, ",")+"]", idField)
	w.setDeleted(w.add("a", data, map[string]string{"p": "x"}), 7)
	w.commit(removal(w.add("gone", data, nil)))
	w.add("b", data, nil)
	table := open(t, w.store)

	ids := []lake.RowID{{File: "b", Row: 399}, {File: "a", Row: 150}, {File: "a"}, {File: "b", Row: 399}}
	got := linesOf(must(table.Take(t.Context(), ids, lake.TakeOptions{Columns: []string{"id", "p", "_row"}})))
	last := `{"_row":399,"id":399,"p":null}`
	if want := []string{last, `{"_row":150,"id":150,"p":"x"}`, `{"_row":0,"id":0,"p":"x"}`, last}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if n := must(table.Take(t.Context(), nil, lake.TakeOptions{})).NumRows(); n != 0 {
		t.Errorf("%d rows for no ids", n)
	}
	for _, id := range []lake.RowID{
		{File: "a", Row: 7}, {File: "a", Row: 400}, {File: "a", Row: -1}, {File: "a", Row: 1 << 32}, {File: "gone"}, {File: delta.CommitName(0)},
	} {
		_, err := table.Take(t.Context(), []lake.RowID{id}, lake.TakeOptions{})
		wantError(t, err, errs.ErrNotFound, id.File)
	}
}

func TestReadersOutliveCloseAndHonourTheirContext(t *testing.T) {
	st := store.NewLocal(t.TempDir())
	check(st.Put(t.Context(), "a.parquet", parquetOf(`[{"id":1}]`, idField)))
	table := open(t, st)
	ctx, cancel := context.WithCancel(t.Context())
	cancelled, kept := must(table.Scan(ctx, lake.Query{})), must(table.Scan(t.Context(), lake.Query{}))
	cancel()
	check(table.Close())

	_, err := drain(cancelled, nil)
	wantError(t, err, context.Canceled, "")
	if got := must(drain(kept, nil)); !slices.Equal(got, []string{`{"id":1}`}) {
		t.Errorf("got %v", got)
	}
	_, err = table.Schema(t.Context())
	wantError(t, err, errs.ErrClosed, "closed")
}

// mappings tells of each unmapping.
type mappings struct {
	store.Store
	unmapped chan string
}

func (m mappings) Map(ctx context.Context, name string) ([]byte, func() error, error) {
	data, err := m.Get(ctx, name)
	return data, func() error { m.unmapped <- name; return nil }, err
}

func TestAnUnfinishedScanLetsGoOfItsFile(t *testing.T) {
	st := mappings{store.NewMemory(), make(chan string, 1)}
	newDelta(t, st, nil, "id", `"long"`).add("a", parquetOf(`[{"id":1}]`, idField), nil)
	table := open(t, st)

	r := must(table.Scan(t.Context(), lake.Query{}))
	if !r.Next() || r.Err() != nil || len(st.unmapped) > 0 {
		t.Fatal("the scan is not under way:", r.Err())
	}
	if r.Release(); len(st.unmapped) == 0 || r.Next() || r.Next() {
		t.Fatal("Release did not end the scan")
	}
	<-st.unmapped

	must(table.Scan(t.Context(), lake.Query{})).Next()
	for len(st.unmapped) == 0 {
		runtime.GC()
	}
}

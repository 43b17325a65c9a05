package lake_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/store"
)

func truncate(t *testing.T, path string) {
	if err := os.Truncate(path, 0); err != nil {
		t.Skip("this system protects mapped files:", err)
	}
}

// cutting truncates each file as soon as it is mapped.
type cutting struct {
	store.Store
	t   *testing.T
	dir string
}

func (c cutting) Map(ctx context.Context, name string) ([]byte, func() error, error) {
	data, unmap, err := c.Store.(store.Mapper).Map(ctx, name)
	truncate(c.t, filepath.Join(c.dir, name))
	return data, unmap, err
}

func TestATruncatedIndexIsAnError(t *testing.T) {
	st, dir := store.NewMemory(), t.TempDir()
	check(st.Put(t.Context(), "a.parquet", parquetOf(`[{"v":[1,2]},{"v":[3,4]}]`, vectorField)))
	table, indexes := open(t, st), store.NewLocal(dir)
	index := must(table.BuildIndex(t.Context(), indexes, lake.IndexSpec{Column: "v"}))
	defer index.Close()

	_, err := table.OpenIndex(t.Context(), cutting{indexes, t, dir})
	wantError(t, err, freshet.ErrCorrupt, ".ivfpq")
	_, err = index.Search(t.Context(), []float32{1, 2}, lake.Nearest{})
	wantError(t, err, freshet.ErrCorrupt, ".ivfpq")
}

func TestPublishOfATruncatedGenerationIsAnError(t *testing.T) {
	dir, mirror := t.TempDir(), store.NewLocal(t.TempDir())
	db := must(freshet.Open(t.Context(), dir))
	defer db.Close()
	rows := batchOf(`[{"id":1},{"id":2}]`, idField)
	table := must(db.EnsureTable(t.Context(), "items", freshet.TableSpec{Schema: rows.Schema(), Key: []string{"id"}}))
	check(table.Upsert(t.Context(), rows))
	check(db.Flush(t.Context()))
	must(drain(table.Scan(t.Context(), freshet.Query{})))
	for _, name := range namesIn(store.NewLocal(dir), "") {
		if strings.HasSuffix(name, ".arrow") {
			truncate(t, filepath.Join(dir, name))
		}
	}
	_, err := lake.Publish(t.Context(), table, mirror, plain)
	if wantError(t, err, freshet.ErrCorrupt, "cut short"); len(must(os.ReadDir(mirror.(interface{ Path(string) string }).Path("")))) > 0 {
		t.Errorf("it left %v", namesIn(mirror, ""))
	}
}

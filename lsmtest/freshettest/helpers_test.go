package freshettest_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type row struct {
	ID   int64
	Body string
}

// manual turns background work off.
func manual(c *engine.Config) { c.Manual = true }

// open opens the database on a disk, with table t, until the test ends.
func open(t *testing.T, d *freshettest.FaultyDisk, opts ...freshet.Option) (*freshet.DB, *freshet.Table) {
	t.Helper()
	db, err := freshet.OpenStore(t.Context(), d.Store(), opts...)
	must(t, err)
	t.Cleanup(func() {
		_ = db.Close() // its disk may have crashed
	})
	return db, ensure(t, db, "t")
}

func ensure(t *testing.T, db *freshet.DB, name string) *freshet.Table {
	t.Helper()
	table, err := db.Table(name)
	if err == nil {
		return table
	}
	schema, err := freshet.SchemaOf[row]()
	must(t, err)
	table, err = db.EnsureTable(t.Context(), name, freshet.TableSpec{Schema: schema, Key: []string{"id"}})
	must(t, err)
	return table
}

func put(ctx context.Context, table *freshet.Table, id int64, body string) error {
	return freshet.UpsertStructs(ctx, table, []row{{id, body}})
}

func rowsOf(t *testing.T, table *freshet.Table) (rows []row) {
	t.Helper()
	for r, err := range freshet.ScanStructs[row](t.Context(), table, freshet.Query{}) {
		must(t, err)
		rows = append(rows, r)
	}
	return rows
}

func wantRows(t *testing.T, table *freshet.Table, want ...row) {
	t.Helper()
	if got := rowsOf(t, table); !slices.Equal(got, want) {
		t.Fatalf("got the rows %v, want %v", got, want)
	}
}

// files is what a disk holds, by name.
type files map[string]string

func filesOf(t *testing.T, st store.Store) files {
	t.Helper()
	objects, err := st.List(t.Context(), "")
	must(t, err)
	all := files{}
	for _, o := range objects {
		data, err := st.Get(t.Context(), o.Name)
		must(t, err)
		all[o.Name] = string(data)
	}
	return all
}

// segment returns the name of the newest log segment.
func (f files) segment() string {
	return slices.Max(slices.DeleteFunc(slices.Collect(maps.Keys(f)), func(name string) bool { return !strings.HasSuffix(name, ".log") }))
}

// with returns a disk with the files, of which one has other content.
func (f files) with(t *testing.T, name, content string) *freshettest.FaultyDisk {
	t.Helper()
	d, changed := freshettest.NewFaultyDisk(1), maps.Clone(f)
	changed[name] = content
	for name, content := range changed {
		must(t, d.Store().Create(t.Context(), name, []byte(content)))
	}
	return d
}

// crash returns what a loss of power leaves of a disk.
func crash(d *freshettest.FaultyDisk, seed uint64) *freshettest.FaultyDisk {
	d.Crash()
	return d.CrashCopy(seed)
}

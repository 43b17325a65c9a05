package main

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
)

// A mention is stored with an @ in front, in a column that could also hold it as it is.
type mention string

func (m mention) Value() (driver.Value, error) { return "@" + string(m), nil }

func (m *mention) Scan(v any) error {
	*m = mention(strings.TrimPrefix(fmt.Sprint(v), "@"))
	return nil
}

func TestAnExportKeepsTheColumnsOfValuers(t *testing.T) {
	type post struct {
		ID   int64
		From mention
		To   []mention
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, dir, want := t.Context(), t.TempDir(), post{1, "ann", []mention{"bo"}}
	source := filepath.Join(dir, "source")
	schema, err := freshet.SchemaOf[post]()
	check(err)
	db, err := freshet.Open(ctx, source)
	check(err)
	table, err := db.EnsureTable(ctx, "t", freshet.TableSpec{Schema: schema, Key: []string{"id"}})
	check(err)
	check(errors.Join(freshet.UpsertStructs(ctx, table, []post{want}), db.Close()))

	for _, format := range []string{"arrow", "parquet"} {
		file, loaded := filepath.Join(dir, "t."+format), filepath.Join(dir, format)
		check(os.WriteFile(file, []byte(mustRun(t, "scan", source, "t", "--format", format)), 0o600))
		mustRun(t, "ingest", loaded, "t", file, "--key=id")
		db, err := freshet.Open(ctx, loaded)
		check(err)
		table, err := db.Table("t")
		check(err)
		row, _, err := table.Get(ctx, 1)
		var got post
		check(errors.Join(err, row.Scan(&got), db.Close()))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("through %s, %v became %v", format, want, got)
		}
	}
}

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/arrio"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// sharedFiles returns the files that match a pattern in the folder of public test data.
func sharedFiles(t *testing.T, pattern string) []string {
	t.Helper()
	dir := os.Getenv("FRESHET_SHARED")
	if dir == "" {
		t.Skip("FRESHET_SHARED is not set")
	}
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing in %s matches %s", dir, pattern)
	}
	return paths
}

func TestRealDataDebian(t *testing.T) {
	release, security := sharedFiles(t, "data/debian-1-release.jsonl.gz")[0], sharedFiles(t, "data/debian-2-security.jsonl.gz")[0]
	for name, flush := range map[string][2]bool{"no flush": {}, "between": {true, false}, "after": {false, true}, "both": {true, true}} {
		t.Run(name, func(t *testing.T) {
			db := filepath.Join(t.TempDir(), "db")
			for i, file := range []string{release, security} {
				if mustRun(t, "ingest", db, "packages", file, "--key", "package"); flush[i] {
					mustRun(t, "flush", db)
				}
			}
			if info := infoOf(t, db).Tables[0]; (info.Generations > 0) != (flush[0] || flush[1]) || (info.MemtableRows == 0) != flush[1] {
				t.Errorf("the layout is not the one to be tested: %+v", info)
			}
			for where, want := range map[string]int{"": 63_596, "version NOT LIKE '%deb12u%'": 58_330} {
				counted := strings.TrimSpace(mustRun(t, "scan", db, "packages", "--where", where, "--count"))
				printed := strings.Count(mustRun(t, "scan", db, "packages", "--where", where, "--columns", "package"), "\n")
				if t.Logf("%q counts %s", where, counted); counted != strconv.Itoa(want) || printed != want {
					t.Errorf("%q counts %s and prints %d rows, want %d", where, counted, printed, want)
				}
			}
		})
	}
}

// refusals are the files that no table can hold, with the name that the error must give.
var refusals = map[string]string{
	"duplicate_fieldnames.arrow": "duplicate column names",
	"union.arrow":                "union",
	"int96_from_spark.parquet":   "INT96",
}

func TestRealDataCorpus(t *testing.T) {
	for _, path := range slices.Concat(sharedFiles(t, "corpus/parquet/*"), sharedFiles(t, "corpus/arrow/*")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			db := filepath.Join(t.TempDir(), "db")
			_, stderr, status := tryCommand(t, nil, "ingest", db, "t", path, "--row-number", "row")
			if name, refused := refusals[filepath.Base(path)]; refused {
				if _, err := os.Stat(db); status != 1 || !strings.Contains(stderr, name) || err == nil {
					t.Fatalf("it should be refused for %s, and leave nothing: exit status %d: %s", name, status, stderr)
				}
				return
			} else if status != 0 {
				t.Fatal(stderr)
			}
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := columnValues(t, data)
			if filepath.Base(path) == "old_list_structure.parquet" {
				want["a"] = []string{"[[1,2],[3,4]]"} // as pyarrow has it; arrow-go takes the inner lists for structs
			}
			for _, step := range []string{"info", "flush"} {
				mustRun(t, step, db)
				got := columnValues(t, []byte(mustRun(t, "scan", db, "t", "--format", "arrow")))
				for name, values := range want {
					if !slices.Equal(got[name], values) {
						t.Errorf("after %s, column %s has\n%s\nand should have\n%s", step, name, got[name], values)
					}
				}
				if len(got["row"]) > 0 && mustRun(t, append([]string{"get", db, "t"}, got["row"]...)...) != mustRun(t, "scan", db, "t") {
					t.Errorf("after %s, get and scan differ", step)
				}
			}
		})
	}
}

// columnValues reads Parquet or Arrow with arrow-go alone, and returns the text of each column's values.
func columnValues(t *testing.T, data []byte) map[string][]string {
	t.Helper()
	var r arrio.Reader
	var err error
	switch {
	case bytes.HasPrefix(data, []byte("PAR1")):
		var table arrow.Table
		if table, err = pqarrow.ReadTable(t.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator); err == nil {
			r = tableReader{array.NewTableReader(table, 0)}
		}
	case bytes.HasPrefix(data, []byte("ARROW1")):
		r, err = ipc.NewFileReader(bytes.NewReader(data))
	default:
		r, err = ipc.NewReader(bytes.NewReader(data))
	}
	values := map[string][]string{}
	for err == nil {
		var batch arrow.RecordBatch
		if batch, err = r.Read(); err != nil {
			break
		}
		for i, column := range batch.Columns() {
			for row := range column.Len() {
				values[batch.ColumnName(i)] = append(values[batch.ColumnName(i)], column.ValueStr(row))
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return values
}

type tableReader struct{ *array.TableReader }

func (r tableReader) Read() (arrow.RecordBatch, error) {
	if !r.Next() {
		return nil, io.EOF
	}
	return r.RecordBatch(), nil
}

func TestRealDataDelta(t *testing.T) {
	sorted := func(text string) (lines []string) {
		for _, row := range decodeLines[map[string]json.RawMessage](t, text) {
			delete(row, "row")
			line, _ := json.Marshal(row)
			lines = append(lines, string(line))
		}
		slices.Sort(lines)
		return lines
	}
	for _, path := range sharedFiles(t, "corpus/delta/*.expected.jsonl") {
		expected, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		table, db := strings.TrimSuffix(path, ".expected.jsonl"), filepath.Join(t.TempDir(), "db")
		mustRun(t, "ingest", db, "t", table, "--row-number", "row")
		for _, scan := range [][]string{{"scan", db, "t"}, {"lake", "scan", table}} {
			if got, want := sorted(mustRun(t, scan...)), sorted(string(expected)); !slices.Equal(got, want) {
				t.Errorf("%s gives\n%s\nand should give\n%s", scan, got, want)
			}
		}
	}
}

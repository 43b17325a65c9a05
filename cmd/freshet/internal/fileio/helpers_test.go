package fileio

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func save(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// schemaOf reads "a=int64; b=string".
func schemaOf(specs string) *arrow.Schema {
	var fields []arrow.Field
	for spec := range strings.SplitSeq(specs, "; ") {
		fields = append(fields, must(cell.ParseField(spec)))
	}
	return arrow.NewSchema(fields, nil)
}

func describe(schema *arrow.Schema) string {
	var specs []string
	for _, f := range schema.Fields() {
		specs = append(specs, f.Name+"="+cell.TypeName(f))
	}
	return strings.Join(specs, "; ")
}

type result struct {
	schema  *arrow.Schema
	batches []*Batch
	notices []string
	err     error
}

// load reads files into a schema, which it infers if that is nil.
func load(t testing.TB, schema *arrow.Schema, opts Options, paths ...string) (r result) {
	opts.Notice = func(message string) { r.notices = append(r.notices, message) }
	in, err := Open(paths, opts)
	if err != nil {
		return result{err: err}
	}
	defer in.Close()
	if r.schema = schema; schema == nil {
		if r.schema, r.err = in.Infer(t.Context()); r.err != nil {
			return r
		}
	}
	for batch, err := range in.Batches(t.Context(), r.schema) {
		if r.err = err; err == nil {
			r.batches = append(r.batches, batch)
		}
	}
	return r
}

func encode(opts WriteOptions, batches ...*Batch) string {
	var out bytes.Buffer
	w := must(NewWriter(&out, batches[0].Rows.Schema(), opts))
	for _, b := range batches {
		must(0, w.Write(b.Rows))
	}
	must(0, w.Close())
	return out.String()
}

func (r result) jsonl() string {
	var s strings.Builder
	for _, b := range r.batches {
		s.WriteString(encode(WriteOptions{Format: JSONL}, b))
	}
	return s.String()
}

func (r result) want(t *testing.T, schema, rows string) {
	t.Helper()
	if r.err != nil {
		t.Fatal(r.err)
	}
	if got := describe(r.schema); schema != "" && got != schema {
		t.Errorf("schema\n got %s\nwant %s", got, schema)
	}
	if got := strings.TrimSpace(r.jsonl()); got != strings.TrimSpace(rows) {
		t.Errorf("rows\n got %s\nwant %s", got, rows)
	}
}

func (r result) wantError(t *testing.T, parts ...string) {
	t.Helper()
	if !errors.Is(r.err, errs.ErrInvalid) {
		t.Fatalf("got error %v and rows %s, want ErrInvalid", r.err, r.jsonl())
	}
	for _, part := range parts {
		if !strings.Contains(r.err.Error(), part) {
			t.Errorf("error %q lacks %q", r.err, part)
		}
	}
}

func overwrite(path, content string) { must(0, os.WriteFile(path, []byte(content), 0o600)) }

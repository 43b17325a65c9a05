package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/freshet-db/freshet/internal/types/cell"
)

// BenchmarkJSONLibrary gives the reason why package cell cuts JSON itself. In turn it
// times an ingest into a new table, and the cutting of the same rows by cell.Members and
// by jsontext. An ingest cuts each row twice, for the types and for the values, so
// "%slower" is twice the difference as a share of the ingest.
func BenchmarkJSONLibrary(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	var records, vectors []byte
	for id := range 40_000 {
		records = fmt.Appendf(records, `{"id":%d,"name":"item %x","note":"a \"short\" line about item %d and what it is for","price":%.2f,"sold":%t}`+"\n",
			id, random.Uint64(), id, 100*random.Float64(), id%2 == 0)
	}
	for id := range 2000 {
		vectors = fmt.Appendf(vectors, `{"id":%d,"v":[0`, id)
		for range 383 {
			vectors = fmt.Appendf(vectors, ",%.6f", random.NormFloat64())
		}
		vectors = append(vectors, "]}\n"...)
	}
	b.Run("records", func(b *testing.B) { compareJSON(b, records) })
	b.Run("vectors", func(b *testing.B) { compareJSON(b, vectors, "--type", "v=vector(384)") })
}

func compareJSON(b *testing.B, rows []byte, flags ...string) {
	path := filepath.Join(b.TempDir(), "rows.jsonl")
	if err := os.WriteFile(path, rows, 0o600); err != nil {
		b.Fatal(err)
	}
	var ingest, own, library time.Duration
	timed := func(total *time.Duration, work func() error) {
		start := time.Now()
		if err := work(); err != nil {
			b.Fatal(err)
		}
		*total += time.Since(start)
	}
	for b.Loop() {
		timed(&ingest, func() error {
			var stderr bytes.Buffer
			if run(b.Context(), append([]string{"ingest", b.TempDir(), "t", path, "--key", "id"}, flags...), nil, io.Discard, &stderr) != 0 {
				return fmt.Errorf("ingest: %s", &stderr)
			}
			return nil
		})
		timed(&own, func() error { return cutOwn(rows) })
		timed(&library, func() error { return cutWithLibrary(rows) })
	}
	b.ReportMetric(ingest.Seconds()*1e3/float64(b.N), "ms/ingest")
	b.ReportMetric(own.Seconds()*1e3/float64(b.N), "ms/own")
	b.ReportMetric(library.Seconds()*1e3/float64(b.N), "ms/library")
	b.ReportMetric(100*2*float64(library-own)/float64(ingest), "%slower")
}

func cutOwn(rows []byte) error {
	for len(rows) > 0 {
		n, err := cell.Members(rows, func([]byte, cell.Value) error { return nil })
		if err != nil {
			return err
		}
		rows = rows[n+1:]
	}
	return nil
}

// cutWithLibrary is at the library's best: one decoder, in place, with no optional checks.
func cutWithLibrary(rows []byte) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(rows), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var text []byte
	for kind := d.PeekKind(); kind != 0; kind = d.PeekKind() {
		if kind == '}' || d.StackDepth() == 0 {
			if _, err := d.ReadToken(); err != nil {
				return err
			}
			continue
		}
		value, err := d.ReadValue()
		if err == nil && kind == '"' && bytes.IndexByte(value, '\\') >= 0 {
			text, err = jsontext.AppendUnquote(text[:0], value)
		}
		if err != nil {
			return err
		}
	}
	if d.InputOffset() < int64(len(rows)-1) {
		return fmt.Errorf("the library stopped at byte %d", d.InputOffset())
	}
	return nil
}

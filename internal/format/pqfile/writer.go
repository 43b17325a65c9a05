package pqfile

import (
	"cmp"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

const (
	// groupBytes bounds the rows of a row group, which is held in memory.
	groupBytes = 64 << 20
	// pageBytes is a compromise: a fetch decompresses a whole page, and zstd
	// does worse on a small one.
	pageBytes = 64 << 10
)

// A Writer writes a zstd Parquet file with a page index and no Arrow schema.
type Writer struct {
	file   *pqarrow.FileWriter
	schema *arrow.Schema
	outlet outlet
	held   int
}

// An outlet keeps write errors from arrow-go, which panics on some of them.
type outlet struct {
	out  io.Writer
	size int64
	err  error
}

func (s *outlet) Write(p []byte) (int, error) {
	s.size += int64(len(p))
	if s.err == nil {
		_, s.err = s.out.Write(p)
	}
	return len(p), nil
}

// NewWriter starts a file.
func NewWriter(out io.Writer, schema *arrow.Schema) (*Writer, error) {
	options := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Zstd),
		parquet.WithDataPageSize(pageBytes),
		parquet.WithPageIndexEnabled(true),
		parquet.WithStoreDecimalAsInteger(true),
	}
	leaves, err := pqarrow.ToParquet(schema, parquet.NewWriterProperties(), pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	for _, leaf := range leaves.Columns() {
		// Parquet's bounds leave NaN out, so readers that rank it highest would
		// skip rows. And floats seldom repeat.
		if t := leaf.PhysicalType(); t == parquet.Types.Float || t == parquet.Types.Double {
			options = append(options, parquet.WithStatsFor(leaf.Path(), false), parquet.WithDictionaryFor(leaf.Path(), false))
		}
	}
	w := &Writer{schema: schema, outlet: outlet{out: out}}
	w.file, err = pqarrow.NewFileWriter(schema, &w.outlet, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	return w, err
}

// Write adds rows. A list that is NULL, or lies under a NULL, must be empty.
func (w *Writer) Write(columns []arrow.Array) error {
	if w.held >= groupBytes {
		if err := w.file.NewBufferedRowGroupChecked(); err != nil {
			return err
		}
		w.held = 0
	}
	for _, c := range columns {
		w.held += column.Size(c.Data(), 0, c.Len())
	}
	err := w.file.WriteBuffered(array.NewRecordBatch(w.schema, columns, int64(columns[0].Len())))
	return cmp.Or(w.outlet.err, err)
}

// Close ends the file and returns its size.
func (w *Writer) Close() (int64, error) {
	err := w.file.Close()
	return w.outlet.size, cmp.Or(w.outlet.err, err)
}

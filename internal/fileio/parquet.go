package fileio

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/column"
	"github.com/freshet-db/freshet/internal/errs"
)

// rowGroupBytes bounds the rows that the Parquet writer holds in memory.
const rowGroupBytes = 64 << 20

type parquetEncoder struct {
	*pqarrow.FileWriter
	held int
}

func newParquet(out io.Writer, schema *arrow.Schema) (*parquetEncoder, error) {
	props := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd), parquet.WithMaxRowGroupLength(1<<20))
	arrowProps := pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema())
	for _, f := range schema.Fields() {
		if _, err := pqarrow.ToParquet(arrow.NewSchema([]arrow.Field{f}, nil), props, arrowProps); err != nil {
			return nil, errs.Invalid("column %q: the type %s cannot be written as Parquet (leave it out, or use --format arrow)", f.Name, TypeName(f))
		}
	}
	w, err := pqarrow.NewFileWriter(schema, out, props, arrowProps)
	return &parquetEncoder{FileWriter: w}, err
}

func (e *parquetEncoder) Write(batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	if e.held >= rowGroupBytes {
		e.NewBufferedRowGroup()
		e.held = 0
	}
	for _, a := range batch.Columns() {
		e.held += column.Size(a.Data(), 0, a.Len())
	}
	return e.WriteBuffered(batch)
}

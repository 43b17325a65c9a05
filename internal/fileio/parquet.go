package fileio

import (
	"bytes"
	"encoding/base64"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/column"
	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/fileio/cell"
)

// rowGroupBytes bounds the rows that the Parquet writer holds in memory.
const rowGroupBytes = 64 << 20

type parquetEncoder struct {
	*pqarrow.FileWriter
	schema *arrow.Schema // as pqarrow is given it
	fields []arrow.Field // as the file will declare them to Arrow readers
	held   int
}

func newParquet(out io.Writer, schema *arrow.Schema) (*parquetEncoder, error) {
	props := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd), parquet.WithMaxRowGroupLength(1<<20))
	arrowProps := pqarrow.DefaultWriterProps()
	fields := schema.Fields()
	for i, f := range fields {
		if d, ok := f.Type.(arrow.DecimalType); ok && d.BitWidth() < 128 { // pqarrow knows only the wide ones
			f.Type = &arrow.Decimal128Type{Precision: d.GetPrecision(), Scale: d.GetScale()}
			fields[i] = f
		}
		if _, err := pqarrow.ToParquet(arrow.NewSchema([]arrow.Field{f}, nil), props, arrowProps); err != nil {
			return nil, errs.Invalid("column %q: the type %s cannot be written as Parquet (leave it out, or use --format arrow)", f.Name, TypeName(f))
		}
	}
	schema = arrow.NewSchema(fields, nil)
	w, err := pqarrow.NewFileWriter(schema, out, props, arrowProps)
	return &parquetEncoder{FileWriter: w, schema: schema, fields: schema.Fields()}, err
}

func (e *parquetEncoder) Write(batch arrow.RecordBatch) error {
	if batch.NumRows() == 0 {
		return nil
	}
	if e.held >= rowGroupBytes {
		e.NewBufferedRowGroup()
		e.held = 0
	}
	columns := make([]arrow.Array, batch.NumCols())
	for i, a := range batch.Columns() {
		var err error
		if columns[i], _, err = cell.Convert(a, batch.Schema().Field(i), e.schema.Field(i), cell.Style{}); err != nil {
			return inColumn(batch.ColumnName(i), err)
		}
		// pyarrow fails on a NULL in what is declared a fixed-size list. Parquet stores both lists alike.
		if list, ok := a.DataType().(*arrow.FixedSizeListType); ok && a.NullN() > 0 {
			e.fields[i].Type = arrow.ListOfField(list.ElemField())
		}
		e.held += column.Size(a.Data(), 0, a.Len())
	}
	return e.WriteBuffered(array.NewRecordBatch(e.schema, columns, batch.NumRows()))
}

func (e *parquetEncoder) Close() error {
	var schema bytes.Buffer
	if err := ipc.NewWriter(&schema, ipc.WithSchema(arrow.NewSchema(e.fields, nil))).Close(); err != nil {
		return err
	}
	if err := e.AppendKeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(schema.Bytes())); err != nil {
		return err
	}
	return e.FileWriter.Close()
}

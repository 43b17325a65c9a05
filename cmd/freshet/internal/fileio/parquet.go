package fileio

import (
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	canonical "github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/columnar"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/column"
)

// rowGroupBytes bounds the rows that the Parquet writer holds in memory.
const rowGroupBytes = 64 << 20

type parquetEncoder struct {
	*pqarrow.FileWriter
	table    *arrow.Schema
	widened  []arrow.Field // as the values are converted
	schema   *arrow.Schema // as pqarrow is given them: the same bytes under other types
	declared []arrow.Field // as the file will declare them to Arrow readers
	held     int
}

func newParquet(out io.Writer, table *arrow.Schema) (_ *parquetEncoder, err error) {
	props := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd), parquet.WithMaxRowGroupLength(1<<20))
	arrowProps := pqarrow.DefaultWriterProps()
	e := &parquetEncoder{table: table}
	var fields []arrow.Field
	for _, f := range table.Fields() {
		wide := columnar.Retype(f, widenDecimal)
		given := columnar.Retype(wide, forPqarrow)
		if _, err := pqarrow.ToParquet(arrow.NewSchema([]arrow.Field{given}, nil), props, arrowProps); err != nil {
			return nil, errs.Invalid("column %q: the type %s cannot be written as Parquet (leave it out, or use --format arrow)", f.Name, cell.TypeName(f))
		}
		e.widened, fields = append(e.widened, wide), append(fields, given)
		e.declared = append(e.declared, columnar.Retype(wide, columnar.TimeAsStored))
	}
	e.schema = arrow.NewSchema(fields, nil)
	e.FileWriter, err = pqarrow.NewFileWriter(e.schema, out, props, arrowProps)
	return e, err
}

// widenDecimal replaces the decimals that pqarrow does not know.
func widenDecimal(f arrow.Field) arrow.Field {
	if d, ok := f.Type.(arrow.DecimalType); ok && d.BitWidth() < 128 {
		f.Type = &arrow.Decimal128Type{Precision: d.GetPrecision(), Scale: d.GetScale()}
	}
	return f
}

// forPqarrow gives a UUID the type that pqarrow marks as one, and a duration one that it can write.
func forPqarrow(f arrow.Field) arrow.Field {
	if column.IsUUID(f) {
		f.Type = canonical.NewUUIDType()
	}
	return columnar.DurationAsCount(f)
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
		wide, _, err := cell.Convert(a, e.table.Field(i), e.widened[i], cell.Style{})
		if err != nil {
			return inColumn(batch.ColumnName(i), err)
		}
		columns[i] = array.MakeFromData(column.Relabel(wide.Data(), e.schema.Field(i).Type))
		// pyarrow fails on a NULL in what is declared a fixed-size list. Parquet stores both lists alike.
		if lacksFixedList(a.Data(), false) {
			e.declared[i] = columnar.Retype(e.declared[i], columnar.PlainList)
		}
		e.held += column.Size(a.Data(), 0, a.Len())
	}
	return e.WriteBuffered(array.NewRecordBatch(e.schema, columns, batch.NumRows()))
}

// lacksFixedList reports whether some fixed-size list in d may be NULL, or a field of a struct that is.
func lacksFixedList(d arrow.ArrayData, inNullStruct bool) bool {
	id, null := d.DataType().ID(), inNullStruct || array.MakeFromData(d).NullN() > 0
	return id == arrow.FIXED_SIZE_LIST && null || slices.ContainsFunc(d.Children(), func(child arrow.ArrayData) bool {
		return lacksFixedList(child, id == arrow.STRUCT && null)
	})
}

func (e *parquetEncoder) Close() error {
	if err := e.storeSchema(columnar.ArrowSchemaKey, e.declared); err != nil {
		return err
	}
	if err := e.storeSchema(columnar.TableSchemaKey, e.table.Fields()); err != nil {
		return err
	}
	return e.FileWriter.Close()
}

func (e *parquetEncoder) storeSchema(key string, fields []arrow.Field) error {
	text, err := columnar.EncodeSchema(fields)
	if err != nil {
		return err
	}
	return e.AppendKeyValueMetadata(key, text)
}

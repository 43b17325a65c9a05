// Package columnar reads Parquet that may be damaged, with the types that its columns had when they were written.
package columnar

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/format/foreign"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/types/column"
)

type parquetReader struct {
	*foreign.Reader
	src              *io.SectionReader
	mem              *foreign.CappedAllocator
	meta             *metadata.FileMetaData
	batchSchema      *arrow.Schema
	maxRows, maxSize int64
	group            pqarrow.RecordReader
	groups           int   // opened so far
	rows, promised   int64 // read so far, and in the groups opened so far
	total            int64 // in all groups
}

// NewParquet reads a Parquet file in batches of about the given size.
func NewParquet(src *io.SectionReader, rows, bytes int) (*foreign.Reader, error) {
	p := &parquetReader{src: src, mem: &foreign.CappedAllocator{Input: src.Size()}, maxRows: int64(rows), maxSize: int64(bytes)}
	return foreign.Open("Parquet file", p.open, p.read)
}

func (p *parquetReader) open(r *foreign.Reader) (err error) {
	p.Reader = r
	if p.meta, err = pqfile.ReadFooter(p.src); err != nil {
		return err
	}
	for _, group := range p.meta.RowGroups {
		p.total += group.NumRows
	}
	// Some writers leave the total at zero. A greater one means that a row group is lost.
	if p.meta.NumRows > p.total {
		return fmt.Errorf("it promises %d rows, and has %d", p.meta.NumRows, p.total)
	}
	return p.findTypes()
}

func (p *parquetReader) read() (arrow.RecordBatch, error) {
	for p.group == nil || !p.group.Next() {
		switch {
		case p.group != nil && p.group.Err() != nil:
			return nil, p.group.Err()
		case p.rows != p.promised:
			return nil, fmt.Errorf("it promises %d rows up to row group %d, and has %d", p.promised, p.groups, p.rows)
		case p.groups == p.meta.NumRowGroups():
			return nil, foreign.ErrEnd
		}
		if err := p.openGroup(); err != nil {
			return nil, err
		}
	}
	batch := p.group.RecordBatch()
	if p.rows += batch.NumRows(); p.rows > p.promised {
		return nil, foreign.ErrMetadata
	}
	p.Done = float64(p.rows) / float64(p.total)
	columns := make([]arrow.Array, batch.NumCols())
	for i, a := range batch.Columns() {
		columns[i] = array.MakeFromData(column.Relabel(a.Data(), p.batchSchema.Field(i).Type))
	}
	return array.NewRecordBatch(p.batchSchema, columns, batch.NumRows()), nil
}

// openGroup checks the whole of the next row group, so that a damaged one gives no rows.
func (p *parquetReader) openGroup() error {
	group, meta := pqfile.Group{Source: p.src, Footer: p.meta, Index: p.groups}, p.meta.RowGroups[p.groups]
	p.group, p.groups, p.promised = nil, p.groups+1, p.promised+meta.NumRows
	if meta.NumRows == 0 {
		return nil
	}
	if err := group.Check(); err != nil {
		return err
	}
	var size int64
	for _, chunk := range meta.Columns {
		size += max(chunk.MetaData.TotalUncompressedSize, 8*chunk.MetaData.NumValues)
	}
	pages, err := group.Open(p.mem)
	if err != nil {
		return err
	}
	props := pqarrow.ArrowReadProperties{BatchSize: max(1, min(p.maxRows, p.maxSize/max(1, size/meta.NumRows)))}
	file, err := pqarrow.NewFileReader(pages, props, p.mem)
	if err != nil {
		return err
	}
	p.group, err = file.GetRecordReader(context.Background(), nil, nil)
	return err
}

// The keys under which a Parquet file's footer holds an Arrow schema.
const (
	// ArrowSchemaKey has the schema for all Arrow readers.
	ArrowSchemaKey = "ARROW:schema"
	// TableSchemaKey has the types of the table that was exported. They include those that other readers
	// would change or fail on.
	TableSchemaKey = "freshet:schema"
)

// EncodeSchema returns the value for one of those keys.
func EncodeSchema(fields []arrow.Field) (string, error) {
	var stream bytes.Buffer
	err := ipc.NewWriter(&stream, ipc.WithSchema(arrow.NewSchema(fields, nil))).Close()
	return base64.StdEncoding.EncodeToString(stream.Bytes()), err
}

// storedSchema returns the schema under a key, which has no fields if there is none.
func storedSchema(meta *metadata.FileMetaData, key string) (*arrow.Schema, error) {
	text := meta.KeyValueMetadata().FindValue(key)
	if text == nil {
		return arrow.NewSchema(nil, nil), nil
	}
	stream, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(*text, "="))
	if err != nil {
		return nil, fmt.Errorf("its %s: %w", key, err)
	}
	r, err := foreign.NewStream(bytes.NewReader(stream))
	if err != nil {
		return nil, fmt.Errorf("its %s: %w", key, err)
	}
	return r.Schema, nil
}

// findTypes sets the reader's Schema to the types that the columns had when they were written. The
// batches have the types that arrow-go gives, which convert to those without loss.
func (p *parquetReader) findTypes() error {
	declared, err := storedSchema(p.meta, ArrowSchemaKey) // before arrow-go parses it unchecked
	if err != nil {
		return err
	}
	exported, err := storedSchema(p.meta, TableSchemaKey)
	if err != nil {
		return err
	}
	if p.batchSchema, err = pqarrow.FromParquet(p.meta.Schema, nil, p.meta.KeyValueMetadata()); err != nil {
		return err
	}
	fields := p.batchSchema.Fields()
	for i, f := range fields {
		// arrow-go drops a UUID that only the Arrow schema declares.
		if dt, ok := storedType(f, declared, uuidAsBytes); ok && !arrow.TypeEqual(dt, f.Type) {
			fields[i].Type = dt
		}
		// Even an equal type is taken, for the metadata of the fields within it.
		if dt, ok := storedType(fields[i], exported, asParquet); ok {
			fields[i].Type = dt
		}
	}
	p.Schema = arrow.NewSchema(fields, nil)
	return p.hideDurations(declared)
}

// hideDurations makes arrow-go read durations as counts, since it refuses them otherwise. Each batch
// gets its types back from batchSchema.
func (p *parquetReader) hideDurations(declared *arrow.Schema) error {
	fields := declared.Fields()
	for i, f := range fields {
		fields[i] = Retype(f, DurationAsCount)
	}
	text, err := EncodeSchema(fields)
	for _, pair := range p.meta.KeyValueMetadata() {
		if pair.Key == ArrowSchemaKey {
			pair.Value = &text
		}
	}
	return err
}

// DurationAsCount gives a duration the type in which Arrow's writers store it, since Parquet has none.
func DurationAsCount(f arrow.Field) arrow.Field {
	if f.Type.ID() == arrow.DURATION {
		f.Type = arrow.PrimitiveTypes.Int64
	}
	return f
}

// TimeAsStored declares seconds as the milliseconds that Parquet holds, or polars reads NULLs.
func TimeAsStored(f arrow.Field) arrow.Field {
	if f.Type.ID() == arrow.TIME32 {
		f.Type = arrow.FixedWidthTypes.Time32ms
	}
	return f
}

// PlainList gives a list of fixed size the type as which Parquet stores it.
func PlainList(f arrow.Field) arrow.Field {
	if list, ok := f.Type.(*arrow.FixedSizeListType); ok {
		f.Type = arrow.ListOfField(list.ElemField())
	}
	return f
}

// storedType returns a field's type in a stored schema, if a known loss explains any difference. Any
// other difference means that a program has changed the column since, and copied the footer.
func storedType(f arrow.Field, stored *arrow.Schema, loss func(arrow.Field) arrow.Field) (arrow.DataType, bool) {
	named, ok := stored.FieldsByName(f.Name)
	if !ok {
		return nil, false
	}
	return named[0].Type, arrow.TypeEqual(Retype(named[0], loss).Type, Retype(f, loss).Type)
}

func uuidAsBytes(f arrow.Field) arrow.Field {
	if dt, ok := f.Type.(arrow.ExtensionType); ok && dt.ExtensionName() == column.UUIDName {
		f.Type = dt.StorageType()
	}
	return f
}

// asParquet gives one type to all those that an export does not tell apart.
func asParquet(f arrow.Field) arrow.Field {
	switch dt := f.Type.(type) {
	case arrow.DecimalType:
		f.Type = &arrow.Decimal256Type{Precision: dt.GetPrecision(), Scale: dt.GetScale()}
	case *arrow.Date64Type:
		f.Type = arrow.FixedWidthTypes.Date32
	case *arrow.TimestampType:
		held := &arrow.TimestampType{Unit: max(dt.Unit, arrow.Millisecond)}
		if dt.TimeZone != "" {
			held.TimeZone = "UTC"
		}
		f.Type = held
	}
	return uuidAsBytes(TimeAsStored(PlainList(f)))
}

// Retype applies change to a field and to those within it, the innermost first.
func Retype(f arrow.Field, change func(arrow.Field) arrow.Field) arrow.Field {
	switch dt := f.Type.(type) {
	case *arrow.StructType:
		fields := dt.Fields()
		for i := range fields {
			fields[i] = Retype(fields[i], change)
		}
		f.Type = arrow.StructOf(fields...)
	case *arrow.MapType:
		f.Type = arrow.MapOfFields(Retype(dt.KeyField(), change), Retype(dt.ItemField(), change))
	case *arrow.ListType:
		f.Type = arrow.ListOfField(Retype(dt.ElemField(), change))
	case *arrow.LargeListType:
		f.Type = arrow.LargeListOfField(Retype(dt.ElemField(), change))
	case *arrow.FixedSizeListType:
		f.Type = arrow.FixedSizeListOfField(dt.Len(), Retype(dt.ElemField(), change))
	}
	return change(f)
}

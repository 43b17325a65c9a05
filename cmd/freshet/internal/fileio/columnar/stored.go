package columnar

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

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
	r, err := ipc.NewReaderFromMessageReader(&messages{src: bytes.NewReader(stream)})
	if err != nil {
		return nil, fmt.Errorf("its %s: %w", key, err)
	}
	return r.Schema(), nil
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
	case *arrow.Time32Type:
		f.Type = arrow.FixedWidthTypes.Time32ms
	case *arrow.TimestampType:
		held := &arrow.TimestampType{Unit: max(dt.Unit, arrow.Millisecond)}
		if dt.TimeZone != "" {
			held.TimeZone = "UTC"
		}
		f.Type = held
	case *arrow.FixedSizeListType:
		f.Type = arrow.ListOfField(dt.ElemField())
	}
	return uuidAsBytes(f)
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

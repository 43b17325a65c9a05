package schema

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var (
	i8, i16, i32, i64 = arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64
	u8, u32, u64      = arrow.PrimitiveTypes.Uint8, arrow.PrimitiveTypes.Uint32, arrow.PrimitiveTypes.Uint64
	f16, f32, f64     = arrow.FixedWidthTypes.Float16, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64
	str, largeStr     = arrow.BinaryTypes.String, arrow.BinaryTypes.LargeString
	bin, boolean      = arrow.BinaryTypes.Binary, arrow.FixedWidthTypes.Boolean
	vec2              = arrow.FixedSizeListOf(2, f32)
	bytes16           = &arrow.FixedSizeBinaryType{ByteWidth: 16}
)

type extension struct {
	arrow.ExtensionBase
	name string
}

type extensionArray struct{ array.ExtensionArrayBase }

func extensionOf(name string, storage arrow.DataType) *extension {
	return &extension{arrow.ExtensionBase{Storage: storage}, name}
}

func (*extension) ArrayType() reflect.Type                      { return reflect.TypeFor[extensionArray]() }
func (e *extension) ExtensionName() string                      { return e.name }
func (e *extension) ExtensionEquals(o arrow.ExtensionType) bool { return e.name == o.ExtensionName() }
func (*extension) Serialize() string                            { return "" }
func (e *extension) Deserialize(arrow.DataType, string) (arrow.ExtensionType, error) {
	return e, nil
}

func field(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

func required(name string, dt arrow.DataType) arrow.Field { return arrow.Field{Name: name, Type: dt} }

func dict(values arrow.DataType) *arrow.DictionaryType {
	return &arrow.DictionaryType{IndexType: i8, ValueType: values}
}

// specOf makes the first field the key.
func specOf(fields ...arrow.Field) Spec {
	return Spec{Schema: arrow.NewSchema(fields, nil), Key: []string{fields[0].Name}}
}

func indexOn(column string, kind IndexKind) IndexSpec {
	return IndexSpec{Column: column, Index: Index{Kind: kind}}
}

func mustNew(t testing.TB, spec Spec, indexes ...IndexSpec) *Table {
	t.Helper()
	spec.Indexes = append(spec.Indexes, indexes...)
	table, err := New("t", spec)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func shopSpec() Spec {
	spec := specOf(field("id", i64), required("title", str), field("price", f32), field("vec", vec2), field("ts", i64))
	spec.OrderBy = "ts"
	spec.Indexes = []IndexSpec{indexOn("vec", Vector), indexOn("price", Ordered), indexOn("title", Text)}
	return spec
}

func parse(t testing.TB, dt arrow.DataType, text string) arrow.Array {
	t.Helper()
	a, _, err := array.FromJSON(memory.NewGoAllocator(), dt, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// batch takes names and arrays in turn.
func batch(pairs ...any) arrow.RecordBatch {
	var fields []arrow.Field
	var columns []arrow.Array
	for i := 0; i < len(pairs); i += 2 {
		a := pairs[i+1].(arrow.Array)
		fields, columns = append(fields, field(pairs[i].(string), a.DataType())), append(columns, a)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}

func data(dt arrow.DataType, n, nulls int, children []arrow.ArrayData, buffers ...[]byte) *array.Data {
	wrapped := make([]*memory.Buffer, len(buffers))
	for i, b := range buffers {
		if b != nil {
			wrapped[i] = memory.NewBufferBytes(b)
		}
	}
	return array.NewData(dt, n, wrapped, children, nulls, 0)
}

// unchecked passes data on that Arrow's constructors would panic on.
type unchecked struct {
	arrow.Array
	data arrow.ArrayData
}

func (u unchecked) Data() arrow.ArrayData    { return u.data }
func (u unchecked) DataType() arrow.DataType { return u.data.DataType() }
func (u unchecked) Len() int                 { return u.data.Len() }
func (unchecked) Retain()                    {}

func ids(n int) arrow.Array { return array.MakeFromData(data(i64, n, 0, nil, nil, make([]byte, 8*n))) }

// bindOne binds a to the column v of a table that also has a key.
func bindOne(t testing.TB, f arrow.Field, a arrow.Array, indexes ...IndexSpec) (arrow.ArrayData, error) {
	t.Helper()
	columns, err := mustNew(t, specOf(field("id", i64), f), indexes...).Bind(Upsert, batch("id", ids(a.Len()), "v", a))
	if err != nil {
		return nil, err
	}
	return columns[1], nil
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q with %q", err, kind, text)
	}
}

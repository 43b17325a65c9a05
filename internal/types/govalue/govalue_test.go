package govalue

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

var (
	prim, fixed, binary = arrow.PrimitiveTypes, arrow.FixedWidthTypes, arrow.BinaryTypes

	money  = field(&arrow.Decimal128Type{Precision: 5, Scale: 2})
	vector = field(arrow.FixedSizeListOf(2, prim.Float32))
	point  = field(arrow.StructOf(arrow.Field{Name: "x", Type: prim.Int8}, arrow.Field{Name: "y", Type: binary.String, Nullable: true}))
	counts = field(arrow.MapOf(binary.String, prim.Int8))
	id     = arrow.Field{Name: "c", Type: &arrow.FixedSizeBinaryType{ByteWidth: 16}, Metadata: arrow.NewMetadata([]string{column.ExtensionKey}, []string{column.UUIDName})}

	idBytes  = [16]byte{0: 0xab, 15: 1}
	midnight = time.Date(1969, 12, 30, 0, 0, 0, 0, time.UTC)
)

const idText = "ab000000-0000-0000-0000-000000000001"

func field(dt arrow.DataType) arrow.Field { return arrow.Field{Name: "c", Type: dt, Nullable: true} }

func wantInvalid(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want ErrInvalid with %q", err, text)
	}
}

func TestGetGivesBackWhatArrayTook(t *testing.T) {
	for dt, values := range map[arrow.DataType][]any{
		arrow.Null: {nil}, fixed.Boolean: {true, false},
		prim.Int8: {int8(-128)}, prim.Int16: {int16(-1)}, prim.Int32: {int32(7)}, prim.Int64: {int64(math.MinInt64)},
		prim.Uint8: {uint8(255)}, prim.Uint16: {uint16(1)}, prim.Uint32: {uint32(7)}, prim.Uint64: {uint64(math.MaxUint64)},
		prim.Float32: {float32(0.1)}, prim.Float64: {0.1, math.Inf(-1)},
		binary.String: {"", "é"}, binary.LargeString: {"a"}, binary.Binary: {[]byte{}, []byte{0}}, binary.LargeBinary: {[]byte{1}},
		id.Type: {idBytes[:]}, money.Type: {"-0.05", "999.99", "0.00"},
		&arrow.Decimal32Type{Precision: 9}:              {"-999999999"},
		&arrow.Decimal64Type{Precision: 3, Scale: -2}:   {"12300", "0"},
		&arrow.Decimal256Type{Precision: 76, Scale: 70}: {"-123456." + strings.Repeat("9", 70)},
		fixed.Date32: {midnight}, fixed.Date64: {midnight}, fixed.Timestamp_s: {time.Date(9999, 1, 2, 3, 4, 5, 0, time.UTC)},
		fixed.Timestamp_us: {midnight.Add(time.Microsecond)}, fixed.Timestamp_ns: {time.Unix(0, math.MinInt64).UTC(), time.Unix(0, math.MaxInt64).UTC()},
		fixed.Time32ms: {time.Hour}, fixed.Time64ns: {time.Duration(1)}, fixed.Duration_s: {-time.Minute, arrow.Duration(math.MaxInt64)},
		fixed.MonthInterval: {arrow.MonthInterval(3)}, fixed.DayTimeInterval: {arrow.DayTimeInterval{Days: 1}},
		fixed.MonthDayNanoInterval:     {arrow.MonthDayNanoInterval{Nanoseconds: 1}},
		vector.Type:                    {[]float32{1, 2}, []any{nil, float32(3)}, []float32{4, 5}},
		arrow.LargeListOf(vector.Type): {[]any{}, []any{nil, []float32{1, 2}}},
		point.Type:                     {map[string]any{"x": int8(1), "y": nil}, map[string]any{"x": int8(2), "y": "b"}},
		counts.Type:                    {[]Entry{{"b", int8(1)}, {"a", nil}}, []Entry{}},
	} {
		a, err := Array(field(dt), append([]any{values[0], nil}, values...)...)
		if err != nil {
			t.Errorf("%s: %v", dt, err)
			continue
		}
		a = array.NewSlice(a, 1, int64(a.Len()))
		for row, want := range append([]any{nil}, values...) {
			if got := Get(a, row); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %#v, want %#v", dt, got, want)
			}
		}
	}
}

func TestEveryFloat16(t *testing.T) {
	if got := column.Half(1); got != 1.0/(1<<24) {
		t.Errorf("the least subnormal is %v", got)
	}
	for bits := range 1 << 16 {
		f := column.Half(uint16(bits))
		if h, ok := asHalf(reflect.ValueOf(f)); !ok || h.Uint16() != uint16(bits) && !math.IsNaN(float64(f)) {
			t.Fatalf("%#x came back as %#x, %t", bits, h.Uint16(), ok)
		}
	}
}

func TestGetCopies(t *testing.T) {
	for _, c := range []struct {
		f arrow.Field
		v any
	}{{field(binary.String), "abc"}, {field(binary.Binary), []byte("abc")}, {id, idBytes[:]}, {vector, []float32{1, 2}}} {
		a, _ := Array(c.f, c.v)
		got, d := Get(a, 0), a.Data()
		if len(d.Children()) > 0 {
			d = d.Children()[0]
		}
		clear(d.Buffers()[len(d.Buffers())-1].Bytes())
		if !reflect.DeepEqual(got, c.v) {
			t.Errorf("%s aliases its array", c.f.Type)
		}
	}
}

type (
	level int16
	label string
	stamp time.Time
	xy    struct {
		X int
		Y *string
	}
)

// Each case holds both ways: given is stored as want, and want assigned gives it back.
func TestConversions(t *testing.T) {
	for _, c := range []struct {
		f           arrow.Field
		given, want any
	}{
		{field(prim.Int8), level(5), int8(5)},
		{field(prim.Uint64), new(new(7)), uint64(7)},
		{field(prim.Int64), 3.0, int64(3)},
		{field(prim.Float32), 1 << 24, float32(1 << 24)},
		{field(prim.Float32), 0.5, float32(0.5)},
		{field(binary.String), label("a"), "a"},
		{field(binary.String), []byte("a"), "a"},
		{field(binary.Binary), "a", []byte("a")},
		{id, idText, idBytes[:]},
		{id, idBytes, idBytes[:]},
		{money, 12, "12.00"},
		{money, 0.1, "0.10"},
		{field(fixed.Date32), stamp(midnight), midnight},
		{field(fixed.Timestamp_ms), int64(-2 * 86400_000), midnight},
		{vector, [2]float32{1, 2}, []float32{1, 2}},
		{vector, []int{1, 2}, []float32{1, 2}},
		{field(arrow.ListOf(prim.Int8)), []*int{nil, new(1)}, []any{nil, int8(1)}},
		{field(arrow.ListOf(prim.Int8)), []int(nil), nil},
		{arrow.Field{Type: arrow.ListOf(prim.Int8)}, []int{}, []any{}},
		{point, xy{X: 1}, map[string]any{"x": int8(1), "y": nil}},
		{counts, map[label]int{"b": 2, "a": 1}, []Entry{{"a", int8(1)}, {"b", int8(2)}}},
	} {
		a, err := Array(c.f, c.given)
		if err != nil || !reflect.DeepEqual(Get(a, 0), c.want) {
			t.Errorf("%#v as %s: got %v, %v", c.given, c.f.Type, a, err)
		}
		back := reflect.New(reflect.TypeOf(c.given))
		if err := assignTo(back.Interface(), c.f, c.want); err != nil || !reflect.DeepEqual(back.Elem().Interface(), c.given) {
			t.Errorf("%#v into %T: got %#v, %v", c.want, c.given, back.Elem(), err)
		}
	}
}

func TestOtherSpellings(t *testing.T) {
	for _, c := range []struct {
		dt          arrow.DataType
		given, want any
	}{
		{fixed.Timestamp_ms, "1969-12-30T01:00:00.5+01:00", midnight.Add(time.Second / 2)},
		{fixed.Timestamp_s, "1969-12-30 00:00:01", midnight.Add(time.Second)},
		{fixed.Date32, "1969-12-30", midnight},
		{fixed.Date32, time.Date(1969, 12, 30, 0, 0, 0, 0, time.FixedZone("", 7200)), midnight},
		{fixed.Time64us, "01:02:03.25", time.Hour + 2*time.Minute + 3250*time.Millisecond},
		{fixed.Duration_s, "1h", time.Hour},
		{money.Type, "+001.500", "1.50"},
		{money.Type, "-25e-2", "-0.25"},
	} {
		if a, err := Array(field(c.dt), c.given); err != nil || Get(a, 0) != c.want {
			t.Errorf("%v as %s: got %v, %v", c.given, c.dt, a, err)
		}
	}
}

func TestArrayRefusesLoss(t *testing.T) {
	var cycle any
	cycle = &cycle
	for dt, values := range map[arrow.DataType][]any{
		prim.Int8: {128, -129, 1.5, "1", true, cycle}, prim.Int64: {uint64(1 << 63), float64(1 << 63), math.NaN()},
		prim.Uint8: {256}, prim.Uint64: {-1, float64(1 << 64)}, arrow.Null: {0}, fixed.Boolean: {1},
		fixed.Float16: {2049, 1e6, 1.0 / (1 << 25)}, prim.Float32: {0.1, 1<<24 + 1, 1e300}, prim.Float64: {1<<53 + 1, math.MaxInt64},
		binary.String: {1, []byte{0xff}}, id.Type: {"short", [15]byte{}},
		money.Type:         {"1.005", 1000, "", ".", "1e99999", "1_0", "--1", "1.2.3", math.NaN(), math.Inf(1)},
		fixed.Timestamp_ns: {time.Time{}, time.Hour, "soon"}, fixed.Timestamp_us: {midnight.Add(1)},
		fixed.Date32: {midnight.Add(time.Hour), 1 << 40}, fixed.Time32s: {time.Millisecond, midnight},
		vector.Type: {[]float32{1}, []float64{0.1, 1}, 1}, counts.Type: {[]Entry{{nil, 1}}, []int{1}},
		point.Type: {map[string]any{"x": 1, "z": 1}, map[string]any{"y": "a"}, struct{ X, Z int }{}, midnight},
	} {
		for _, v := range values {
			_, err := Array(field(dt), v)
			wantInvalid(t, err, `column "c"`)
		}
	}
	_, err := Array(field(prim.Int8), 300)
	wantInvalid(t, err, "int 300 cannot be converted exactly to int8")
	_, err = Array(id, nil)
	wantInvalid(t, err, "NULL")
}

func TestAssignRefusesLoss(t *testing.T) {
	for _, c := range []struct {
		f           arrow.Field
		value, dest any
	}{
		{field(prim.Int64), int64(300), new(int8)},
		{field(prim.Int64), int64(-1), new(uint)},
		{field(prim.Int64), int64(65), new(string)},
		{field(prim.Int64), nil, new(int)},
		{field(prim.Int64), int64(1), 0},
		{field(prim.Int64), int64(1), (*int)(nil)},
		{field(prim.Float64), 0.1, new(float32)},
		{field(fixed.Timestamp_s), midnight, new(time.Duration)},
		{money, "1.50", new(int)},
		{field(&arrow.Decimal128Type{Precision: 30}), "9007199254740993", new(float64)},
		{id, idBytes[:], new([8]byte)},
		{vector, []float32{1, 2}, new([3]float32)},
		{vector, []any{nil, float32(1)}, new([]float32)},
		{counts, []Entry{{"a", int8(1)}, {"a", int8(2)}}, new(map[string]int)},
		{field(arrow.MapOf(binary.Binary, prim.Int8)), []Entry{{[]byte("a"), nil}}, new(map[any]any)},
	} {
		wantInvalid(t, assignTo(c.dest, c.f, c.value), `column "c"`)
	}
}

// assignTo is assign through a pointer, with errors as a Binding gives them.
func assignTo(dest any, f arrow.Field, value any) error {
	p := reflect.ValueOf(dest)
	if p.Kind() != reflect.Pointer || p.IsNil() {
		return errs.Invalid("column %q: the destination must be a pointer that is not nil, not %T", f.Name, dest)
	}
	if err := assign(p.Elem(), &f, value); err != nil {
		return errs.Invalid("column %q: %w", f.Name, err)
	}
	return nil
}

package schema

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/column"
)

type conversion struct {
	from arrow.Array
	to   arrow.DataType
	want string
}

func conversions(t testing.TB) []conversion {
	same := func(from, to arrow.DataType, text string) conversion {
		return conversion{parse(t, from, text), to, text}
	}
	const texts, lists = `["a", null, "", "longer than twelve bytes", "é"]`, `[[1, 2], null, [], [null, 4, 5], [6]]`
	const vectors, structs = `[[1, 2], null, [3, 4], [5, 6]]`, `[{"a": 1, "b": ["x"]}, null, {"a": null, "b": []}, {"a": 4, "b": null}]`
	const maps = `[[{"key": "a", "value": 1}], null, [], [{"key": "b", "value": null}, {"key": "c", "value": 3}]]`
	ab, fixed := arrow.StructOf(field("a", i8), field("b", arrow.ListOf(str))), arrow.FixedWidthTypes
	lookup := func(values arrow.Array, indices string) arrow.Array {
		return array.NewDictionaryArray(dict(values.DataType()), parse(t, i8, indices), values)
	}
	// Views that overlap and run backwards.
	views := data(arrow.ListViewOf(i8), 3, 0, []arrow.ArrayData{parse(t, i8, `[1, 2, 3]`).Data()},
		nil, arrow.GetBytes([]int32{1, 0, 2}), arrow.GetBytes([]int32{2, 2, 1}))
	return []conversion{
		same(boolean, boolean, `[true, null, false, true]`),
		same(str, str, texts), same(vec2, vec2, vectors), same(ab, ab, structs),
		same(arrow.MapOf(str, i8), arrow.MapOf(str, i8), maps),
		same(arrow.ListOf(arrow.ListOf(boolean)), arrow.ListOf(arrow.ListOf(boolean)), `[[[true], []], [], null, [null, [false]]]`),
		same(i8, i64, `[-128, null, 127]`), same(u8, i16, `[255, 0, null]`), same(u32, u64, `[4294967295, 1]`),
		same(i16, f32, `[-32768, null]`), same(u32, f64, `[4294967295]`), same(f32, f64, `[1.5, null, -0.25]`), same(f16, f32, `[1.5, -2]`),
		{array.MakeFromData(data(f16, 1, 0, nil, nil, []byte{1, 0x80})), f64, `[-5.9604644775390625e-8]`},
		same(&arrow.Decimal32Type{Precision: 5, Scale: 2}, &arrow.Decimal256Type{Precision: 50, Scale: 2}, `["-1.25", null, "999.99"]`),
		same(&arrow.Decimal128Type{Precision: 5, Scale: 2}, &arrow.Decimal64Type{Precision: 6, Scale: 3}, `["-1.25", null, "999.99"]`),
		same(u8, f16, `[255, null]`), same(vec2, arrow.FixedSizeListOf(2, f16), vectors),
		same(&arrow.FixedSizeBinaryType{ByteWidth: 2}, bin, `["YWI=", null, "AAA="]`),
		same(fixed.Date32, fixed.Date64, `["1969-12-31", null, "2030-01-02"]`),
		same(fixed.Time32s, fixed.Time64ns, `["23:59:59", null]`),
		same(fixed.Timestamp_s, fixed.Timestamp_ns, `["1960-01-02T03:04:05Z", null]`),
		same(str, largeStr, texts), same(largeStr, str, texts), same(arrow.BinaryTypes.StringView, str, texts), same(dict(str), largeStr, texts),
		same(arrow.Null, vec2, `[null, null]`), same(arrow.Null, ab, `[null]`), same(arrow.ListOf(arrow.Null), arrow.ListOf(str), `[[null], [], null]`),
		same(arrow.ListOf(i8), arrow.LargeListOf(i32), lists), same(arrow.LargeListOf(i8), arrow.ListOf(i8), lists),
		same(arrow.LargeListViewOf(i8), arrow.ListOf(i8), lists), {array.MakeFromData(views), arrow.ListOf(i8), `[[2, 3], [1, 2], [3]]`},
		same(arrow.ListOf(f32), vec2, vectors), same(vec2, arrow.ListOf(f64), vectors),
		same(vec2, arrow.FixedSizeListOfField(2, required("element", f32)), vectors),
		same(arrow.ListOf(boolean), arrow.LargeListOf(boolean), `[[true, null], null, [false, true]]`),
		same(arrow.ListOf(dict(str)), arrow.ListOf(str), `[["a", null], null, ["b", "a"]]`),
		same(ab, arrow.StructOf(field("b", arrow.ListOf(largeStr)), field("new", vec2), field("a", i64)), structs),
		same(arrow.MapOf(dict(str), i8), arrow.MapOf(str, i64), maps),
		{lookup(parse(t, str, `["a", null]`), `[1, 0, null, 0]`), str, `[null, "a", null, "a"]`},
		{lookup(array.NewSlice(parse(t, arrow.ListOf(f32), `[[0], [1, 2], [9]]`), 1, 3), `[0, null, 0]`), vec2, `[[1, 2], null, [1, 2]]`},
		{lookup(lookup(parse(t, i8, `[7, 8]`), `[1, null]`), `[0, 1]`), i16, `[8, null]`},
		{array.NewExtensionArrayWithStorage(extensionOf("acme.name", str), parse(t, str, texts)), str, texts},
	}
}

func TestConversionsOfEverySlice(t *testing.T) {
	for _, c := range conversions(t) {
		whole := parse(t, c.to, c.want)
		for from := range int64(whole.Len()) {
			for to := from; to <= int64(whole.Len()); to++ {
				given, want := array.NewSlice(c.from, from, to), array.NewSlice(whole, from, to)
				d, err := bindOne(t, field("v", c.to), given)
				if err != nil {
					t.Fatalf("%s to %s, rows %d to %d: %v", given.DataType(), c.to, from, to, err)
				}
				if got := array.MakeFromData(d); !array.Equal(got, want) {
					t.Errorf("Bind of %s to %s: got %v, want %v", given.DataType(), c.to, got, want)
				}
				if stored, _ := StorageType(given.DataType()); sameType(stored, given.DataType()) && widens(stored, c.to) {
					if got, err := Convert(given, c.to); err != nil || !array.Equal(got, want) {
						t.Errorf("Widen of %s to %s: got %v, want %v", stored, c.to, got, want)
					}
				}
			}
		}
	}
}

func TestWideningIsLosslessAndTransitive(t *testing.T) {
	fixed := arrow.FixedWidthTypes
	for _, pair := range [][2]arrow.DataType{
		{i64, f64}, {i32, f32}, {i8, u64}, {u32, i32}, {i64, i32}, {f64, f32}, {f32, i64}, {largeStr, str}, {bin, str}, {largeStr, bin}, {fixed.Date32, &arrow.TimestampType{Unit: arrow.Microsecond}},
		{fixed.Timestamp_s, fixed.Timestamp_ns}, {fixed.Duration_s, fixed.Duration_ns}, {fixed.Time32ms, fixed.Time32s},
		{fixed.Timestamp_s, &arrow.TimestampType{}}, {arrow.ListOf(f32), vec2}, {arrow.ListOf(i8), arrow.ListOfNonNullable(i8)},
		{&arrow.Decimal128Type{Precision: 5, Scale: 2}, &arrow.Decimal128Type{Precision: 9, Scale: 1}},
		{arrow.StructOf(field("a", i8)), arrow.StructOf(field("b", i8))},
	} {
		if widens(pair[0], pair[1]) {
			t.Errorf("%s widens to %s", pair[0], pair[1])
		}
	}
	types := everyType()
	for _, a := range types {
		for _, b := range types {
			if !widens(a, b) {
				continue
			}
			if got, err := Convert(column.Nulls(a, 3), b); err != nil || got.NullN() != 3 || !arrow.TypeEqual(got.DataType(), b) || array.ValidateFull(got) != nil {
				t.Errorf("NULLs of %s became %v of %s: %v", a, got, b, err)
			}
			for _, c := range types {
				if widens(b, c) && !widens(a, c) {
					t.Errorf("%s widens to %s, and that to %s, but not in one step", a, b, c)
				}
			}
		}
	}
}

func TestADecimalBeyondItsPrecisionNeverWraps(t *testing.T) {
	beyond := array.MakeFromData(data(&arrow.Decimal64Type{Precision: 2}, 1, 0, nil, nil, arrow.GetBytes([]int64{1 << 31})))
	for _, to := range []arrow.DataType{i32, f32, &arrow.Decimal32Type{Precision: 9}, &arrow.Decimal64Type{Precision: 18, Scale: 16}} {
		if got, err := Convert(beyond, to); err == nil {
			t.Errorf("it became the %s %v", to, got)
		}
	}
}

// damage returns a copy of d with one thing wrong somewhere within.
func damage(r *rand.Rand, d arrow.ArrayData) arrow.ArrayData {
	n, nulls, offset := d.Len(), d.NullN(), d.Offset()
	buffers, children, values := slices.Clone(d.Buffers()), slices.Clone(d.Children()), d.Dictionary()
	odd := func() int { return []int{-1, 0, 1, 2, 9, 1 << 31, 1<<63 - 1}[r.IntN(7)] }
	i := r.IntN(max(len(buffers), 1))
	switch content, choice := slices.Clone(column.Buffer(d, i)), r.IntN(20); {
	case choice < 10 && len(children) > 0:
		c := r.IntN(len(children))
		children[c] = damage(r, children[c])
	case choice < 10 && !missing(values):
		values = damage(r, values)
	case choice == 10:
		n = odd()
	case choice == 11:
		offset = odd()
	case choice == 12:
		nulls = odd()
	case choice == 13:
		buffers = buffers[:i]
	case choice == 14:
		buffers = append(buffers, nil)
	case choice == 15:
		children, values = nil, (*array.Data)(nil)
	case len(content) == 0:
	case choice < 18 && choice > 6:
		buffers[i] = memory.NewBufferBytes(slices.Clip(content[:r.IntN(min(len(content), 24))]))
	default:
		content[r.IntN(min(len(content), 64))] ^= 1 << r.IntN(8)
		buffers[i] = memory.NewBufferBytes(content)
	}
	out := array.NewData(d.DataType(), n, buffers, children, nulls, offset)
	out.SetDictionary(values)
	return out
}

// Whatever Bind accepts must be fit to log, copy and read.
func TestBindOfDamagedArrays(t *testing.T) {
	r, accepted, refused := rand.New(rand.NewPCG(1, 2)), 0, 0
	for _, c := range conversions(t) {
		table := mustNew(t, specOf(field("id", i64), field("v", c.to)))
		for range 1000 {
			d := damage(r, damage(r, c.from.Data()))
			if d.Len() < 0 || d.Len() > 100 {
				continue
			}
			columns, err := table.Bind(Upsert, batch("id", ids(d.Len()), "v", unchecked{data: d}))
			if err != nil {
				refused++
				continue
			}
			accepted++
			column.Encode(nil, columns[1], 0, d.Len())
			b := column.NewBuilder(c.to)
			b.Append(columns[1], 0, d.Len())
			if err := array.ValidateFull(b.Finish()); err != nil {
				t.Fatalf("%s to %s: %v", d.DataType(), c.to, err)
			}
		}
	}
	if accepted < 1000 || refused < 1000 {
		t.Errorf("%d accepted and %d refused: the damage tests too little", accepted, refused)
	}
}

func TestSameTypeAgreesWithArrow(t *testing.T) {
	for _, a := range everyType() {
		for _, b := range append(everyType(), nil, arrow.FixedSizeListOf(2, f32), arrow.FixedSizeListOf(3, f32), &arrow.Decimal128Type{Precision: 20}) {
			if sameType(a, b) != arrow.TypeEqual(a, b) {
				t.Errorf("%s and %s", a, b)
			}
		}
	}
}

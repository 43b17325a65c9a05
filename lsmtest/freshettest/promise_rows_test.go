package freshettest_test

import (
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/endian"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
)

// This file has the rows that the adapter never makes: maps that differ, and arrays that are odd or unsound.

func checkMaps(s *shop) {
	type values = map[string]any
	type rows = []values
	spec := keyed(field("part", numbers.Int8), field("n", numbers.Int8), field("text", texts.String))
	spec.Key, spec.Defaults = []string{"id", "part"}, values{"n": 7}
	t := or(s.db.EnsureTable(s.ctx, "t", spec))
	with := func(id int, name string, v any) values { return values{"id": id, "part": 0, name: v} }
	const all = "SELECT id, n, text FROM t ORDER BY id"

	s.must(t.UpsertMaps(s.ctx, nil), t.UpsertMaps(s.ctx, rows{with(1, "text", "a"), with(2, "n", nil), with(3, "n", 3), with(4, "text", "d")}))
	s.selects("1 7 a; 2 NULL NULL; 3 3 NULL; 4 7 d", all)
	s.must(t.PatchMaps(s.ctx, rows{with(1, "n", 1), with(3, "text", "c"), with(4, "text", nil), with(5, "n", 5)}))
	const patched = "1 1 a; 2 NULL NULL; 3 3 c; 4 7 NULL"
	s.selects(patched, all)
	s.equal("the columns of a batch", or(freshet.FromMaps(t, rows{with(1, "text", "a")})).NumCols(), 3)
	found := or(t.GetMany(s.ctx, each(1, 0), each(5, 0)))
	if got, want := found[0].Map(), (values{"id": int64(1), "part": int8(0), "n": int8(1), "text": "a"}); !reflect.DeepEqual(got, want) || found[1].Map() != nil {
		s.Errorf("got the maps %v and %v, want %v and nil", got, found[1].Map(), want)
	}

	for column, bad := range map[string]values{"n": with(3, "n", 128), "Text": with(3, "Text", "c"), "part": {"id": 3}} {
		rows := rows{with(1, "text", "x"), with(2, "n", 2), bad}
		s.blames(t.UpsertMaps(s.ctx, rows), "t", 0, 2, column)
		s.blames(s.write(func(b *freshet.Batch) { b.PatchMaps(t, rows[:2]); b.PatchMaps(t, rows) }), "t", 1, 2, column)
	}
	none := or(freshet.FromMaps(t, nil))
	for _, prefix := range []values{{}, {"part": 0}, {"id": 1, "n": 1}, {"id": "x"}, {"id": nil}} {
		s.gives(freshet.ErrInvalid, s.write(func(b *freshet.Batch) { b.Replace(t, prefix, none) }))
	}
	s.gives(freshet.ErrInvalid, s.write(func(b *freshet.Batch) { b.Move(t, values{"id": 1}, values{"id": 9, "part": 0}) }))
	s.selects(patched, all)
}

// A uuidType stands in for Arrow's own. To import that would register it, and so change what the server's tests read.
type uuidType struct{ arrow.ExtensionBase }

type uuidArray struct{ array.ExtensionArrayBase }

func (*uuidType) ArrayType() reflect.Type                                           { return reflect.TypeFor[uuidArray]() }
func (*uuidType) ExtensionName() string                                             { return "arrow.uuid" }
func (*uuidType) Serialize() string                                                 { return "" }
func (t *uuidType) ExtensionEquals(other arrow.ExtensionType) bool                  { return t == other }
func (t *uuidType) Deserialize(arrow.DataType, string) (arrow.ExtensionType, error) { return t, nil }

// An array of an extension type is stored as what it wraps. One that is unsound is refused, and not read out of bounds.
func checkBadArrays(s *shop) {
	ids := batchOf(`[{"id": 1}, {"id": 2}]`, idField).Column(0)
	upsert := func(stored arrow.DataType, d arrow.ArrayData) error {
		t := or(s.db.EnsureTable(s.ctx, "t", keyed(field("v", stored))))
		rows := array.NewRecordBatch(keyed(field("v", d.DataType())).Schema, []arrow.Array{ids, array.MakeFromData(d)}, 2)
		return t.Upsert(s.ctx, rows)
	}
	extension := &uuidType{arrow.ExtensionBase{Storage: uuidField.Type}}
	storage := batchOf(`[{}, {"v": "Ej5FZ+ibEtOkVkJmFBdAAA=="}]`, uuidField).Column(0)
	s.must(upsert(extension, array.NewExtensionArrayWithStorage(extension, storage).Data()))
	s.selects("2", "SELECT id FROM t WHERE v = '123e4567-e89b-12d3-a456-426614174000'")

	data := func(dt arrow.DataType, nulls int, child arrow.ArrayData, buffers ...[]byte) arrow.ArrayData {
		var wrapped []*memory.Buffer
		for _, b := range buffers {
			wrapped = append(wrapped, memory.NewBufferBytes(b))
		}
		if child == nil {
			return array.NewData(dt, 2, wrapped, nil, nulls, 0)
		}
		return array.NewData(dt, 2, wrapped, []arrow.ArrayData{child}, nulls, 0)
	}
	int32s := func(values ...int32) []byte { return arrow.GetBytes(values) }
	list, dictionary := arrow.ListOf(numbers.Int64), &arrow.DictionaryType{IndexType: numbers.Int32, ValueType: numbers.Int64}
	indexing := func(i int32) arrow.ArrayData {
		return array.NewDictionaryArray(dictionary, array.MakeFromData(data(numbers.Int32, 0, nil, nil, int32s(0, i))), ids).Data()
	}
	for what, d := range map[string]arrow.ArrayData{
		"a character that lies in two rows": data(texts.String, 0, nil, nil, int32s(0, 1, 2), []byte("é")),
		"offsets that go back":              data(texts.String, 0, nil, nil, int32s(0, 2, 1), []byte("ab")),
		"a list beyond its elements":        data(list, 0, ids.Data(), nil, int32s(0, 1, 3)),
		"a vector beyond its elements":      data(arrow.FixedSizeListOf(2, numbers.Int64), 0, ids.Data(), nil),
		"a NULL that is not counted":        data(numbers.Int32, 0, nil, []byte{1}, int32s(1, 2)),
		"too few booleans":                  data(arrow.FixedWidthTypes.Boolean, 0, nil, nil, nil),
		"an index beyond its dictionary":    indexing(2),
		"a negative index":                  indexing(-1),
	} {
		s.must(s.db.DropTable(s.ctx, "t"))
		s.refuses(what, upsert(d.DataType(), d), "")
	}
	swapped := s.sample.Schema().WithEndianness(endian.NonNativeEndian)
	s.refuses("the other byte order", s.items.Upsert(s.ctx, array.NewRecordBatch(swapped, s.sample.Columns(), 1)), "endian")
}

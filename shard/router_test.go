package shard_test

import (
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/shard"
)

var (
	num  = arrow.PrimitiveTypes
	text = arrow.BinaryTypes.String
)

// keyOf returns a schema with the columns a, b and so on.
func keyOf(types ...arrow.DataType) *arrow.Schema {
	var fields []arrow.Field
	for i, dt := range types {
		fields = append(fields, arrow.Field{Name: string(rune('a' + i)), Type: dt})
	}
	return arrow.NewSchema(fields, nil)
}

func router(t *testing.T, shards int, key *arrow.Schema) *shard.Router {
	t.Helper()
	spec := freshet.TableSpec{Schema: key}
	for _, f := range key.Fields() {
		spec.Key = append(spec.Key, f.Name)
	}
	r, err := shard.NewRouter(shards, spec)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func batch(t *testing.T, schema *arrow.Schema, rows string) arrow.RecordBatch {
	t.Helper()
	b, _, err := array.RecordFromJSON(memory.NewGoAllocator(), schema, strings.NewReader(rows))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// Stored data depends on these. They must never change.
func TestPinnedShards(t *testing.T) {
	const shards = 9973
	each := func(types ...arrow.DataType) (keys []*arrow.Schema) {
		for _, dt := range types {
			keys = append(keys, keyOf(dt))
		}
		return keys
	}
	decimals := each(&arrow.Decimal32Type{Precision: 9, Scale: 1}, &arrow.Decimal128Type{Precision: 20, Scale: 4})
	instants := each(&arrow.TimestampType{Unit: arrow.Millisecond}, &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "+09:00"})
	for _, c := range []struct {
		tables  []*arrow.Schema
		key     []any
		encoded string
		shard   int
	}{
		{each(num.Int8, num.Int32, num.Int64, num.Uint16, num.Uint64), []any{42}, "2a00000000000000", 4578},
		{each(num.Int8, num.Int16, num.Int64), []any{int32(-2)}, "feffffffffffffff", 3891},
		{each(num.Uint64), []any{uint64(math.MaxUint64)}, "ffffffffffffffff", 654},
		{each(arrow.FixedWidthTypes.Boolean), []any{true}, "01", 1243},
		{each(text, arrow.BinaryTypes.LargeString), []any{"é"}, "02000000 c3a9", 5072},
		{each(text), []any{""}, "00000000", 3396},
		{each(text), []any{"1.0"}, "03000000 312e30", 5644},
		{each(arrow.BinaryTypes.Binary, &arrow.FixedSizeBinaryType{ByteWidth: 2}), []any{[]byte{0, 255}}, "02000000 00ff", 4610},
		{decimals, []any{"-1.50"}, "04000000 2d312e35", 6101},
		{append(decimals, keyOf(&arrow.Decimal64Type{Precision: 10})), []any{100}, "03000000 313030", 5340},
		{instants, []any{time.UnixMilli(-500)}, "ffffffffffffffff 0065cd1d", 9698},
		{append(instants, each(num.Date32, num.Date64)...), []any{time.Unix(86400, 0).UTC()}, "8051010000000000 00000000", 3687},
		{each(arrow.FixedWidthTypes.Time32s, arrow.FixedWidthTypes.Duration_us), []any{time.Second}, "00ca9a3b00000000", 8178},
		{[]*arrow.Schema{keyOf(text, num.Int32)}, []any{"eu", 7}, "02000000 6575 0700000000000000", 9945},
	} {
		encoded, _ := hex.DecodeString(strings.ReplaceAll(c.encoded, " ", ""))
		if defined := int(xxhash.Sum64(encoded) % shards); defined != c.shard {
			t.Errorf("%s is in shard %d by definition, not %d", c.encoded, defined, c.shard)
		}
		for _, table := range c.tables {
			r := router(t, shards, table)
			if got, err := r.Key(c.key...); err != nil || got != c.shard {
				t.Errorf("Key(%v) of %v = %d, %v; want %d", c.key, table.Fields(), got, err, c.shard)
			}
			var columns []arrow.Array
			for i, f := range table.Fields() {
				a, err := govalue.Array(f, c.key[i])
				if err != nil {
					t.Fatal(err)
				}
				columns = append(columns, a)
			}
			if got, err := r.Rows(array.NewRecordBatch(table, columns, 1)); err != nil || got[0] != c.shard {
				t.Errorf("Rows(%v) of %v = %d, %v; want %d", c.key, table.Fields(), got, err, c.shard)
			}
		}
	}
}

func TestRowsBindAsAnUpsertDoes(t *testing.T) {
	r := router(t, 9973, keyOf(text, num.Int64))
	rows := batch(t, arrow.NewSchema([]arrow.Field{
		{Name: "other", Type: num.Float64},
		{Name: "b", Type: num.Int16},
		{Name: "a", Type: &arrow.DictionaryType{IndexType: num.Int8, ValueType: text}},
	}, nil), `[{"other":0,"b":1,"a":"x"}, {"other":0,"b":-7,"a":"eu"}]`)
	want, _ := r.Key("eu", -7)
	if got, err := r.Rows(rows.NewSlice(1, 2)); err != nil || !slices.Equal(got, []int{want}) {
		t.Errorf("got %v, %v; want %d", got, err, want)
	}
}

func TestStridedKeysSpreadEvenly(t *testing.T) {
	const shards, each = 16, 1000
	r, counts := router(t, shards, keyOf(num.Int64)), make([]int, shards)
	for i := range shards * each {
		n, _ := r.Key(i * shards)
		counts[n]++
	}
	if slices.Min(counts) < each*0.85 || slices.Max(counts) > each*1.15 {
		t.Errorf("the shards have %v keys", counts)
	}
}

func TestBadKeys(t *testing.T) {
	r := router(t, 4, keyOf(num.Int8))
	for _, key := range [][]any{{}, {1, 2}, {nil}, {300}, {1.5}, {struct{}{}}} {
		if _, err := r.Key(key...); !errors.Is(err, freshet.ErrInvalid) {
			t.Errorf("Key(%v): %v", key, err)
		}
	}
	for _, rows := range []arrow.RecordBatch{
		nil,
		batch(t, keyOf(text), `[{"a":"1"}]`),
		batch(t, keyOf(num.Float64), `[{"a":1}]`),
		batch(t, arrow.NewSchema([]arrow.Field{{Name: "z", Type: num.Int8}}, nil), `[{"z":1}]`),
	} {
		if _, err := r.Rows(rows); !errors.Is(err, freshet.ErrInvalid) {
			t.Errorf("Rows(%v): %v", rows, err)
		}
	}
	nullable := arrow.NewSchema([]arrow.Field{{Name: "a", Type: num.Int8, Nullable: true}}, nil)
	_, err := r.Rows(batch(t, nullable, `[{"a":1}, {"a":null}]`))
	if bad, ok := errors.AsType[*freshet.RowError](err); !ok || bad.Row != 1 || bad.Column != "a" {
		t.Errorf("a NULL key: %v", err)
	}
	for _, spec := range []freshet.TableSpec{{}, {Schema: keyOf(num.Float32), Key: []string{"a"}}} {
		if _, err := shard.NewRouter(4, spec); !errors.Is(err, freshet.ErrInvalid) {
			t.Errorf("NewRouter(%v): %v", spec, err)
		}
	}
}

package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

// everyType returns a storage type of each kind.
func everyType() []arrow.DataType {
	sorted := arrow.MapOf(str, i32)
	sorted.KeysSorted = true
	fixed := arrow.FixedWidthTypes
	types := []arrow.DataType{
		&arrow.Decimal32Type{Precision: 5, Scale: 2}, &arrow.Decimal64Type{Precision: 12, Scale: 2},
		&arrow.Decimal128Type{Precision: 20, Scale: 2}, &arrow.Decimal256Type{Precision: 70, Scale: -3},
		fixed.Time32s, fixed.Time32ms, fixed.Time64us, fixed.Time64ns, fixed.Duration_s, fixed.Duration_ns, fixed.Timestamp_s, fixed.Timestamp_us,
		&arrow.TimestampType{Unit: arrow.Nanosecond}, &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "odd,(zone)"},
		bytes16, vec2, sorted, arrow.MapOf(str, i64), arrow.ListOfNonNullable(i32), arrow.ListOf(i32), arrow.LargeListOf(i64),
		arrow.StructOf(), arrow.StructOf(required("a", i32)), arrow.StructOf(field("b", arrow.ListOf(str)), field("a", i64)),
	}
	for _, dt := range plainTypes {
		types = append(types, dt)
	}
	return types
}

func wideTable(t testing.TB) *Table {
	fields := []arrow.Field{{Name: "id", Type: extensionOf(column.UUIDName, bytes16), Metadata: arrow.NewMetadata([]string{"z", "a"}, []string{"1", "2"})}}
	for i, dt := range everyType() {
		fields = append(fields, field(fmt.Sprint("c", i), dt))
	}
	return mustNew(t, specOf(fields...))
}

const shopJSON = `{"name":"t","version":1,"fields":[{"id":1,"name":"id","type":"int64"},{"id":2,"name":"title","type":"string"},` +
	`{"id":3,"name":"price","type":"float32","nullable":true},` +
	`{"id":4,"name":"vec","type":"fixed_size_list(2)","nullable":true,"children":[{"name":"item","type":"float32","nullable":true}]},` +
	`{"id":5,"name":"ts","type":"int64"}],"key":[1],"order_by":5,` +
	`"indexes":[{"id":6,"kind":"vector","field":4,"metric":"l2"},{"id":7,"kind":"ordered","field":3},{"id":8,"kind":"text","field":2}],` +
	`"keep_deletes_ns":604800000000000,"next_id":9}`

func roundTrip(t *testing.T, table *Table) string {
	text, err := json.Marshal(table)
	if err != nil {
		t.Fatal(err)
	}
	var back Table
	if err := json.Unmarshal(text, &back); err != nil || !back.Equal(table) {
		t.Fatalf("%s did not come back: %v", text, err)
	}
	return string(text)
}

func TestJSON(t *testing.T) {
	roundTrip(t, wideTable(t))
	if got := roundTrip(t, mustNew(t, shopSpec())); got != shopJSON {
		t.Errorf("the stored form changed:\n%s", got)
	}
	for _, c := range [][3]string{
		{`"int64"`, `"int65"`, "no type"},
		{`(2)`, `(02)`, "no type"},
		{`"fixed_size_list(2)"`, `"int8"`, "1 children"},
		{`"key":[1]`, `"key":[7]`, "unknown field 7"},
		{`"order_by":5`, `"order_by":9`, "unknown field 9"},
		{`"type":"int64"`, `"type":"int64","nullable":true`, "is nullable"},
		{`"id":2`, `"id":1`, "bad id"},
		{`"id":7`, `"id":6`, "bad id"},
		{`"next_id":9`, `"next_id":8`, "bad id"},
		{`"version":1`, `"version":0`, "version"},
		{`"name":"t"`, `"name":"../t"`, "slash"},
	} {
		err := json.Unmarshal([]byte(strings.Replace(shopJSON, c[0], c[1], 1)), new(Table))
		wantError(t, err, errs.ErrInvalid, c[2])
	}
}

func TestJSONOfAColumnAddedWithADefault(t *testing.T) {
	table, err := mustNew(t, shopSpec()).Alter(AddColumn(field("n", i8)), SetDefault("n", 7))
	if err != nil {
		t.Fatal(err)
	}
	text := roundTrip(t, table)
	for _, damaged := range []string{
		strings.Replace(text, `"filled":2`, `"filled":3`, 1),
		strings.Replace(text, `"name":"price"`, `"name":"price","filled":2`, 1),
	} {
		wantError(t, json.Unmarshal([]byte(damaged), new(Table)), errs.ErrInvalid, "cannot have been added")
	}
}

func FuzzJSON(f *testing.F) {
	wide, _ := json.Marshal(wideTable(f))
	f.Add(wide)
	f.Add([]byte(shopJSON))
	f.Fuzz(func(t *testing.T, text []byte) {
		var table Table
		if table.UnmarshalJSON(text) != nil {
			return
		}
		roundTrip(t, &table)
		if err := table.Accepts(table.Spec()); err != nil {
			t.Fatal(err)
		}
	})
}

func BenchmarkUnmarshal(b *testing.B) {
	for text := []byte(shopJSON); b.Loop(); {
		if err := new(Table).UnmarshalJSON(text); err != nil {
			b.Fatal(err)
		}
	}
}

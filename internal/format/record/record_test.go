package record

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const tableID = 1 << 62

var (
	hasher  = pkhash.Hasher{Seed: 3}
	columns = arrow.NewSchema([]arrow.Field{
		{Name: "name", Type: arrow.BinaryTypes.String},
		{Name: "at", Type: arrow.PrimitiveTypes.Int32},
		{Name: "flags", Type: arrow.ListOf(arrow.FixedWidthTypes.Boolean), Nullable: true},
		{Name: "absent", Type: arrow.PrimitiveTypes.Int8, Nullable: true},
	}, nil)
	def = must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"name"}, OrderBy: "at"}))
)

func tableOf(id uint64) *schema.Table { return map[uint64]*schema.Table{tableID: def}[id] }

func sample() *Batch {
	rows, _, _ := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(
		`[{"name": "cut off", "at": 0}, {"name": "a", "at": -1, "flags": [true, null]}, {"name": "", "at": 2}, {"name": "c", "at": 3, "flags": []}]`))
	upsert := Change{Table: tableID, Def: def, Cols: append(column.Data(rows.NewSlice(1, 4).Columns()[:3]), nil)}
	upsert.SetKeys(hasher, upsert.Cols)
	deletes := upsert
	deletes.SetDeletes(upsert.Cols, time.UnixMilli(1234))
	return &Batch{Changes: []Change{upsert, deletes}, Offsets: []Offset{{Source: "a", Value: math.MinInt64}, {Source: "b", Clear: true}}}
}

func describe(c Change) (rows []string) {
	for i := range c.Keys.Len() {
		row := fmt.Sprintf("%d %q %d %d", c.Table, c.Keys.Key(i), c.Keys.Hash(i), c.Time)
		if c.Ranks != nil {
			row += fmt.Sprint(" rank ", c.Ranks[i])
		}
		for _, col := range c.Cols {
			if row += " |"; col != nil {
				row += array.MakeFromData(col).ValueStr(i)
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func TestRoundTrip(t *testing.T) {
	want := sample()
	got := must(Decode(want.Append(nil), hasher, tableOf))
	if !reflect.DeepEqual(got.Offsets, want.Offsets) || len(got.Changes) != 2 {
		t.Fatalf("got %+v", got)
	}
	for i, c := range want.Changes {
		rows := describe(c)
		if !reflect.DeepEqual(describe(got.Changes[i]), rows) {
			t.Errorf("got %q, want %q", describe(got.Changes[i]), rows)
		}
		if taken := describe(c.Take([]uint32{0, 2})); !reflect.DeepEqual(taken, []string{rows[0], rows[2]}) {
			t.Errorf("took %q of %q", taken, rows)
		}
	}
}

// Logs outlive releases.
func TestEncodingIsStable(t *testing.T) {
	b := sample()
	b.Changes = []Change{b.Changes[0].Take([]uint32{2}), b.Changes[1].Take([]uint32{0})}
	const head = "\x80\x80\x80\x80\x80\x80\x80\x80\x40\x01\x01" // table, schema version, one row
	want := "\x01" + head +
		"\x01\x01\x00\x00\x08\x00\x00\x00\x00\x01\x00\x00\x00\x01c" +
		"\x01\x01\x00\x00\x04\x03\x00\x00\x00" +
		"\x01\x01\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00" +
		"\x00" +
		"\x02" + head + "\xa4\x13\x03a\x00\x01\x01" +
		"\x03\x01a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01" +
		"\x04\x01b"
	if got := b.Append(nil); string(got) != want {
		t.Errorf("got  %x\nwant %x", got, want)
	}
}

func TestDecodeRefuses(t *testing.T) {
	data := sample().Changes[0].Append(nil)
	for n := 1; n < len(data); n++ {
		if _, err := Decode(data[:n], hasher, tableOf); err == nil {
			t.Errorf("%d bytes of %d were accepted", n, len(data))
		}
	}
	later := *def
	later.Version++
	for _, other := range []*schema.Table{nil, &later} {
		if _, err := Decode(data, hasher, func(uint64) *schema.Table { return other }); err == nil {
			t.Errorf("the definition %v was accepted", other)
		}
	}
	if _, err := Decode([]byte{9}, hasher, tableOf); err == nil {
		t.Error("an unknown kind was accepted")
	}
}

// FuzzDecode holds that what Decode accepts can be written again, and reads the same.
func FuzzDecode(f *testing.F) {
	f.Add(sample().Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := Decode(data, hasher, tableOf)
		if err != nil {
			return
		}
		once := b.Append(nil)
		again, err := Decode(once, hasher, tableOf)
		if err != nil || !bytes.Equal(again.Append(nil), once) {
			t.Errorf("%x does not come back: %v", once, err)
		}
	})
}

package filter

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"
	_ "time/tzdata" // for machines without zone files

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/types/column"
)

var sqlTypes = map[string]arrow.DataType{
	"TINYINT": arrow.PrimitiveTypes.Int8, "UTINYINT": arrow.PrimitiveTypes.Uint8,
	"SMALLINT": arrow.PrimitiveTypes.Int16, "INTEGER": arrow.PrimitiveTypes.Int32,
	"BIGINT": arrow.PrimitiveTypes.Int64, "UBIGINT": arrow.PrimitiveTypes.Uint64,
	"FLOAT": arrow.PrimitiveTypes.Float32, "DOUBLE": arrow.PrimitiveTypes.Float64,
	"DECIMAL(9,2)":   &arrow.Decimal32Type{Precision: 9, Scale: 2},
	"DECIMAL(30,10)": &arrow.Decimal128Type{Precision: 30, Scale: 10},
	"BOOLEAN":        arrow.FixedWidthTypes.Boolean, "VARCHAR": arrow.BinaryTypes.String,
	"BLOB": arrow.BinaryTypes.LargeBinary, "UUID": &arrow.FixedSizeBinaryType{ByteWidth: 16},
	"DATE": arrow.FixedWidthTypes.Date32, "TIME": arrow.FixedWidthTypes.Time64us,
	"TIMESTAMP":   &arrow.TimestampType{Unit: arrow.Microsecond},
	"TIMESTAMP_S": &arrow.TimestampType{Unit: arrow.Second},
	"TIMESTAMPTZ": &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "Asia/Tokyo"},
	"INTEGER[]":   arrow.ListOf(arrow.PrimitiveTypes.Int32), "VARCHAR[]": arrow.LargeListOf(arrow.BinaryTypes.String),
	"STRUCT(x INTEGER, y VARCHAR)": arrow.StructOf(
		arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int32, Nullable: true},
		arrow.Field{Name: "y", Type: arrow.BinaryTypes.String, Nullable: true}),
}

// A table is one block of at most ten rows.
type table struct {
	fields  []arrow.Field
	columns []arrow.Array
}

func (tb *table) add(t testing.TB, f arrow.Field, values string) {
	t.Helper()
	a, _, err := array.FromJSON(memory.DefaultAllocator, f.Type, strings.NewReader(values))
	if err != nil {
		t.Fatalf("column %s: %v", f.Name, err)
	}
	tb.fields, tb.columns = append(tb.fields, f), append(tb.columns, a)
}

func (tb *table) schema() *arrow.Schema                   { return arrow.NewSchema(tb.fields, nil) }
func (tb *table) Rows() int                               { return tb.columns[0].Len() }
func (tb *table) Column(col int) (arrow.ArrayData, error) { return tb.columns[col].Data(), nil }
func (tb *table) Stats(col int) *column.Stats             { return new(column.StatsOf(tb.columns[col].Data())) }

// passing shows the rows that pass as their numbers, and the rest as dots. It
// checks that each row, alone and by its statistics, gets the same answer.
func (tb *table) passing(t testing.TB, f *Filter) string {
	t.Helper()
	narrow := func(b Block, from int, word uint64) uint64 {
		sel := []uint64{word}
		if err := new(Evaluator).Narrow(f, b, from, sel); err != nil {
			t.Fatal(err)
		}
		return sel[0]
	}
	all := narrow(tb, 0, 1<<tb.Rows()-1)
	out := []byte(strings.Repeat(".", tb.Rows()))
	for row := range tb.Rows() {
		want := all >> row & 1
		if want == 1 {
			out[row] = byte('0' + row)
		}
		single := new(table)
		for _, a := range tb.columns {
			single.columns = append(single.columns, array.NewSlice(a, int64(row), int64(row+1)))
		}
		if narrow(tb, row, 1) != want || narrow(single, 0, 1) != want {
			t.Errorf("row %d gets another answer by itself", row)
		}
		if v := f.Judge(single); v != Unknown && v != All*Verdict(want) {
			t.Errorf("the statistics of row %d give the verdict %d", row, v)
		}
	}
	return string(out)
}

type answer struct{ rows, where string }

func loadDuckDB(t testing.TB) (*table, []answer) {
	t.Helper()
	text, err := os.ReadFile("testdata/duckdb.txt")
	if err != nil {
		t.Fatal(err)
	}
	tb := new(table)
	var answers []answer
	for line := range strings.Lines(string(text)) {
		parts := strings.Split(strings.TrimSpace(line), " | ")
		name, isColumn := strings.CutPrefix(parts[0], "column ")
		switch {
		case name == "" || name[0] == '#':
		case !isColumn:
			answers = append(answers, answer{parts[0], parts[1]})
		case parts[1] == "BLOB" || parts[1] == "UUID":
			f := arrow.Field{Name: name, Type: sqlTypes[parts[1]]}
			if parts[1] == "UUID" {
				f.Metadata = arrow.MetadataFrom(map[string]string{"ARROW:extension:name": "arrow.uuid"})
			}
			tb.add(t, f, hexToBase64(t, parts[2]))
		default:
			tb.add(t, arrow.Field{Name: name, Type: sqlTypes[parts[1]]}, parts[2])
		}
	}
	return tb, answers
}

func hexToBase64(t testing.TB, values string) string {
	t.Helper()
	var texts []*string
	if err := json.Unmarshal([]byte(values), &texts); err != nil {
		t.Fatal(err)
	}
	blobs := make([][]byte, len(texts))
	for i, text := range texts {
		if text != nil {
			var err error
			if blobs[i], err = hex.DecodeString(strings.ReplaceAll(*text, "-", "")); err != nil {
				t.Fatal(err)
			}
		}
	}
	out, err := json.Marshal(blobs)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func (tb *table) expect(t *testing.T, want, where string, args ...any) {
	t.Helper()
	f, err := Compile(tb.schema(), where, args)
	if err != nil {
		t.Errorf("%.80s: %v", where, err)
	} else if got := tb.passing(t, f); got != want {
		t.Errorf("%.80s %.80v: got rows %s, want %s", where, args, got, want)
	}
}

func TestAgreesWithDuckDB(t *testing.T) {
	tb, answers := loadDuckDB(t)
	if len(answers) < 200 {
		t.Fatalf("only %d cases were read", len(answers))
	}
	for _, a := range answers {
		tb.expect(t, a.rows, a.where)
	}
}

// FuzzFilter checks that any text is either refused as invalid, or gives a filter
// that shares no row with its negation.
func FuzzFilter(f *testing.F) {
	tb, answers := loadDuckDB(f)
	for _, a := range answers {
		f.Add(a.where, "abc")
	}
	f.Add("s LIKE ? ESCAPE '!'", "a!%%")
	f.Add("ts > ?", "2024-02-29T12:00:00.5+01:00")
	f.Add("clock < ? OR bin = x'00ff'", "1h30m")
	schema := tb.schema()
	f.Fuzz(func(t *testing.T, where, arg string) {
		var args []any
		for range strings.Count(where, "?") {
			args = append(args, arg)
		}
		plain, err := Compile(schema, where, args)
		if plain == nil {
			if strings.TrimSpace(where) != "" && !isInvalid(err) {
				t.Fatalf("got the error %v", err)
			}
			return
		}
		negated, err := Compile(schema, "NOT ("+where+")", args)
		if err != nil {
			if !strings.Contains(err.Error(), "levels") {
				t.Fatalf("its negation is refused: %v", err)
			}
			return
		}
		yes, no := tb.passing(t, plain), tb.passing(t, negated)
		for row := range yes {
			if yes[row] != '.' && no[row] != '.' {
				t.Fatalf("rows %s pass it, and rows %s its negation", yes, no)
			}
		}
	})
}

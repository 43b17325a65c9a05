package freshettest_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
)

// duckDBAnswers has a table, and the rows that DuckDB gives for each of some hundreds of filters.
const duckDBAnswers = "../../internal/query/filter/testdata/duckdb.txt"

var duckDBTypes = map[string]arrow.DataType{
	"TINYINT": numbers.Int8, "UTINYINT": numbers.Uint8, "SMALLINT": numbers.Int16, "INTEGER": numbers.Int32, "BIGINT": numbers.Int64,
	"UBIGINT": numbers.Uint64, "FLOAT": numbers.Float32, "DOUBLE": numbers.Float64, "BOOLEAN": arrow.FixedWidthTypes.Boolean,
	"DECIMAL(9,2)": &arrow.Decimal64Type{Precision: 9, Scale: 2}, "DECIMAL(30,10)": &arrow.Decimal256Type{Precision: 30, Scale: 10},
	"VARCHAR": texts.String, "BLOB": texts.Binary, "UUID": uuidField.Type, "DATE": arrow.FixedWidthTypes.Date32, "TIME": arrow.FixedWidthTypes.Time64us,
	"TIMESTAMP": &arrow.TimestampType{Unit: arrow.Microsecond}, "TIMESTAMP_S": &arrow.TimestampType{Unit: arrow.Second},
	"TIMESTAMPTZ": arrow.FixedWidthTypes.Timestamp_ms, "INTEGER[]": arrow.ListOf(numbers.Int32), "VARCHAR[]": arrow.ListOf(texts.String),
	"STRUCT(x INTEGER, y VARCHAR)": arrow.StructOf(field("x", numbers.Int32), field("y", texts.String)),
}

func duckDBColumn(name, typ, values string) (arrow.Field, arrow.Array) {
	f := field(name, duckDBTypes[typ])
	if typ == "UUID" {
		f.Metadata = uuidField.Metadata
	}
	if typ == "UUID" || typ == "BLOB" { // which Arrow reads in base 64
		values = regexp.MustCompile(`"[^"]*"`).ReplaceAllStringFunc(values, func(digits string) string {
			return string(or(json.Marshal(or(hex.AppendDecode([]byte{}, []byte(strings.NewReplacer(`"`, "", "-", "").Replace(digits)))))))
		})
	}
	column, _, err := array.FromJSON(memory.DefaultAllocator, f.Type, strings.NewReader(values))
	return f, or(column, err)
}

// A verdict has the numbers of the rows that pass a filter, and a dot for each of the others.
type verdict struct {
	rows, where string
	args        []any
}

// ownVerdicts have what DuckDB lacks, or does otherwise.
var ownVerdicts = []verdict{
	{"........", "i IN ?", []any{[]int{}}},
	{"01.34567", "i NOT IN ?", []any{[]string{}}},
	{"........", "i NOT IN ?", []any{[]any{1, nil}}},
	{"0..34.6.", "i < '1.5'", nil},
	{"0.......", "f = ?", []any{0.1}},
	{".....5..", "f = ?", []any{float16.New(1.5)}},
	{".1......", "big = 9007199254740993e0", nil},
	{"0123456.", "i8 < ? AND i8 > ?", []any{math.NaN(), math.Inf(-1)}},
	{"0123.567", "price < ?", []any{math.Inf(1)}},
	{"..2.....", "date = '2024-02-29 23:00-05:00'", nil},
	{"01...5..", "date < ?", []any{time.Unix(1, 0)}},
	{"0.......", "sec < '1969-12-31 23:59:59.0000000001'", nil},
	{".......7", "i = ?", []any{100 * time.Nanosecond}},
	{"01234567", "nothing IS NULL", nil},
	{"........", "nothing = 1 OR NOT nothing OR nothing LIKE 'a' OR list_contains(nothing, 1)", nil},
	{"0.2.....", "list_contains(pair, 1)", nil},
	{".1......", "NOT list_contains(pair, 1)", nil},
	{"012.....", "NOT list_contains(pair, 1.5)", nil},
}

// checkFilters asks a memtable, then blocks of two rows with their statistics, and then indexes.
func checkFilters(t *testing.T) {
	fields := []arrow.Field{field("row", numbers.Int8), field("nothing", arrow.Null), field("pair", arrow.FixedSizeListOf(2, numbers.Int8))}
	columns := batchOf(`[{"row": 0, "pair": [1, 2]}, {"row": 1, "pair": [2, null]}, {"row": 2, "pair": [3, 1]},
		{"row": 3}, {"row": 4}, {"row": 5}, {"row": 6}, {"row": 7}]`, fields...).Columns()
	verdicts := slices.Clone(ownVerdicts)
	var indexes []freshet.Change
	for line := range strings.Lines(string(or(os.ReadFile(duckDBAnswers)))) {
		parts := strings.Split(strings.TrimSpace(line), " | ")
		if name, ok := strings.CutPrefix(parts[0], "column "); ok {
			f, column := duckDBColumn(name, parts[1], parts[2])
			if fields, columns = append(fields, f), append(columns, column); !arrow.IsNested(f.Type.ID()) {
				indexes = append(indexes, freshet.AddIndex(freshet.OrderedIndex(name)))
			}
		} else if name != "" && name[0] != '#' {
			verdicts = append(verdicts, verdict{parts[0], parts[1], nil})
		}
	}
	s, schema := newShop(t, false), arrow.NewSchema(fields, nil)
	table := or(s.db.EnsureTable(s.ctx, "t", freshet.TableSpec{Schema: schema, Key: []string{"row"}}))
	for _, prepare := range []func() error{
		func() error { return table.Upsert(s.ctx, array.NewRecordBatch(schema, columns, 8)) },
		func() error { s.reopen(manual, tinyBlocks); table = or(s.db.Table("t")); return s.db.Flush(s.ctx) },
		func() error { return errors.Join(table.Alter(s.ctx, indexes...), s.db.WaitForIndexes(s.ctx)) },
	} {
		s.must(prepare())
		for _, v := range verdicts {
			rows, err := structsOf[struct{ Row int }](s.ctx, table, freshet.Query{Where: v.where, Args: v.args})
			got := []byte("........")
			for _, r := range rows {
				got[r.Row] = byte('0' + r.Row)
			}
			if err != nil || string(got) != v.rows {
				t.Errorf("%s %v: got %s and the error %v, want %s", v.where, v.args, got, err, v.rows)
			}
		}
	}
}

func tinyBlocks(c *engine.Config) { c.Sizes = sizes.Tiny() }

// checkColumnPairs compares each numeric column with each, at the first integers that a float32
// and a float64 lack. An exact column is rounded to a float's type, and a float32 is widened.
func checkColumnPairs(t *testing.T) {
	fields := []arrow.Field{
		field("i32", numbers.Int32), field("i64", numbers.Int64), field("u64", numbers.Uint64),
		field("dec", duckDBTypes["DECIMAL(30,10)"]), field("f32", numbers.Float32), field("f64", numbers.Float64),
	}
	s := newShop(t, false)
	table := or(s.db.EnsureTable(s.ctx, "t", keyed(fields...)))
	for _, n := range []int64{1<<24 + 1, 1<<53 + 1} {
		row := map[string]any{"id": 1, "i32": int32(min(n, math.MaxInt32)), "i64": n, "u64": n, "dec": n, "f32": float32(n), "f64": float64(n)}
		s.must(table.UpsertMaps(s.ctx, []map[string]any{row}))
		// against returns the value of a column as another sees it. Each is a whole number.
		against := func(name, other string) int64 {
			switch v := reflect.ValueOf(row[name]); {
			case v.CanFloat():
				return int64(v.Float())
			case other == "f32":
				return int64(float32(v.Int()))
			case other == "f64":
				return int64(float64(v.Int()))
			default:
				return v.Int()
			}
		}
		for _, a := range fields {
			for _, b := range fields {
				operator := [...]string{" < ", " = ", " > "}[1+cmp.Compare(against(a.Name, b.Name), against(b.Name, a.Name))]
				where := a.Name + operator + b.Name
				s.equal(fmt.Sprint("the count of ", where, " in ", row), or(table.Count(s.ctx, freshet.Query{Where: where})), 1)
			}
		}
	}
}

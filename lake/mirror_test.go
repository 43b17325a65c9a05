package lake_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/engine/compact"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// A kind is a type of column, with the JSON values that tests write to it.
type kind struct {
	dt     arrow.DataType
	values []string
}

func kindOf(dt arrow.DataType, values ...string) kind { return kind{dt, append(values, "null")} }

func nullable(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

var (
	number, fixed, binaries = arrow.PrimitiveTypes, arrow.FixedWidthTypes, arrow.BinaryTypes

	intKind    = kindOf(number.Int32, "-2147483648", "0", "7", "2147483647")
	textKind   = kindOf(binaries.String, `""`, `"a\u0000é"`, `"`+strings.Repeat("aé", 20)+`"`, `"`+strings.Repeat("z", 40)+`"`, `"`+strings.Repeat("\U0010FFFF", 9)+`"`)
	vectorKind = kindOf(arrow.FixedSizeListOf(2, number.Float32), "[1, 2]", "[0.1, null]")

	everyKind = []kind{
		intKind, textKind, vectorKind,
		kindOf(fixed.Boolean, "true", "false"),
		kindOf(number.Int8, "-128", "127"),
		kindOf(number.Int16, "-32768", "32767"),
		kindOf(number.Int64, "-9223372036854775808", "9007199254740993", "9007199254740995", "9223372036854775807"),
		kindOf(number.Uint8, "0", "255"),
		kindOf(number.Uint16, "0", "65535"),
		kindOf(number.Uint32, "0", "4294967295"),
		kindOf(number.Uint64, "0", "18446744073709551615"),
		kindOf(fixed.Float16, "1.5", "-65504"),
		kindOf(number.Float32, "0.1", "0.7", "-3.4e38", `"NaN"`),
		kindOf(number.Float64, "0.1", "-0.0", "0", "5e-324", "0.30000000000000004", `"NaN"`, `"-Inf"`),
		kindOf(fixed.Date32, `"1969-12-31"`, `"2024-02-29"`, "3000000"),
		kindOf(fixed.Date64, `"1969-12-31"`, `"2024-02-29"`),
		kindOf(fixed.Timestamp_s, `"1900-01-01T00:00:01Z"`, "300000000000"),
		kindOf(&arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: "Asia/Tokyo"}, "-1", "1700000000123"),
		kindOf(fixed.Timestamp_us, "-1", "-1500", "1700000000000001", "1700000000000999"),
		kindOf(fixed.Timestamp_ns, "-1000", "1700000000000001000"),
		kindOf(&arrow.TimestampType{Unit: arrow.Microsecond}, "-1", "1700000000000001", "1700000000000999"),
		kindOf(fixed.Time32s, `"23:59:59"`),
		kindOf(fixed.Time64ns, `"23:59:59.999999999"`),
		kindOf(fixed.Duration_ms, "5", "-5"),
		kindOf(&arrow.Decimal32Type{Precision: 5, Scale: 2}, `"-999.99"`, `"0.1"`),
		kindOf(&arrow.Decimal64Type{Precision: 18, Scale: 0}, `"-1"`, `"999999999999999999"`),
		kindOf(&arrow.Decimal128Type{Precision: 38, Scale: 2}, `"-1.25"`, `"123456789012345678901234567890.99"`),
		kindOf(&arrow.Decimal256Type{Precision: 30, Scale: 1}, `"-12345678901234567890123.5"`, `"7"`),
		kindOf(binaries.LargeString, `"x"`, `""`),
		kindOf(binaries.Binary, `"AAH/"`, `""`),
		kindOf(binaries.LargeBinary, `"/w=="`),
		kindOf(&arrow.FixedSizeBinaryType{ByteWidth: 3}, `"YWJj"`, `"AAAA"`),
		kindOf(arrow.ListOf(fixed.Boolean), "[true, null, false]", "[]"),
		kindOf(arrow.LargeListOf(arrow.FixedSizeListOf(1, number.Uint64)), "[[1], null, [null]]", "[]"),
		kindOf(arrow.MapOf(binaries.String, number.Uint16), `[{"key": "a", "value": 1}, {"key": "b", "value": null}]`, "[]"),
		kindOf(arrow.StructOf(arrow.Field{Name: "a", Type: number.Uint8}, nullable("v", vectorKind.dt), nullable("s", arrow.ListOf(binaries.String))),
			`{"a": 200, "v": [1, 2], "s": ["x", null]}`, `{"a": 0, "v": null, "s": null}`),
	}
)

// A source is a table that flushes and compacts only when told to.
type source struct {
	*freshet.Table
	t      *testing.T
	store  store.Store
	db     *freshet.DB
	engine *engine.Engine
	random *rand.Rand
	values map[string][]string // by column
}

func newSource(t *testing.T, seed uint64, kinds ...kind) *source {
	s := &source{t: t, store: store.NewMemory(), random: rand.New(rand.NewPCG(seed, 0)), values: map[string][]string{}}
	s.db = must(freshet.OpenStore(t.Context(), s.store, func(c *engine.Config) {
		c.Manual, c.Opened = true, func(e *engine.Engine) { s.engine = e }
	}))
	t.Cleanup(func() { check(s.db.Close()) })
	fields := []arrow.Field{idField}
	for i, k := range kinds {
		fields = append(fields, nullable(fmt.Sprint("c", i), k.dt))
		s.values[fields[i+1].Name] = k.values
	}
	s.Table = must(s.db.EnsureTable(t.Context(), "items", freshet.TableSpec{Schema: arrow.NewSchema(fields, nil), Key: []string{"id"}}))
	return s
}

func (s *source) write(rows string) {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, s.Schema(), strings.NewReader(rows))
	check(s.Upsert(s.t.Context(), must(batch, err)))
}

// upsert writes random values under the keys [from, to).
func (s *source) upsert(from, to int) {
	var rows []string
	for id := from; id < to; id++ {
		row := fmt.Sprintf(`{"id": %d`, id)
		for _, f := range s.Schema().Fields()[1:] {
			values := s.values[f.Name]
			row += fmt.Sprintf(`, %q: %s`, f.Name, values[s.random.IntN(len(values))])
		}
		rows = append(rows, row+"}")
	}
	s.write("[" + strings.Join(rows, ",") + "]")
}

func (s *source) delete(from, to int) {
	must(s.DeleteWhere(s.t.Context(), "id >= ? AND id < ?", from, to))
}

func (s *source) flush() { check(s.db.Flush(s.t.Context())) }

func (s *source) alter(changes ...freshet.Change) { check(s.Alter(s.t.Context(), changes...)) }

// compactNewest merges the last two generations, and leaves the memtables alone.
func (s *source) compactNewest() {
	must(must(s.engine.Writer()).Compactor.CompactOnce(s.t.Context(), s.engine.Peek().Tables[0].ID, func(_ compact.Policy, t *manifest.Table) (compact.Run, bool) {
		return compact.Run{From: len(t.Generations) - 2, To: len(t.Generations)}, len(t.Generations) >= 2
	}, nil))
}

// churn makes a few random changes of any kind.
func (s *source) churn() {
	for range 1 + s.random.IntN(4) {
		from := s.random.IntN(60)
		switch n := s.random.IntN(20); {
		case n < 9:
			s.upsert(from, from+1+s.random.IntN(1<<s.random.IntN(6)))
		case n < 12:
			s.delete(from, from+s.random.IntN(10))
		case n < 15:
			s.flush()
		case n == 15:
			check(must(s.engine.Writer()).Sequencer.Freeze(s.t.Context()))
		case n == 16:
			s.compactNewest()
		case n == 17:
			check(s.db.Compact(s.t.Context()))
		default:
			s.evolve()
		}
	}
}

// evolve takes the columns x and y one step through every kind of Alter.
func (s *source) evolve() {
	s.values["x"], s.values["y"] = intKind.values, intKind.values
	add, last := freshet.AddColumn(nullable("x", number.Int32)), s.Schema().Field(s.Schema().NumFields()-1)
	switch {
	case s.Schema().HasField("y") && last.Name == "x":
		s.alter(freshet.DropColumn("y"), freshet.DropColumn("x"))
	case last.Name != "x":
		s.alter(add)
	case s.random.IntN(3) == 0:
		s.alter(freshet.DropColumn("x"), add)
	case last.Type.ID() == arrow.INT32:
		s.alter(freshet.WidenColumn("x", number.Int64))
	default:
		s.alter(freshet.RenameColumn("x", "y"))
	}
}

func (s *source) publish(dst store.Store, opts lake.PublishOptions) lake.PublishResult {
	s.t.Helper()
	result, err := lake.Publish(s.t.Context(), s.Table, dst, opts)
	if err != nil {
		s.t.Fatal(err)
	}
	want := s.rows()
	if got := mirrored(s.t, dst); !slices.Equal(got, want) {
		s.t.Fatalf("version %d:\n got %s\nwant %s", result.Version, strings.Join(got, "\n     "), strings.Join(want, "\n     "))
	}
	if result.Rows != int64(len(want)-1) {
		s.t.Fatalf("%+v, with %d rows in the table", result, len(want)-1)
	}
	return result
}

func (s *source) rows() []string { return content(must(s.Scan(s.t.Context(), freshet.Query{}))) }

func mirrored(t *testing.T, st store.Store) []string {
	table := must(lake.OpenStore(t.Context(), st, lake.Origin{}))
	defer table.Close()
	return content(must(table.Scan(t.Context(), lake.Query{})))
}

func logOf(st store.Store) *delta.Snapshot {
	return must(delta.Table{Store: st}.Load(context.Background()))
}

// content returns the names of the columns and then the sorted rows, each as JSON.
func content(r array.RecordReader) []string {
	defer r.Release()
	var names, rows []string
	for _, f := range r.Schema().Fields() {
		names = append(names, f.Name)
	}
	for r.Next() {
		for row := range int(r.RecordBatch().NumRows()) {
			var cells []any
			for _, c := range r.RecordBatch().Columns() {
				cells = append(cells, meaning(c, row))
			}
			rows = append(rows, string(must(json.Marshal(cells))))
		}
	}
	check(r.Err())
	slices.Sort(rows)
	return append([]string{string(must(json.Marshal(names)))}, rows...)
}

// meaning spells a value exactly, and alike in every type that can hold it.
// testdata/check_mirror.py does the same.
func meaning(a arrow.Array, row int) any {
	if a.IsNull(row) {
		return nil
	}
	parts := []any{}
	decimal := func(unscaled *big.Int) string {
		return new(big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(a.DataType().(arrow.DecimalType).GetScale())), nil)).RatString()
	}
	float := func(v float64) string {
		if math.IsNaN(v) {
			return "NaN"
		}
		return fmt.Sprintf("%016x", math.Float64bits(v))
	}
	switch a := a.(type) {
	case *array.Struct:
		for i := range a.NumField() {
			parts = append(parts, meaning(a.Field(i), row))
		}
		return parts
	case array.ListLike:
		for i, end := a.ValueOffsets(row); i < end; i++ {
			parts = append(parts, meaning(a.ListValues(), int(i)))
		}
		return parts
	case interface{ Value(int) string }:
		return fmt.Sprintf("text %x", a.Value(row))
	case interface{ Value(int) []byte }:
		return fmt.Sprintf("bytes %x", a.Value(row))
	case *array.Float16:
		return float(float64(a.Value(row).Float32()))
	case *array.Float32:
		return float(float64(a.Value(row)))
	case *array.Float64:
		return float(a.Value(row))
	case *array.Decimal32:
		return decimal(big.NewInt(int64(a.Value(row))))
	case *array.Decimal64:
		return decimal(big.NewInt(int64(a.Value(row))))
	case *array.Decimal128:
		return decimal(a.Value(row).BigInt())
	case *array.Decimal256:
		return decimal(a.Value(row).BigInt())
	case *array.Date32:
		return fmt.Sprint("day ", a.Value(row))
	case *array.Date64:
		return fmt.Sprint("day ", a.Value(row)/86_400_000)
	case *array.Timestamp:
		dt := a.DataType().(*arrow.TimestampType)
		nanos := new(big.Int).Mul(big.NewInt(int64(a.Value(row))), big.NewInt(int64(dt.Unit.Multiplier())))
		return fmt.Sprintf("%d ns, zoned %t", nanos, dt.TimeZone != "")
	case *array.Time32:
		return fmt.Sprint(a.Value(row))
	case *array.Time64:
		return fmt.Sprint(a.Value(row))
	case *array.Duration:
		return fmt.Sprint(a.Value(row))
	}
	return a.ValueStr(row)
}

package scan_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/scan"
)

// In the model a value is nil, a string or a float64. The numbers are chosen so
// that every type which holds one holds it exactly.
type (
	row       []any
	truth     int // 0 false, 1 NULL, 2 true
	condition func(row) truth
)

func pool(values ...float64) (out []any) {
	for _, v := range values {
		out = append(out, v)
	}
	return out
}

var (
	floatPool = pool(math.Inf(-1), -2.5, math.Copysign(0, -1), 0, 0.25, 1, 3, 127, math.Inf(1), math.NaN())
	textPool  = []any{"", "a", "a\x00", "ab", "abab", "b", "ba", "é", "aé", "'", strings.Repeat("a", 40), strings.Repeat("a", 40) + "b"}
	columns   = []struct {
		dt   arrow.DataType
		pool []any
	}{
		{arrow.PrimitiveTypes.Int64, nil}, // a row number
		{arrow.PrimitiveTypes.Int8, pool(-128, -3, -1, 0, 1, 2, 3, 127)},
		{arrow.PrimitiveTypes.Uint16, pool(0, 1, 2, 127, 32768, 65535)},
		{arrow.PrimitiveTypes.Int32, pool(-1<<31, -1, 0, 1, 3, 128)},
		{arrow.PrimitiveTypes.Uint32, pool(0, 1, 3, 1<<31)},
		{arrow.PrimitiveTypes.Uint64, pool(0, 2, 3, 1<<63)},
		{arrow.PrimitiveTypes.Float32, floatPool},
		{arrow.PrimitiveTypes.Float64, floatPool},
		{&arrow.Decimal64Type{Precision: 12, Scale: 2}, pool(-2.5, -1, 0, 0.25, 1, 127)},
		{&arrow.Decimal128Type{Precision: 30, Scale: 3}, pool(-2.5, 0, 0.125, 1, 3)},
		{arrow.BinaryTypes.String, textPool},
		{arrow.BinaryTypes.LargeString, textPool},
	}
	numberPool = append(pool(-1<<31, -129, -128, -3, -1, -0.5, 0.125, 2, 2.5, 128, 32768, 65535, 65536, 1<<31, 1<<63, 1<<64), floatPool...)
)

const firstText = 10

func order(a, b any) int {
	if s, ok := a.(string); ok {
		return strings.Compare(s, b.(string))
	}
	switch x, y := a.(float64), b.(float64); {
	case math.IsNaN(x) && math.IsNaN(y):
		return 0
	case math.IsNaN(x):
		return 1
	case math.IsNaN(y):
		return -1
	default:
		return cmp.Compare(x, y)
	}
}

func truthOf(b bool) truth {
	if b {
		return 2
	}
	return 0
}

func compare(a any, op string, b any) truth {
	if a == nil || b == nil {
		return 1
	}
	return truthOf(strings.Contains(op, []string{"<", "=", ">"}[order(a, b)+1]))
}

// A generator makes filters, each as SQL and as a condition of the model.
type generator struct {
	*rand.Rand
	args []any
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// operand returns something that column col can be compared with.
func (g *generator) operand(col int) (string, func(row) any) {
	var v any
	switch {
	case g.IntN(30) == 0:
		return "NULL", func(row) any { return nil }
	case g.IntN(12) == 0:
		other := g.IntN(firstText)
		if col >= firstText {
			other = firstText + g.IntN(2)
		}
		return fmt.Sprint("c", other), func(r row) any { return r[other] }
	case col >= firstText:
		v = pick(g.Rand, textPool...)
	case col == 0 && g.IntN(8) > 0:
		v = float64(g.IntN(modelRows))
	default:
		v = pick(g.Rand, numberPool...)
	}
	sql := "'" + strings.ReplaceAll(fmt.Sprint(v), "'", "''") + "'"
	if g.IntN(3) == 0 {
		sql, g.args = "?", append(g.args, v)
	} else if f, ok := v.(float64); ok && !math.IsNaN(f) && !math.IsInf(f, 0) {
		sql = strconv.FormatFloat(f, 'f', 3, 64)
	}
	return sql, func(row) any { return v }
}

func (g *generator) predicate(col int) (string, condition) {
	name, not := fmt.Sprint("c", col), pick(g.Rand, "", "", " NOT")
	negate := func(t truth) truth {
		if not != "" {
			return 2 - t
		}
		return t
	}
	switch choice := g.IntN(10); {
	case choice == 0:
		return name + " IS" + not + " NULL", func(r row) truth { return negate(truthOf(r[col] == nil)) }
	case choice == 1:
		lowSQL, low := g.operand(col)
		highSQL, high := g.operand(col)
		return name + not + " BETWEEN " + lowSQL + " AND " + highSQL, func(r row) truth {
			return negate(min(compare(r[col], ">=", low(r)), compare(r[col], "<=", high(r))))
		}
	case choice < 5:
		texts := make([]string, pick(g.Rand, 1, 2, 4, 20))
		items := make([]func(row) any, len(texts))
		for i := range items {
			texts[i], items[i] = g.operand(col)
		}
		return name + not + " IN (" + strings.Join(texts, ", ") + ")", func(r row) (t truth) {
			for _, item := range items {
				t = max(t, compare(r[col], "=", item(r)))
			}
			return negate(t)
		}
	case choice < 8 && col >= firstText:
		var pattern string
		for range g.IntN(6) {
			pattern += pick(g.Rand, "a", "a", "b", "é", "%", "%", "_")
		}
		re := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
		return name + not + " LIKE '" + pattern + "'", func(r row) truth {
			if r[col] == nil {
				return 1
			}
			return negate(truthOf(re.MatchString(r[col].(string))))
		}
	}
	op := pick(g.Rand, "<", "<=", "=", ">=", ">", "<>")
	sql, value := g.operand(col)
	if g.IntN(4) == 0 {
		return sql + op + name, func(r row) truth { return compare(value(r), op, r[col]) }
	}
	return name + op + sql, func(r row) truth { return compare(r[col], op, value(r)) }
}

// filter favours one column, since conditions on the same column are merged.
func (g *generator) filter(depth, favourite int) (string, condition) {
	if depth == 0 || g.IntN(4) == 0 {
		return g.predicate(pick(g.Rand, favourite, favourite, 0, g.IntN(len(columns))))
	}
	leftSQL, left := g.filter(depth-1, favourite)
	if g.IntN(4) == 0 {
		return "NOT " + leftSQL, func(r row) truth { return 2 - left(r) }
	}
	rightSQL, right := g.filter(depth-1, favourite)
	if g.IntN(2) == 0 {
		return "(" + leftSQL + " AND " + rightSQL + ")", func(r row) truth { return min(left(r), right(r)) }
	}
	return "(" + leftSQL + " OR " + rightSQL + ")", func(r row) truth { return max(left(r), right(r)) }
}

// onKey makes a filter on both columns of a composite key.
func (g *generator) onKey() (string, condition) {
	leftSQL, left := g.predicate(1)
	rightSQL, right := g.predicate(firstText)
	return leftSQL + " AND " + rightSQL, func(r row) truth { return min(left(r), right(r)) }
}

const modelRows = 600

// modelTable makes rows in which values come in runs, so that statistics prune.
func modelTable(t *testing.T, r *rand.Rand) (*arrow.Schema, []row, []arrow.Array) {
	rows := make([]row, modelRows)
	var fields []arrow.Field
	var arrays []arrow.Array
	for col, c := range columns {
		b := array.NewBuilder(memory.DefaultAllocator, c.dt)
		values := append([]any{nil}, c.pool...)
		var v any
		for i := range rows {
			if col == 0 {
				v = float64(i)
			} else if i > modelRows/2 || r.IntN(30) == 0 {
				v = pick(r, values...)
			}
			rows[i] = append(rows[i], v)
			text, _ := v.(string)
			if f, ok := v.(float64); ok {
				text = strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(f, 'f', 3, 64), "0"), ".")
			}
			if v == nil {
				b.AppendNull()
			} else if err := b.AppendValueFromString(text); err != nil {
				t.Fatal(err)
			}
		}
		fields, arrays = append(fields, arrow.Field{Name: fmt.Sprint("c", col), Type: c.dt, Nullable: true}), append(arrays, b.NewArray())
	}
	return arrow.NewSchema(fields, nil), rows, arrays
}

func TestAgainstModel(t *testing.T) {
	used := map[string]int{}
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		schema, rows, arrays := modelTable(t, r)
		var dead []uint32
		for i := range uint32(modelRows) {
			if r.Uint64N(10) < seed%5 || seed%2 == 1 && i/100 == 2 {
				dead = append(dead, i)
			}
		}
		plain := newSource(arrays, func() int { return 1 + r.IntN(pick(r, 5, 70, 400)) }, dead)
		all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
		sources := []scan.Source{
			plain, plain.withStats(), plain.withIndexes([]int{0}, modelRows, all...),
			plain.withStats().withIndexes([]int{firstText, 1}, r.IntN(modelRows), all...),
			plain.withLocators().withIndexes([]int{0}, modelRows, all...),
		}
		for n := range 250 {
			g := generator{Rand: r}
			where, passes := g.filter(r.IntN(4), r.IntN(len(columns)))
			if n%8 == 0 {
				g.args = nil
				where, passes = g.onKey()
			}
			var want []int64
			for i, row := range rows {
				if plain.live.Has(uint32(i)) && passes(row) == 2 {
					want = append(want, int64(i))
				}
			}
			f, err := scan.Compile(schema, where, g.args...)
			if err != nil {
				t.Fatalf("%q %v: %v", where, g.args, err)
			}
			for i, src := range sources {
				report, err := check(t.Context(), schema, src, f, want)
				if err != nil {
					t.Fatalf("seed %d, source %d, %q %v: %v", seed, i, where, g.args, err)
				}
				used[fmt.Sprintf("%d %.3s", i, report.Index)]++
			}
		}
	}
	for _, path := range []string{"2 key", "2 ord", "3 key", "3 ord"} {
		if used[path] < 5 {
			t.Errorf("the path %q was hardly taken: %v", path, used)
		}
	}
}

func check(ctx context.Context, schema *arrow.Schema, src scan.Source, f *scan.Filter, want []int64) (scan.Report, error) {
	r := scan.New(ctx, schema, []scan.Source{src}, scan.Options{Filter: f, Columns: []int{0}})
	got, report := drain(r), r.Explain()[0]
	if r.Err() != nil || !slices.Equal(got, want) {
		return report, fmt.Errorf("scan: got %v (%w), want %v", got, r.Err(), want)
	}
	if report.Matched != len(want) || report.Pruned+report.Read != report.Blocks {
		return report, fmt.Errorf("the report of %d rows is %+v", len(want), report)
	}
	if n, err := scan.Count(ctx, []scan.Source{src}, f, 1); err != nil || int(n) != len(want) {
		return report, fmt.Errorf("count: got %d (%w), want %d", n, err, len(want))
	}
	m, err := scan.Eligible(ctx, src, f)
	if err != nil {
		return report, err
	}
	if m.Len() != modelRows || m.Count() != len(want) || slices.ContainsFunc(want, func(n int64) bool { return !m.Has(uint32(n)) }) {
		return report, fmt.Errorf("the eligible rows are not %v", want)
	}
	return report, nil
}

// drain returns the first column of the rest of a scan.
func drain(r *scan.Reader) (values []int64) {
	for r.Next() {
		values = append(values, r.RecordBatch().Column(0).(*array.Int64).Int64Values()...)
	}
	return values
}

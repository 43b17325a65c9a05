package schema

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

func TestBindColumns(t *testing.T) {
	table := mustNew(t, shopSpec())
	n, s, f := parse(t, i64, `[1]`), parse(t, str, `["a"]`), parse(t, f32, `[1]`)
	for _, c := range []struct {
		op   Op
		rows arrow.RecordBatch
		want string // the columns bound, or the error
	}{
		{Upsert, batch("ts", n, "title", s, "id", n), "[id title ts]"},
		{Patch, batch("id", n, "ts", n, "price", f), "[id price ts]"},
		{Delete, batch("id", n, "ts", n, "price", s), "[id ts]"},
		{Upsert, batch("id", n, "ts", n), `lack the required column "title"`},
		{Patch, batch("ts", n), `lack the key column "id"`},
		{Delete, batch("id", n), `lack the ordering column "ts"`},
		{Delete, batch("id", n, "ts", n, "cost", f), `no column "cost"`},
		{Patch, batch("id", n, "ts", n, "id", n), `two columns named "id"`},
		{Patch, batch("id", n, "ts", n, "price", n), `"price" is float32, but the rows have int64`},
		{Upsert, nil, "nil"},
	} {
		columns, err := table.Bind(c.op, c.rows)
		if c.want[0] != '[' {
			wantError(t, err, errs.ErrInvalid, c.want)
			continue
		}
		var bound []string
		for i, d := range columns {
			if d != nil {
				bound = append(bound, table.Fields[i].Name)
			}
		}
		if fmt.Sprint(bound) != c.want {
			t.Errorf("got %v, %v; want %s", bound, err, c.want)
		}
	}
}

func TestBindCutsColumnsLongerThanTheBatch(t *testing.T) {
	table := mustNew(t, specOf(field("id", i64)))
	rows := array.NewRecordBatch(table.Arrow(), []arrow.Array{parse(t, i64, `[1, 2, null]`)}, 2)
	if columns, err := table.Bind(Upsert, rows); err != nil || columns[0].Len() != 2 {
		t.Errorf("got %v, %v", columns, err)
	}
	rows.Release()
	_, err := table.Bind(Upsert, rows)
	wantError(t, err, errs.ErrInvalid, "released")
}

func wantRow(t *testing.T, err error, row int, name, text string) {
	t.Helper()
	wantError(t, err, errs.ErrInvalid, text)
	if e, ok := errors.AsType[*errs.RowError](err); !ok || e.Table != "t" || e.Row != row || e.Column != name {
		t.Errorf("got %v, want row %d of %q", err, row, name)
	}
}

func texts(valid []byte, content string, offsets ...int32) arrow.Array {
	return unchecked{data: data(str, len(offsets)-1, -1, nil, valid, arrow.GetBytes(offsets), []byte(content))}
}

func vectors(dim int32, valid []byte, values []float32) arrow.Array {
	child := data(f32, len(values), 0, nil, nil, arrow.GetBytes(values))
	return array.MakeFromData(data(arrow.FixedSizeListOf(dim, f32), len(values)/int(dim), -1, []arrow.ArrayData{child}, valid))
}

func TestBindNamesTheFirstBadRow(t *testing.T) {
	strict := arrow.StructOf(required("a", i8))
	outside := data(dict(str), 3, 0, nil, nil, []byte{0, 0, 1})
	outside.SetDictionary(parse(t, str, `["a"]`).Data())
	for _, c := range []struct {
		to    arrow.Field
		given arrow.Array
		row   int
		want  string
	}{
		{required("v", i8), array.NewSlice(parse(t, i8, `[null, 1, 2, null, null]`), 1, 5), 2, "NULL"},
		{required("v", i8), parse(t, arrow.Null, `[null]`), 0, "NULL"},
		{required("v", str), array.NewDictionaryArray(dict(str), parse(t, i8, `[0, 1]`), parse(t, str, `["a", null]`)), 1, "NULL"},
		{field("v", strict), parse(t, arrow.StructOf(field("a", i8)), `[null, {"a": 1}, {"a": null}]`), 2, `field "a": NULL`},
		{field("v", arrow.ListOfNonNullable(i8)), parse(t, arrow.ListOf(i8), `[[1], [], [2, null]]`), 2, "element: NULL"},
		{field("v", vec2), parse(t, arrow.ListOf(f32), `[[1, 2], null, [3], [4, 5, 6]]`), 2, "has 1 elements, want 2"},
		{field("v", str), texts(nil, "abc\xff", 0, 1, 2, 4), 2, "UTF-8"},
		{field("v", str), texts(nil, "aé", 0, 1, 2, 3), 1, "UTF-8"},
		{field("v", str), texts(nil, "abc", 0, 2, 1, 3), 1, "out of order"},
		{field("v", str), texts(nil, "abc", 0, 3, 4), 1, "past its data"},
		{field("v", str), unchecked{data: outside}, 2, "outside a dictionary of 1"},
		{field("v", arrow.FixedWidthTypes.Timestamp_ns), parse(t, arrow.FixedWidthTypes.Timestamp_s, `[0, "2300-01-01T00:00:00Z"]`), 1, "outside the range"},
	} {
		_, err := bindOne(t, c.to, c.given)
		wantRow(t, err, c.row, "v", c.want)
	}
	if _, err := bindOne(t, field("v", str), texts([]byte{0b101}, "a\xffb", 0, 1, 2, 3)); err != nil {
		t.Errorf("bytes under a NULL: %v", err)
	}
	table, good, bad := mustNew(t, shopSpec()), parse(t, i64, `[1, 2]`), parse(t, i64, `[1, null]`)
	_, err := table.Bind(Delete, batch("id", bad, "ts", good))
	wantRow(t, err, 1, "id", "a key cannot be NULL")
	_, err = table.Bind(Delete, batch("id", good, "ts", bad))
	wantRow(t, err, 1, "ts", "ordering column cannot be NULL")
}

func TestBindVectors(t *testing.T) {
	const dim, rows = 3, 7
	f, index := field("v", arrow.FixedSizeListOf(dim, f32)), indexOn("v", Vector)
	for at := range dim * rows {
		for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			values := make([]float32, dim*rows)
			values[(at+1)%len(values)], values[at] = -math.MaxFloat32, float32(bad)
			_, err := bindOne(t, f, vectors(dim, nil, values), index)
			wantRow(t, err, at/dim, "v", "must be finite")
			_, unindexed := bindOne(t, f, vectors(dim, nil, values))
			_, hidden := bindOne(t, f, vectors(dim, []byte{^byte(1 << (at / dim))}, values), index)
			_, slicedOff := bindOne(t, f, array.NewSlice(vectors(dim, nil, values), int64(at/dim+1), rows), index)
			if err := errors.Join(unindexed, hidden, slicedOff); err != nil {
				t.Error(err)
			}
		}
	}
	_, err := bindOne(t, field("v", vec2), parse(t, vec2, `[null, [1, null]]`), index)
	wantRow(t, err, 1, "v", "NULL")
}

func TestBindLimits(t *testing.T) {
	blobs := func(offsets ...int32) arrow.Array {
		return array.MakeFromData(data(bin, len(offsets)-1, 0, nil, nil, arrow.GetBytes(offsets), make([]byte, offsets[len(offsets)-1])))
	}
	_, err := mustNew(t, specOf(field("k", bin))).Bind(Upsert, batch("k", blobs(0, limits.KeyBytes, 2*limits.KeyBytes+1)))
	wantRow(t, err, 1, "k", "the key takes")
	_, err = bindOne(t, field("v", bin), blobs(0, 1, 2, limits.RowBytes))
	wantRow(t, err, 2, "v", "the row takes")

	const n = 1000
	wide := arrow.FixedSizeListOf(1<<20, f32)
	repeated := array.NewDictionaryArray(dict(bin), array.MakeFromData(data(i8, n, 0, nil, nil, make([]byte, n))), blobs(0, 1<<20))
	table := mustNew(t, specOf(field("id", i64), field("v", bin), field("w", wide)))
	small := mustNew(t, specOf(field("id", i64), field("v", bin)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, err := range []error{
		second(small.Bind(Upsert, batch("id", ids(n), "v", repeated))),
		second(table.Bind(Upsert, batch("id", ids(n)))),
		second(table.Bind(Upsert, batch("id", ids(n), "w", array.NewNull(n)))),
		second(table.Bind(Upsert, batch("id", ids(n), "w", column.Nulls(arrow.ListOf(f32), n)))),
	} {
		wantError(t, err, errs.ErrInvalid, "limit of 256 MiB")
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 1<<20 {
		t.Errorf("refusing took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func second[T any](_ T, err error) error { return err }

func workload(t testing.TB, n int, dim int32) (*Table, arrow.RecordBatch) {
	titles := parse(t, str, "["+strings.Repeat(`"a title of some forty bytes, all in ASCII",`, n-1)+`"é"]`)
	rows := batch("id", ids(n), "ts", ids(n), "title", titles, "vec", vectors(dim, nil, make([]float32, n*int(dim))))
	spec := specOf(field("id", i64), field("ts", i64), field("title", str), field("vec", arrow.FixedSizeListOf(dim, f32)))
	return mustNew(t, spec, indexOn("vec", Vector)), rows
}

func TestBindCopiesNothingWhenTypesMatch(t *testing.T) {
	table, rows := workload(t, 10, 4)
	allocations := testing.AllocsPerRun(10, func() {
		if columns, err := table.Bind(Upsert, rows); err != nil || columns[3] != rows.Column(3).Data() {
			t.Fatalf("got %v, %v", columns, err)
		}
	})
	if allocations > 1 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkBind(b *testing.B) {
	for _, n := range []int{1, 1000} {
		b.Run(fmt.Sprint(n, "rows"), func(b *testing.B) {
			table, rows := workload(b, n, 128)
			for b.Loop() {
				if _, err := table.Bind(Upsert, rows); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

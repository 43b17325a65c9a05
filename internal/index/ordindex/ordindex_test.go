package ordindex

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

var generators = map[arrow.DataType]func(*rand.Rand) any{
	arrow.FixedWidthTypes.Boolean:       func(r *rand.Rand) any { return r.IntN(2) == 0 },
	arrow.PrimitiveTypes.Int16:          func(r *rand.Rand) any { return r.IntN(600) - 300 },
	arrow.PrimitiveTypes.Int64:          func(r *rand.Rand) any { return int64(r.Uint64()) },
	&arrow.Decimal128Type{Precision: 9}: func(r *rand.Rand) any { return r.IntN(600) - 300 },
	arrow.PrimitiveTypes.Float32:        func(r *rand.Rand) any { return []float64{math.NaN(), -1.5, 0, 2}[r.IntN(4)] },
	arrow.BinaryTypes.String: func(r *rand.Rand) any {
		return strings.Repeat("prefix", []int{0, 1, 2, 30}[r.IntN(4)]) + []string{"", "\x00", "a", fmt.Sprint(r.IntN(99))}[r.IntN(4)]
	},
}

func random(t testing.TB, r *rand.Rand, dt arrow.DataType, n int) arrow.Array {
	values := make([]any, n+1)
	for i := range values {
		if r.IntN(10) > 0 {
			values[i] = generators[dt](r)
		}
	}
	a, err := govalue.Array(arrow.Field{Type: dt, Nullable: true}, values...)
	if err != nil {
		t.Fatal(err)
	}
	return array.NewSlice(a, 1, int64(n+1))
}

func stored(t testing.TB, index io.WriterTo) []byte {
	var buf bytes.Buffer
	if n, err := index.WriteTo(&buf); err != nil || n != int64(buf.Len()) {
		t.Fatalf("wrote %d of %d bytes: %v", n, buf.Len(), err)
	}
	return buf.Bytes()
}

func holds(r column.Range, key []byte) bool {
	low, high := bytes.Compare(key, r.Low), bytes.Compare(key, r.High)
	return (r.Low == nil || low > 0 || low == 0 && !r.LowOpen) && (r.High == nil || high < 0 || high == 0 && !r.HighOpen)
}

func randomRange(r *rand.Rand, keys [][]byte) column.Range {
	bound := func() []byte {
		if len(keys) == 0 {
			return nil
		}
		key := keys[r.IntN(len(keys))]
		if r.IntN(4) == 0 {
			return key[:r.IntN(len(key)+1)]
		}
		return key
	}
	if key := bound(); r.IntN(2) == 0 {
		return column.Range{Low: key, High: key}
	}
	return column.Range{Low: bound(), High: bound(), LowOpen: r.IntN(2) == 0, HighOpen: r.IntN(2) == 0}
}

func TestAgainstAScan(t *testing.T) {
	for dt := range generators {
		for _, n := range []int{0, 1, 50, 3000} {
			r := rand.New(rand.NewPCG(1, uint64(n)))
			a, builder, bulk := random(t, r, dt, n), NewBuilder(dt), NewBulk(dt)
			for from := 0; from < n; {
				to := min(from+r.IntN(700), n)
				builder.Add(a, from, to)
				bulk.Add(a, from, to)
				from = to
			}
			keys := make([][]byte, n)
			for row := range keys {
				if a.IsValid(row) {
					keys[row] = column.AppendOrdered(nil, a.Data(), row)
				}
			}
			data := stored(t, builder)
			if !bytes.Equal(data, stored(t, bulk)) {
				t.Fatalf("%d rows of %s: the two routes store different bytes", n, dt)
			}
			mapped, err := Load("index", data)
			if err != nil {
				t.Fatal(err)
			}
			for range 100 {
				ranges := make([]column.Range, r.IntN(4))
				for i := range ranges {
					ranges[i] = randomRange(r, keys)
				}
				var want []uint32
				for row, key := range keys {
					if key != nil && slices.ContainsFunc(ranges, func(r column.Range) bool { return holds(r, key) }) {
						want = append(want, uint32(row))
					}
				}
				for _, index := range []Index{builder, mapped} {
					got, ok := index.Lookup(ranges, len(want), sizes.Default())
					if _, over := index.Lookup(ranges, len(want)-1, sizes.Default()); !ok || over || !slices.Equal(got, want) || index.Covered() != n {
						t.Fatalf("%T of %s, %v: got %v, %t, %t; want %v", index, dt, ranges, got, ok, over, want)
					}
				}
			}
		}
	}
}

func sequence(n int, value func(int) int64) arrow.Array {
	b := array.NewInt64Builder(memory.NewGoAllocator())
	for i := range n {
		b.Append(value(i))
	}
	return b.NewArray()
}

func TestReadsBesideAdd(t *testing.T) {
	a := sequence(5000, func(i int) int64 { return int64(i % 97) })
	b := NewBuilder(a.DataType())
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { b.Add(a, 0, a.Len()) })
	for covered := 0; covered < a.Len(); {
		covered = b.Covered()
		mapped, err := Load("index", stored(t, b))
		if err != nil {
			t.Fatal(err)
		}
		for _, index := range []Index{b, mapped} {
			if got, _ := index.Lookup([]column.Range{{}}, a.Len(), sizes.Default()); len(got) < covered || len(got) > 0 && int(got[len(got)-1]) != len(got)-1 {
				t.Fatalf("%T: %d positions, with %d covered", index, len(got), covered)
			}
		}
	}
}

func sample(t testing.TB, dt arrow.DataType) []byte {
	b := NewBulk(dt)
	b.Add(random(t, rand.New(rand.NewPCG(1, 2)), dt, 12), 0, 12)
	return stored(t, b)
}

func TestLoadRefuses(t *testing.T) {
	data := sample(t, arrow.BinaryTypes.String)
	for n := range data {
		if _, err := Load("index", data[:n]); !errors.Is(err, errs.ErrCorrupt) {
			t.Fatalf("cut to %d bytes: %v", n, err)
		}
	}
	data[0]++
	if _, err := Load("index", data); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(sample(f, arrow.BinaryTypes.String), []byte("prefix"))
	f.Add(sample(f, arrow.PrimitiveTypes.Int16), []byte{0x80})
	f.Fuzz(func(t *testing.T, data, key []byte) {
		m, err := Load("index", data)
		if err != nil {
			return
		}
		for _, r := range []column.Range{{Low: key}, {High: key}} {
			if got, _ := m.Lookup([]column.Range{r}, 100, sizes.Default()); !slices.IsSorted(got) || len(got) > 0 && int(got[len(got)-1]) >= m.Covered() {
				t.Fatalf("got %v of %d", got, m.Covered())
			}
		}
	})
}

func BenchmarkIndex(b *testing.B) {
	const n = 1_000_000
	r := rand.New(rand.NewPCG(1, 2))
	a := sequence(n, func(int) int64 { return r.Int64N(n) })
	type route interface {
		Add(arrow.Array, int, int)
		io.WriterTo
	}
	var data []byte
	for name, open := range map[string]func() route{
		"builder": func() route { return NewBuilder(a.DataType()) },
		"bulk":    func() route { return NewBulk(a.DataType()) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				index := open()
				index.Add(a, 0, n)
				data = stored(b, index)
			}
			b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
	b.Run("lookup100", func(b *testing.B) {
		m, err := Load("index", data)
		if err != nil {
			b.Skip("needs the index that builder or bulk makes")
		}
		bounds := sequence(2, func(i int) int64 { return int64(5000 + 100*i) }).Data()
		ranges := []column.Range{{Low: column.AppendOrdered(nil, bounds, 0), High: column.AppendOrdered(nil, bounds, 1)}}
		for b.Loop() {
			m.Lookup(ranges, n, sizes.Default())
		}
	})
}

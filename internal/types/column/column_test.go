package column_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/types/column"
)

func wantRows(t *testing.T, what string, got arrow.Array, want []string) {
	t.Helper()
	nulls := 0
	for _, row := range want {
		if row == "NULL" {
			nulls++
		}
	}
	if rows := rowsOf(got); !slices.Equal(rows, want) || got.NullN() != nulls {
		t.Fatalf("%s: got %q with %d NULLs, want %q", what, rows, got.NullN(), want)
	}
	if err := array.ValidateFull(got); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func TestBuilder(t *testing.T) {
	eachType(t, func(t *testing.T, rng *rand.Rand, next func() arrow.Array) {
		b := column.NewBuilder(next().DataType())
		for _, end := range []func(){b.Reset, func() { b.Finish() }, func() { b = b.Sibling() }} {
			var want []string
			var views []arrow.Array
			for range 4 {
				src := next()
				rows := rowsOf(src)
				switch from, to := randomRange(rng, src.Len()); rng.IntN(3) {
				case 0:
					b.Append(src.Data(), from, to)
					want = append(want, rows[from:to]...)
				case 1:
					var chosen []uint32
					for range to {
						from = (from + []int{1, 1, 0, 7}[rng.IntN(4)]) % src.Len() // runs, repeats and jumps
						chosen, want = append(chosen, uint32(from)), append(want, rows[from])
					}
					b.Take(src.Data(), chosen)
				case 2:
					b.AppendNulls(from)
					want = append(want, slices.Repeat([]string{"NULL"}, from)...)
				}
				views = append(views, b.View())
			}
			for _, view := range views {
				wantRows(t, "a view, after later rows", view, want[:view.Len()])
			}
			if b.Len() != len(want) || views[3].Len() != len(want) {
				t.Fatalf("%d rows, want %d", b.Len(), len(want))
			}
			end()
		}
	})
}

func TestEncodeAndAssemble(t *testing.T) {
	eachType(t, func(t *testing.T, rng *rand.Rand, next func() arrow.Array) {
		src := next()
		from, to := randomRange(rng, src.Len())
		dirty := slices.Repeat([]byte{0xff}, 1<<12)[:0]
		encoded := column.Encode(dirty, src.Data(), from, to)
		r := wire.NewReader(encoded)
		got, err := column.Assemble(src.DataType(), r)
		if err != nil || r.Err() != nil || r.Len() > 0 {
			t.Fatalf("%v, %v, %d bytes left", err, r.Err(), r.Len())
		}
		wantRows(t, "assembled", array.MakeFromData(got), rowsOf(src)[from:to])

		r = wire.NewReader(encoded[:rng.IntN(len(encoded))])
		if _, err := column.Assemble(src.DataType(), r); err == nil && r.Err() == nil {
			t.Fatal("an encoding that is cut short was accepted")
		}
	})
}

func TestEveryNaNIsEqual(t *testing.T) {
	values := column.Numbers(arrow.PrimitiveTypes.Float64, []float64{math.NaN(), float64(float32(math.NaN())), -math.NaN(), 0, math.Copysign(0, -1)}).Data()
	for i := range values.Len() {
		for j := range values.Len() {
			if got, want := column.Equal(values, i, values, j), i == j || i < 3 && j < 3; got != want {
				t.Errorf("values %d and %d are equal: %t, want %t", i, j, got, want)
			}
		}
	}
}

func TestEqual(t *testing.T) {
	eachType(t, func(t *testing.T, rng *rand.Rand, next func() arrow.Array) {
		a := next()
		var shuffled []uint32
		for _, row := range rng.Perm(a.Len()) {
			shuffled = append(shuffled, uint32(row))
		}
		b := column.Take(a, shuffled)
		others := rowsOf(b)
		for i, x := range rowsOf(a) {
			for j, y := range others {
				want := x == y || strings.Contains(a.DataType().String(), "float") && strings.Contains(a.ValueStr(i), "NaN") && a.ValueStr(i) == b.ValueStr(j)
				if column.Equal(a.Data(), i, b.Data(), j) != want {
					t.Fatalf("%q and %q are equal: %v", x, y, !want)
				}
			}
		}
	})
}

func TestBlocksAreBounded(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{nullable("a", prim.Int64), nullable("b", arrow.FixedSizeListOf(256, prim.Float32))}, nil)
	const rows = 20000
	ids := randomData(rand.New(rand.NewPCG(1, 1)), prim.Int64, rows, 0.1)
	for _, columns := range []int{1, 2} { // ended by rows, and by the bytes of a column that is absent
		b := column.NewBlock(arrow.NewSchema(schema.Fields()[:columns], nil), sizes.Default())
		var got []string
		bounds := []int{0}
		for from := 0; from < rows; {
			if from += b.Append([]arrow.ArrayData{ids, nil}[:columns], from, rows); b.Full() || from == rows {
				if b.Len() > 1<<14 || b.Size() > 4<<20+2000 {
					t.Fatalf("a block of %d rows and %d bytes", b.Len(), b.Size())
				}
				got, bounds = append(got, rowsOf(b.Finish()[0])...), append(bounds, from)
			}
		}
		if !slices.Equal(got, rowsOf(array.MakeFromData(ids))) || len(bounds) < 3 {
			t.Fatalf("the blocks %v do not hold the rows", bounds)
		}
		for pos := range rows {
			if i := column.BlockOf(bounds, uint32(pos)); pos < bounds[i] || pos >= bounds[i+1] {
				t.Fatalf("position %d is not in block %d of %v", pos, i, bounds)
			}
		}
	}
}

// FuzzAssemble holds that any array which Assemble accepts is safe to use.
func FuzzAssemble(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i, dt := range storageTypes {
		f.Add(uint8(i), column.Encode(nil, randomData(rng, dt, 5, 0.3), 0, 5))
	}
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		dt := storageTypes[int(kind)%len(storageTypes)]
		d, err := column.Assemble(dt, wire.NewReader(data))
		if err != nil || column.Size(d, 0, d.Len()) > 1<<16 || d.Len() > 1<<16 { // NULLs take no bytes
			return
		}
		column.StatsOf(d)
		b := column.NewBuilder(dt)
		b.Append(d, 0, d.Len())
		if got, want := rowsOf(b.Finish()), rowsOf(array.MakeFromData(d)); !slices.Equal(got, want) {
			t.Errorf("copied %q, want %q", got, want)
		}
	})
}

func TestEmptyArraysShareNoMemory(t *testing.T) {
	first := column.NewBuilder(arrow.BinaryTypes.String).Finish()
	memory.Set(first.Data().Buffers()[1].Bytes(), 0x5a)
	if offsets := column.NewBuilder(arrow.BinaryTypes.String).Finish().Data().Buffers()[1].Bytes(); !bytes.Equal(offsets, make([]byte, 4)) {
		t.Errorf("the next empty array has the offsets %x", offsets)
	}
}

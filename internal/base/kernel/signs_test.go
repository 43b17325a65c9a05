package kernel

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomBlock(r *rand.Rand, rows, signs int) Block {
	data := make([]byte, rows*(BlockTerms+signs/8)+BlockSpare)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	for i, x := range normal(r, 2*rows) {
		binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(x))
	}
	return Block{Data: data[:len(data)-BlockSpare], Rows: rows, Base: r.Float32(), Shift: r.Float32()}
}

func TestEstimate(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 1))
	var tables Tables
	for _, signs := range []int{32, 768, 96, 4096, MaxSigns} {
		q := normal(r, signs)
		if signs == MaxSigns { // the largest sums that there can be
			q = slices.Repeat([]float32{1}, signs)
		}
		unit := float64(tables.Set(q))
		var blocks []Block
		for rows := BlockRows; rows > 0; rows-- {
			blocks = append(blocks, randomBlock(r, rows, signs))
		}
		for i := BlockRows * BlockTerms; i < len(blocks[0].Data); i++ {
			blocks[0].Data[i] = 0xff
		}
		got, twin := make([]Estimates, len(blocks)), make([]Estimates, len(blocks))
		Estimate(got, &tables, blocks, 0.5)
		estimateGo(twin, &tables, blocks, 0.5)
		for i, b := range blocks {
			if got[i].Within != twin[i].Within || !slices.Equal(got[i].Values[:b.Rows], twin[i].Values[:b.Rows]) {
				t.Fatalf("%d signs, %d rows: got %v, twin %v", signs, b.Rows, got[i], twin[i])
			}
			for row := range b.Rows {
				var s float64
				for d, x := range q {
					bit := b.Data[b.Rows*(BlockTerms+d/8)+row] >> (d % 8) & 1
					s += math.RoundToEven(float64(x*float32(1/unit))) * unit * (2*float64(bit) - 1)
				}
				want := float64(b.Base+b.float(row)) + float64(b.Scale(row))*(float64(b.Shift)-2*s)
				if v := got[i].Values[row]; math.Abs(float64(v)-want) > 1e-5*float64(signs) || (v <= 0.5) != (got[i].Within>>row&1 == 1) {
					t.Fatalf("%d signs, row %d of %d: got %v and mask %b, want %v", signs, row, b.Rows, v, got[i].Within, want)
				}
			}
		}
	}
}

func TestPanel(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 1))
	for _, shape := range [][2]int{{1, 4}, {64, 32}, {130, 100}} {
		count, width := shape[0], shape[1]
		points, queries := normal(r, count*width), normal(r, 7*width)
		p, vectors := NewPanel(points, width), make([]Coded, 7)
		for i := range vectors {
			vectors[i].Set(queries[i*width:][:width], make([]float32, width))
		}
		got, twin := make([]float32, 7*p.Len()), make([]float32, 7*p.Len())
		p.Compare(got, vectors)
		compareGo(twin, p, vectors)
		if !slices.Equal(got, twin) {
			t.Fatalf("%d × %d: the assembly and Go differ", count, width)
		}
		for i, d := range got {
			q, j := queries[i/p.Len()*width:][:width], i%p.Len()
			if j >= count {
				if !math.IsInf(float64(d), 1) {
					t.Fatalf("padding is at %v", d)
				}
			} else if want := L2(q, points[j*width:]) - Dot(q, q); math.Abs(float64(d-want)) > 0.15*math.Sqrt(float64(width)) {
				t.Fatalf("%d × %d: point %d is at %v, want about %v", count, width, j, d, want)
			}
		}
	}
}

func TestMix(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 1))
	for n := 8; n < 64; n += 8 {
		src, weights, got, twin := normal(r, 2*n), normal(r, n), make([]float32, 2*n+1), make([]float32, 2*n+1)
		Mix(got, src, weights)
		mixGo(twin, src, weights)
		if !slices.Equal(got, twin) {
			t.Fatalf("%d pairs: got %v, twin %v", n, got, twin)
		}
	}
}

func TestTakeSigns(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 1))
	for n := 1; n < 9; n++ {
		values := append([]float32{3, -3, 0.25, -0.25, 0, 1, 1, -1}, normal(r, 8*n-8)...)
		twinValues, got, twin := slices.Clone(values), make([]byte, n+1), make([]byte, n+1)
		TakeSigns(got, values, 1)
		takeSignsGo(twin, twinValues, 1)
		if !slices.Equal(got, twin) || !slices.Equal(values, twinValues) {
			t.Fatalf("got %b and %v, twin %b and %v", got, values, twin, twinValues)
		}
		if got[0] != 0b01110101 || !slices.Equal(values[:4], []float32{2, -2, -0.75, 0.75}) {
			t.Fatalf("got %b and %v", got[0], values[:4])
		}
	}
}

func TestSubtract(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 1))
	for n := range 40 {
		a, b, got, twin := normal(r, n), normal(r, n), make([]float32, n+1), make([]float32, n+1)
		Subtract(got[:n], a, b)
		subtractGo(twin[:n], a, b)
		if !slices.Equal(got, twin) {
			t.Fatalf("%d values: got %v, twin %v", n, got, twin)
		}
	}
}

func TestWiden(t *testing.T) {
	all := make([]uint16, 1<<16+3)
	for i := range all {
		all[i] = uint16(i)
	}
	got, twin := make([]float32, len(all)), make([]float32, len(all))
	Widen(got, all)
	widenGo(twin, all)
	for i := range all {
		if math.Float32bits(got[i]) != math.Float32bits(twin[i]) && (got[i] == got[i] || twin[i] == twin[i]) {
			t.Fatalf("%#04x: got %v, twin %v", all[i], got[i], twin[i])
		}
	}
	for bits, want := range map[int]float32{0x3c00: 1, 0xc000: -2, 0x7bff: 65504, 1: 0x1p-24, 0xfc00: float32(math.Inf(-1))} {
		if got[bits] != want {
			t.Errorf("%#04x: got %v, want %v", bits, got[bits], want)
		}
	}
}

func TestColumns(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 1))
	for dim := 1; dim < 20; dim++ {
		count := 1 + r.IntN(200)
		rows, x := normal(r, count*dim), normal(r, dim)
		c := NewColumns(rows, dim)
		l2, dots := make([]float32, c.Len()), make([]float32, c.Len())
		c.L2(l2, x)
		c.NegatedDots(dots, x)
		for j := range c.Len() {
			row := rows[min(j, count-1)*dim:]
			if math.Abs(float64(l2[j]-L2(x, row)))+math.Abs(float64(dots[j]+Dot(x, row))) > 1e-4 {
				t.Fatalf("dim %d, point %d: got %v and %v", dim, j, l2[j], dots[j])
			}
		}
		want := slices.Index(l2, slices.Min(l2[1:]))
		l2[0] = float32(math.NaN())
		if got := Least(l2); got != max(want, 1) || got != leastGo(l2) {
			t.Fatalf("the least of %v is at %d, not %d", l2, want, got)
		}
	}
}

func BenchmarkEstimate(b *testing.B) {
	r := rand.New(rand.NewPCG(3, 1))
	var tables Tables
	tables.Set(normal(r, 384))
	blocks, dst := make([]Block, 32), make([]Estimates, 32)
	for i := range blocks {
		blocks[i] = randomBlock(r, BlockRows, 384)
	}
	for b.Loop() {
		Estimate(dst, &tables, blocks, 0)
	}
}

func BenchmarkPanel(b *testing.B) {
	r := rand.New(rand.NewPCG(3, 1))
	p, vectors := NewPanel(normal(r, 1024*384), 384), make([]Coded, 4)
	for i := range vectors {
		vectors[i].Set(normal(r, 384), make([]float32, 384))
	}
	dst := make([]float32, 4*p.Len())
	for b.Loop() {
		p.Compare(dst, vectors)
	}
}

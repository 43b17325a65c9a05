package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func normal(r *rand.Rand, n int) []float32 {
	v := make([]float32, n)
	for i := range v {
		v[i] = float32(r.NormFloat64())
	}
	return v
}

func picks(r *rand.Rand, n, rows int) []uint32 {
	at := make([]uint32, n)
	for i := range at {
		at[i] = uint32(r.IntN(rows))
	}
	return at
}

var floatKernels = []struct {
	name string
	pair func(a, b []float32) float32
	rows func(dst, q, rows []float32)
	at   func(dst, q, rows []float32, at []uint32)
	twin func(dst, q, rows []float32, at []uint32)
	term func(a, b float64) float64
}{
	{"L2", L2, L2Rows, L2At, l2Go, func(a, b float64) float64 { return (a - b) * (a - b) }},
	{"Dot", Dot, DotRows, DotAt, dotGo, func(a, b float64) float64 { return a * b }},
}

func TestFloatFormsAgree(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, k := range floatKernels {
		for dim := range 100 {
			n := 1 + dim%11
			q, rows, at := normal(r, dim+1)[1:], normal(r, n*dim+1)[1:], picks(r, n, n)
			all, some, twin := make([]float32, n+1), make([]float32, n+1), make([]float32, n)
			k.rows(all[:n], q, rows)
			k.at(some, q, rows, at)
			k.twin(twin, q, rows, nil)
			if all[n] != 0 || some[n] != 0 {
				t.Fatalf("%s, dim %d: wrote past the results", k.name, dim)
			}
			for i := range n {
				var want float64
				for j, x := range q {
					want += k.term(float64(x), float64(rows[i*dim+j]))
				}
				if off := max(math.Abs(float64(all[i])-want), math.Abs(float64(twin[i])-want)); !(off <= 1e-6*float64(dim)) {
					t.Fatalf("%s, dim %d: got %v, twin %v, want %v", k.name, dim, all[i], twin[i], want)
				}
				if pair := k.pair(q, rows[i*dim:]); pair != all[i] || some[i] != all[at[i]] {
					t.Fatalf("%s, dim %d, row %d: pair %v, rows %v, at %v", k.name, dim, i, pair, all, some)
				}
			}
		}
	}
}

func TestFloatIgnoresNeighbours(t *testing.T) {
	for _, k := range floatKernels {
		for dim := 1; dim < 40; dim++ {
			v := slices.Repeat([]float32{float32(math.NaN())}, 6*dim+16)
			clear(v[8:][:5*dim])
			got := make([]float32, 5)
			k.rows(got, v[8+4*dim:][:dim], v[8:])
			if !slices.Equal(got, make([]float32, 5)) {
				t.Fatalf("%s, dim %d: got %v from rows of zeros", k.name, dim, got)
			}
		}
	}
}

func TestScoreEqualsTwin(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	const rows = 20
	for width := CodeAlign; width <= 800; width += CodeAlign {
		codes, terms := make([]int8, rows*width), make([]Term, rows)
		for i := range codes {
			// The extremes are where a 16-bit sum would saturate.
			codes[i] = []int8{127, -127, int8(r.IntN(255) - 127)}[r.IntN(3)]
		}
		for i := range terms {
			terms[i] = Term{r.Float32(), 1000 * r.Float32()}
		}
		p := &Probe{Code: codes[:width], Offset: r.Float32(), Weight: r.Float32(), Factor: -r.Float32()}
		for n := range 14 {
			at := append(picks(r, n, rows), 0)
			got, want := make([]float32, len(at)+ScoreSpare), make([]float32, len(at))
			Score(got, p, codes, terms, at)
			scoreGo(want, p, codes, terms, at)
			if !slices.Equal(got[:len(at)], want) {
				t.Fatalf("width %d: got %v, want %v", width, got[:len(at)], want)
			}
		}
	}
}

func TestEncode(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for dim := 1; dim < 100; dim++ {
		v, centre := normal(r, dim), normal(r, dim)
		code, twin := make([]int8, dim+1), make([]int8, dim+1)
		term := Encode(code, v, centre)
		squares := quantiseGo(twin, v, centre, 1/term.Scale)
		if !slices.Equal(code, twin) || term.Norm != term.Scale*term.Scale*float32(squares) {
			t.Fatalf("dim %d: got %v and %v, twin %v and %d", dim, code, term, twin, squares)
		}
		if got, want := reach(v, centre), reachGo(v, centre); got != want || term.Scale > want/122 {
			t.Fatalf("dim %d: reach %v, twin %v, scale %v", dim, got, want, term.Scale)
		}
		for i, x := range v {
			if off := x - centre[i] - float32(code[i])*term.Scale; math.Abs(float64(off/term.Scale)) > 0.501 {
				t.Fatalf("dim %d: value %d is off by %v at scale %v", dim, i, off, term.Scale)
			}
		}
	}
}

func TestBoundsAreChecked(t *testing.T) {
	f, p := make([]float32, 8), &Probe{Code: make([]int8, CodeAlign)}
	for name, call := range map[string]func(){
		"pair":     func() { L2(f, f[:7]) },
		"rows":     func() { DotRows(f[:3], f[:3], f) },
		"at":       func() { L2At(f, f[:4], f, []uint32{2}) },
		"at dst":   func() { DotAt(f[:1], f[:4], f, []uint32{0, 0}) },
		"codes":    func() { Score(f, p, p.Code, make([]Term, 2), []uint32{1}) },
		"terms":    func() { Score(f, p, p.Code, nil, []uint32{0}) },
		"spare":    func() { Score(f[:ScoreSpare], p, p.Code, make([]Term, 1), []uint32{0}) },
		"encoding": func() { Encode(p.Code[:7], f, f) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			call()
		})
	}
}

func TestPrefetchNeverFaults(t *testing.T) {
	v := []float32{1}
	Prefetch([]float32(nil))
	PrefetchRows(v, 100, []uint32{0, math.MaxUint32})
	if v[0] != 1 {
		t.Error("a prefetch wrote")
	}
}

func BenchmarkKernels(b *testing.B) {
	r := rand.New(rand.NewPCG(4, 4))
	const n = 64
	for _, dim := range []int{8, 128, 800} {
		q, rows, dst := normal(r, dim), normal(r, n*dim), make([]float32, n+ScoreSpare)
		run := func(name string, f func()) {
			b.Run(fmt.Sprint(name, "/", dim), func(b *testing.B) {
				for b.Loop() {
					f()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/row")
			})
		}
		run("L2Rows", func() { L2Rows(dst[:n], q, rows) })
		run("L2Go", func() { l2Go(dst[:n], q, rows, nil) })
		if dim%CodeAlign == 0 {
			codes, terms, at := make([]int8, n*dim), make([]Term, n), picks(r, n, n)
			run("Score", func() { Score(dst, &Probe{Code: codes[:dim]}, codes, terms, at) })
			run("ScoreGo", func() { scoreGo(dst, &Probe{Code: codes[:dim]}, codes, terms, at) })
		}
	}
}

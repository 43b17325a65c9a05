package partition

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// gaussian returns vectors whose first value is offset in every other one.
func gaussian(seed uint64, n, dim int, offset float32) [][]float32 {
	r, vectors := rand.New(rand.NewPCG(seed, 1)), make([][]float32, n)
	for i := range vectors {
		vectors[i] = make([]float32, dim)
		for d := range dim {
			vectors[i][d] = float32(r.NormFloat64())
		}
		vectors[i][0] += offset * float32(i%2)
	}
	return vectors
}

func train(t *testing.T, vectors [][]float32, dot bool) *Codebook {
	s := NewSample(Plan{Dim: len(vectors[0]), Dot: dot, Rows: len(vectors), Memory: 1 << 24})
	for _, v := range vectors[:s.Room()] {
		s.Add(v)
	}
	return must(s.Train(t.Context()))
}

// code extends codes by uneven steps, so that segments are merged.
func code(t *testing.T, b *Codebook, vectors [][]float32) *Codes {
	c := b.NewCodes()
	open := func() Rows { return func(pos int) ([]float32, error) { return vectors[pos], nil } }
	for step := 1; c.Covered() < len(vectors); step = step*7%300 + 1 {
		if err := c.Extend(t.Context(), open, min(c.Covered()+step, len(vectors)), 2); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// estimates returns a candidate for every row that is coded, by position.
func estimates(t *testing.T, c *Codes, q []float32) []Candidate {
	n := c.Covered()
	found, _, err := new(Searcher).Search(t.Context(), &Request{Vector: q, K: n + 1, Ef: n + 1, Sources: []Source{{Codes: c, Allow: mask.Full(n), Limit: n}}})
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(found, func(a, b Candidate) int { return int(a.Position) - int(b.Position) })
	return found
}

// With K = Ef the margin is one deviation.
func TestErrorsAreAsTheBoundsSay(t *testing.T) {
	for _, c := range []struct {
		dim         int
		offset      float32
		dot, coarse bool
	}{{dim: 40}, {dim: 100}, {dim: 100, dot: true}, {dim: 200}, {dim: 300}, {dim: 300, coarse: true}, {dim: 100, dot: true, coarse: true}, {dim: 40, offset: 1e4}} {
		vectors := gaussian(1, 1500, c.dim, c.offset)
		b := train(t, vectors, c.dot)
		if c.coarse {
			b = must(b.Coarse(t.Context()))
		}
		q := gaussian(2, 1, c.dim, 0)[0]
		found := estimates(t, code(t, b, vectors), q)
		if len(found) != len(vectors) {
			t.Fatalf("%+v: %d candidates for %d rows", c, len(found), len(vectors))
		}
		var sum, squares float64
		for i := 0; i < len(found); i += 2 { // those near the query
			want := kernel.L2(q, vectors[i])
			if c.dot {
				want = -kernel.Dot(q, vectors[i])
			}
			miss := float64((found[i].Estimate - want) / (found[i].Estimate - found[i].Least))
			sum, squares = sum+miss, squares+miss*miss
		}
		n := float64(len(found) / 2)
		if bias, deviation := sum/n, math.Sqrt(squares/n); math.Abs(bias) > 0.2 || !(deviation > 0.6 && deviation < 1.1) {
			t.Errorf("%+v: in units of the margin, the errors are %.2f ± %.2f", c, bias, deviation)
		}
	}
}

func TestCodesSurviveStoringPruningAndAppending(t *testing.T) {
	vectors, q := gaussian(1, 2000, 48, 0), gaussian(2, 1, 48, 0)[0]
	b := train(t, vectors, false)
	vectors[5] = nil
	grown := code(t, b, vectors)
	want := estimates(t, grown, q)

	var book, data bytes.Buffer
	must(b.WriteTo(&book))
	must(grown.WriteTo(&data))
	b = must(LoadCodebook(book.Bytes()))
	loaded := must(b.Load(data.Bytes()))
	if got := estimates(t, loaded, q); len(got) != len(vectors)-1 || !slices.Equal(got, want) {
		t.Fatal("stored codes give other estimates")
	}

	var odd []uint32
	for pos := 1; pos < len(vectors); pos += 2 {
		odd = append(odd, uint32(pos))
	}
	even := mask.Full(len(vectors)).Derive(len(vectors), odd)
	want = slices.DeleteFunc(want, func(c Candidate) bool { return c.Position%2 == 1 })
	if got := estimates(t, must(loaded.Prune(t.Context(), even)), q); !slices.Equal(got, want) {
		t.Fatal("pruned codes give other estimates")
	}

	joined := b.NewCodes()
	for range 2 {
		if err := joined.Append(t.Context(), loaded, even); err != nil {
			t.Fatal(err)
		}
	}
	want = slices.Repeat(want, 2)
	for i := range want {
		want[i].Position = uint32(i)
	}
	if got := estimates(t, joined, q); !slices.Equal(got, want) {
		t.Fatal("appended codes give other estimates")
	}

	if _, err := train(t, gaussian(3, 2000, 48, 0), false).Load(data.Bytes()); err == nil {
		t.Error("another codebook took the codes")
	}
	for _, n := range []int{0, 10, b.HeadSize(), data.Len() - 1} {
		if _, err := b.Load(data.Bytes()[:n]); err == nil {
			t.Errorf("%d bytes of the codes were taken for all", n)
		}
		if _, err := LoadCodebook(book.Bytes()[:min(n, book.Len()-1)]); err == nil {
			t.Errorf("%d bytes of the codebook were taken for all", n)
		}
	}
}

func TestCensusCountsTheLiveRows(t *testing.T) {
	const rows, keys = 24_000, 600
	vectors := gaussian(1, rows, 24, 0)
	b := train(t, vectors[:keys], false)
	codes := code(t, b, vectors)
	for name, c := range map[string]struct {
		lives             func(pos int) bool
		outgrown, drifted bool
	}{
		"all":                       {func(int) bool { return true }, true, false},
		"keys rewritten in turn":    {func(pos int) bool { return pos >= rows-keys }, false, false},
		"keys rewritten at random":  {func(pos int) bool { return pos%(rows/keys) == 0 }, false, false},
		"a corner of the space":     {func(pos int) bool { return vectors[pos][0]+vectors[pos][1] > 2.8 }, false, true},
		"too few for their centres": {func(pos int) bool { return pos == 0 }, true, false},
	} {
		var dead []uint32
		for pos := range rows {
			if !c.lives(pos) {
				dead = append(dead, uint32(pos))
			}
		}
		census := b.NewCensus()
		census.Add(codes, mask.Full(rows).Derive(rows, dead))
		if census.Outgrown() != c.outgrown || census.Drifted() != c.drifted {
			t.Errorf("%s: outgrown is %v, drifted is %v", name, census.Outgrown(), census.Drifted())
		}
	}
}

// Stored codes mean nothing under another rotation.
func TestRotationStaysAsItIs(t *testing.T) {
	v, origin := make([]float32, 48), make([]float32, 48)
	v[0], v[47] = 3, 4
	newRotation(48).apply(v, make([]float32, 48), v, origin)
	if length := kernel.Dot(v, v); math.Abs(float64(length)-25) > 1e-4 {
		t.Errorf("the squared length went from 25 to %v", length)
	}
	for i, want := range []float32{0.1875, 1.125, 0, 0.3125} {
		if math.Abs(float64(v[i]-want)) > 1e-5 {
			t.Fatalf("it begins %v", v[:4])
		}
	}
}

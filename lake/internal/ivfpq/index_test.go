package ivfpq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/topk"
	"github.com/freshet-db/freshet/internal/base/wire"
)

func normals(seed uint64, n int, mean float32) []float32 {
	rng := rand.New(rand.NewPCG(seed, 2))
	v := make([]float32, n)
	for i := range v {
		v[i] = mean + float32(rng.NormFloat64())
	}
	return v
}

// build returns a file of several segments.
func build(t *testing.T, shape Shape, vectors []float32) []byte {
	t.Helper()
	m, err := Train(t.Context(), shape, vectors)
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	w := NewWriter(&file, m, []byte("a note"))
	w.segmentRows = 500
	positions := make([]uint32, len(vectors)/shape.Dim)
	for i := range positions {
		positions[i] = uint32(i)
	}
	if err := errors.Join(w.Add(t.Context(), vectors, positions), w.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func parse(t *testing.T, data []byte) *Index {
	t.Helper()
	ix, err := Parse("index", data)
	if err != nil {
		t.Fatal(err)
	}
	return ix
}

func TestRecall(t *testing.T) {
	const rows, dim, k, queries = 2000, 19, 10, 30
	for name, c := range map[string]struct {
		dot           bool
		mean, outlier float32
	}{"l2": {false, 0, 1}, "dot": {true, 0, 1}, "far from the origin": {false, 1e4, 1}, "outlier": {false, 0, 1e4}} {
		t.Run(name, func(t *testing.T) {
			vectors := normals(1, rows*dim, c.mean)
			for d := range dim {
				vectors[d] *= c.outlier
			}
			ix := parse(t, build(t, Shape{dim, 8, 4, c.dot}, vectors))
			found := 0
			for q := range slices.Chunk(normals(2, queries*dim, c.mean), dim) {
				var exact topk.Best[float32]
				exact.Reset(k)
				for i := range rows {
					var sum float32
					for d, v := range vectors[i*dim:][:dim] {
						if c.dot {
							sum -= v * q[d]
						} else {
							sum += (v - q[d]) * (v - q[d])
						}
					}
					exact.Offer(sum, uint64(i))
				}
				got := ix.Search(q, mask.Full(rows), Effort{Probes: 8, Candidates: 100, Results: k + 3})
				for _, h := range exact.Sorted() {
					if slices.Contains(got, uint32(h.ID)) {
						found++
					}
				}
			}
			if found < k*queries*97/100 {
				t.Errorf("found %d of %d", found, k*queries)
			}
		})
	}
}

func TestSearchWidensUntilItHasEnough(t *testing.T) {
	const rows, dim = 640, 4
	for name, vectors := range map[string][]float32{
		"spread": normals(1, rows*dim, 0), "equal": make([]float32, rows*dim), "overflowing": normals(1, rows*dim, 3e38),
	} {
		ix := parse(t, build(t, Shape{Dim: dim, Lists: 20, SubVectors: 2}, vectors))
		dead := slices.Repeat([]uint64{^uint64(1)}, rows/64)
		got := ix.Search([]float32{1, 2, 3, 4}, mask.FromDead(rows, dead), Effort{Probes: 1, Candidates: 20, Results: 20})
		slices.Sort(got)
		if want := []uint32{0, 64, 128, 192, 256, 320, 384, 448, 512, 576}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestParseRefusesDamage(t *testing.T) {
	data := build(t, Shape{Dim: 3, Lists: 2, SubVectors: 1}, normals(1, 30, 0))
	if ix := parse(t, data); string(ix.Note) != "a note" || ix.Rows != 10 || ix.End != 10 {
		t.Fatalf("note %q, %d rows, end %d", ix.Note, ix.Rows, ix.End)
	}
	for i := range data {
		changed := slices.Clone(data)
		changed[i] ^= 1
		for _, bad := range [][]byte{changed, data[:i]} {
			if _, err := Parse("index", bad); !errors.Is(err, errs.ErrCorrupt) {
				t.Fatalf("damage at %d: %v", i, err)
			}
		}
	}
	newer := slices.Clone(data[:len(data)-4])
	newer[4]++
	_, err := Parse("index", binary.LittleEndian.AppendUint32(newer, wire.Checksum(newer)))
	if err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("a newer file: %v", err)
	}
}

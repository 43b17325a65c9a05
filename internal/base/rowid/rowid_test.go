package rowid

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func wantSet(t *testing.T, rng *rand.Rand, s Set, ids []uint64) {
	t.Helper()
	for pos, id := range ids {
		if got := s.ID(uint32(pos)); got != id {
			t.Fatalf("position %d has id %d, want %d", pos, got, id)
		}
		for _, near := range []uint64{id - 64, id - 1, id, id + 1, id + 64, id + 1<<40} {
			below, in := slices.BinarySearch(ids, near)
			if got, ok := s.Position(near); int(got) != below || ok != in {
				t.Fatalf("id %d is at %d, %v; want %d, %v", near, got, ok, below, in)
			}
		}
	}
	from := rng.IntN(len(ids))
	to := from + rng.IntN(len(ids)-from+1)
	if got := s.AppendIDs([]uint64{7}, from, to); !slices.Equal(got[1:], ids[from:to]) {
		t.Fatalf("positions [%d, %d) have %v, want %v", from, to, got[1:], ids[from:to])
	}
}

func TestSet(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		steps := [][]uint64{{1}, {1, 1, 1, 2}, {1, 1, 63, 64, 65}, {1, 5, 1 << 20}}[seed%4]
		ids := []uint64{1<<40 + rng.Uint64N(100)}
		for range rng.IntN(300) {
			ids = append(ids, ids[len(ids)-1]+steps[rng.IntN(len(steps))])
		}
		s := Dense(ids[0], 0)
		for _, id := range ids {
			s.Add(id)
		}
		wantSet(t, rng, s, ids)
		if holes := ids[len(ids)-1]-ids[0] >= uint64(len(ids)); holes != (len(s.Bytes()) > 0) {
			t.Fatalf("holes: %v, and %d bytes", holes, len(s.Bytes()))
		}
		loaded, err := Load(ids[0], len(ids), s.Bytes())
		if err != nil {
			t.Fatal(err)
		}
		wantSet(t, rng, loaded, ids)
	}
}

func TestLoadRefusesWhatDoesNotAddUp(t *testing.T) {
	s := Dense(0, 0)
	for _, id := range []uint64{0, 2, 200} {
		s.Add(id)
	}
	for name, edit := range map[string]func([]byte) []byte{
		"cut short":    func(p []byte) []byte { return p[:wordSize] },
		"out of order": func(p []byte) []byte { p[wordSize] = 0; return p },
		"wrong rank":   func(p []byte) []byte { p[wordSize+4]++; return p },
		"another id":   func(p []byte) []byte { p[len(p)-1] = 1; return p },
	} {
		if _, err := Load(0, 3, edit(slices.Clone(s.Bytes()))); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestIndexSkipsEmptySources(t *testing.T) {
	ranges := []Range{{5, 10}, {10, 10}, {10, 12}, {20, 30}}
	x := NewIndex(len(ranges), func(i int) Range { return ranges[i] })
	for id, want := range map[uint64]int{4: -1, 5: 0, 9: 0, 10: 2, 19: 2, 20: 3, 99: 3} {
		if got := x.Source(id); got != want {
			t.Errorf("id %d is in source %d, want %d", id, got, want)
		}
	}
}

package mask

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// A model says of each position whether it is live.
type model []bool

func (m model) derive(n int, kill []uint32) model {
	m = append(slices.Clone(m), slices.Repeat(model{true}, n-len(m))...)
	for _, pos := range kill {
		m[pos] = false
	}
	return m
}

func (m model) live(from, to int) (positions []uint32) {
	for i, live := range m[from:to] {
		if live {
			positions = append(positions, uint32(i))
		}
	}
	return positions
}

func wantMask(t *testing.T, rng *rand.Rand, got *Mask, want model) {
	t.Helper()
	if got.Len() != len(want) || got.Count() != len(want.live(0, len(want))) || got.Has(uint32(len(want))) {
		t.Fatalf("%d live of %d, want %d of %d", got.Count(), got.Len(), len(want.live(0, len(want))), len(want))
	}
	for pos, live := range want {
		if got.Has(uint32(pos)) != live {
			t.Fatalf("position %d is live: %v", pos, !live)
		}
	}
	for _, from := range []int{0, rng.IntN(len(want) + 1), min(pageBits-1, len(want))} {
		for _, to := range []int{len(want), from + rng.IntN(len(want)-from+1)} {
			if !slices.Equal(got.AppendLive(nil, from, to), want.live(from, to)) {
				t.Fatalf("the live positions of [%d, %d) differ", from, to)
			}
		}
	}
}

// history returns a growing source's sizes, its kills, and how many it has at each size.
func history(rng *rand.Rand) (sizes []int, kills []uint32, killed []int) {
	for n := 0; len(sizes) < 8; sizes, killed = append(sizes, n), append(killed, len(kills)) {
		n += []int{0, 1, 63, 64, pageBits - n%pageBits, rng.IntN(pageBits)}[rng.IntN(6)]
		for range min(n, rng.IntN(3)*rng.IntN(200)) {
			kills = append(kills, uint32(rng.IntN(n)))
		}
	}
	return sizes, kills, killed
}

func TestDerivedMasksLeaveEarlierOnesAlone(t *testing.T) {
	for seed := range uint64(8) {
		rng := rand.New(rand.NewPCG(seed, 0))
		sizes, kills, killed := history(rng)
		masks, done := []*Mask{Full(0)}, 0
		for i, n := range sizes {
			masks, done = append(masks, masks[i].Derive(n, kills[done:killed[i]])), killed[i]
		}
		for i, m := range masks[1:] {
			want := model{}.derive(sizes[i], kills[:killed[i]])
			wantMask(t, rng, m, want)
			wantMask(t, rng, FromDead(m.Len(), m.Dead()), want)

			first := rng.IntN(m.Len() + 1)
			if got := slices.Collect(m.Minus(m.From(first))); !slices.Equal(got, want.live(0, first)) {
				t.Fatalf("seed %d: From(%d) removes other positions than those below", seed, first)
			}
		}
	}
}

func TestCombinations(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	masks := []*Mask{Full(0)}
	for _, n := range []int{65, pageBits, 2*pageBits + 70} {
		masks = append(masks, Full(n), Full(n).From(n+9), Full(n).From(n/3*2), Full(n).Derive(n, []uint32{0, uint32(rng.IntN(n)), uint32(n - 1)}))
	}
	for _, a := range masks {
		for _, b := range masks {
			both, only := make(model, a.Len()), make(model, a.Len())
			for pos := range uint32(a.Len()) {
				both[pos], only[pos] = a.Has(pos) && b.Has(pos), a.Has(pos) && !b.Has(pos)
			}
			wantMask(t, rng, a.And(b), both)
			wantMask(t, rng, a.AndNot(b), only)
		}
	}
	wantMask(t, rng, Full(10).From(100), make(model, 10))
}

func TestTrackerAnswersInAnyOrder(t *testing.T) {
	var tracker Tracker
	for seed := range uint64(8) {
		rng, base := rand.New(rand.NewPCG(seed, 1)), Full(0)
		sizes, kills, killed := history(rng)
		for _, i := range rng.Perm(len(sizes)) {
			wantMask(t, rng, tracker.At(base, sizes[i], kills[:killed[i]]), model{}.derive(sizes[i], kills[:killed[i]]))
		}
	}
}

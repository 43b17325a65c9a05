package textindex

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestImpactsNeverHideARow(t *testing.T) {
	r, tight := rand.New(rand.NewPCG(1, 2)), 0
	for range 50_000 {
		count := uint32(math.Exp2(18 * math.Pow(r.Float64(), 3)))
		length := count + uint32(math.Exp2(20*r.Float64()*r.Float64())) - 1
		s := scorer{math.Exp2(8*r.Float64() - 4), 0.9 / math.Exp2(12*r.Float64())}
		var m impacts
		m.add(int(count), length)
		score := s.score(count, length)
		below, level := s.bar(math.Nextafter(score, 0)), s.bar(score)
		for _, m := range []impacts{m, impactsUpTo(uint16(min(count+uint32(r.IntN(9)), maxCount)), length), unbounded} {
			if s.best(m) < score || !below.admits(m) || length > below.longest[min(count, 7)] {
				t.Fatalf("%d in %d words scores %v under %v, but has the impacts %x and the bound %v", count, length, score, s, m, s.best(m))
			}
		}
		if other := impacts(r.Uint64()); m.with(other).merit(int(count%8)) != max(m.merit(int(count%8)), other.merit(int(count%8))) {
			t.Fatalf("%x with %x is %x", m, other, m.with(other))
		}
		if count <= 4 && length < 128 {
			if tight++; level.admits(m) {
				t.Fatalf("%d in %d words is admitted at its own score", count, length)
			}
		}
	}
	if tight < 1000 {
		t.Errorf("only %d ties were checked", tight)
	}
}

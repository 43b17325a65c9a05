package vecsearch

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDefaultEfGrowsWithTheRows(t *testing.T) {
	for _, c := range []struct {
		metric        Metric
		k, rows, want int
	}{
		{L2, 10, 0, 63},
		{L2, 10, 100_000, 63},
		{L2, 10, 1_000_000, 166},
		{Cosine, 100, 10_000_000, 630},
		{Dot, 10, 400_000, 222},
	} {
		if got := defaultEf(c.metric, c.k, c.rows); got != c.want {
			t.Errorf("%v, %d hits among %d rows: Ef is %d, want %d", c.metric, c.k, c.rows, got, c.want)
		}
	}
}

func TestArrangeKeepsClustersTogether(t *testing.T) {
	const clusters, size = 4, 32
	r := rand.New(rand.NewPCG(1, 2))
	var turns []turn
	for i := range clusters * size {
		vector := []float32{float32(i%clusters*100) + r.Float32(), r.Float32()}
		turns = append(turns, turn{answer: &answer{target: target{vector: vector}}})
	}
	arrange(turns)
	cluster := func(t turn) int { return int(t.vector[0] / 100) }
	if runs := slices.CompactFunc(turns, func(a, b turn) bool { return cluster(a) == cluster(b) }); len(runs) != clusters {
		t.Errorf("%d clusters lie in %d runs", clusters, len(runs))
	}
}

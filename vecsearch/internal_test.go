package vecsearch

import "testing"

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

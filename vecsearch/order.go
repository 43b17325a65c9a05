package vecsearch

import (
	"cmp"
	"slices"

	"github.com/freshet-db/freshet/internal/kernel"
)

// A turn is an answer's place in the order of a search.
type turn struct {
	*answer
	key float32
}

// arrange puts similar vectors side by side. Their walks pass the same nodes, so
// each finds in the processor's cache much of what the last one loaded.
//
// It sorts along the line between two vectors that lie far apart, and then does
// the same within each half.
func arrange(turns []turn) {
	const closeEnough = 8
	if len(turns) <= closeEnough {
		return
	}
	byKey := func(a, b turn) int { return cmp.Compare(a.key, b.key) }
	farthestFrom := func(v []float32) []float32 {
		for i := range turns {
			turns[i].key = kernel.L2(turns[i].vector, v)
		}
		return slices.MaxFunc(turns, byKey).vector
	}
	end := farthestFrom(farthestFrom(turns[0].vector))
	for i := range turns {
		turns[i].key -= kernel.L2(turns[i].vector, end)
	}
	slices.SortFunc(turns, byKey)
	arrange(turns[:len(turns)/2])
	arrange(turns[len(turns)/2:])
}

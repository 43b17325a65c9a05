package kmeans

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/parallel"
)

// Options say how far Train goes.
type Options struct{ Centres, Rounds, Workers int }

// Train runs Lloyd's algorithm on at least one vector, starting from the first
// ones, so they should be in random order. The result depends on nothing else.
func Train(ctx context.Context, vectors []float32, dim int, o Options) (*Centres, error) {
	n := len(vectors) / dim
	rng := rand.New(rand.NewPCG(uint64(n), uint64(o.Centres)))
	rows := make([]float32, o.Centres*dim)
	for c := range o.Centres {
		copy(rows[c*dim:][:dim], vectors[c%n*dim:])
	}
	moves, sizes := make([]float32, len(rows)), make([]int, o.Centres)
	offset := make([]float32, dim)
	for range o.Rounds {
		owners, err := New(rows, dim).Assign(ctx, vectors, o.Workers)
		if err != nil {
			return nil, err
		}
		clear(moves)
		clear(sizes)
		for i, c := range owners {
			sizes[c]++
			// Offsets from the old centre add up precisely, however far out it lies.
			move := moves[int(c)*dim:][:dim]
			kernel.Subtract(offset, rows[int(c)*dim:], vectors[i*dim:])
			kernel.Subtract(move, move, offset)
			gate.Pace(i)
		}
		for c, size := range sizes {
			if size == 0 {
				copy(rows[c*dim:][:dim], vectors[rng.IntN(n)*dim:])
				continue
			}
			centre, by := rows[c*dim:][:dim], 1/float32(size)
			for d, move := range moves[c*dim:][:dim] {
				centre[d] += move * by
			}
		}
	}
	return New(rows, dim), nil
}

// Assign returns the nearest centre of each vector.
func (c *Centres) Assign(ctx context.Context, vectors []float32, workers int) ([]int32, error) {
	const stride = 1024
	owners := make([]int32, len(vectors)/c.dim)
	return owners, parallel.Limit(ctx, workers, (len(owners)+stride-1)/stride, func(part int) error {
		var ranker Ranker
		for i, end := part*stride, min(len(owners), (part+1)*stride); i < end; i += Batch {
			for j, r := range ranker.Rank(c, vectors[i*c.dim:min(i+Batch, end)*c.dim]) {
				owners[i+j] = int32(r.Nearest)
			}
			gate.Pace((i+Batch)*8 - 1)
		}
		return nil
	})
}

// Arrange puts items with similar vectors side by side. It sorts along the line
// between two that lie far apart, and then does the same within each half.
func Arrange[T any](items []T, vector func(T) []float32) {
	if len(items) <= closeEnough {
		return
	}
	places := make([]place[T], len(items))
	for i, item := range items {
		places[i] = place[T]{item: item, vector: vector(item)}
	}
	arrange(places)
	for i, p := range places {
		items[i] = p.item
	}
}

const closeEnough = 8

type place[T any] struct {
	item   T
	vector []float32
	key    float32
}

func arrange[T any](places []place[T]) {
	if len(places) <= closeEnough {
		return
	}
	byKey := func(a, b place[T]) int { return cmp.Compare(a.key, b.key) }
	farthestFrom := func(v []float32) []float32 {
		for i := range places {
			places[i].key = kernel.L2(places[i].vector, v)
		}
		return slices.MaxFunc(places, byKey).vector
	}
	end := farthestFrom(farthestFrom(places[0].vector))
	for i := range places {
		places[i].key -= kernel.L2(places[i].vector, end)
	}
	slices.SortFunc(places, byKey)
	arrange(places[:len(places)/2])
	arrange(places[len(places)/2:])
}

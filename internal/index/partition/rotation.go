package partition

import (
	"math"
	"math/bits"
	"math/rand/v2"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// A rotation spreads every direction over all the coordinates, so that each sign
// of a vector says as much as any other. It is the weights of some layers of
// [kernel.Mix]: a few more than it takes for every input to reach every output.
//
// Stored codes depend on it, and it depends on the width alone.
type rotation [][]float32

func newRotation(width int) rotation {
	r, random := make(rotation, roundUp(bits.Len(uint(width-1))+3, 2)), rand.NewPCG(uint64(width), 0)
	for layer := range r {
		r[layer] = make([]float32, width/2)
		for i := range r[layer] {
			r[layer][i] = math.Sqrt2 / 2 * float32(1-2*int(random.Uint64()>>63))
		}
	}
	return r
}

// apply sets dst to v - origin, padded with zeros and rotated. V may be the start
// of dst. Spare is as long as dst, and is overwritten.
func (r rotation) apply(dst, spare, v, origin []float32) {
	kernel.Subtract(dst[:len(origin)], v, origin)
	clear(dst[len(origin):])
	for layer := 0; layer < len(r); layer += 2 {
		kernel.Mix(spare, dst, r[layer])
		kernel.Mix(dst, spare, r[layer+1])
	}
}

package partition

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/freshet-db/freshet/internal/base/topk"
)

// BenchmarkPool offers the same values to a pool and to a topk.Best, in turn. They are
// as a search meets them: the kernel has left out most that are too far.
func BenchmarkPool(b *testing.B) {
	const ef = 100
	random, values := rand.New(rand.NewPCG(1, 1)), make([]float32, 4*ef)
	var (
		p           pool
		best        topk.Best[float32]
		own, shared time.Duration
	)
	for b.Loop() {
		for i := range values {
			values[i] = random.Float32() * min(1, 1.25*ef/float32(i+1))
		}
		start := time.Now()
		p.reset(ef)
		for _, v := range values {
			p.offer(v)
		}
		middle := time.Now()
		best.Reset(ef)
		for _, v := range values {
			if v < best.Bound() {
				best.Offer(v, 0)
			}
		}
		own, shared = own+middle.Sub(start), shared+time.Since(middle)
	}
	b.ReportMetric(float64(own)/float64(b.N*len(values)), "ns/pool-offer")
	b.ReportMetric(float64(shared)/float64(b.N*len(values)), "ns/topk-offer")
}

package freshet_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/store"
)

func (s *space) distances(q freshet.Nearest) []float32 {
	s.Helper()
	q.Columns = []string{"id"}
	hits, err := s.Search(s.Context(), q)
	check(s.T, err)
	return hits.Column(1).(*array.Float32).Float32Values()
}

// agrees fails unless a search that may consider every row finds what an exact one does.
func (s *space) agrees(vector []float32, k int) {
	s.Helper()
	want := s.distances(freshet.Nearest{Vector: vector, K: k, Exact: true})
	same(s.T, len(want), min(k, len(s.live)))
	same(s.T, len(s.distances(freshet.Nearest{Vector: vector, K: k})), len(want))
	alike := func(a, b float32) bool { return a == b || math.Abs(float64(a-b)) < 0x1p-126 } // subnormal numbers lose their digits
	if got := s.distances(freshet.Nearest{Vector: vector, K: k, Ef: math.MaxInt}); !slices.EqualFunc(got, want, alike) {
		s.Errorf("for a query that begins with %v, got %v, want %v", vector[0], got[:min(len(got), 5)], want[:min(len(want), 5)])
	}
}

func (s *space) scaled(by float32) []float32 {
	v := s.gaussian()
	for d := range v {
		v[d] *= by
	}
	return v
}

func TestPartitionsOfOddVectors(t *testing.T) {
	scales := []float32{0, 1e-42, 1e-25, 1e-20, 1e-10, 1, 1e10, 1e14, 1e20, 1e37}
	kinds := map[string]func(s *space, id int64) []float32{
		"identical":   func(s *space, _ int64) []float32 { return slices.Repeat([]float32{3}, s.dim) },
		"every scale": func(s *space, id int64) []float32 { return s.scaled(scales[id%int64(len(scales))]) },
		"one is not NULL": func(s *space, id int64) []float32 {
			if id > 0 {
				return nil
			}
			return s.gaussian()
		},
	}
	for _, by := range scales {
		kinds[fmt.Sprint("of scale ", by)] = func(s *space, _ int64) []float32 { return s.scaled(by) }
	}
	for name, vector := range kinds {
		for metric, dim := range map[freshet.Metric]int{freshet.L2: 17, freshet.Cosine: 33, freshet.Dot: 33} {
			t.Run(fmt.Sprint(name, " ", metric), func(t *testing.T) {
				t.Parallel()
				s := newSpace(t, dim, metric)
				s.fill(0, 1500, func(id int64) []float32 { return vector(s, id) })
				s.finishWork()
				for _, by := range scales {
					s.agrees(s.scaled(by), 3)
				}
				s.agrees(s.live[0], 1_000_000)
			})
		}
	}
}

func TestPartitionsOfTheWidestVectors(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 16_384, freshet.L2)
	for _, rows := range []int64{1, 300} {
		s.fill(0, rows, func(int64) []float32 { return s.gaussian() })
		s.finishWork()
		s.agrees(s.live[0], 1)
		same(t, s.index().Partitions > 1, rows > 1)
	}
}

// damage changes a byte of some objects while the database is closed.
func (s *space) damage(names ...string) {
	s.Helper()
	s.damageAt(func(data []byte) int { return len(data) / 2 }, names...)
}

func (s *space) damageAt(offset func(data []byte) int, names ...string) {
	s.Helper()
	check(s.T, s.db.Close())
	for _, name := range names {
		data, err := s.store.Get(s.Context(), name)
		check(s.T, err)
		data[offset(data)] ^= 1
		check(s.T, s.store.Put(s.Context(), name, data))
	}
	s.reopen()
}

func (s *space) codes() (names []string) {
	objects, err := s.store.List(s.Context(), "main/data")
	check(s.T, err)
	for _, o := range objects {
		if strings.HasSuffix(o.Name, ".index") && !slices.Contains(s.codebooks(), o.Name) {
			names = append(names, o.Name)
		}
	}
	return names
}

func TestDamagedCodebookIsReplaced(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 32, freshet.L2)
	s.fill(0, 3000, s.anyTopic)
	s.finishWork()
	s.damage(s.codebooks()...)
	s.fill(0, 100, s.anyTopic)
	check(t, s.db.Compact(t.Context()))
	same(t, s.db.Stats().Tables[0].Generations, 1)
	s.byPartitions(s.Table)
}

func TestDamagedCodebookIsReplacedInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpace(t, 32, freshet.L2)
		s.fill(0, 3000, s.anyTopic)
		s.finishWork()
		s.opts = append(s.opts, func(c *engine.Config) { c.Manual = false })
		s.damage(s.codebooks()...)
		_, err := s.Search(t.Context(), freshet.Nearest{Vector: s.topic(0), K: 1})
		refused(t, err, freshet.ErrCorrupt, s.codebooks()[0])
		time.Sleep(time.Minute)
		synctest.Wait()
		check(t, s.db.Stats().BackgroundError)
		s.byPartitions(s.Table)
	})
}

func TestDamagedCodesHoldUpNoIndexing(t *testing.T) {
	for name, change := range map[string]func(*space){
		"pruning":  func(s *space) { s.remove(0, 1500) },
		"training": func(s *space) { s.fill(3000, 4000, s.anyTopic) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t, 32, freshet.L2)
			s.fill(0, 3000, s.anyTopic)
			s.finishWork()
			s.damage(s.codes()...)
			change(s)
			s.finishWork()
			s.byPartitions(s.Table)
		})
	}
}

func TestDamagedVersionOfRemoteCodesIsNoLaterFormat(t *testing.T) {
	t.Parallel()
	s, ranged := newSpace(t, 32, freshet.L2), *sizes.Default()
	ranged.SmallObject = 1
	objects := struct{ store.Store }{store.NewMemory()} // which cannot map
	check(t, s.db.CopyTo(t.Context(), objects))
	s.store, s.opts = objects, append(s.opts, func(c *engine.Config) { c.Sizes = &ranged })
	s.reopen()
	s.fill(0, 3000, s.anyTopic)
	s.finishWork()
	s.damageAt(func([]byte) int { return 10 }, s.codes()...)
	_, err := s.Search(t.Context(), freshet.Nearest{Vector: s.topic(0), K: 1})
	refused(t, err, freshet.ErrCorrupt, ".index is damaged")
}

func TestRowIDsOfHitsCostNoWholeBlocks(t *testing.T) {
	s := newSpace(t, 24, freshet.L2)
	s.fill(0, 10_000, s.anyTopic)
	s.finishWork()
	q := freshet.Nearest{Vector: s.topic(0), K: 10, Columns: []string{"_rowid", "id"}}
	least := uint64(math.MaxUint64)
	for range 20 { // a search that finds no working memory in the pools allocates more
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		hits, err := s.Search(t.Context(), q)
		runtime.ReadMemStats(&after)
		check(t, err)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
		for row, id := range hits.Column(0).(*array.Uint64).Uint64Values() {
			same(t, int64(id), hits.Column(1).(*array.Int64).Value(row))
		}
	}
	if least > 16<<10 {
		t.Errorf("ten hits took %d bytes", least)
	}
}

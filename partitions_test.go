package freshet_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// A space is a table of vectors, and what it should hold.
type space struct {
	*rig
	metric freshet.Metric
	dim    int
	random *rand.Rand
	live   map[int64][]float32
}

func vectorSpec(dim int, elem arrow.DataType, metric freshet.Metric) freshet.TableSpec {
	return freshet.TableSpec{
		Schema:  columns("id", i64, "v", arrow.FixedSizeListOf(int32(dim), elem)),
		Key:     []string{"id"},
		Indexes: []freshet.Index{freshet.VectorIndex("v", metric)},
	}
}

func newSpace(t *testing.T, dim int, metric freshet.Metric, opts ...freshet.Option) *space {
	r := newRig(t, vectorSpec(dim, arrow.PrimitiveTypes.Float32, metric), opts...)
	return &space{r, metric, dim, rand.New(rand.NewPCG(1, uint64(dim))), map[int64][]float32{}}
}

// topic returns a vector of a cluster that spans a few dimensions of its own.
func (s *space) topic(number int) []float32 {
	fixed, v := rand.New(rand.NewPCG(uint64(number), 7)), make([]float32, s.dim)
	for axis := range 7 {
		weight := float32(s.random.NormFloat64()) / 2
		if axis == 0 {
			weight = 1
		}
		for d := range v {
			v[d] += weight * (2*fixed.Float32() - 1)
		}
	}
	return v
}

func (s *space) anyTopic(int64) []float32 { return s.topic(s.random.IntN(20)) }

func (s *space) gaussian() []float32 {
	v := make([]float32, s.dim)
	for d := range v {
		v[d] = float32(s.random.NormFloat64())
	}
	return v
}

// fill gives the keys [from, to) new vectors. A nil one is NULL.
func (s *space) fill(from, to int64, vector func(id int64) []float32) {
	s.Helper()
	spec, err := s.Spec()
	check(s.T, err)
	b := array.NewRecordBuilder(memory.DefaultAllocator, spec.Schema)
	lists := b.Field(1).(*array.FixedSizeListBuilder)
	for id := from; id < to; id++ {
		v := vector(id)
		b.Field(0).(*array.Int64Builder).Append(id)
		if v == nil {
			lists.AppendNull()
			delete(s.live, id)
			continue
		}
		lists.Append(true)
		for d, x := range v {
			if halves, ok := lists.ValueBuilder().(*array.Float16Builder); ok {
				v[d] = float16.New(x).Float32()
				halves.Append(float16.New(x))
			} else {
				lists.ValueBuilder().(*array.Float32Builder).Append(x)
			}
		}
		s.live[id] = v
	}
	check(s.T, s.Upsert(s.Context(), b.NewRecordBatch()))
}

func (s *space) remove(from, to int64) {
	s.write(func(b *freshet.Batch) { b.DeleteWhere(s.Table, "id >= ? AND id < ?", from, to) })
	maps.DeleteFunc(s.live, func(id int64, _ []float32) bool { return from <= id && id < to })
}

func (s *space) finishWork() {
	s.Helper()
	check(s.T, s.db.Flush(s.Context()))
	check(s.T, s.db.WaitForIndexes(s.Context()))
}

func (s *space) index() freshet.IndexStats { return s.db.Stats().Tables[0].Indexes[0] }

func (s *space) distance(q, v []float32) float32 {
	switch s.metric {
	case freshet.Dot:
		return -kernel.Dot(q, v)
	case freshet.Cosine:
		return 1 - kernel.Dot(q, v)/float32(math.Sqrt(float64(kernel.Dot(q, q))*float64(kernel.Dot(v, v))))
	}
	return kernel.L2(q, v)
}

// finds searches a table for 40 vectors among the keys from least on. Every hit must
// be live and at its distance, and 95% must be among the nearest. It returns the
// work of them all.
func (s *space) finds(table *freshet.Table, least int64, query func(int64) []float32) (work freshet.SearchStats) {
	s.Helper()
	const queries, k = 40, 10
	found := 0
	for i := range int64(queries) {
		var one freshet.SearchStats
		q := freshet.Nearest{Vector: query(i), K: k, Columns: []string{"id"}, Explain: &one}
		if least > 0 {
			q.Where, q.Args = "id >= ?", []any{least}
		}
		hits, err := table.Search(s.Context(), q)
		check(s.T, err)
		same(s.T, hits.NumRows(), k)
		var all []float32
		for id, v := range s.live {
			if id >= least {
				all = append(all, s.distance(q.Vector, v))
			}
		}
		slices.Sort(all)
		for row, id := range hits.Column(0).(*array.Int64).Int64Values() {
			if s.live[id] == nil || id < least {
				s.Fatalf("key %d must not be a hit", id)
			}
			got, want := hits.Column(1).(*array.Float32).Value(row), s.distance(q.Vector, s.live[id])
			if math.Abs(float64(got-want)) > 1e-5*(1+math.Abs(float64(want))) {
				s.Fatalf("key %d is at %v, not %v", id, want, got)
			}
			if want <= all[k-1] {
				found++
			}
		}
		work.Partitions, work.Graph, work.Exact = work.Partitions+one.Partitions, work.Graph+one.Graph+one.Codes, work.Exact+one.Exact
		work.Estimated, work.Scored = work.Estimated+one.Estimated, work.Scored+one.Scored
	}
	if recall := float64(found) / (queries * k); recall < 0.95 {
		s.Fatalf("the recall is %.3f, with %+v", recall, work)
	}
	return work
}

// byPartitions is finds, through codes alone, of which few are scored again.
func (s *space) byPartitions(table *freshet.Table) {
	s.Helper()
	if work := s.finds(table, 0, s.anyTopic); work.Partitions == 0 || work.Graph+work.Exact > 0 || work.Scored > 40*250 {
		s.Fatalf("the searches took %+v", work)
	}
}

func (s *space) follower() (*freshet.DB, *freshet.Table) {
	db, err := freshet.OpenStore(s.Context(), s.store, freshet.WithReadOnly(), freshet.WithRefreshInterval(0))
	check(s.T, err)
	s.Cleanup(func() { check(s.T, db.Close()) })
	table, err := db.Table("t")
	check(s.T, err)
	return db, table
}

func TestPartitionsInEveryLayout(t *testing.T) {
	for dim, metric := range map[int]freshet.Metric{24: freshet.L2, 100: freshet.Dot, 130: freshet.L2, 300: freshet.Cosine} {
		t.Run(fmt.Sprint(dim, metric), func(t *testing.T) {
			t.Parallel()
			s := newSpace(t, dim, metric)
			s.fill(0, 4000, s.anyTopic)
			check(t, s.db.WaitForIndexes(t.Context()))
			s.byPartitions(s.Table)

			s.finishWork()
			s.fill(1000, 3000, s.anyTopic)
			s.fill(3000, 3100, func(int64) []float32 { return nil })
			s.remove(0, 500)
			s.finds(s.Table, 0, s.anyTopic)
			s.finishWork()
			s.byPartitions(s.Table)
			s.finds(s.Table, 2500, s.anyTopic)
			s.finds(s.Table, 3970, s.anyTopic)

			check(t, s.db.Compact(t.Context()))
			s.reopen()
			s.byPartitions(s.Table)
			same(t, s.index().Covered, 3500)
		})
	}
}

func TestPartitionsFindRowsUnlikeTheRest(t *testing.T) {
	moved := func(every int64, by float32) func(*space, int64) []float32 {
		return func(s *space, id int64) []float32 {
			v := s.gaussian()
			if id%every == 0 {
				v[0] = by
			}
			return v
		}
	}
	long := func(s *space, id int64) []float32 {
		v, by := s.anyTopic(id), float32(math.Exp(s.random.NormFloat64()/2))
		if id%1000 == 0 {
			by = 1000
		}
		for d := range v {
			v[d] *= by
		}
		return v
	}
	for name, c := range map[string]struct {
		metric freshet.Metric
		every  int64
		vector func(*space, int64) []float32
	}{
		"a sentinel value":     {freshet.L2, 70, moved(70, -999)},
		"a sentinel, cosine":   {freshet.Cosine, 70, moved(70, -99)},
		"a few far out":        {freshet.L2, 1000, moved(1000, 1e5)},
		"half of them far out": {freshet.L2, 2, moved(2, 1e4)},
		"long rows":            {freshet.L2, 1000, long},
		"long rows, dot":       {freshet.Dot, 7, long},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSpace(t, 32, c.metric)
			// The codebook has seen none of the later rows.
			s.fill(0, 5000, func(id int64) []float32 { return c.vector(s, id) })
			s.finishWork()
			s.fill(5000, 10_000, func(id int64) []float32 { return c.vector(s, id) })
			s.finishWork()
			s.finds(s.Table, 0, func(i int64) []float32 { return s.live[(9999/c.every-i%(10_000/c.every))*c.every] })
			s.finds(s.Table, 0, func(i int64) []float32 { return s.live[2*i*70+1] })
		})
	}
}

// codebooks returns the names of those that the table has had, and has not collected.
func (s *space) codebooks() (names []string) {
	objects, err := s.store.List(s.Context(), "main/data")
	check(s.T, err)
	for _, o := range objects {
		if data, _ := s.store.Get(s.Context(), o.Name); strings.HasPrefix(string(data), "FRESHCBK") {
			names = append(names, o.Name)
		}
	}
	return names
}

func TestCodebookFollowsTheTable(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 48, freshet.L2, freshet.WithRetention(0))
	s.fill(0, 2000, s.anyTopic)
	s.finishWork()
	first := s.index().Partitions
	s.fill(0, 4000, s.anyTopic)
	s.finishWork()
	same(t, len(s.codebooks()), 1)

	s.fill(4000, 10_000, s.anyTopic)
	s.finishWork()
	if now := s.index().Partitions; now < 2*first {
		t.Fatalf("%d partitions for five times the rows that had %d", now, first)
	}
	s.byPartitions(s.Table)

	newTopic := func(int64) []float32 { return s.topic(99) }
	s.fill(0, 3000, newTopic)
	s.finishWork()
	same(t, len(s.codebooks()), 3)
	s.finds(s.Table, 0, newTopic)

	check(t, s.db.GC(t.Context()))
	same(t, len(s.codebooks()), 1)
	s.reopen()
	s.byPartitions(s.Table)
}

// The rows come first, and a later job embeds them.
func TestCodebookFollowsVectorsThatComeLate(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 48, freshet.Cosine)
	s.fill(0, 3000, func(int64) []float32 { return nil })
	s.finishWork()
	s.fill(0, 3000, s.anyTopic)
	s.finishWork()
	if n := s.index().Partitions; n < 50 {
		t.Fatalf("it has %d partitions", n)
	}
}

func TestReadersCodeWhatIsUnflushed(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 64, freshet.L2)
	s.fill(0, 5000, s.anyTopic)
	check(t, s.db.WaitForIndexes(t.Context()))
	check(t, s.db.CreateTag(t.Context(), "now"))
	snap, err := s.db.Snapshot(t.Context(), freshet.At("now"))
	check(t, err)
	defer snap.Close()
	tagged, err := snap.Table("t")
	check(t, err)
	db, followed := s.follower()
	for _, table := range []*freshet.Table{tagged, followed} {
		s.finds(table, 0, s.anyTopic)
		if work := s.finds(table, 0, s.anyTopic); work.Partitions != 40 || work.Scored > 40*400 {
			t.Errorf("after some searches, the next took %+v", work)
		}
	}
	if stats := db.Stats(); stats.IndexBytes == 0 || stats.Search.Searches != 80 {
		t.Errorf("the follower counts %d bytes and %+v", stats.IndexBytes, stats.Search)
	}
}

func TestReplacedIndexServesUntilItsSuccessorIsReady(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 32, freshet.L2)
	s.fill(0, 3000, s.anyTopic)
	s.finishWork()
	replace := func(opts ...freshet.IndexOption) {
		next := freshet.VectorIndex("v", freshet.L2, opts...)
		check(t, s.Alter(t.Context(), freshet.DropIndex(next), freshet.AddIndex(next)))
	}
	byGraph := func() {
		t.Helper()
		if work := s.finds(s.Table, 0, s.anyTopic); work.Graph == 0 || work.Partitions+work.Exact > 0 {
			t.Fatalf("the searches took %+v", work)
		}
	}
	s.fill(3000, 4000, s.anyTopic)
	check(t, s.db.WaitForIndexes(t.Context()))
	replace(freshet.WithGraphLinks(8))
	s.byPartitions(s.Table)
	same(t, s.index().Covered, 4000)
	s.finishWork()
	byGraph()

	replace(freshet.WithGraphLinks(12))
	replace()
	s.reopen()
	byGraph()
	_, err := freshet.Verify(t.Context(), s.store)
	check(t, err)
	s.finishWork()
	s.byPartitions(s.Table)
}

func TestFormat1KeepsItsGraphs(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 32, freshet.L2, func(c *engine.Config) { c.Format = 1 })
	s.fill(0, 3000, s.anyTopic)
	s.finishWork()
	same(t, len(s.codebooks()), 0)
	_, err := s.db.EnsureTable(t.Context(), "halves", vectorSpec(32, arrow.FixedWidthTypes.Float16, freshet.L2))
	refused(t, err, freshet.ErrInvalid, "float16", "freshet upgrade")

	check(t, s.db.Upgrade(t.Context()))
	if work := s.finds(s.Table, 0, s.anyTopic); work.Graph == 0 || work.Exact > 0 {
		t.Fatalf("just after the upgrade, the searches took %+v", work)
	}
	s.finishWork()
	s.byPartitions(s.Table)
}

func TestHalfVectorsAreSearched(t *testing.T) {
	for _, dim := range []int{5, 36} {
		s := newSpace(t, dim, freshet.Cosine)
		var err error
		s.Table, err = s.db.EnsureTable(t.Context(), "halves", vectorSpec(dim, arrow.FixedWidthTypes.Float16, s.metric))
		check(t, err)
		s.fill(0, 3000, s.anyTopic)
		same(t, s.finds(s.Table, 0, s.anyTopic).Exact, 40)
		s.finishWork()
		same(t, s.finds(s.Table, 0, s.anyTopic).Exact, 0)
	}
}

func TestMaxDistance(t *testing.T) {
	s := newSpace(t, 2, freshet.L2)
	s.fill(0, 5, func(id int64) []float32 { return []float32{float32(id), 0} })
	for limit, want := range map[float32]string{-1: "", 0: "0 0", 4: "0 0; 1 1; 2 4", 99: "0 0; 1 1; 2 4; 3 9"} {
		hits, err := s.Search(t.Context(), freshet.Nearest{Vector: []float32{0, 0}, K: 4, Columns: []string{"id"}, MaxDistance: &limit})
		check(t, err)
		same(t, show(hits), want)
	}
	_, err := s.Search(t.Context(), freshet.Nearest{Vector: []float32{0, 0}, K: 4, MaxDistance: new(float32(math.NaN()))})
	refused(t, err, freshet.ErrInvalid, "NaN")
}

func TestCopiesKeepTheirCodes(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 32, freshet.L2)
	s.fill(0, 3000, s.anyTopic)
	s.finishWork()
	source := s.store
	s.store = store.NewMemory()
	check(t, s.db.CopyTo(t.Context(), s.store))
	_, copied := s.follower()
	s.byPartitions(copied)

	// A damaged codebook costs the index, which a writer makes again, and no row.
	s.store = source
	name := s.codebooks()[0]
	check(t, s.db.Close())
	data, err := source.Get(t.Context(), name)
	check(t, err)
	data[len(data)/2] ^= 1
	check(t, source.Put(t.Context(), name, data))
	_, err = freshet.Verify(t.Context(), source)
	refused(t, err, freshet.ErrCorrupt, name)
	s.store = store.NewMemory()
	_, err = freshet.Salvage(t.Context(), source, s.store)
	check(t, err)
	s.reopen()
	s.finishWork()
	s.byPartitions(s.Table)
}

func TestColdSearchReadsPartOfTheIndex(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 64, freshet.L2)
	s.fill(0, 30_000, s.anyTopic)
	s.finishWork()
	remote := fault.NewStore(store.NewMemory(), 1)
	check(t, s.db.CopyTo(t.Context(), remote))
	objects, err := remote.List(t.Context(), "main/data")
	check(t, err)
	objects = slices.DeleteFunc(objects, func(o store.Object) bool { return !strings.HasSuffix(o.Name, ".index") })
	codes := slices.MaxFunc(objects, func(a, b store.Object) int { return cmp.Compare(a.Size, b.Size) })

	counted := &rangeCounter{Store: remote, name: codes.Name}
	s.store = counted
	_, table := s.follower()
	_, err = table.Search(t.Context(), freshet.Nearest{Vector: s.topic(3), K: 10, Ef: 20, Columns: []string{"id"}})
	check(t, err)
	if n := counted.bytes.Load(); n == 0 || n > codes.Size/2 {
		t.Errorf("it read %d bytes of %d", n, codes.Size)
	}
	s.byPartitions(table)

	data, err := remote.Get(t.Context(), codes.Name)
	check(t, err)
	data[len(data)/2] ^= 1
	check(t, remote.Put(t.Context(), codes.Name, data))
	_, table = s.follower()
	_, err = table.Search(t.Context(), freshet.Nearest{Vector: s.topic(3), K: 10, Ef: 30_000})
	refused(t, err, freshet.ErrCorrupt, codes.Name)
}

// A rangeCounter counts the bytes read from one object.
type rangeCounter struct {
	store.Store
	name  string
	bytes atomic.Int64
}

func (c *rangeCounter) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	if name == c.name {
		c.bytes.Add(int64(len(p)))
	}
	return c.Store.ReadAt(ctx, name, p, offset)
}

func TestDeadCodesArePruned(t *testing.T) {
	t.Parallel()
	s := newSpace(t, 64, freshet.L2)
	s.fill(0, 6000, s.anyTopic)
	s.finishWork()
	before, whole := maps.Clone(s.live), s.index().Bytes
	snap, err := s.db.Snapshot(t.Context())
	check(t, err)
	defer snap.Close()
	s.remove(0, 2000)
	s.finishWork()
	if now := s.index().Bytes; now > whole*4/5 {
		t.Errorf("the index had %d bytes, and has %d without a third of its rows", whole, now)
	}
	s.byPartitions(s.Table)

	old, err := snap.Table("t")
	check(t, err)
	s.live = before
	s.byPartitions(old)
}

func TestBackgroundKeepsUpWithABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpace(t, 24, freshet.L2)
		s.opts = append(s.opts, func(c *engine.Config) { c.Manual = false })
		s.reopen()
		s.fill(0, 1000, s.anyTopic)
		synctest.Wait()
		first := s.index().Partitions
		s.byPartitions(s.Table)

		// The trainer waits to see whether more comes. Rough codes serve meanwhile.
		s.fill(1000, 11_000, s.anyTopic)
		synctest.Wait()
		same(t, s.index(), freshet.IndexStats{Index: s.index().Index, Covered: 11_000, Bytes: s.index().Bytes, Partitions: first})
		s.byPartitions(s.Table)

		time.Sleep(time.Second)
		synctest.Wait()
		if work := s.finds(s.Table, 0, s.anyTopic); s.index().Partitions <= first || work.Estimated > 40*11_000/2 {
			t.Errorf("with %d partitions after %d, the searches took %+v", s.index().Partitions, first, work)
		}
	})
}

// While rough codes serve, the trainer must judge the codebook by the fine ones.
func TestBurstThatFitsTheCodebookKeepsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, small := newSpace(t, 24, freshet.L2), *sizes.Default()
		small.CodeStep, small.IndexStep = 512, 16
		s.opts = append(s.opts, func(c *engine.Config) { c.Manual, c.Sizes = false, &small })
		s.reopen()
		for _, end := range []int64{2000, 5000} {
			s.fill(int64(len(s.live)), end, s.anyTopic)
			time.Sleep(time.Second)
			synctest.Wait()
			same(t, len(s.codebooks()), 1)
		}
		s.byPartitions(s.Table)
	})
}

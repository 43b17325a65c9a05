// Package freshettest runs Freshet under the checks of [lsmtest], and has the
// faulty disk and object store that it runs on. Those also serve for testing how
// your own service takes a failed write or a crash.
package freshettest

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest"
)

// Options set up the Freshet that a [Factory] opens. With the zero Options it is
// on a [FaultyDisk] and works only when it is told to.
type Options struct {
	// ObjectStore puts it on a [FaultyStore], where a rival writer can take over.
	ObjectStore bool
	// Background lets it flush, compact, index and collect by itself, so a failure
	// may not repeat.
	Background bool
	// Tiny makes a few writes fill a log segment, a memtable or a generation, and
	// cross the engine's other thresholds: blocks, pages, batches, stretches and the cache.
	Tiny bool
	// Middling gives a block 190 rows, and cuts the other thresholds to match, so that
	// some hundreds of rows have blocks that start and end inside the words of a bitmap.
	// Tiny overrides it.
	Middling bool
	// Float16 stores the vectors of some scripts as float16. Their values must then fit
	// one, as those of generated histories do.
	Float16 bool
	// WeakHash cuts the key hash to four bits.
	WeakHash bool
	// AlwaysWalk makes vector search use the index however few the rows are.
	AlwaysWalk bool
	// CoderGraph gives vector indexes [freshet.WithCoderGraph].
	CoderGraph bool
	// OwnGraph gives vector indexes Freshet's graph, whatever their dimension.
	OwnGraph bool
	// Partitions gives vector indexes codes in partitions of a few rows, as they
	// would have with many more rows and dimensions. It needs AlwaysWalk.
	Partitions bool
	// Zstd compresses the tables.
	Zstd bool
	// NoRetention lets collection take a version as soon as it is superseded.
	NoRetention bool
	// Maintenance has another handle, opened with [freshet.WithMaintenance], collect
	// beside the writer, and make and delete most tags and branches, unless writes are buffered.
	Maintenance bool
}

// Variants yields named Options that between them have each option on and off,
// on both kinds of storage.
func Variants() iter.Seq2[string, Options] {
	return func(yield func(string, Options) bool) {
		_ = yield("disk", Options{}) &&
			yield("disk-tiny", Options{Tiny: true, WeakHash: true, Float16: true, AlwaysWalk: true, OwnGraph: true, NoRetention: true}) &&
			yield("disk-zstd-coder", Options{Zstd: true, Middling: true, Float16: true, AlwaysWalk: true, CoderGraph: true}) &&
			yield("disk-background", Options{Background: true, Tiny: true, Float16: true, NoRetention: true}) &&
			yield("objects", Options{ObjectStore: true, Middling: true, WeakHash: true, AlwaysWalk: true, OwnGraph: true, NoRetention: true}) &&
			yield("objects-background", Options{ObjectStore: true, Background: true, Tiny: true, Zstd: true, NoRetention: true}) &&
			yield("disk-partitions", Options{Tiny: true, Float16: true, AlwaysWalk: true, Partitions: true, NoRetention: true, Maintenance: true}) &&
			yield("objects-maintenance", Options{ObjectStore: true, Maintenance: true}) &&
			yield("objects-partitions-background", Options{ObjectStore: true, Background: true, Tiny: true, AlwaysWalk: true, Partitions: true, NoRetention: true})
	}
}

// Factory returns a factory of Freshet databases in memory. They have every
// capability, except that [lsmtest.Takeover] and [lsmtest.Contention] need ObjectStore,
// [lsmtest.Graph] needs AlwaysWalk and [lsmtest.Expiry] NoRetention. AlwaysWalk and OwnGraph rule out
// [lsmtest.ExactSearch], and Tiny, Middling, Float16, WeakHash, either graph and Partitions
// rule out [lsmtest.Large].
// Closing one fails if it has leaked a file, a mapping, a lock or a buffer of its input.
func Factory(o Options) lsmtest.Factory {
	return func(ctx context.Context, setup lsmtest.Setup) (lsmtest.Engine, error) {
		a := newAdapter(o, setup)
		if err := a.open(ctx, false); err != nil {
			return nil, err
		}
		for _, t := range setup.Tables {
			if err := a.CreateTable(ctx, t); err != nil {
				return nil, errors.Join(err, a.Close())
			}
		}
		switch {
		case o.ObjectStore && o.AlwaysWalk:
			return struct {
				*adapter
				rival
				graphCounter
			}{a, rival{a}, graphCounter{a}}, nil
		case o.ObjectStore:
			return struct {
				*adapter
				rival
			}{a, rival{a}}, nil
		case o.AlwaysWalk:
			return struct {
				*adapter
				graphCounter
			}{a, graphCounter{a}}, nil
		}
		return a, nil
	}
}

func newAdapter(o Options, setup lsmtest.Setup) *adapter {
	return &adapter{
		opts: o, storage: newStorage(o.ObjectStore, rand.New(rand.NewPCG(setup.Seed, 0))), inputs: memory.NewCheckedAllocator(memory.DefaultAllocator),
		branch: mainBranch, seed: setup.Seed, needs: setup.Needs,
		tags: map[string]string{}, parents: map[string]string{}, firstIDs: map[string]uint64{},
	}
}

func (o Options) exact() bool { return !o.AlwaysWalk && !o.OwnGraph }

// large reports whether o leaves a table of true size quick, its blocks full and its vectors whole.
func (o Options) large() bool {
	return !o.Tiny && !o.Middling && !o.Float16 && !o.WeakHash && !o.CoderGraph && !o.OwnGraph && !o.Partitions
}

// middling has thresholds that a few hundred rows cross, each with several words on both sides.
var middling = sync.OnceValue(func() *sizes.Table {
	t := *sizes.Default()
	t.BlockRows, t.KeyPageBits, t.DeleteChunkBits, t.DeleteBatch, t.RadixKeys, t.SmallObject = 190, 7, 5, 50, 100, 8<<10
	t.FirstSpan, t.MaxSpan, t.BatchRows = 150, 600, 250
	t.IndexLag, t.IndexStep, t.TextWindow, t.LongPostings, t.RadixValues = 70, 170, 150, 40, 50
	t.CodeStretch, t.CodeList, t.CodeStep, t.PieceValues = 128, 200, 170, 170
	t.SortShare, t.SegmentWindow, t.GroupStretch, t.CachedSlots = 32, 1000, 70, 64
	return &t
})

// configure is the [freshet.Option] that o stands for.
func (o Options) configure(c *engine.Config) {
	// Segments are recycled only if they are not far below this size.
	c.Manual, c.SegmentSize = !o.Background, 8<<10
	if o.Middling {
		c.Sizes = middling()
	}
	if o.Tiny {
		c.SegmentSize, c.MemtableSize, c.GenerationSize = 512, 1<<10, 1<<10
		c.Sizes, c.MemoryBudget = sizes.Tiny(), sizes.Tiny().LeastBudget
	}
	if o.WeakHash {
		c.DropHashBits = 32 - 4
	}
	if o.AlwaysWalk {
		table := *cmp.Or(c.Sizes, sizes.Default())
		table.AlwaysWalk, table.Partition = true, o.Partitions
		c.Sizes = &table
	}
	if o.NoRetention {
		freshet.WithRetention(0)(c)
	}
}

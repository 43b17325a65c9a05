// Package index gives vector, text and ordered indexes one life cycle: an index
// grows in memory behind the writes to its source, and is stored as an object
// of its own once it covers a whole generation. The engine decides when each
// step happens, and records the object; this package changes no manifest.
package index

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/ordindex"
	"github.com/freshet-db/freshet/internal/index/textindex"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/vecsearch"
)

// A builder is an index in memory.
type builder interface {
	Covered() int
	Size() int64
	io.WriterTo
}

// An Index is one index of one source, growing or stored.
type Index struct {
	Recipe
	dt    arrow.DataType
	value *derive.Value // what it holds, if that is not its column

	object    *blob.Object     // nil while it grows
	reader    budget.Slot[any] // see Reader
	extending gate.Lock
	claim     budget.Claim // for what it has grown by since it was last counted
	standIns
	coarse bool // it is the rough index of another
}

// New returns an index that covers nothing yet. It takes no memory until its first use.
func New(def *schema.Table, r Recipe) *Index { return Open(def, r, nil) }

// Open returns a stored index, which is read on first use.
func Open(def *schema.Table, r Recipe, object *blob.Object) *Index {
	v := def.ValueOf(r.Spec)
	x := &Index{Recipe: r, dt: v.Field.Type, object: object}
	if v.Path != "" {
		x.value = v
	}
	return x
}

// Stored reports whether the index is an object in the store.
func (x *Index) Stored() bool { return x.object != nil }

// Same reports whether x, which may be nil, is the same stored index as y.
func (x *Index) Same(y *Index) bool { return x != nil && x.Recipe == y.Recipe && x.object == y.object }

// builder returns that of a growing index, or nil if it has none yet.
func (x *Index) builder() builder {
	if r := x.reader.Peek(); r != nil && !x.Stored() {
		return (*r).(builder)
	}
	return nil
}

// Covered returns how many of its source's rows the index itself covers.
func (x *Index) Covered(rows int) int {
	if x.Stored() {
		return rows
	}
	if b := x.builder(); b != nil {
		return min(b.Covered(), rows)
	}
	return 0
}

// Size returns the memory that a growing index holds, with its stand-ins.
func (x *Index) Size() (size int64) {
	if b := x.builder(); b != nil {
		size = b.Size()
	}
	for _, other := range x.others() {
		if other != nil {
			size += other.Size()
		}
	}
	return size
}

// Unwieldy reports whether an ordered index is remote and too large to cache. It is read
// whole, so a scan of its column fetches less.
func (x *Index) Unwieldy() bool {
	return x.Stored() && x.object.Ranged() && x.object.Size > x.object.Pool().Budget.IndexLimit()
}

// AtHand returns a vector index for a query, or nil if Reader would have to load it, or fail.
func (x *Index) AtHand() *vecsearch.Index {
	r := x.reader.Peek()
	if r == nil || x.Stored() && x.object.Uncut() != nil {
		return nil
	}
	return (*r).(*vecsearch.Index)
}

// Reader returns an index as the type that answers queries of its kind, such as
// *vecsearch.Index or ordindex.Index.
func Reader[T any](ctx context.Context, x *Index) (none T, err error) {
	var r any
	if x.Stored() {
		r, err = x.reader.Load(ctx, x.object.Shelf, func() (any, int, error) { return x.load(ctx) })
	} else {
		r, err = x.reader.Load(ctx, nil, func() (any, int, error) { return x.start(ctx) })
	}
	if err == nil && x.Stored() {
		err = x.object.Uncut()
	}
	if err != nil {
		return none, err
	}
	return r.(T), nil
}

// start returns an empty builder, which is not the cache's to count.
func (x *Index) start(ctx context.Context) (_ builder, heap int, err error) {
	switch x.Spec.Kind {
	case schema.Text:
		return textindex.NewBuilder(x.Spec.Language, sizes.Of(x.Sizes)), 0, nil
	case schema.Ordered:
		return ordindex.NewBuilder(x.dt), 0, nil
	}
	cfg, err := x.vectorConfig(ctx)
	return vecsearch.NewIndex(cfg), 0, err
}

// load reads a stored index.
func (x *Index) load(ctx context.Context) (r any, heap int, err error) {
	var cfg vecsearch.Config
	if x.Spec.Kind == schema.Vector {
		if cfg, err = x.vectorConfig(ctx); err != nil {
			return nil, 0, err
		}
	}
	if x.Partitioned && x.object.Ranged() {
		// The cache is charged now for all that searches may come to fetch.
		r, err = vecsearch.OpenIndex(ctx, cfg, x.object.Name, x.object.ReadUnchecked)
		if errors.Is(err, errs.ErrInvalid) { // only the checksum of the whole tells a later version from a damaged one
			err = cmp.Or(blob.NewPages(x.object).Check(ctx), err)
		}
		return r, int(x.object.Size), err
	}
	if x.Spec.Kind == schema.Text && x.object.Ranged() {
		// Its pages are charged as they come. To evict the rest would cost another pass over them all.
		r, err = textindex.Open(ctx, x.object)
		return r, 0, err
	}
	data, heap, err := x.object.Read(ctx, x.object.All())
	if err != nil {
		return nil, 0, err
	}
	switch x.Spec.Kind {
	case schema.Vector:
		r, err = vecsearch.LoadIndex(cfg, x.object.Name, data)
	case schema.Text:
		r, err = textindex.Load(x.object.Name, data)
	case schema.Ordered:
		r, err = ordindex.Load(x.object.Name, data)
	}
	return r, heap, err
}

func (x *Index) vectorConfig(ctx context.Context) (cfg vecsearch.Config, err error) {
	cfg = graphConfig(x.Spec, x.dt)
	if x.coarse {
		cfg.Codebook, err = x.Codebook.loadCoarse(ctx)
	} else if x.Partitioned {
		cfg.Codebook, err = x.Codebook.Load(ctx)
	}
	return cfg, err
}

// Extend makes a vector index whose recipe is ready cover the first upTo rows of a column
// of src.
func (x *Index) Extend(ctx context.Context, src scan.Source, col, upTo, workers int) error {
	if x.Covered(upTo) == upTo {
		return nil
	}
	if err := x.extending.Lock(ctx); err != nil {
		return err
	}
	defer x.extending.Unlock()
	return x.extend(ctx, src, col, upTo, workers)
}

// TryExtend is Extend for a search, which claims the memory that it takes. It does nothing
// if another call is under way.
func (x *Index) TryExtend(ctx context.Context, b *budget.Budget, src scan.Source, col, upTo, workers int) error {
	if !x.extending.TryLock() {
		return nil
	}
	defer x.extending.Unlock()
	before := x.Size()
	err := x.extend(ctx, src, col, upTo, workers)
	x.claim.Add(b, x.Size()-before)
	return err
}

func (x *Index) extend(ctx context.Context, src scan.Source, col, upTo, workers int) error {
	b, err := Reader[*vecsearch.Index](ctx, x)
	if err != nil {
		return err
	}
	err = b.Extend(ctx, src, col, upTo, workers)
	if x.Serving(math.MaxInt) == x && x.Covered(upTo) == rowsOf(src) {
		x.former.Store(nil) // it has overtaken its stand-ins
		x.rough.Store(nil)
	}
	return err
}

// Pruned returns a copy in memory of a partitioned index, with only the rows in live.
// Codes that are damaged are made again from src.
func (x *Index) Pruned(ctx context.Context, live *scan.Mask, src scan.Source, col, workers int) (*Index, error) {
	pruned := &Index{Recipe: x.Recipe, dt: x.dt}
	r, err := Reader[*vecsearch.Index](ctx, x)
	if err == nil {
		r, err = r.Prune(ctx, live)
	}
	if x.Stored() && errors.Is(err, errs.ErrCorrupt) {
		if err = pruned.Extend(ctx, src, col, live.Len(), workers); err == nil {
			return pruned.Pruned(ctx, live, src, col, workers)
		}
	}
	if err != nil {
		return nil, err
	}
	pruned.reader.Set(r)
	return pruned, nil
}

// Adopt extends a partitioned index of a compaction's output, src, over the rows that one
// input gave it. From is that input's index, and keep its rows that were copied. Adopt takes
// from's codes if it can, and otherwise makes them. Nothing else may be using x.
func (x *Index) Adopt(ctx context.Context, from *Index, keep *scan.Mask, src scan.Source, col, workers int) error {
	to, err := Reader[*vecsearch.Index](ctx, x)
	if err != nil {
		return err
	}
	if from.Recipe == x.Recipe {
		// Damage to an index must not stop a compaction, which replaces it.
		if r, err := Reader[*vecsearch.Index](ctx, from); err == nil {
			if ok, _ := to.Adopt(ctx, r, keep); ok {
				return nil
			}
		}
	}
	return to.Extend(ctx, src, col, to.Covered()+keep.Count(), workers)
}

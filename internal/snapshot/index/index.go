// Package index gives vector, text and ordered indexes one life cycle: an index
// grows in memory behind the writes to its source, and is stored as an object
// of its own once it covers a whole generation. The engine decides when each
// step happens, and records the object; this package changes no manifest.
package index

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/ordindex"
	"github.com/freshet-db/freshet/internal/index/textindex"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/vecsearch"
)

// A Reader answers queries. The field of the index's kind is set.
type Reader struct {
	Vector  *vecsearch.Index
	Text    textindex.Index
	Ordered ordindex.Index
}

// A builder is an index in memory.
type builder interface {
	Covered() int
	Size() int64
	io.WriterTo
}

// An adder is a builder that takes rows an array at a time.
type adder interface {
	Add(a arrow.Array, from, to int)
}

// An Index is one index of one source, growing or stored.
type Index struct {
	Recipe
	dt arrow.DataType

	object    *blob.Object // nil while it grows
	reader    budget.Slot[Reader]
	extending gate.Lock
	standIns
	coarse bool // it is the rough index of another
}

// New returns an index that covers nothing yet.
func New(def *schema.Table, r Recipe) *Index {
	x := Open(def, r, nil)
	switch {
	case r.Partitioned: // it waits for its codebook to be loaded
	case r.Spec.Kind == schema.Vector:
		x.reader.Set(Reader{Vector: vecsearch.NewIndex(graphConfig(r.Spec, x.dt))})
	case r.Spec.Kind == schema.Text:
		x.reader.Set(Reader{Text: textindex.NewBuilder(x.dt)})
	case r.Spec.Kind == schema.Ordered:
		x.reader.Set(Reader{Ordered: ordindex.NewBuilder(x.dt)})
	}
	return x
}

// Open returns a stored index, which is read on first use.
func Open(def *schema.Table, r Recipe, object *blob.Object) *Index {
	return &Index{Recipe: r, dt: typeOf(def, r.Spec), object: object}
}

// Stored reports whether the index is an object in the store.
func (x *Index) Stored() bool { return x.object != nil }

// Same reports whether x, which may be nil, is the same stored index as y.
func (x *Index) Same(y *Index) bool { return x != nil && x.Recipe == y.Recipe && x.object == y.object }

// builder returns that of a growing index, or nil if it has none yet.
func (x *Index) builder() builder {
	switch r := x.reader.Peek(); {
	case r == nil || x.Stored():
		return nil
	case r.Vector != nil:
		return r.Vector
	case r.Text != nil:
		return r.Text.(builder)
	default:
		return r.Ordered.(builder)
	}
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

// AtHand returns the index for a query, or nil if Reader would have to load it, or
// fail.
func (x *Index) AtHand() *Reader {
	r := x.reader.Peek()
	if r != nil && x.Stored() && x.object.Uncut() != nil {
		return nil
	}
	return r
}

// Reader returns the index for a query.
func (x *Index) Reader(ctx context.Context) (Reader, error) {
	if r := x.AtHand(); r != nil {
		return *r, nil
	}
	if !x.Stored() {
		return x.reader.Load(ctx, nil, func() (Reader, int, error) {
			cfg, err := x.vectorConfig(ctx)
			return Reader{Vector: vecsearch.NewIndex(cfg)}, 0, err
		})
	}
	r, err := x.reader.Load(ctx, x.object.Pool().Budget, func() (Reader, int, error) { return x.load(ctx) })
	if err != nil {
		return Reader{}, err
	}
	return r, x.object.Uncut()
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

func (x *Index) load(ctx context.Context) (r Reader, heap int, err error) {
	var cfg vecsearch.Config
	if x.Spec.Kind == schema.Vector {
		if cfg, err = x.vectorConfig(ctx); err != nil {
			return r, 0, err
		}
	}
	if x.Partitioned && x.object.Ranged() {
		// The cache is charged now for all that searches may come to fetch.
		r.Vector, err = vecsearch.OpenIndex(ctx, cfg, x.object.Name, x.object.ReadUnchecked)
		return r, int(x.object.Size), err
	}
	data, heap, err := x.object.Read(ctx, x.object.All())
	if err != nil {
		return r, 0, err
	}
	switch x.Spec.Kind {
	case schema.Vector:
		r.Vector, err = vecsearch.LoadIndex(cfg, x.object.Name, data)
	case schema.Text:
		r.Text, err = textindex.Load(x.object.Name, data)
	case schema.Ordered:
		r.Ordered, err = ordindex.Load(x.object.Name, data)
	}
	return r, heap, err
}

// Extend makes an index whose recipe is ready cover the first upTo rows of a column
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

// TryExtend is Extend, but does nothing if another call is under way.
func (x *Index) TryExtend(ctx context.Context, src scan.Source, col, upTo, workers int) error {
	if !x.extending.TryLock() {
		return nil
	}
	defer x.extending.Unlock()
	return x.extend(ctx, src, col, upTo, workers)
}

func (x *Index) extend(ctx context.Context, src scan.Source, col, upTo, workers int) error {
	r, err := x.Reader(ctx)
	if err != nil {
		return err
	}
	if r.Vector == nil {
		return add(ctx, x.builder().(adder), src, col, x.builder().Covered(), upTo)
	}
	err = r.Vector.Extend(ctx, src, col, upTo, workers)
	if x.Serving(math.MaxInt) == x && x.Covered(upTo) == src.Bounds()[len(src.Bounds())-1] {
		x.former.Store(nil) // it has overtaken its stand-ins
		x.rough.Store(nil)
	}
	return err
}

// Pruned returns a copy in memory of a partitioned index, with only the rows in live.
// Codes that are damaged are made again from src.
func (x *Index) Pruned(ctx context.Context, live *scan.Mask, src scan.Source, col, workers int) (*Index, error) {
	pruned := &Index{Recipe: x.Recipe, dt: x.dt}
	r, err := x.Reader(ctx)
	if err == nil {
		r.Vector, err = r.Vector.Prune(ctx, live)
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
	to, err := x.Reader(ctx)
	if err != nil {
		return err
	}
	if from.Recipe == x.Recipe {
		// Damage to an index must not stop a compaction, which replaces it.
		if r, err := from.Reader(ctx); err == nil {
			if ok, _ := to.Vector.Adopt(ctx, r.Vector, keep); ok {
				return nil
			}
		}
	}
	return to.Vector.Extend(ctx, src, col, to.Vector.Covered()+keep.Count(), workers)
}

// add gives a builder the rows [from, to) of a column.
func add(ctx context.Context, b adder, src scan.Source, col, from, to int) (err error) {
	defer parallel.Guard().End(&err)
	for bounds := src.Bounds(); from < to; {
		if err := ctx.Err(); err != nil {
			return err
		}
		block := column.BlockOf(bounds, uint32(from))
		a, err := src.Column(ctx, block, col)
		if err != nil {
			return err
		}
		end := min(to, bounds[block+1])
		b.Add(a, from-bounds[block], end-bounds[block])
		from = end
	}
	return nil
}

// Store finishes the index over the whole of src, and writes it to st.
func (x *Index) Store(ctx context.Context, src scan.Source, col, workers int, st store.Store, name string) (blob.File, error) {
	rows := src.Bounds()[len(src.Bounds())-1]
	var whole io.WriterTo
	var err error
	if x.Spec.Kind == schema.Ordered && x.Covered(rows) < rows/4*3 {
		bulk := ordindex.NewBulk(x.dt) // sorting afresh beats so many inserts
		bulk.Carrier = sizes.Carry(sizes.Of(src))
		whole, err = bulk, add(ctx, bulk, src, col, 0, rows)
	} else {
		err = x.Extend(ctx, src, col, rows, workers)
		whole = x.builder()
	}
	if err != nil {
		return blob.File{}, err
	}
	return blob.Upload(ctx, st, name, func(w *blob.Writer) error {
		buffered := bufio.NewWriter(w)
		if _, err := whole.WriteTo(buffered); err != nil {
			return err
		}
		return buffered.Flush()
	})
}

// Package index gives vector, text and ordered indexes one life cycle: an index
// grows in memory behind the writes to its source, and is stored as an object
// of its own once it covers a whole generation.
package index

import (
	"bufio"
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/blob"
	"github.com/freshet-db/freshet/internal/budget"
	"github.com/freshet-db/freshet/internal/column"
	"github.com/freshet-db/freshet/internal/gate"
	"github.com/freshet-db/freshet/internal/ordindex"
	"github.com/freshet-db/freshet/internal/parallel"
	"github.com/freshet-db/freshet/internal/schema"
	"github.com/freshet-db/freshet/internal/textindex"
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
	Spec schema.Index
	dt   arrow.DataType

	builder   builder // nil if stored
	extending gate.Lock

	object *blob.Object
	reader budget.Slot[Reader]
}

func newIndex(def *schema.Table, spec schema.Index) *Index {
	col, _ := def.ByID(spec.Field)
	return &Index{Spec: spec, dt: def.Fields[col].Type}
}

// New returns an index that covers nothing yet.
func New(def *schema.Table, spec schema.Index) *Index {
	x := newIndex(def, spec)
	var r Reader
	switch spec.Kind {
	case schema.Vector:
		r.Vector = vecsearch.NewIndex(x.config())
		x.builder = r.Vector
	case schema.Text:
		b := textindex.NewBuilder(x.dt)
		r.Text, x.builder = b, b
	case schema.Ordered:
		b := ordindex.NewBuilder(x.dt)
		r.Ordered, x.builder = b, b
	}
	x.reader.Set(r)
	return x
}

// Open returns a stored index, which is read on first use.
func Open(def *schema.Table, spec schema.Index, object *blob.Object) *Index {
	x := newIndex(def, spec)
	x.object = object
	return x
}

// Metric returns the metric of a vector index.
func Metric(spec schema.Index) vecsearch.Metric {
	metric, _ := vecsearch.ParseMetric(spec.Metric) // the schema has checked it
	return metric
}

func (x *Index) config() vecsearch.Config {
	return vecsearch.Config{
		Metric:         Metric(x.Spec),
		Dim:            int(x.dt.(*arrow.FixedSizeListType).Len()),
		Coder:          x.Spec.Graph == "coder",
		M:              x.Spec.M,
		EfConstruction: x.Spec.EfConstruction,
	}
}

// BytesPerRow estimates the memory that building the hungriest of a table's
// indexes takes, for rows of the given size.
func BytesPerRow(def *schema.Table, rowBytes int) (most int) {
	for _, spec := range def.Indexes {
		x := newIndex(def, spec)
		switch {
		case spec.Kind == schema.Vector:
			most = max(most, x.config().BytesPerRow())
		case arrow.IsBaseBinary(x.dt.ID()):
			most = max(most, 32+rowBytes)
		default:
			most = max(most, 32+column.NullSize(x.dt))
		}
	}
	return most
}

// Stored reports whether the index is an object in the store.
func (x *Index) Stored() bool { return x.builder == nil }

// Covered returns how many of its source's rows the index covers.
func (x *Index) Covered(rows int) int {
	if x.Stored() {
		return rows
	}
	return min(x.builder.Covered(), rows)
}

// Size returns the memory that a growing index holds.
func (x *Index) Size() int64 {
	if x.Stored() {
		return 0
	}
	return x.builder.Size()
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
	r, err := x.reader.Load(ctx, x.object.Pool().Budget, func() (r Reader, heap int, err error) {
		data, heap, err := x.object.Read(ctx, x.object.All())
		if err != nil {
			return r, 0, err
		}
		switch x.Spec.Kind {
		case schema.Vector:
			r.Vector, err = vecsearch.LoadIndex(x.config(), x.object.Name, data)
		case schema.Text:
			r.Text, err = textindex.Load(x.object.Name, data)
		case schema.Ordered:
			r.Ordered, err = ordindex.Load(x.object.Name, data)
		}
		return r, heap, err
	})
	if err != nil {
		return Reader{}, err
	}
	return r, x.object.Uncut()
}

// Extend makes the index cover the first upTo rows of a column of src.
func (x *Index) Extend(ctx context.Context, src scan.Source, col, upTo, workers int) error {
	if x.Covered(upTo) == upTo {
		return nil
	}
	if err := x.extending.Lock(ctx); err != nil {
		return err
	}
	defer x.extending.Unlock()
	if graph, ok := x.builder.(*vecsearch.Index); ok {
		return graph.Extend(ctx, src, col, upTo, workers)
	}
	return add(ctx, x.builder.(adder), src, col, x.builder.Covered(), upTo)
}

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
	var whole io.WriterTo = x.builder
	var err error
	if x.Spec.Kind == schema.Ordered && x.Covered(rows) < rows/4*3 {
		bulk := ordindex.NewBulk(x.dt) // sorting afresh beats so many inserts
		whole, err = bulk, add(ctx, bulk, src, col, 0, rows)
	} else {
		err = x.Extend(ctx, src, col, rows, workers)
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

package generation

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// cacheSize is the budget of a generation that shares no cache with others.
const cacheSize = 64 << 20

// Info describes a generation well enough to count its rows and route keys without
// opening it. Keep it whole, as JSON. Of its fields, Name, Size, Rows and Deletes are for
// use; the others belong to the format.
type Info = genfile.Info

// Deletions names a stored live mask. Keep it whole, as JSON.
type Deletions = genfile.Deletions

// Options give a generation what has become of its rows since it was written.
type Options struct {
	// Deletions, if set, must be of this generation. It takes the place of the file's own deletion vector.
	Deletions *Deletions
	// Live, if set, is the mask that would otherwise be read from the one or the other.
	Live *scan.Mask
}

// A Handle is a generation that is opened on first use. It is a [scan.Layer], and safe for
// concurrent use.
type Handle struct {
	sealed //nolint:unused // scan.Layer asks for its method
	def    *scan.Definition
	info   Info
	stored *Deletions

	object      *blob.Object
	deletions   *blob.Object // the one that stored names, if any
	withdrawals *blob.Object // the one that info names, if any
	closed      atomic.Bool

	// With shares opened between handles, and each mask that is the same for both.
	opened    *budget.Slot[*file]
	live      *budget.Slot[*scan.Mask]
	withdrawn *budget.Slot[*roaring.Bitmap]
	shown     budget.Slot[*Generation]
}

type sealed = definition.Sealed //nolint:unused // scan.Layer asks for its method

var _ scan.Layer = (*Handle)(nil)

// NewHandle returns a generation in st, under the definition that it was written with, or
// one that a database has since altered that into. It does no I/O. The caller must close it.
//
// The handle keeps a cache of its own, unless st is a database's, which has one for all.
func NewHandle(st store.Store, def *scan.Definition, info Info, opts Options) *Handle {
	pool, shared := st.(*blob.Pool)
	if !shared {
		pool = &blob.Pool{Store: st, Budget: budget.New(cacheSize)}
	}
	h := &Handle{
		def: def, info: info, stored: opts.Deletions, object: pool.Acquire(info.File),
		opened: new(budget.Slot[*file]), live: new(budget.Slot[*scan.Mask]), withdrawn: new(budget.Slot[*roaring.Bitmap]),
	}
	if opts.Deletions != nil {
		h.deletions = pool.Acquire(opts.Deletions.File)
	}
	if info.Withdrawn != nil {
		h.withdrawals = pool.Acquire(info.Withdrawn.File)
	}
	if opts.Live != nil {
		h.live.Set(opts.Live)
	}
	return h
}

// With returns another handle on the same file, which shares what h has read, but none of its
// Options. It must be closed too, and h must still be open.
func (h *Handle) With(def *scan.Definition, info Info, opts Options) *Handle {
	next := NewHandle(h.object.Pool(), def, info, opts)
	if info.File != h.info.File {
		return next
	}
	if def == h.def || fits(def, definition.Table(h.def), h.def.Hasher()) {
		next.opened = h.opened
	}
	if opts.Live == nil && same(h.stored, opts.Deletions) {
		next.live = h.live
	}
	if same(h.info.Withdrawn, info.Withdrawn) {
		next.withdrawn = h.withdrawn
	}
	if shown := h.shown.Peek(); shown != nil && def == h.def {
		g := **shown
		g.Handle = next
		next.shown.Set(&g)
	}
	return next
}

func same(a, b *Deletions) bool { return a == b || a != nil && b != nil && *a == *b }

// Close ends the use of the generation and of the arrays that it returned.
func (h *Handle) Close() error {
	if h.closed.Swap(true) {
		return nil
	}
	for _, object := range [...]*blob.Object{h.object, h.deletions, h.withdrawals} {
		if object != nil {
			object.Release()
		}
	}
	return nil
}

// Open reads the generation's metadata, unless that is done. Closing the result closes h.
func (h *Handle) Open(ctx context.Context) (*Generation, error) {
	if shown := h.shown.Peek(); shown != nil {
		return *shown, nil
	}
	return h.shown.Load(ctx, nil, func() (*Generation, int, error) {
		f, err := h.openFile(ctx)
		if err != nil {
			return nil, 0, err
		}
		return h.show(f), 0, nil
	})
}

func (h *Handle) openFile(ctx context.Context) (*file, error) {
	if f := h.opened.Peek(); f != nil {
		return *f, nil
	}
	return h.opened.Load(ctx, nil, func() (*file, int, error) {
		f, err := readFile(ctx, h.object, &h.info)
		if err != nil {
			return nil, 0, err
		}
		if !fits(h.def, f.Table, f.Hasher) {
			return nil, 0, errs.Invalid("%s was written with other columns, another key or another hasher than its definition has", h.info.Name)
		}
		f.Table = definition.Intern(h.def, f.Table)
		return f, 0, nil
	})
}

// fits reports whether what was written under one definition can be shown under another. If
// not, a column would show another's values, or keys seem absent and replace no row.
func fits(def *scan.Definition, written *schema.Table, hasher pkhash.Hasher) bool {
	shown := definition.Table(def)
	sameName := func(a, b schema.Field) bool { return a.Name == b.Name }
	altered := shown.Version != written.Version
	return hasher == def.Hasher() && (altered || slices.EqualFunc(written.Fields, shown.Fields, sameName)) &&
		slices.EqualFunc(written.Key, shown.Key, func(i, j int) bool {
			return written.Fields[i].ID == shown.Fields[j].ID && (written.Fields[i].Type.ID() == shown.Fields[j].Type.ID() || shown.Version > written.Version)
		})
}

// Info returns the one that the handle was made with.
func (h *Handle) Info() Info { return h.info }

// Definition returns the one that the generation is shown under.
func (h *Handle) Definition() *scan.Definition { return h.def }

// Span counts the rows and deletes.
func (h *Handle) Span(int) scan.Span {
	info := &h.info
	span := scan.Span{Writes: info.Rows + info.Deletes, Rows: info.Rows, FirstID: info.IDs.First, EndID: info.IDs.End, Fixed: true}
	if info.Truncated == nil {
		span.Live = info.Rows - h.dead()
	}
	return span
}

// dead returns the number of rows in the deletion vector.
func (h *Handle) dead() int {
	if h.stored != nil {
		return h.stored.Rows
	}
	return h.info.Replaced
}

// Source implements [scan.Layer], by Open.
func (h *Handle) Source(ctx context.Context, _ int) (scan.Source, error) {
	g, err := h.Open(ctx)
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Mask returns the rows that are not in the generation's deletion vector: the stored one
// that its Options name, or else the file's own.
func (h *Handle) Mask(ctx context.Context, _ int) (*scan.Mask, error) {
	if h.info.Truncated != nil {
		return mask.Empty(h.info.Rows), nil
	}
	return h.vector(ctx)
}

// vector is Mask, as it was before any truncation.
func (h *Handle) vector(ctx context.Context) (*scan.Mask, error) {
	if live := h.live.Peek(); live != nil {
		return *live, nil
	}
	return h.live.Load(ctx, nil, func() (_ *scan.Mask, _ int, err error) {
		defer parallel.Guard().End(&err)
		live, err := h.readMask(ctx)
		return live, 0, err
	})
}

func (h *Handle) readMask(ctx context.Context) (*scan.Mask, error) {
	switch {
	case h.dead() == 0:
		return mask.Full(h.info.Rows), nil
	case h.stored == nil:
		f, err := h.openFile(ctx)
		if err != nil {
			return nil, err
		}
		return f.live(ctx)
	default:
		data, _, err := h.deletions.Read(ctx, h.stored.At)
		if err != nil {
			return nil, err
		}
		return genfile.DecodeDeletions(h.deletions.Name, data, h.info.Rows, h.dead())
	}
}

// RowIDs returns the ids of the rows. Only a merge leaves holes in them, which are stored.
func (h *Handle) RowIDs(ctx context.Context) (_ *scan.RowIDs, err error) {
	if ids := h.info.IDs; ids.End-ids.First == uint64(h.info.Rows) {
		return new(rowid.Dense(ids.First, h.info.Rows)), nil
	}
	defer parallel.Guard().End(&err)
	f, err := h.openFile(ctx)
	if err != nil {
		return nil, err
	}
	return f.rowIDs(ctx) // only a merge writes them, so they are never shifted
}

// RowAt returns the generation's columns, the block that holds a position, and the row in it.
// As with Lookup, it is left to a stack to turn a fault in a mapped file into an error.
func (h *Handle) RowAt(ctx context.Context, pos uint32) (_ scan.Blocks, block, row int, err error) {
	if int(pos) >= h.info.Rows {
		return nil, 0, 0, errs.Invalid("no position %d in %s, which has %d rows", pos, h.info.Name, h.info.Rows)
	}
	g, err := h.Open(ctx)
	if err != nil {
		return nil, 0, 0, err
	}
	block = column.BlockOf(g.Bounds(), pos)
	return unguarded{g}, block, int(pos) - g.Bounds()[block], nil
}

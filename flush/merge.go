package flush

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// A Run is the neighbouring layers [From, To) of a stack, and what to keep of their deletes.
type Run struct {
	From, To int

	// Deletes with an id below FirstDelete are dropped, and so are those written at or before
	// Expiry. The zero values keep them all.
	//
	// Dropping a delete would bring back an older row, unless that is in the run too, or a
	// stored mask leaves it out. So Merge refuses it for a run that neither starts at the
	// oldest layer nor is resolved.
	FirstDelete uint64
	Expiry      time.Time
}

// Merged is a generation that a merge has written.
type Merged struct {
	Info generation.Info
	// FirstDelete is above the id of every delete that has expired in this merge, and no less
	// than the run's.
	FirstDelete uint64

	copied []*scan.Mask // the rows taken from each layer of the run
	ids    rowid.Set    // of the rows written
}

// Merge stores the rows of a run that are live in a view, and its deletes that are still
// the newest write of their key, as one generation that can take the run's place. It holds
// one block in memory at a time, and the hashes of the keys.
//
// What any write of the view has replaced is gone from the result. So all of those writes,
// in memtables too, must be durable before it takes the run's place.
func Merge(ctx context.Context, st store.Store, name string, view scan.View, run Run) (_ *Merged, err error) {
	if err := run.check(view); err != nil {
		return nil, err
	}
	m := &Merged{FirstDelete: run.FirstDelete}
	m.Info, err = genfile.Write(ctx, st, name, view.Definition(), func(w *genfile.Writer) error {
		if err := m.copyRows(ctx, w, view, run); err != nil {
			return err
		}
		return m.copyDeletes(ctx, w, view, run)
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (r Run) check(view scan.View) error {
	switch drops := r.FirstDelete > 0 || !r.Expiry.IsZero(); {
	case r.From < 0 || r.From >= r.To || r.To > view.Layers():
		return errs.Invalid("the layers from %d to %d are no run among %d", r.From, r.To, view.Layers())
	case drops && r.From > 0 && r.To > view.Resolved():
		return errs.Invalid("a merge from layer %d cannot drop deletes, which hide rows of the layers below", r.From)
	case view.Span(r.To-1).EndID-view.Span(r.From).FirstID > rowid.MaxSpan:
		return errs.Invalid("the layers from %d to %d span more than %d row ids; merge fewer", r.From, r.To, uint64(rowid.MaxSpan))
	default:
		return nil
	}
}

func (m *Merged) copyRows(ctx context.Context, w *genfile.Writer, view scan.View, run Run) error {
	def, rows := view.Definition(), 0
	for i := run.From; i < run.To; i++ {
		rows += view.Span(i).Live
	}
	w.ExpectKeys(rows)
	first := view.Span(run.From).FirstID
	w.Range = rowid.Range{First: first, End: first}
	out := &output{Writer: w, def: def, block: column.NewBlock(def.Schema(), definition.Sizes(def))}
	m.copied = m.copied[:0] // a store may try an upload again
	for i := run.From; i < run.To; i++ {
		live, err := view.Mask(ctx, i)
		if err != nil {
			return err
		}
		m.copied = append(m.copied, live)
		if live.Count() == 0 {
			continue
		}
		if err := out.copy(ctx, view, i, live); err != nil {
			return err
		}
	}
	m.ids = w.IDs
	return out.endBlock()
}

// output is the rows of the generation under way.
type output struct {
	*genfile.Writer
	def   *scan.Definition
	block *column.Block
	keys  pkhash.Keys
	rows  int // rows written
}

// copy adds the live rows of one layer, a block at a time.
func (o *output) copy(ctx context.Context, view scan.View, layer int, live *scan.Mask) error {
	src, err := view.Source(ctx, layer)
	if err != nil {
		return err
	}
	set, err := view.RowIDs(ctx, layer)
	if err != nil {
		return err
	}
	all := definition.Table(o.def).All
	var rows []uint32
	var ids []uint64
	for b, bounds := 0, src.Bounds(); b+1 < len(bounds); b++ {
		rows = live.AppendLive(rows[:0], bounds[b], bounds[b+1])
		if len(rows) == 0 {
			continue
		}
		src.Prefetch(ctx, b, all)
		cols, err := column.ReadBlock(ctx, src, b, all)
		if err != nil {
			return err
		}
		ids = set.AppendIDs(ids[:0], bounds[b], bounds[b+1])
		for _, row := range rows {
			o.addID(ids[row])
		}
		for rest := rows; len(rest) > 0; {
			rest = rest[o.block.Take(cols, rest):]
			if !o.block.Full() {
				continue
			}
			if err := o.endBlock(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *output) addID(id uint64) {
	if o.Range.First == o.Range.End { // it is the first
		o.IDs, o.Range.First = rowid.Dense(id, 0), id
	}
	o.IDs.Add(id)
	o.Range.End = id + 1
}

func (o *output) endBlock() error {
	if o.block.Len() == 0 {
		return nil
	}
	defer o.block.Reset()
	cols := o.block.View()
	var keyCols []arrow.ArrayData
	for _, col := range o.def.Key() {
		keyCols = append(keyCols, cols[col].Data())
	}
	o.keys.Reset()
	o.keys.AddRows(o.def.Hasher(), keyCols)
	for i := range o.keys.Len() {
		o.AddKey(o.keys.Key(i), o.keys.Hash(i), pkhash.RowRef(o.rows+i))
	}
	//mutant:key-index-wrong-from-third-block
	o.rows += o.keys.Len()
	return o.WriteBlock(cols)
}

// copyDeletes keeps the deletes that late events and change feeds may still need.
func (m *Merged) copyDeletes(ctx context.Context, w *genfile.Writer, view scan.View, run Run) error {
	expiry := run.Expiry.UnixMilli()
	var next uint64
	for deletes, err := range view.Deletes(ctx, run.From, run.To, run.FirstDelete) {
		if err != nil {
			return err
		}
		for _, d := range deletes {
			d.ID = max(d.ID, next) // memtables that were started apart each count from zero
			next = d.ID + 1
			if d.Time <= expiry {
				//mutant:cursor-outlives-a-delete
				m.FirstDelete = next
			} else if err := w.WriteDelete(d); err != nil {
				return err
			}
		}
	}
	return nil
}

// Mask returns the live mask that the generation has in a later view, where the layers of
// its run start at from. It leaves out the rows that have been replaced or deleted since
// the merge began. Only a caller that stores its masks needs it.
func (m *Merged) Mask(ctx context.Context, later scan.View, from int) (_ *scan.Mask, err error) {
	defer parallel.Guard().End(&err)
	if from < 0 || from+len(m.copied) > later.Layers() {
		return nil, errs.Invalid("no run of %d layers starts at %d among %d", len(m.copied), from, later.Layers())
	}
	var killed []uint32
	for i, copied := range m.copied {
		live, err := later.Mask(ctx, from+i)
		if err != nil {
			return nil, err
		}
		if live.Len() != copied.Len() {
			return nil, errs.Invalid("layer %d has %d rows, and is not the one of %d that was merged", from+i, live.Len(), copied.Len())
		}
		//mutant:compaction-carries-nothing-over
		if live.Count() == copied.Count() {
			continue
		}
		ids, err := later.RowIDs(ctx, from+i)
		if err != nil {
			return nil, err
		}
		for pos := range copied.Minus(live) {
			moved, ok := m.ids.Position(ids.ID(pos))
			if !ok {
				return nil, errs.Invalid("layer %d has other row ids than the one that was merged", from+i)
			}
			killed = append(killed, moved)
		}
	}
	return mask.Full(m.Info.Rows).Derive(m.Info.Rows, killed), nil
}

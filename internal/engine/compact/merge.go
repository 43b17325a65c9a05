package compact

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
)

// A Merge copies the rows of a run that are live as far as flushed writes go.
// Unflushed writes find the rows that they replace by id, wherever those are.
type Merge struct {
	// Output is the generation that was written, or nil if nothing was left.
	Output *genfile.Info
	// DeleteFloor is above the id of every delete that expired.
	DeleteFloor uint64

	table  *snapshot.Table
	run    Run
	expiry int64
	copied []*mask.Mask // of each input
	ids    rowid.Set
}

// Write merges a run of a table, whose layout stays acquired while the Merge is
// in use, into a file of the given name.
func Write(ctx context.Context, st store.Store, name string, t *snapshot.Table, run Run, expiry int64) (*Merge, error) {
	m := &Merge{table: t, run: run, expiry: expiry}
	empty := true
	for _, g := range m.inputs() {
		empty = empty && g.Rows == g.Dead() && g.DeleteTime <= expiry
		if g.DeleteTime <= expiry {
			m.DeleteFloor = max(m.DeleteFloor, g.DeleteEnd)
		}
	}
	if empty {
		return m, nil
	}
	info, err := genfile.Write(ctx, st, name, t.Def, t.Hasher, t.Sizes(), func(w *genfile.Writer) error {
		if err := m.copyRows(ctx, w); err != nil {
			return err
		}
		return m.copyDeletes(ctx, w)
	})
	if info.Rows+info.Deletes > 0 {
		m.Output = &info
	}
	return m, err
}

func (m *Merge) inputs() []*snapshot.Generation { return m.table.Gens[m.run.From:m.run.To] }

func (m *Merge) copyRows(ctx context.Context, w *genfile.Writer) error {
	inputs, rows := m.inputs(), 0
	for _, g := range inputs {
		rows += g.Rows - g.Dead()
	}
	w.ExpectKeys(rows)
	out := &output{Writer: w, table: m.table, block: column.NewBlock(m.table.Def.Arrow(), m.table.Sizes())}
	out.Range = rowid.Range{First: inputs[0].IDs.First, End: inputs[0].IDs.First}
	m.copied = m.copied[:0]
	for i, g := range inputs {
		live, err := g.Flushed(ctx)
		if err != nil {
			return err
		}
		m.copied = append(m.copied, live)
		if live.Count() == 0 {
			continue
		}
		if err := out.copy(ctx, m.run.From+i, live); err != nil {
			return err
		}
	}
	m.ids = w.IDs
	return out.endBlock()
}

// output is the generation under way.
type output struct {
	*genfile.Writer
	table *snapshot.Table
	block *column.Block
	keys  pkhash.Keys
	taken int // rows given an id
	rows  int // rows written
}

// copy adds the live rows of one source, a block at a time.
func (o *output) copy(ctx context.Context, source int, live *mask.Mask) error {
	g, err := o.table.Gens[source].Columns(ctx)
	if err != nil {
		return err
	}
	set, err := o.table.IDs(ctx, source)
	if err != nil {
		return err
	}
	cols, all := make([]arrow.Array, len(o.table.Def.Fields)), o.table.All()
	var rows []uint32
	var ids []uint64
	for b, bounds := 0, g.Bounds(); b+1 < len(bounds); b++ {
		if rows = live.AppendLive(rows[:0], bounds[b], bounds[b+1]); len(rows) == 0 {
			continue
		}
		g.Prefetch(ctx, b, all)
		err := ctx.Err()
		for col := 0; col < len(cols) && err == nil; col++ {
			cols[col], err = g.Column(ctx, b, col)
		}
		ids = set.AppendIDs(ids[:0], bounds[b], bounds[b+1])
		for _, row := range rows {
			o.addID(ids[row])
		}
		for rest := rows; len(rest) > 0 && err == nil; {
			if rest = rest[o.block.Take(cols, rest):]; o.block.Full() {
				err = o.endBlock()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *output) addID(id uint64) {
	if o.taken == 0 {
		o.IDs, o.Range.First = rowid.Dense(id, 0), id
	}
	o.IDs.Add(id)
	o.Range.End = id + 1
	o.taken++
}

func (o *output) endBlock() error {
	if o.block.Len() == 0 {
		return nil
	}
	defer o.block.Reset()
	cols := o.block.View()
	var keyCols []arrow.ArrayData
	for _, col := range o.table.Def.Key {
		keyCols = append(keyCols, cols[col].Data())
	}
	o.keys.Reset()
	o.keys.AddRows(o.table.Hasher, keyCols)
	for i := range o.keys.Len() {
		o.AddKey(o.keys.Key(i), o.keys.Hash(i), genfile.RowRef(o.rows+i))
	}
	//mutant:key-index-wrong-from-third-block
	o.rows += o.keys.Len()
	return o.WriteBlock(cols)
}

// copyDeletes keeps the deletes that late events and change feeds may still need.
func (m *Merge) copyDeletes(ctx context.Context, w *genfile.Writer) error {
	flushed := snapshot.View{Table: m.table, Mark: m.table.Next}
	for deletes, err := range flushed.Deletes(ctx, m.run.From, m.run.To, max(m.table.DeleteFloor, m.DeleteFloor)) {
		if err != nil {
			return err
		}
		for _, d := range deletes {
			if d.Time <= m.expiry {
				//mutant:cursor-outlives-a-delete
				m.DeleteFloor = d.ID + 1
			} else if err := w.WriteDelete(d); err != nil {
				return err
			}
		}
	}
	return nil
}

// Carry returns where the run now is in a later state of its table, and the live
// mask of the output there, without the rows that flushes have killed meanwhile.
func (m *Merge) Carry(ctx context.Context, now *snapshot.Table) (_ Run, _ *mask.Mask, err error) {
	defer parallel.Guard().End(&err)
	inputs := m.inputs()
	from := now.Find(inputs[0].Name)
	run := Run{from, from + len(inputs)}
	if from < 0 || run.To > len(now.Gens) || now.Gens[run.To-1].Name != inputs[len(inputs)-1].Name {
		return Run{}, nil, errs.New(errs.ErrConflict, "the generations of table %q changed during their compaction", now.Def.Name)
	}
	if m.Output == nil {
		return run, nil, nil
	}
	var killed []uint32
	for i, g := range now.Gens[run.From:run.To] {
		//mutant:compaction-carries-nothing-over
		if g.Dead() == inputs[i].Dead() {
			continue
		}
		live, err := g.Flushed(ctx)
		if err != nil {
			return Run{}, nil, err
		}
		ids, err := now.IDs(ctx, from+i)
		if err != nil {
			return Run{}, nil, err
		}
		for pos := range m.copied[i].Minus(live) {
			moved, _ := m.ids.Position(ids.ID(pos))
			killed = append(killed, moved)
		}
	}
	return run, mask.Full(m.Output.Rows).Derive(m.Output.Rows, killed), nil
}

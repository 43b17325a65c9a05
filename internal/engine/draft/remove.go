package draft

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// Truncate deletes every row of a table, and returns their number. It reads and writes no file
// for the rows that are in one: the commit only marks their generations.
func (d *Draft) Truncate(ctx context.Context, id uint64, now time.Time) (int, error) {
	v := d.View(id)
	rows, err := v.AsOf(now).Live.Count(ctx)
	if err != nil {
		return 0, err
	}
	t := d.tables[id]
	t.discard()
	t.truncated, t.added = true, v.Mark.Minus(d.endOfBase(id))
	d.derive()
	return int(rows), nil
}

// DeleteWhere deletes the rows of a table that pass a filter, however many, and returns their
// number. It knows where each of them lies, so unlike other deletes these need no memtable
// and no lookup. Each has the ordering value of its row, or for a Replace that of the group.
func (d *Draft) DeleteWhere(ctx context.Context, op settle.Op, now time.Time) (deleted int, _ error) {
	if err := d.Spill(ctx); err != nil {
		return 0, err
	}
	v := d.View(op.Table.ID)
	sources, opts, err := read.Plan(ctx, v, read.Query{Where: op.Where, Args: op.Args})
	if err != nil {
		return 0, err
	}
	masks, end := make([]*scan.Mask, len(v.Gens)), v.Mark
	for i, src := range sources[:len(v.Gens)] {
		doomed, err := scan.Eligible(ctx, src, opts.Filter)
		if err != nil {
			return 0, err
		}
		if doomed.Count() == 0 {
			continue
		}
		newest, err := src.Live(ctx)
		live, liveErr := v.AsOf(now).Live.Mask(ctx, i)
		if err := cmp.Or(err, liveErr); err != nil {
			return 0, err
		}
		masks[i], deleted = newest.AndNot(doomed), deleted+live.And(doomed).Count()
		for blocks := range d.shares(src.Bounds(), doomed) {
			info, err := genfile.Write(ctx, d.pool.Store, d.name(manifest.ExtGeneration), v.Definition, func(w *genfile.Writer) error {
				return blocks.write(ctx, w, v.Table, src, op, end, now)
			})
			if err != nil {
				return 0, err
			}
			end.Deletes += uint64(info.Deletes)
			d.stage(v.ID, info, end)
		}
	}
	if err := d.storeVectors(ctx, v.Table.Table, masks); err != nil {
		return 0, err
	}
	d.derive()
	return deleted, nil
}

// A share is the doomed rows of some blocks of a source, whose deletes make one generation.
type share struct {
	doomed *scan.Mask
	blocks []int
	rows   int
}

// shares cuts a source into shares whose key index can be sorted within the draft's memory.
func (d *Draft) shares(bounds []int, doomed *scan.Mask) iter.Seq[share] {
	const bytesPerKey = 32
	return func(yield func(share) bool) {
		s := share{doomed: doomed}
		var rows []uint32
		for b := range len(bounds) - 1 {
			if rows = doomed.AppendLive(rows[:0], bounds[b], bounds[b+1]); len(rows) > 0 {
				s.blocks, s.rows = append(s.blocks, b), s.rows+len(rows)
			}
			if s.rows*bytesPerKey >= d.limit || s.rows > 0 && b+2 == len(bounds) {
				if !yield(s) {
					return
				}
				s = share{doomed: doomed}
			}
		}
	}
}

// write gives a writer the share's deletes, with ids from a mark onward.
func (s share) write(ctx context.Context, w *genfile.Writer, t *snapshot.Table, src scan.Source, op settle.Op, at manifest.Mark, now time.Time) error {
	w.Range = rowid.Range{First: at.Rows, End: at.Rows}
	w.ExpectKeys(s.rows)
	var rows []uint32
	for _, b := range s.blocks {
		identity, err := column.ReadBlock(ctx, src, b, settle.Identity(t.Def))
		if err != nil {
			return err
		}
		c := settle.Identified(t, identity)
		c.SetDeletes(c.Cols, now)
		rows = s.doomed.AppendLive(rows[:0], src.Bounds()[b], src.Bounds()[b+1])
		for _, row := range rows {
			d := pkhash.Delete{Key: c.Keys.Key(int(row)), ID: at.Deletes, Time: c.Time}
			if c.Ranks != nil && op.Kind == settle.Replace {
				d.Rank = op.Rank
			} else if c.Ranks != nil {
				d.Rank = c.Ranks[row]
			}
			if err := w.WriteDelete(d); err != nil {
				return err
			}
			at.Deletes++
		}
	}
	return nil
}

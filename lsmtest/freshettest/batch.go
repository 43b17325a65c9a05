package freshettest

import (
	"cmp"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// A filler turns the kit's operations into those of a batch, or of the batches of a bulk write.
type filler struct {
	*adapter
	to      *freshet.DB
	defined map[string]*freshet.Table // those that the write has created or altered so far
}

func (a *adapter) fillerFor(db *freshet.DB) filler { return filler{a, db, map[string]*freshet.Table{}} }

func (f filler) fill(batch *freshet.Batch, b lsmtest.Batch) error {
	for _, op := range b.Ops {
		if err := cmp.Or(f.add(batch, op), batch.Err()); err != nil {
			return err
		}
	}
	for _, advance := range b.Advances {
		if f.seed%2 == 1 && advance.From+1 < advance.To { // as two batches that were joined would have it
			batch.Advance(advance.Source, advance.From, advance.From+1)
			advance.From++
		}
		batch.Advance(advance.Source, advance.From, advance.To)
	}
	return nil
}

func (f filler) table(op lsmtest.Op) (*freshet.Table, freshet.TableSpec, error) {
	if t := f.defined[op.Table]; t != nil {
		spec, err := t.Spec()
		return t, spec, err
	}
	return f.target(f.to, op)
}

func (f filler) add(batch *freshet.Batch, op lsmtest.Op) error {
	if op.Kind == lsmtest.OpCreate {
		f.feeds.dismiss()
		f.defined[op.Table] = batch.CreateTable(f.to, op.Table, f.spec(*op.Definition))
		return nil
	}
	t, spec, err := f.table(op)
	if err != nil {
		return err
	}
	switch d := f.diceOf(op); op.Kind {
	case lsmtest.OpAlter:
		f.feeds.dismiss()
		if altered := batch.Alter(t, f.changesFor(spec, *op.Alteration)...); altered != nil {
			f.defined[altered.Name()] = altered
		}
	case lsmtest.OpDrop:
		f.feeds.dismiss()
		batch.DropTable(t)
	case lsmtest.OpTruncate:
		if spec.OrderBy != "" { // with no live row it moves no cursor, yet the deletes lose their ordering values
			f.feeds.dismissFollower()
		}
		batch.Truncate(t)
	case lsmtest.OpDeleteWhere:
		where, args := spell(f.seed, spec.Schema, op.Where)
		batch.DeleteWhere(t, where, args...)
		clear(args)
	case lsmtest.OpMove:
		patch := maps.Clone(op.Rows[0])
		if d.oneIn(2) { // the parts of the key that stay need not be named
			maps.DeleteFunc(patch, func(name string, v any) bool {
				return v != nil && lsmtest.Row{name: v}.Equal(lsmtest.Row{name: op.Key[name]})
			})
		}
		batch.Move(t, f.mapOf(spec.Schema, op.Key), f.mapOf(spec.Schema, patch))
	default:
		return f.addKeyed(batch, t, spec, op, d)
	}
	return nil
}

func (f filler) addKeyed(batch *freshet.Batch, t *freshet.Table, spec freshet.TableSpec, op lsmtest.Op, d dice) (err error) {
	var rows arrow.RecordBatch
	fromMaps := map[lsmtest.OpKind]func(*freshet.Table, []map[string]any){
		lsmtest.OpUpsert: batch.UpsertMaps, lsmtest.OpPatch: batch.PatchMaps, lsmtest.OpDelete: batch.DeleteMaps,
	}[op.Kind]
	switch asMaps := len(op.Rows) < manyRows && d.oneIn(5); {
	case len(op.Rows) == 0 && op.Kind == lsmtest.OpReplace:
	case asMaps && fromMaps != nil:
		fromMaps(t, f.mapsOf(spec.Schema, op.Rows))
		return nil
	case asMaps:
		if rows, err = freshet.FromMaps(t, f.mapsOf(spec.Schema, op.Rows)); err != nil {
			return err
		}
	default:
		if rows, err = f.encode(spec.Schema, withDefaults(spec, op), d); err != nil {
			return err
		}
		defer discard(rows)
	}
	switch op.Kind {
	case lsmtest.OpReplace:
		prefix := f.mapOf(spec.Schema, op.Key)
		if rows != nil && d.oneIn(2) {
			delete(prefix, spec.OrderBy) // the rows have it
		}
		batch.Replace(t, prefix, rows)
	case lsmtest.OpRequire:
		where, args := spell(f.seed, spec.Schema, op.Where)
		batch.Require(t, rows, where, args...)
		clear(args)
	case lsmtest.OpRequireAbsent:
		batch.RequireAbsent(t, rows)
	default:
		addRows(batch, t, op.Kind, rows, d)
	}
	return nil
}

// addRows at times cuts the rows in two, of which one part may be empty.
func addRows(b *freshet.Batch, t *freshet.Table, kind lsmtest.OpKind, rows arrow.RecordBatch, d dice) {
	add := b.Upsert
	switch kind {
	case lsmtest.OpPatch:
		add = b.Patch
	case lsmtest.OpDelete:
		add = b.Delete
	}
	if !d.oneIn(6) {
		add(t, rows)
		return
	}
	at := d.Int64N(rows.NumRows() + 1)
	for _, part := range []arrow.RecordBatch{rows.NewSlice(0, at), rows.NewSlice(at, rows.NumRows())} {
		add(t, part)
		part.Release()
	}
}

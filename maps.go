package freshet

import (
	"context"
	"errors"
	"maps"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// FromMaps is [FromStructs] for rows that are known only at run time. It takes the same Go values,
// among them all that a [Row] gives, under the exact names of their columns.
//
// The batch has the key, and each column that any row has. A row without one of those gets its
// default, or else NULL. To have it keep its value instead, use [Batch.PatchMaps].
func FromMaps(t *Table, rows []map[string]any) (arrow.RecordBatch, error) {
	def, err := t.def()
	if err != nil {
		return nil, err
	}
	return def.FromMaps(rows)
}

// UpsertMaps is [Table.Upsert] for maps, as [FromMaps] takes them.
func (t *Table) UpsertMaps(ctx context.Context, rows []map[string]any) error {
	if len(rows) == 0 {
		return t.PatchMaps(ctx, nil) // there are no columns to check
	}
	batch, err := FromMaps(t, rows)
	if err != nil {
		return err
	}
	return t.Upsert(ctx, batch)
}

// PatchMaps is [Table.Patch] for maps, row by row: an absent entry keeps its value, and nil clears it.
func (t *Table) PatchMaps(ctx context.Context, rows []map[string]any) error {
	if err := t.writable(); err != nil {
		return err
	}
	var b Batch
	b.PatchMaps(t, rows)
	_, err := t.db.Write(ctx, &b)
	return err
}

// UpsertMaps adds a [Table.UpsertMaps].
func (b *Batch) UpsertMaps(t *Table, rows []map[string]any) { b.addMaps(t, settle.Upsert, rows) }

// PatchMaps adds a [Table.PatchMaps].
func (b *Batch) PatchMaps(t *Table, rows []map[string]any) { b.addMaps(t, settle.Patch, rows) }

// DeleteMaps adds a [Table.Delete] of maps.
func (b *Batch) DeleteMaps(t *Table, keys []map[string]any) { b.addMaps(t, settle.Delete, keys) }

// addMaps adds one operation, or for a patch one for each run of rows that have the same columns.
func (b *Batch) addMaps(t *Table, kind settle.Kind, rows []map[string]any) {
	b.call(t, func(def *schema.Table) error {
		for from := 0; from < len(rows); {
			to := from + 1
			for to < len(rows) && (kind != settle.Patch || sameColumns(rows[from], rows[to])) {
				to++
			}
			batch, err := def.FromMaps(rows[from:to])
			if err == nil {
				err = b.push(t, def, settle.Op{Kind: kind, Rows: batch})
			}
			if rowErr, ok := errors.AsType[*RowError](err); ok {
				rowErr.Row += from
			}
			if err != nil {
				return err
			}
			from = to
		}
		return nil
	})
}

func sameColumns(a, b map[string]any) bool {
	return maps.EqualFunc(a, b, func(any, any) bool { return true })
}

// Move adds a patch that also gives its row another key. From has each column of the row's present
// key. Patch is as for [Table.PatchMaps], with those columns of the key that change. The row takes
// the place of any that has the new key.
//
// If from has no row, the move counts as missing, and if it has a later write, as late; it then does
// nothing. If only the new key has a later write, it is late too, and deletes the row.
func (b *Batch) Move(t *Table, from, patch map[string]any) {
	b.call(t, func(def *schema.Table) error {
		key, err := def.PrefixOf(from)
		if err != nil {
			return err
		}
		if key.Columns < len(def.Key) {
			return errs.Invalid("operation %d moves a row of table %q, and needs all of its key, %q", b.calls, def.Name, def.Spec().Key)
		}
		row := maps.Clone(from)
		maps.Copy(row, patch)
		rows, err := def.FromMaps([]map[string]any{row})
		if err != nil {
			return err
		}
		return b.push(t, def, settle.Op{Kind: settle.Move, Rows: rows, Key: key.Key, Def: def})
	})
}

// Map returns the value of each column by its name, or nil for the zero Row.
func (r Row) Map() map[string]any {
	if !r.Exists() {
		return nil
	}
	values := make(map[string]any, len(r.values))
	for col, value := range r.values {
		values[r.def.Fields[col].Name] = value
	}
	return values
}

package branch

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/wal"
)

// rows is what one side has for each of some keys, under the merged definition.
type rows struct {
	keys pkhash.Keys
	cols []arrow.ArrayData
	at   []int // for each key its row in cols, or -1; nil if they go in step

	entries []scan.Entry // for each key, if they were looked up
}

func (r *rows) row(i int) int {
	if r.at == nil {
		return i
	}
	return r.at[i]
}

// equal reports whether two sides have the same row for key i, or both none.
func (r *rows) equal(i int, other rows) bool {
	a, b := r.row(i), other.row(i)
	if a < 0 || b < 0 {
		return a < 0 && b < 0
	}
	for col := range r.cols {
		if !column.Equal(r.cols[col], a, other.cols[col], b) {
			return false
		}
	}
	return true
}

// project returns the columns of a view under a later definition.
func project(arrays []arrow.Array, v *snapshot.View, def *schema.Table) ([]arrow.ArrayData, error) {
	cols := make([]arrow.ArrayData, len(def.Fields))
	for i, field := range def.Fields {
		if at, ok := v.Def.ByID(field.ID); ok {
			wide, err := schema.Convert(arrays[at], field.Type)
			if err != nil {
				return nil, err
			}
			cols[i] = wide.Data()
		} else {
			cols[i] = column.Nulls(field.Type, arrays[0].Len()).Data()
		}
	}
	return cols, nil
}

// asRows returns a function that takes a batch of whole rows of a view, and gives it to fn.
func asRows(v *snapshot.View, def *schema.Table, fn func(rows) error) func([]arrow.Array) error {
	return func(arrays []arrow.Array) error {
		cols, err := project(arrays, v, def)
		if err != nil {
			return err
		}
		c := record.Change{Def: def, Cols: cols}
		c.SetKeys(v.Hasher, c.Cols)
		return fn(rows{keys: c.Keys, cols: c.Cols})
	}
}

// lookUp returns a view's rows for some keys.
func lookUp(ctx context.Context, v *snapshot.View, def *schema.Table, keys *pkhash.Keys) (rows, error) {
	entries, err := v.Live.FindAll(ctx, keys, v.Def.All)
	if err != nil {
		return rows{}, err
	}
	r, found := rows{keys: *keys, at: make([]int, len(entries)), entries: entries}, 0
	for i, e := range entries {
		r.at[i] = -1
		if e.IsRow() {
			r.at[i] = found
			found++
		}
	}
	arrays, err := v.Gather(ctx, v.Def.All, scan.RowsOf(entries))
	if err != nil {
		return rows{}, err
	}
	r.cols, err = project(arrays, v, def)
	return r, err
}

// mergeRows merges by key. Row ids tell which keys the source has touched: it has
// written the rows from the base's next id on, and removed those of the base that
// it no longer has. Values decide the rest.
func (m *tableMerge) mergeRows(ctx context.Context, table uint64, def *schema.Table) error {
	if m.base.Mark == m.source.Mark {
		return nil
	}
	written, removed := *m, *m
	written.Plan, removed.Plan = Plan{}, Plan{}
	err := parallel.Requests(ctx, 2, func(ctx context.Context, i int) error {
		if i == 0 {
			return read.RowsFrom(ctx, *m.source, m.base.Mark.Rows, m.source.Def.All, asRows(m.source, def, func(source rows) error {
				base, target, err := m.lookUpBeside(ctx, m.base, def, &source.keys)
				if err != nil {
					return err
				}
				c := record.Change{Table: table, Def: def, Keys: source.keys, Cols: source.cols}
				return written.add(c.Take(written.decide(def, base, source, target, true)))
			}))
		}
		if m.base.Mark.Deletes == m.source.Mark.Deletes {
			return nil
		}
		return read.RowsGone(ctx, *m.base, *m.source, m.base.Def.All, asRows(m.base, def, func(base rows) error {
			source, target, err := m.lookUpBeside(ctx, m.source, def, &base.keys)
			if err != nil {
				return err
			}
			c := record.Change{Table: table, Def: def, Keys: base.keys}
			c.SetDeletes(base.cols, m.now)
			for i := range c.Ranks { // so that an event is as late in the target as in the source
				if e := source.entries[i]; e.Found && !e.IsRow() {
					d, err := m.source.Live.Deleted(ctx, e)
					if err != nil {
						return err
					}
					c.Ranks[i] = d.Rank
				}
			}
			return removed.add(c.Take(removed.decide(def, base, source, target, false)))
		}))
	})
	for _, part := range []Plan{written.Plan, removed.Plan} {
		m.Batch.Changes, m.Conflicts = append(m.Batch.Changes, part.Batch.Changes...), append(m.Conflicts, part.Conflicts...)
	}
	return err
}

// lookUpBeside returns the rows of a view and those of the target, read at once.
func (m *tableMerge) lookUpBeside(ctx context.Context, v *snapshot.View, def *schema.Table, keys *pkhash.Keys) (_, target rows, err error) {
	views, found := [...]*snapshot.View{v, m.target}, [2]rows{}
	err = parallel.Requests(ctx, len(views), func(ctx context.Context, i int) (err error) {
		found[i], err = lookUp(ctx, views[i], def, keys)
		return err
	})
	return found[0], found[1], err
}

// decide returns the keys for which the target takes what the source has, and notes the
// conflicts. It looks only at keys that the source has a row for, or without present, lacks.
func (m *tableMerge) decide(def *schema.Table, base, source, target rows, present bool) (take []uint32) {
	for i := range source.keys.Len() {
		if (source.row(i) >= 0) != present || source.equal(i, base) || source.equal(i, target) {
			continue
		}
		if !target.equal(i, base) {
			side := source
			if !present {
				side = base
			}
			conflict := Conflict{Table: m.name}
			for _, col := range def.Key {
				conflict.Key = append(conflict.Key, govalue.Get(array.MakeFromData(side.cols[col]), i))
			}
			m.Conflicts = append(m.Conflicts, conflict)
			if m.prefer != SourceSide {
				continue
			}
		}
		take = append(take, uint32(i))
	}
	return take
}

func (m *tableMerge) add(c record.Change) error {
	if c.Keys.Len() == 0 {
		return nil
	}
	m.Batch.Changes = append(m.Batch.Changes, c)
	m.size += c.Size()
	if m.size > wal.MaxRecord {
		return errs.Invalid("the changes to table %q take over %d bytes, the most that one merge applies", m.name, wal.MaxRecord)
	}
	return nil
}

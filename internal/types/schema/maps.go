package schema

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// FromMaps returns rows of Go values as a batch of the columns that any of them has, or of the
// key if there are none. An absent entry is the column's default, or else NULL. A bad value
// or name gives an *errs.RowError, whose Op is left zero.
func (t *Table) FromMaps(rows []map[string]any) (arrow.RecordBatch, error) {
	m := mapper{Table: t, rows: len(rows)}
	for _, col := range t.Key {
		m.add(col)
	}
	for r, row := range rows {
		found, err := m.append(row, r, 0)
		if err == nil && found < len(row) {
			err = m.discover(rows, r)
		}
		if err != nil {
			return nil, err
		}
	}
	fields, arrays := make([]arrow.Field, len(m.cols)), make([]arrow.Array, len(m.cols))
	for i, col := range m.cols {
		fields[i], arrays[i] = t.Fields[col].Field, m.builders[i].Finish()
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(rows))), nil
}

// A mapper looks up the columns that it knows in each row, which is quicker than going through the row.
type mapper struct {
	*Table
	rows     int
	cols     []int
	builders []*column.Builder
}

func (m *mapper) add(col int) {
	b := column.NewBuilder(m.Fields[col].Type)
	b.Reserve(m.rows)
	m.cols, m.builders = append(m.cols, col), append(m.builders, b)
}

// append adds row r to the known columns from the first-th on, and returns how many of them it has.
func (m *mapper) append(row map[string]any, r, first int) (found int, _ error) {
	for i := first; i < len(m.cols); i++ {
		f := &m.Fields[m.cols[i]]
		value, ok := row[f.Name]
		if ok {
			found++
		} else if f.Default != "" {
			m.builders[i].Append(m.values[m.cols[i]].def, 0, 1)
			continue
		}
		if err := govalue.Append(m.builders[i], &f.Field, value); err != nil {
			return 0, &errs.RowError{Table: m.Name, Row: r, Column: f.Name, Err: err}
		}
	}
	return found, nil
}

// discover adds the columns that row r is the first to have, and fills them up to that row.
func (m *mapper) discover(rows []map[string]any, r int) error {
	first := len(m.cols)
	for _, name := range slices.Sorted(maps.Keys(rows[r])) {
		col, ok := m.byName[name]
		if !ok {
			_, err := m.find(name)
			return &errs.RowError{Table: m.Name, Row: r, Column: name, Err: err}
		}
		if !slices.Contains(m.cols[:first], col) {
			m.add(col)
		}
	}
	for i, row := range rows[:r+1] {
		if _, err := m.append(row, i, first); err != nil {
			return err
		}
	}
	return nil
}

// A Prefix is the leading columns of a key, or all of them.
type Prefix struct {
	Key     []byte // encoded
	Columns int
	// Rank is that of an ordering value that came with it, if Ranked.
	Rank   int64
	Ranked bool
}

// PrefixOf reads a prefix from Go values by column, among which may be the ordering column.
func (t *Table) PrefixOf(values map[string]any) (p Prefix, _ error) {
	one := func(col int) (arrow.ArrayData, error) {
		a, err := govalue.Array(t.Fields[col].Field, values[t.Fields[col].Name])
		if err != nil {
			return nil, t.invalid(err)
		}
		return a.Data(), nil
	}
	has := func(col int) bool { _, ok := values[t.Fields[col].Name]; return ok }
	for ; p.Columns < len(t.Key) && has(t.Key[p.Columns]); p.Columns++ {
		d, err := one(t.Key[p.Columns])
		if err != nil {
			return p, err
		}
		p.Key = column.AppendOrdered(p.Key, d, 0)
	}
	used := p.Columns
	if p.Ranked = t.OrderBy >= 0 && has(t.OrderBy); p.Ranked {
		d, err := one(t.OrderBy)
		if err != nil {
			return p, err
		}
		p.Rank, used = column.Rank(d, 0), used+1
	}
	if p.Columns == 0 || used < len(values) {
		return p, t.invalid(fmt.Errorf("%.200q are not the leading columns of the key %q", slices.Sorted(maps.Keys(values)), t.Spec().Key))
	}
	return p, nil
}

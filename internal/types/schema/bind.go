package schema

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// An Op is what a write does with its rows.
type Op uint8

// The operations, and the columns that each needs.
const (
	Upsert Op = iota // every column that is not nullable and has no default
	Patch            // the key and the ordering column
	Delete           // the same; other columns are ignored
	Keys             // the key; other columns are ignored
)

// Bind validates the rows of a write in full, and returns one entry for each
// field: its values in the storage type, or nil if the column is absent or
// ignored. Whatever Bind accepts, the engine can store.
//
// An entry is the caller's own array where the type already matches, so it is
// valid only as long as rows is, may have an offset, and may not know its count
// of NULLs. A fault of one row gives an *errs.RowError, whose Op is left zero.
func (t *Table) Bind(op Op, rows arrow.RecordBatch) ([]arrow.ArrayData, error) {
	columns, err := t.match(op, rows)
	if err != nil {
		return nil, t.invalid(err)
	}
	n := int(rows.NumRows())
	size, keySize, err := t.measure(op, columns, n)
	if err != nil {
		return nil, err
	}
	for i, d := range columns {
		if d != nil {
			if columns[i], err = t.bindColumn(i, d, n); err != nil {
				return nil, err
			}
		}
	}
	if keySize > limits.KeyBytes {
		if err := t.checkSizes(columns, 0, n, true); err != nil {
			return nil, err
		}
	}
	if size > limits.RowBytes {
		if err := t.checkSizes(columns, 0, n, false); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// match puts the columns of rows in the order of the fields.
func (t *Table) match(op Op, rows arrow.RecordBatch) ([]arrow.ArrayData, error) {
	switch {
	case rows == nil:
		return nil, errors.New("the rows are nil")
	case len(rows.Columns()) != rows.Schema().NumFields() || rows.NumRows() < 0:
		return nil, errors.New("the rows are malformed, or have been released")
	case !rows.Schema().IsNativeEndian():
		return nil, errors.New("big-endian rows are not supported")
	}
	columns := make([]arrow.ArrayData, len(t.Fields))
	warm(rows.Columns())
	for c, a := range rows.Columns() {
		i, name := c, rows.ColumnName(c)
		if c >= len(t.Fields) || t.Fields[c].Name != name {
			var known bool
			if i, known = t.byName[name]; !known {
				_, err := t.find(name)
				return nil, err
			}
		}
		if columns[i] != nil {
			return nil, fmt.Errorf("the rows have two columns named %q", name)
		}
		if a == nil || missing(a.Data()) {
			return nil, fmt.Errorf("column %q is nil, or has been released", name)
		}
		columns[i] = a.Data()
	}
	for i, d := range columns {
		switch f, role := &t.Fields[i], t.roles[i]; {
		case op == Keys && role&roleKey == 0:
			columns[i] = nil
		case d == nil && role&roleKey != 0:
			return nil, fmt.Errorf("the rows lack the key column %q", f.Name)
		case d == nil && role&roleOrder != 0:
			return nil, fmt.Errorf("the rows lack the ordering column %q", f.Name)
		case d == nil && op == Upsert && f.Default != "":
			if rows.NumRows() > int64(limits.BatchBytes/max(column.Size(t.values[i].def, 0, 1), 1)) {
				return nil, errBatchSize
			}
			columns[i] = t.repeat(i, t.values[i].def, int(rows.NumRows())).Data()
		case d == nil && op == Upsert && !f.Nullable:
			return nil, fmt.Errorf("the rows lack the required column %q", f.Name)
		case d == nil || op == Delete && role&(roleKey|roleOrder) == 0:
			columns[i] = nil
		case !sameType(d.DataType(), f.Type) && !Converts(d.DataType(), f.Type):
			return nil, fmt.Errorf("column %q is %s, but the rows have %s", f.Name, f.Type, d.DataType())
		default:
			if err := checkShape(d); err != nil {
				return nil, fmt.Errorf("column %q: %w", f.Name, err)
			}
		}
	}
	return columns, nil
}

// measure proves the columns sound, and returns the bytes that all rows, and
// all keys, will take.
func (t *Table) measure(op Op, columns []arrow.ArrayData, n int) (size, keySize int, err error) {
	var m meter
	for i, d := range columns {
		before := m.size
		if d != nil {
			err = m.measure(d, 0, n, t.Fields[i].Type)
		} else if op < Delete {
			err = m.add(n, t.nullSize[i])
		}
		if errors.Is(err, errBatchSize) {
			return 0, 0, t.invalid(err)
		} else if err != nil {
			return 0, 0, t.blame(i, n, err, func(from, to int) error { return new(meter).measure(d, from, to, t.Fields[i].Type) })
		}
		if t.roles[i]&roleKey != 0 {
			keySize += m.size - before
		}
	}
	return m.size, keySize, nil
}

func (t *Table) bindColumn(i int, given arrow.ArrayData, n int) (arrow.ArrayData, error) {
	f, d := &t.Fields[i], given
	if n == 0 || d.Len() != n || !sameType(d.DataType(), f.Type) {
		var err error
		if d, err = convert(given, 0, n, f.Type); err != nil {
			return nil, t.blame(i, n, err, func(from, to int) error {
				_, err := convert(given, from, to, f.Type)
				return err
			})
		}
	}
	check := func(from, to int) error { return checkValues(d, from, to, f.Nullable, t.roles[i]&roleVector != 0) }
	if err := check(0, n); err != nil {
		return nil, t.blame(i, n, err, check)
	}
	return d, nil
}

// blame finds the first row for which a check fails, given that it failed with
// err for all n together. So the checks need not keep track of rows.
func (t *Table) blame(i, n int, err error, check func(from, to int) error) error {
	row := 0
	for end := n; end-row > 1; {
		if middle := (row + end) / 2; check(row, middle) != nil {
			end = middle
		} else {
			row = middle
		}
	}
	if n == 0 {
		return t.invalid(fmt.Errorf("column %q: %w", t.Fields[i].Name, err))
	}
	err = cmp.Or(check(row, row+1), err)
	if errors.Is(err, errNull) && t.roles[i]&roleKey != 0 {
		err = errors.New("a key cannot be NULL")
	} else if errors.Is(err, errNull) && t.roles[i]&roleOrder != 0 {
		err = errors.New("the ordering column cannot be NULL")
	}
	return &errs.RowError{Table: t.Name, Row: row, Column: t.Fields[i].Name, Err: err}
}

// checkSizes finds the first of rows [from, to) whose key, or whole, is too
// large. It splits a range only if its rows together are over the limit.
func (t *Table) checkSizes(columns []arrow.ArrayData, from, to int, key bool) error {
	what, limit := "row", limits.RowBytes
	if key {
		what, limit = "key", limits.KeyBytes
	}
	total, largest, culprit := 0, 0, 0
	for i, d := range columns {
		if d != nil && (!key || t.roles[i]&roleKey != 0) {
			size := column.Size(d, from, to) - (to-from)*offsetWidth(d.DataType().ID())
			total += size
			if size > largest {
				largest, culprit = size, i
			}
		}
	}
	if total <= limit {
		return nil
	}
	if to-from == 1 {
		err := fmt.Errorf("the %s takes %d bytes, over the limit of %d", what, total, limit)
		return &errs.RowError{Table: t.Name, Row: from, Column: t.Fields[culprit].Name, Err: err}
	}
	if err := t.checkSizes(columns, from, (from+to)/2, key); err != nil {
		return err
	}
	return t.checkSizes(columns, (from+to)/2, to, key)
}

// warm brings a small batch into the cache. It is dozens of little objects, four
// pointers deep; going level by level lets their misses overlap.
func warm(arrays []arrow.Array) {
	var data [16]*array.Data
	arrays = arrays[:min(len(arrays), len(data))]
	for i, a := range arrays {
		if a != nil {
			data[i], _ = a.Data().(*array.Data)
		}
	}
	var few [3 * len(data)]*memory.Buffer
	buffers := few[:0]
	for _, d := range data[:len(arrays)] {
		if d != nil {
			buffers = append(buffers, d.Buffers()...)
		}
	}
	var sum byte
	for _, b := range buffers {
		if b != nil && len(b.Buf()) > 0 {
			sum += b.Buf()[0]
		}
	}
	runtime.KeepAlive(sum)
}

package derive

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Value is a Path bound to a column. It is immutable and safe for concurrent use.
type Value struct {
	// Column is the number that Bind was given.
	Column int
	// Path is the same however the value was spelt.
	Path Path
	// Field describes the result. Its name is the column's, or else SQL.
	Field arrow.Field
	// JSON says that the result is JSON text, as -> gives it.
	JSON bool

	column      string
	steps       []step
	fields      []int  // the struct field of each leading step that takes one
	truncations int    // among the steps
	route       []move // into JSON, and not yet among the steps
}

// A step replaces each of rows, which are of d, by its row in the array that it returns.
// A row is Absent if it is NULL.
type step func(d arrow.ArrayData, rows []uint32) arrow.ArrayData

// Absent stands for NULL in a list of rows.
const Absent = math.MaxUint32

// Bind checks a path against column number col, which f describes.
func Bind(col int, f arrow.Field, p Path) (*Value, error) {
	v := &Value{Column: col, Field: f, column: f.Name}
	n := 0
	for op, arg := range p.steps() {
		if n++; n > limits.FilterDepth {
			return nil, fmt.Errorf("a path from column %s has more than %d steps", Quote(f.Name), limits.FilterDepth)
		}
		if err := v.bind(op, arg); err != nil {
			return nil, err
		}
		v.name()
	}
	v.endRoute()
	v.name()
	return v, nil
}

func (v *Value) name() {
	if v.Path != "" {
		v.Field.Name, v.Field.Nullable = v.SQL(), true
	}
}

func (v *Value) bind(op Op, arg string) error {
	switch op {
	case Field, At:
		return v.descend(op, arg)
	case Query, Member, Element, Token, Text:
		return v.enterJSON(op, arg)
	case Cast:
		return v.cast(arg)
	case Trunc:
		return v.truncate(arg)
	}
	return fmt.Errorf("a path has the unknown step %s", Quote(string(op)+arg))
}

// then adds a step that leads to a field.
func (v *Value) then(op Op, arg string, to arrow.Field, s step) {
	v.endRoute()
	v.Path, v.Field, v.JSON, v.steps = v.Path.Then(op, arg), to, false, append(v.steps, s)
}

func (v *Value) String() string {
	if v.JSON {
		return fmt.Sprintf("column %s is JSON (->> gives text)", Quote(v.Field.Name))
	}
	return fmt.Sprintf("column %s is %s", Quote(v.Field.Name), v.Field.Type)
}

// SQL returns text that names the value in a query.
func (v *Value) SQL() string { return v.Path.Spell(v.column) }

// Same reports whether two values of one schema are equal in every row.
func (v *Value) Same(other *Value) bool { return v.Column == other.Column && v.Path == other.Path }

// InPlace returns the struct field at each level down to the value, if that is all there is to it.
func (v *Value) InPlace() (fields []int, ok bool) { return v.fields, len(v.fields) == len(v.steps) }

// Constant reports whether the statistics of a block of its column, which may be nil, prove that the value is the same in all
// rows. Rows that arrive in order of time mostly fill a block within one day.
func (v *Value) Constant(s *column.Stats) bool {
	dt := v.Field.Type
	if s == nil || s.Nulls > 0 || len(v.steps) > v.truncations || !column.FitsWord(dt) {
		return false
	}
	b := column.NewBuilder(dt)
	for _, bound := range [][]byte{s.Min, s.Max} {
		if _, err := b.AppendDecoded(bound); err != nil {
			return false
		}
	}
	ends := v.Take(b.Data(), []uint32{0, 1})
	return ends.NullN() == 0 && column.Equal(ends, 0, ends, 1)
}

// Take returns a new array of the value in each of some rows of its column, which may be Absent.
func (v *Value) Take(d arrow.ArrayData, rows []uint32) arrow.ArrayData {
	rows = slices.Clone(rows)
	made := false
	for _, s := range v.steps {
		dropNulls(d, rows)
		from := d
		d = s(d, rows)
		made = len(from.Children()) == 0 // a step into a nested type only moves the rows
	}
	if made {
		return d
	}
	b := column.NewBuilder(v.Field.Type)
	for len(rows) > 0 {
		n := slices.Index(rows, Absent)
		if n < 0 {
			b.Take(d, rows)
			break
		}
		b.Take(d, rows[:n])
		b.AppendNulls(1)
		rows = rows[n+1:]
	}
	return b.Data()
}

// Slice returns the value in rows [from, to) of its column. That may share the column's memory.
func (v *Value) Slice(a arrow.Array, from, to int) arrow.Array {
	if v.Path == "" {
		return array.NewSlice(a, int64(from), int64(to))
	}
	return array.MakeFromData(v.Take(a.Data(), column.Count(nil, from, to)))
}

func dropNulls(d arrow.ArrayData, rows []uint32) {
	if valid := column.ValidityOf(d); !valid.All() {
		for i, row := range rows {
			if row != Absent && !valid.Has(int(row)) {
				rows[i] = Absent
			}
		}
	}
}

// computing returns a step that makes a new value for each row. Given the input, prepare returns
// what appends one, or reports false for NULL.
func computing(to arrow.DataType, prepare func(d arrow.ArrayData) func(b *column.Builder, row int) bool) step {
	return func(d arrow.ArrayData, rows []uint32) arrow.ArrayData {
		b, add := column.NewBuilder(to), prepare(d)
		b.Reserve(len(rows))
		for i := 0; i < len(rows); i++ {
			switch from := i; {
			case rows[i] == Absent: // a filter leaves long runs of these
				for i+1 < len(rows) && rows[i+1] == Absent {
					i++
				}
				b.AppendNulls(i + 1 - from)
			case add(b, int(rows[i])):
				rows[i] = uint32(i)
			default:
				b.AppendNulls(1)
				rows[i] = Absent
			}
		}
		return b.Data()
	}
}

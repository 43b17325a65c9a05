package derive

import (
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// descend binds a step into a struct, a map or a list.
func (v *Value) descend(op Op, arg string) error {
	switch dt := v.Field.Type.(type) {
	case *arrow.StructType:
		i, err := Find(dt.Fields(), arg, op == Field, "field")
		if err != nil {
			return fmt.Errorf("in column %s: %w", Quote(v.Field.Name), err)
		}
		if len(v.fields) == len(v.steps) {
			v.fields = append(v.fields, i)
		}
		v.then(At, dt.Field(i).Name, dt.Field(i), structField(i))
		return nil
	case *arrow.MapType:
		return v.descendMap(dt, arg)
	case arrow.ListLikeType:
		n, err := strconv.Atoi(arg)
		if err != nil {
			return fmt.Errorf("%s, which has no fields; its elements are numbered from 1", v)
		}
		v.then(At, strconv.Itoa(n), dt.ElemField(), listElement(n))
		return nil
	}
	if isText(v.Field.Type) {
		return fmt.Errorf("%s, which has no fields; if it holds JSON, use ->>%s", v, spellText(arg))
	}
	return fmt.Errorf("%s, which has no fields", v)
}

func (v *Value) descendMap(dt *arrow.MapType, key string) error {
	var matcher func(keys arrow.ArrayData) func(entry int) bool
	switch id := dt.KeyType().ID(); {
	case arrow.IsBaseBinary(id):
		matcher = func(keys arrow.ArrayData) func(int) bool {
			texts := column.StringsOf(keys)
			return func(entry int) bool { return texts.At(entry) == key }
		}
	case arrow.IsInteger(id):
		n, err := strconv.ParseInt(key, 10, 64)
		if err != nil {
			return fmt.Errorf("%s, and %s is not one of its integers", v, Quote(key))
		}
		key = strconv.FormatInt(n, 10)
		matcher = func(keys arrow.ArrayData) func(int) bool {
			return func(entry int) bool {
				return column.IntegerAt(column.Buffer(keys, 1), keys.DataType(), keys.Offset()+entry) == n && (n >= 0 || id != arrow.UINT64)
			}
		}
	default:
		return fmt.Errorf("%s, and only keys of text, binary or integers can be looked up", v)
	}
	v.then(At, key, dt.ItemField(), mapItem(matcher))
	return nil
}

func structField(i int) step {
	return func(d arrow.ArrayData, rows []uint32) arrow.ArrayData {
		for k, row := range rows {
			if row != Absent {
				rows[k] += uint32(d.Offset())
			}
		}
		return d.Children()[i]
	}
}

// pick replaces each row of a list or map by the one that choose takes from its range of child rows.
func pick(d arrow.ArrayData, rows []uint32, choose func(start, end int) uint32) {
	extents := column.ExtentsOf(d)
	for k, row := range rows {
		if row != Absent {
			rows[k] = choose(extents.Start(int(row)), extents.Start(int(row)+1))
		}
	}
}

func listElement(n int) step {
	return func(d arrow.ArrayData, rows []uint32) arrow.ArrayData {
		pick(d, rows, func(start, end int) uint32 {
			switch {
			case n > 0 && n <= end-start:
				return uint32(start + n - 1)
			case n < 0 && n >= start-end:
				return uint32(end + n)
			}
			return Absent
		})
		return d.Children()[0]
	}
}

func mapItem(matcher func(keys arrow.ArrayData) func(entry int) bool) step {
	return func(d arrow.ArrayData, rows []uint32) arrow.ArrayData {
		entries := d.Children()[0]
		matches := matcher(entries.Children()[0])
		pick(d, rows, func(start, end int) uint32 {
			for entry := entries.Offset() + start; entry < entries.Offset()+end; entry++ {
				if matches(entry) {
					return uint32(entry)
				}
			}
			return Absent
		})
		return entries.Children()[1]
	}
}

func isText(dt arrow.DataType) bool { return dt.ID() == arrow.STRING || dt.ID() == arrow.LARGE_STRING }

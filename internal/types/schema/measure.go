package schema

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A meter makes the first pass over a caller's arrays, and trusts nothing in
// them. It proves that the rows can be read without leaving their buffers, and
// adds up what they will take once converted, without allocating.
type meter struct{ size int }

var errBatchSize = fmt.Errorf("the rows take more than the limit of %d MiB; write them in smaller batches", limits.BatchBytes>>20)

// add counts n values of a size.
func (m *meter) add(n, size int) error {
	if n > limits.BatchBytes {
		return errBatchSize
	}
	if m.size += n * size; m.size > limits.BatchBytes {
		return errBatchSize
	}
	return nil
}

func malformed(dt arrow.DataType, what string) error {
	return fmt.Errorf("the %s array is malformed: %s", dt.Name(), what)
}

// checkShape checks that an array, and all within it, have the buffers and
// children that their types call for.
func checkShape(d arrow.ArrayData) error {
	dt := physical(d.DataType())
	buffers, children, id := len(d.Buffers()), 0, dt.ID()
	if nested, ok := dt.(arrow.NestedType); ok {
		children = nested.NumFields()
	}
	var ok bool
	switch {
	case id == arrow.NULL:
		ok = true
	case id == arrow.STRUCT || id == arrow.FIXED_SIZE_LIST:
		ok = buffers >= 1
	case children > 0 || isBytesView(id):
		ok = buffers >= 2
	case offsetWidth(id) > 0:
		ok = buffers == 3
	default:
		ok = buffers == 2
	}
	if !ok || len(d.Children()) != children {
		return malformed(dt, "it has the wrong number of buffers or children")
	}
	if dictionary, ok := dt.(*arrow.DictionaryType); ok && d.Len() > 0 {
		return checkChild(dt, d.Dictionary(), dictionary.ValueType)
	}
	for i, child := range d.Children() {
		if err := checkChild(dt, child, childType(dt, i)); err != nil {
			return err
		}
	}
	return nil
}

func checkChild(parent arrow.DataType, child arrow.ArrayData, want arrow.DataType) error {
	if missing(child) || !sameType(child.DataType(), want) {
		return malformed(parent, "its values are missing or of the wrong type")
	}
	return checkShape(child)
}

// measure takes rows [from, to) of d, which has the right shape and a type that
// converts to target.
func (m *meter) measure(d arrow.ArrayData, from, to int, target arrow.DataType) error {
	dt := physical(d.DataType())
	if err := checkBounds(d, dt, from, to); err != nil || from == to {
		return err
	}
	switch dt := dt.(type) {
	case *arrow.NullType:
		return m.add(to-from, nullSize(target))
	case *arrow.DictionaryType:
		return m.dictionary(d, dt, from, to, target)
	case *arrow.StructType:
		return m.fields(d, from, to, target.(*arrow.StructType), false)
	case arrow.ListLikeType:
		return m.list(d, dt, from, to, target)
	}
	if isString(dt.ID()) || isBinary(dt.ID()) {
		return m.bytes(d, dt, from, to, target)
	}
	if d.Offset()+to > len(column.Buffer(d, 1))*8/bitWidth(dt) {
		return malformed(dt, "its values are cut short")
	}
	if isBinary(target.ID()) {
		return m.add(to-from, offsetWidth(target.ID())+bitWidth(dt)/8)
	}
	return m.add(to-from, nullSize(target))
}

// maxSlots keeps arithmetic on offsets and lengths from overflowing.
const maxSlots = 1 << 36

// checkBounds checks what all layouts have in common.
func checkBounds(d arrow.ArrayData, dt arrow.DataType, from, to int) error {
	if from < 0 || to < from || to > d.Len() || d.Len() > maxSlots || d.Offset() < 0 || d.Offset() > maxSlots {
		return malformed(dt, "it is shorter than its rows need")
	}
	if dt.ID() == arrow.NULL {
		return nil
	}
	valid := column.Buffer(d, 0)
	switch {
	case from == to:
	case len(valid) == 0 && d.NullN() > 0 || len(valid) > 0 && len(valid)*8 < d.Offset()+to:
		return malformed(dt, "its validity bitmap is cut short")
	case d.NullN() == 0 && column.CountNulls(d, from, to) > 0:
		return malformed(dt, "its validity bitmap contradicts its count of NULLs")
	}
	return nil
}

func missing(d arrow.ArrayData) bool { return d == nil || d == (*array.Data)(nil) }

func (m *meter) dictionary(d arrow.ArrayData, dt *arrow.DictionaryType, from, to int, target arrow.DataType) error {
	indices, values := column.Buffer(d, 1), d.Dictionary()
	if d.Offset()+to > len(indices)*8/bitWidth(dt.IndexType) {
		return malformed(dt, "its indices are cut short")
	}
	return m.eachValid(d, from, to, target, func(row int) error {
		i := int(column.IntegerAt(indices, dt.IndexType, d.Offset()+row))
		if i < 0 || i >= values.Len() {
			return fmt.Errorf("the index %d is outside a dictionary of %d values", i, values.Len())
		}
		return m.measure(values, i, i+1, target)
	})
}

// eachValid counts the NULLs, and visits the other rows.
func (m *meter) eachValid(d arrow.ArrayData, from, to int, target arrow.DataType, visit func(row int) error) error {
	for from < to {
		end, null := nextRun(d, from, to)
		if null {
			if err := m.add(end-from, nullSize(target)); err != nil {
				return err
			}
			from = end
		}
		for ; from < end; from++ {
			if err := visit(from); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *meter) bytes(d arrow.ArrayData, dt arrow.DataType, from, to int, target arrow.DataType) error {
	if err := m.add(to-from, offsetWidth(target.ID())); err != nil {
		return err
	}
	if !isBytesView(dt.ID()) {
		if err := checkOffsets(d, dt, from, to); err != nil {
			return err
		}
		start, end := span(d, dt, from, to)
		if end > len(column.Buffer(d, 2)) {
			return malformed(dt, "an offset is past its data")
		}
		return m.add(end-start, 1)
	}
	if d.Offset()+to > len(column.Buffer(d, 1))/arrow.ViewHeaderSizeBytes {
		return malformed(dt, "its views are cut short")
	}
	return m.eachValid(d, from, to, target, func(row int) error {
		value, ok := viewAt(d, row)
		if !ok {
			return malformed(dt, "a view is past its data")
		}
		return m.add(len(value), 1)
	})
}

// checkOffsets checks those of rows [from, to), of which there is at least one.
func checkOffsets(d arrow.ArrayData, dt arrow.DataType, from, to int) error {
	offsets, width := column.Buffer(d, 1), offsetWidth(dt.ID())
	if d.Offset()+to >= len(offsets)/width {
		return malformed(dt, "its offsets are cut short")
	}
	if column.LastOffset(offsets[(d.Offset()+from)*width:], width, to-from) < 0 {
		return malformed(dt, "its offsets are out of order")
	}
	return nil
}

func (m *meter) list(d arrow.ArrayData, dt arrow.DataType, from, to int, target arrow.DataType) error {
	child, elem := d.Children()[0], childType(target, 0)
	if err := m.add(to-from, offsetWidth(target.ID())); err != nil {
		return err
	}
	switch width := offsetWidth(dt.ID()); {
	case isListView(dt.ID()):
		if d.Offset()+to > min(len(column.Buffer(d, 1)), len(column.Buffer(d, 2)))/width {
			return malformed(dt, "its offsets or sizes are cut short")
		}
		return m.eachValid(d, from, to, target, func(row int) error {
			start, end := span(d, dt, row, row+1)
			return m.measure(child, start, end, elem)
		})
	case width == 0:
		if n := int(dt.(*arrow.FixedSizeListType).Len()); n > 0 && d.Offset()+to > child.Len()/n {
			return malformed(dt, "its elements are cut short")
		}
	default:
		if err := checkOffsets(d, dt, from, to); err != nil {
			return err
		}
		if target.ID() == arrow.FIXED_SIZE_LIST {
			if err := m.add(column.CountNulls(d, from, to), nullSize(target)); err != nil {
				return err
			}
		}
	}
	start, end := span(d, dt, from, to)
	if dt.ID() == arrow.MAP {
		return m.entries(child, start, end, elem.(*arrow.StructType))
	}
	return m.measure(child, start, end, elem)
}

// entries measures those of a map. It refuses a NULL key even under a NULL map, as Arrow does.
func (m *meter) entries(d arrow.ArrayData, from, to int, target *arrow.StructType) error {
	if err := checkBounds(d, d.DataType(), from, to); err != nil || from == to {
		return err
	}
	if err := m.fields(d, from, to, target, true); err != nil {
		return err
	}
	if column.CountNulls(d, from, to) > 0 || column.CountNulls(d.Children()[0], d.Offset()+from, d.Offset()+to) > 0 {
		return errors.New("a key of the map is NULL")
	}
	return nil
}

func (m *meter) fields(d arrow.ArrayData, from, to int, target *arrow.StructType, entries bool) error {
	if target.NumFields() == 0 {
		return m.add(to-from, 1)
	}
	for i := range target.NumFields() {
		var err error
		if j := sourceOf(physical(d.DataType()).(*arrow.StructType), target, i, entries); j < 0 {
			err = m.add(to-from, nullSize(target.Field(i).Type))
		} else {
			err = m.measure(d.Children()[j], d.Offset()+from, d.Offset()+to, target.Field(i).Type)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

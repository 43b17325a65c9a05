package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

// Convert returns sound values in a type that theirs [Converts] to: a itself if
// that is its type, or else a copy.
//
// After any number of WidenColumn changes, it fails for stored values only if one
// is not valid in its own type, as is a decimal with more digits than its precision.
func Convert(a arrow.Array, to arrow.DataType) (arrow.Array, error) {
	if sameType(a.DataType(), to) {
		return a, nil
	}
	if !Converts(a.DataType(), to) {
		return nil, errs.Invalid("%s does not convert to %s", a.DataType(), to)
	}
	d, err := convert(a.Data(), 0, a.Len(), to)
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	return array.MakeFromData(d), nil
}

// Cast is Convert to and from other programs' files, for a caller that has matched the
// types by rules of its own. It also narrows offsets and decimals, rounds numbers to
// float32, gives a time a coarser unit, and makes a plain integer of one. It always copies,
// and leaves nothing under a NULL. A time that would change gives a [*Misfit].
//
// With loose, such a time is rounded down, and the fields of structs match in any case.
func Cast(a arrow.Array, to arrow.DataType, loose bool) (arrow.Array, error) {
	s := sink{Builder: column.NewBuilder(to), loose: loose}
	s.Reserve(a.Len())
	if err := s.add(a.Data(), 0, a.Len()); err != nil {
		return nil, err
	}
	return s.Finish(), nil
}

// convert copies rows [from, to) of a sound array into a type that it converts to.
func convert(d arrow.ArrayData, from, to int, target arrow.DataType) (arrow.ArrayData, error) {
	s := sink{Builder: column.NewBuilder(target)}
	s.Reserve(to - from)
	if err := s.add(d, from, to); err != nil {
		return nil, err
	}
	return s.Data(), nil
}

// A sink builds an array of a storage type out of rows of other types. It is the one
// place where stored values change their type. An error leaves it unusable.
type sink struct {
	*column.Builder
	entries bool // it is the struct within a map
	loose   bool // see Cast
}

func (s sink) child(i int) sink { return sink{s.Child(i), s.Type().ID() == arrow.MAP, s.loose} }

func (s sink) add(d arrow.ArrayData, from, to int) error {
	dt := physical(d.DataType())
	if dt.ID() == arrow.NULL {
		s.AppendNulls(to - from)
		return nil
	}
	for from < to {
		end, null := nextRun(d, from, to)
		if null {
			s.AppendNulls(end - from)
		} else if err := s.addValid(d, dt, from, end); err != nil {
			return err
		}
		from = end
	}
	return nil
}

func (s sink) addValid(d arrow.ArrayData, dt arrow.DataType, from, to int) (err error) {
	switch dt := dt.(type) {
	case *arrow.DictionaryType:
		for row := from; row < to && err == nil; row++ {
			i := int(column.IntegerAt(column.Buffer(d, 1), dt.IndexType, d.Offset()+row))
			err = s.add(d.Dictionary(), i, i+1)
		}
	case *arrow.StructType:
		err = s.addFields(d, dt, from, to)
	case arrow.ListLikeType:
		err = s.addLists(d, dt, from, to)
	case *arrow.BooleanType:
		s.Append(d, from, to)
	case arrow.FixedWidthDataType:
		width := dt.BitWidth() / 8
		err = s.addFixed(column.Buffer(d, 1)[(d.Offset()+from)*width:(d.Offset()+to)*width], dt, width)
	default:
		s.addBytes(d, dt, from, to)
	}
	return err
}

func (s sink) addFields(d arrow.ArrayData, dt *arrow.StructType, from, to int) error {
	target := s.Type().(*arrow.StructType)
	for i := range target.NumFields() {
		//mutant:struct-fields-by-position
		j := sourceOf(dt, target, i, s.entries)
		if j < 0 && s.loose {
			j = FindField(dt.Fields(), target.Field(i).Name)
		}
		if j < 0 {
			s.Child(i).AppendNulls(to - from)
		} else if err := s.child(i).add(d.Children()[j], d.Offset()+from, d.Offset()+to); err != nil {
			return err
		}
	}
	s.EndRows(to - from)
	return nil
}

// FindField returns the index of the field with a name, preferring the same letter case, or -1.
func FindField(fields []arrow.Field, name string) int {
	if i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}

func (s sink) addLists(d arrow.ArrayData, dt arrow.DataType, from, to int) error {
	fixed, _ := s.Type().(*arrow.FixedSizeListType)
	// Elements that lie end to end are copied together.
	elements, first, last := s.child(0), 0, 0
	for row := from; row < to; row++ {
		start, end := span(d, dt, row, row+1)
		if start != last {
			if err := elements.add(d.Children()[0], first, last); err != nil {
				return err
			}
			first = start
		}
		last = end
		if fixed == nil {
			s.EndRow(elements.Len() + last - first)
		} else if end-start != int(fixed.Len()) {
			return fmt.Errorf("has %d elements, want %d", end-start, fixed.Len())
		}
	}
	if fixed != nil {
		s.EndRows(to - from)
	}
	return elements.add(d.Children()[0], first, last)
}

func (s sink) addBytes(d arrow.ArrayData, dt arrow.DataType, from, to int) {
	if isBytesView(dt.ID()) {
		for row := from; row < to; row++ {
			value, _ := viewAt(d, row)
			s.AppendBytes(value)
		}
		return
	}
	start, end := span(d, dt, from, to)
	room, base := s.Extend(end - start)
	copy(room, column.Buffer(d, 2)[start:end])
	offsets, width := column.Buffer(d, 1), offsetWidth(dt.ID())
	for row := from; row < to; row++ {
		s.EndRow(base + int(column.SignedAt(offsets, width, d.Offset()+row+1)) - start)
	}
}

package schema

import (
	"encoding/binary"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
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

// convert copies rows [from, to) of a sound array into a type that it converts to.
func convert(d arrow.ArrayData, from, to int, target arrow.DataType) (arrow.ArrayData, error) {
	s := newSink(target)
	if err := s.add(d, from, to); err != nil {
		return nil, err
	}
	return s.finish(), nil
}

// A sink builds an array of a storage type out of rows of other types.
type sink struct {
	dt       arrow.DataType
	entries  bool // the struct within a map
	n, nulls int
	valid    []byte
	offsets  []byte
	values   []byte
	children []*sink
}

func newSink(dt arrow.DataType) *sink {
	s := &sink{dt: dt, offsets: make([]byte, offsetWidth(dt.ID()))}
	if nested, ok := dt.(arrow.NestedType); ok {
		for _, f := range nested.Fields() {
			child := newSink(f.Type)
			child.entries = dt.ID() == arrow.MAP
			s.children = append(s.children, child)
		}
	}
	return s
}

func (s *sink) finish() arrow.ArrayData {
	buffers, id := make([]*memory.Buffer, 1, 3), s.dt.ID()
	if s.nulls > 0 && id != arrow.NULL {
		buffers[0] = memory.NewBufferBytes(s.valid)
	}
	if offsetWidth(id) > 0 {
		buffers = append(buffers, memory.NewBufferBytes(s.offsets))
	}
	if _, nested := s.dt.(arrow.NestedType); !nested && id != arrow.NULL {
		buffers = append(buffers, memory.NewBufferBytes(s.values))
	}
	children := make([]arrow.ArrayData, len(s.children))
	for i, child := range s.children {
		children[i] = child.finish()
	}
	return array.NewData(s.dt, s.n, buffers, children, s.nulls, 0)
}

// padTo adds zeros until b has n bytes.
func padTo(b []byte, n int) []byte { return append(b, make([]byte, n-len(b))...) }

// count ends n rows whose values have been added.
func (s *sink) count(n int, valid bool) {
	s.valid = padTo(s.valid, (s.n+n+7)/8)
	if valid && s.dt.ID() != arrow.NULL {
		bitutil.SetBitsTo(s.valid, int64(s.n), int64(n), true)
	} else {
		s.nulls += n
	}
	s.n += n
}

func (s *sink) addOffset(offset int) {
	s.offsets = appendInteger(s.offsets, offsetWidth(s.dt.ID()), int64(offset))
}

func appendInteger(dst []byte, width int, n int64) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(n))[:len(dst)+width]
}

// end returns the last offset.
func (s *sink) end() int {
	if s.children != nil {
		return s.children[0].n
	}
	return len(s.values)
}

// addEmpty adds n rows of zeros: NULLs, or what lies under NULLs.
func (s *sink) addEmpty(n int, valid bool) {
	switch dt := s.dt.(type) {
	case *arrow.NullType:
	case *arrow.FixedSizeListType:
		s.children[0].addEmpty(n*int(dt.Len()), true)
	case *arrow.StructType:
		// As Arrow's builders do, since array.Equal looks under a NULL struct.
		for i, child := range s.children {
			child.addEmpty(n, !dt.Field(i).Nullable)
		}
	case arrow.FixedWidthDataType:
		s.values = padTo(s.values, ((s.n+n)*dt.BitWidth()+7)/8)
	default:
		for range n {
			s.addOffset(s.end())
		}
	}
	s.count(n, valid)
}

func (s *sink) add(d arrow.ArrayData, from, to int) error {
	dt := physical(d.DataType())
	if dt.ID() == arrow.NULL {
		s.addEmpty(to-from, false)
		return nil
	}
	for from < to {
		end, null := nextRun(d, from, to)
		if null {
			s.addEmpty(end-from, false)
		} else if err := s.addValid(d, dt, from, end); err != nil {
			return err
		}
		from = end
	}
	return nil
}

func (s *sink) addValid(d arrow.ArrayData, dt arrow.DataType, from, to int) (err error) {
	switch dt := dt.(type) {
	case *arrow.DictionaryType:
		for row := from; row < to && err == nil; row++ {
			i := int(integerAt(buffer(d, 1), dt.IndexType, d.Offset()+row))
			err = s.add(d.Dictionary(), i, i+1)
		}
		return err
	case *arrow.StructType:
		err = s.addFields(d, dt, from, to)
	case arrow.ListLikeType:
		err = s.addLists(d, dt, from, to)
	case *arrow.BooleanType:
		s.values = padTo(s.values, (s.n+to-from+7)/8)
		bitutil.CopyBitmap(buffer(d, 1), d.Offset()+from, to-from, s.values, s.n)
	case arrow.FixedWidthDataType:
		width := dt.BitWidth() / 8
		err = s.addFixed(buffer(d, 1)[(d.Offset()+from)*width:(d.Offset()+to)*width], dt, width)
	default:
		s.addBytes(d, dt, from, to)
	}
	s.count(to-from, true)
	return err
}

func (s *sink) addFields(d arrow.ArrayData, dt *arrow.StructType, from, to int) error {
	for i, child := range s.children {
		if j := sourceOf(dt, s.dt.(*arrow.StructType), i, s.entries); j < 0 {
			child.addEmpty(to-from, false)
		} else if err := child.add(d.Children()[j], d.Offset()+from, d.Offset()+to); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) addLists(d arrow.ArrayData, dt arrow.DataType, from, to int) error {
	fixed, _ := s.dt.(*arrow.FixedSizeListType)
	// Elements that lie end to end are copied together.
	first, last := 0, 0
	for row := from; row < to; row++ {
		start, end := span(d, dt, row, row+1)
		if start != last {
			if err := s.children[0].add(d.Children()[0], first, last); err != nil {
				return err
			}
			first = start
		}
		last = end
		if fixed == nil {
			s.addOffset(s.end() + last - first)
		} else if end-start != int(fixed.Len()) {
			return fmt.Errorf("has %d elements, want %d", end-start, fixed.Len())
		}
	}
	return s.children[0].add(d.Children()[0], first, last)
}

func (s *sink) addBytes(d arrow.ArrayData, dt arrow.DataType, from, to int) {
	if isBytesView(dt.ID()) {
		for row := from; row < to; row++ {
			value, _ := viewAt(d, row)
			s.values = append(s.values, value...)
			s.addOffset(len(s.values))
		}
		return
	}
	start, end := span(d, dt, from, to)
	offsets, width := buffer(d, 1), offsetWidth(dt.ID())
	for row := from; row < to; row++ {
		s.addOffset(len(s.values) + int(signedAt(offsets, width, d.Offset()+row+1)) - start)
	}
	s.values = append(s.values, buffer(d, 2)[start:end]...)
}

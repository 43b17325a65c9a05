package pqfile

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
)

// A leaf describes a column that the page reader takes: values of one physical
// type, or lists of them.
type leaf struct {
	index    int // among the file's leaves
	element  arrow.DataType
	physical parquet.Type
	width    int // of a physical value; 0 for byte arrays

	maxRep, maxDef uint32
	elementDef     uint32 // the least level at which a list has an element
}

// leaf returns nil for a field that the page reader does not take.
func (f *File) leaf(field int) *leaf {
	node, element := &f.columns[field], f.Fields[field].Type
	if list, ok := element.(*arrow.ListType); ok {
		node, element = &node.Children[0], list.Elem()
	}
	if len(node.Children) > 0 || element.ID() == arrow.NULL || element.ID() == arrow.DECIMAL256 {
		return nil
	}
	c := f.meta.Schema.Column(node.ColIndex)
	l := &leaf{
		index: node.ColIndex, element: element, physical: c.PhysicalType(),
		maxRep: uint32(c.MaxRepetitionLevel()), maxDef: uint32(c.MaxDefinitionLevel()),
		elementDef: uint32(node.LevelInfo.RepeatedAncestorDefLevel),
	}
	switch l.physical {
	case parquet.Types.ByteArray:
		if _, ok := element.(arrow.BinaryDataType); !ok {
			return nil
		}
	case parquet.Types.FixedLenByteArray:
		l.width = c.TypeLength()
		if element.ID() == arrow.DECIMAL128 && l.width > 16 {
			return nil
		}
	default:
		l.width = l.physical.ByteSize()
	}
	return l
}

// A sink collects rows of a leaf in their physical form.
type sink struct {
	*leaf
	values      []byte
	ends        []int32 // 0, then the end of each byte array
	valid       []bool  // for each value
	listEnds    []int32 // 0, then the end of each list
	listIsValid []bool
}

func newSink(l *leaf, rows int) *sink {
	s := &sink{leaf: l, valid: make([]bool, 0, rows), values: make([]byte, 0, rows*max(l.width, 16))}
	if l.width == 0 {
		s.ends = make([]int32, 1, rows+1)
	}
	if l.maxRep > 0 {
		s.listEnds = make([]int32, 1, rows+1)
	}
	return s
}

// takeRow passes some rows of a page and collects the one after them.
func (s *sink) takeRow(p *page, skip int) error {
	repeated := s.maxRep > 0
	p.skipValues(p.def.count(p.passRows(skip, repeated), s.maxDef), s.width)
	levels := p.passRows(1, repeated)
	if levels == 0 {
		return errors.New("a page has fewer rows than it should")
	}
	var level uint32
	for levels > 0 {
		var n int
		level, n = p.def.stretch(levels)
		p.def.advance(n)
		levels -= n
		if level >= s.elementDef {
			s.takeValues(p, n, level == s.maxDef)
		}
	}
	if repeated {
		if len(s.listIsValid) == 0 { // lists tend to be alike
			s.values = slices.Grow(s.values, min(len(s.values)*cap(s.listEnds), batchBytes))
		}
		s.listEnds, s.listIsValid = append(s.listEnds, int32(len(s.valid))), append(s.listIsValid, level+1 >= s.elementDef)
	}
	if len(s.values) > math.MaxInt32 {
		return errors.New("the rows asked for take over 2 GiB")
	}
	return nil
}

func (s *sink) takeValues(p *page, n int, valid bool) {
	for range n {
		s.valid = append(s.valid, valid)
	}
	switch {
	case s.width == 0:
		for range n {
			if valid {
				s.values = p.appendValues(s.values, 1, 0)
			}
			s.ends = append(s.ends, int32(len(s.values)))
		}
	case valid:
		s.values = p.appendValues(s.values, n, s.width)
	default:
		s.values = append(s.values, make([]byte, n*s.width)...)
	}
}

// finish returns the rows as an array of a type.
func (s *sink) finish(dt arrow.DataType) (arrow.Array, error) {
	values, err := s.logicalValues()
	if err != nil {
		return nil, err
	}
	d := newData(s.element, s.valid, nil, values)
	if s.width == 0 {
		d = newData(s.element, s.valid, nil, arrow.GetBytes(s.ends), values)
	}
	if s.maxRep > 0 {
		d = newData(dt, s.listIsValid, []arrow.ArrayData{d}, arrow.GetBytes(s.listEnds))
	}
	return array.MakeFromData(d), nil
}

// logicalValues converts the values to Arrow's layout.
func (s *sink) logicalValues() ([]byte, error) {
	fixed, ok := s.element.(arrow.FixedWidthDataType)
	bigEndian := s.element.ID() == arrow.DECIMAL128 && s.physical == parquet.Types.FixedLenByteArray
	switch {
	case s.element.ID() == arrow.BOOL:
		return pack(s.values, 0), nil
	case !ok || fixed.Bytes() == s.width && !bigEndian:
		return s.values, nil
	}
	out := make([]byte, len(s.valid)*fixed.Bytes())
	for i, valid := range s.valid {
		src, dst := s.values[i*s.width:][:s.width], out[i*fixed.Bytes():][:fixed.Bytes()]
		switch {
		case !valid:
		case s.physical == parquet.Types.Int96:
			t, err := parquet.Int96(src).ToTimestamp()
			if err != nil {
				return nil, err
			}
			binary.LittleEndian.PutUint64(dst, uint64(t))
		default: // an integer of another width
			if bigEndian {
				slices.Reverse(src)
			}
			for j := copy(dst, src); j < len(dst); j++ {
				dst[j] = byte(int8(src[s.width-1]) >> 7)
			}
		}
	}
	return out, nil
}

func newData(dt arrow.DataType, valid []bool, children []arrow.ArrayData, data ...[]byte) arrow.ArrayData {
	buffers, nulls := make([]*memory.Buffer, 1, 3), 0
	if slices.Contains(valid, false) {
		bits := pack(valid, false)
		buffers[0], nulls = memory.NewBufferBytes(bits), len(valid)-bitutil.CountSetBits(bits, 0, len(valid))
	}
	for _, b := range data {
		buffers = append(buffers, memory.NewBufferBytes(b))
	}
	return array.NewData(dt, len(valid), buffers, children, nulls, 0)
}

// pack returns a bitmap of the values that differ from zero.
func pack[T comparable](values []T, zero T) []byte {
	bits := make([]byte, (len(values)+7)/8)
	for i, v := range values {
		if v != zero {
			bitutil.SetBit(bits, i)
		}
	}
	return bits
}

package freshettest

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/lsmtest"
)

// field returns how a column is stored: for one seed in three, as another Arrow type that
// has the same values, and for another as a longer vector. Its name has no say, so a
// column that is renamed keeps its form.
func (a *adapter) field(c lsmtest.Column) arrow.Field {
	f, d := fieldOf(c), diceFor(a.seed, string(c.Type))
	switch {
	case a.seed%3 == 1:
		f.Type = pick(d, equivalents(f.Type)...)
	case a.seed%3 == 2 && c.Type == lsmtest.Vector && (a.opts.OwnGraph || a.opts.Partitions):
		s := stretch{root: pick(d, 4, 4, 8, 16), zeros: pick(d, 0, 3)}
		if s.length(c.Dim) <= longestStretch {
			f.Type = arrow.FixedSizeListOf(int32(s.length(c.Dim)), arrow.PrimitiveTypes.Float32)
			f.Metadata = arrow.NewMetadata([]string{stretchKey}, []string{fmt.Sprint(s.root, s.zeros)})
		}
	}
	return f
}

// equivalents returns other types with the values of dt, or else dt.
func equivalents(dt arrow.DataType) []arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.StringType:
		return []arrow.DataType{arrow.BinaryTypes.LargeString}
	case *arrow.BinaryType:
		return []arrow.DataType{arrow.BinaryTypes.LargeBinary}
	case *arrow.ListType:
		return []arrow.DataType{arrow.LargeListOf(dt.Elem())}
	case *arrow.Date32Type:
		return []arrow.DataType{arrow.FixedWidthTypes.Date64}
	case *arrow.TimestampType:
		return []arrow.DataType{&arrow.TimestampType{Unit: dt.Unit}, &arrow.TimestampType{Unit: dt.Unit, TimeZone: "+09:00"}}
	case *arrow.Decimal128Type:
		p, s := dt.Precision, dt.Scale
		all := []arrow.DataType{&arrow.Decimal256Type{Precision: p, Scale: s}}
		if p <= 9 {
			all = append(all, &arrow.Decimal32Type{Precision: p, Scale: s}, &arrow.Decimal64Type{Precision: p, Scale: s})
		}
		return all
	}
	return []arrow.DataType{dt}
}

// column undoes field. The type is Arrow's if no column is stored as f.
func (a *adapter) column(f arrow.Field) lsmtest.Column {
	c, _ := columnOf(f)
	if c.Type == lsmtest.Vector {
		c.Dim = stretchOf(f).dimension(c.Dim)
	}
	if c.Type == "" || !arrow.TypeEqual(f.Type, a.field(c).Type) {
		c.Type = lsmtest.Type(f.Type.String())
	}
	return c
}

// A stretch makes a long vector of a short one, and keeps every distance. So the kit's
// few dimensions meet the codes and kernels of hundreds. After some zeros, each value is
// divided by root and repeated root² times. Root is a power of two, so nothing is rounded.
type stretch struct{ root, zeros int }

const stretchKey, longestStretch = "freshettest:stretch", 520

func stretchOf(f arrow.Field) stretch {
	s := stretch{root: 1}
	if text, ok := f.Metadata.GetValue(stretchKey); ok {
		_, _ = fmt.Sscan(text, &s.root, &s.zeros) // field wrote it
	}
	return s
}

func (s stretch) length(dimension int) int { return s.zeros + dimension*s.root*s.root }
func (s stretch) dimension(length int) int { return (length - s.zeros) / (s.root * s.root) }

func (s stretch) apply(short []float32) []float32 {
	if s.root == 1 {
		return short
	}
	long := make([]float32, s.zeros, s.length(len(short)))
	for _, x := range short {
		for range s.root * s.root {
			long = append(long, x/float32(s.root))
		}
	}
	return long
}

// undo leaves a vector as it is if apply cannot have made it, so that it equals nothing.
func (s stretch) undo(long []float32) []float32 {
	if s.root == 1 {
		return long
	}
	short := make([]float32, s.dimension(len(long)))
	for i := range short {
		short[i] = long[s.length(i)] * float32(s.root)
	}
	if !slices.Equal(s.apply(short), long) {
		return long
	}
	return short
}

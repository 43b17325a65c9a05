package column

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// boundBytes caps the length of a bound in Stats.
const boundBytes = 32

// Stats summarises one column of one block.
type Stats struct {
	Nulls int
	// Min and Max bound the values that are not NULL, in the order of
	// AppendOrdered. They need not be values of the column. Nil means unbounded.
	Min, Max []byte
}

// StatsOf summarises an array.
func StatsOf(d arrow.ArrayData) Stats {
	var s Stats
	valid := validity(d)
	if d.DataType().ID() == arrow.NULL {
		s.Nulls = d.Len()
	} else if valid != nil {
		s.Nulls = d.Len() - bitutil.CountSetBits(valid, d.Offset(), d.Len())
	}
	if s.Nulls == d.Len() || !Ordered(d.DataType()) {
		return s
	}
	least, greatest := extremes(d, valid)
	s.Min, s.Max = Bounds(AppendOrdered(nil, d, least), AppendOrdered(nil, d, greatest))
	return s
}

// Bounds returns short copies of two encodings, rounded outward.
func Bounds(least, greatest []byte) (low, high []byte) {
	low = slices.Clone(least[:min(len(least), boundBytes)])
	if len(greatest) > boundBytes {
		return low, Successor(greatest[:boundBytes])
	}
	return low, slices.Clone(greatest)
}

// Successor returns the least bytes above everything that starts with prefix, or nil.
func Successor(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xFF {
			return append(slices.Clone(prefix[:i]), prefix[i]+1)
		}
	}
	return nil
}

// extremes returns the rows of the least and the greatest value. There is one.
func extremes(d arrow.ArrayData, valid []byte) (least, greatest int) {
	first := 0
	for valid != nil && !bit(valid, d.Offset()+first) {
		first++
	}
	_, width := layoutOf(d.DataType())
	switch o := orderOf(d.DataType()); {
	case o == orderSigned && width == 8:
		return numberExtremes(Values[int64](d), first, valid, d.Offset())
	case o == orderSigned && width == 4:
		return numberExtremes(Values[int32](d), first, valid, d.Offset())
	case o == orderUnsigned && width == 8:
		return numberExtremes(Values[uint64](d), first, valid, d.Offset())
	case o == orderFloat && width == 8:
		return numberExtremes(Values[float64](d), first, valid, d.Offset())
	case o == orderFloat && width == 4:
		return numberExtremes(Values[float32](d), first, valid, d.Offset())
	case o == orderBytes && width == 4:
		return stringExtremes(d, first, valid)
	}
	var value, low, high []byte
	for row := first; row < d.Len(); row++ {
		if valid != nil && !bit(valid, d.Offset()+row) {
			continue
		}
		value = AppendOrdered(value[:0], d, row)
		if row == first || bytes.Compare(value, low) < 0 {
			low, least = append(low[:0], value...), row
		}
		if row == first || bytes.Compare(value, high) > 0 {
			high, greatest = append(high[:0], value...), row
		}
	}
	return least, greatest
}

func numberExtremes[T cmp.Ordered](values []T, first int, valid []byte, offset int) (least, greatest int) {
	least, greatest = first, first
	low, high, nan := values[first], values[first], -1
	for row := first; row < len(values); row++ {
		v := values[row]
		if v >= low && v <= high || valid != nil && !bit(valid, offset+row) {
			continue
		}
		if isNaN(v) {
			nan = row
			continue
		}
		if v < low || isNaN(low) {
			low, least = v, row
		}
		if v > high || isNaN(high) {
			high, greatest = v, row
		}
	}
	if nan >= 0 {
		return least, nan
	}
	return least, greatest
}

func isNaN[T cmp.Ordered](v T) bool { return v != v }

func stringExtremes(d arrow.ArrayData, first int, valid []byte) (least, greatest int) {
	offsets, data := cast[int32](Buffer(d, 1))[d.Offset():][:d.Len()+1], Buffer(d, 2)
	least, greatest = first, first
	low := data[offsets[first]:offsets[first+1]]
	high := low
	for row := first + 1; row < d.Len(); row++ {
		v := data[offsets[row]:offsets[row+1]]
		if len(v) > 0 && len(low) > 0 && v[0] > low[0] && v[0] < high[0] || valid != nil && !bit(valid, d.Offset()+row) {
			continue
		}
		if bytes.Compare(v, low) < 0 {
			low, least = v, row
		} else if bytes.Compare(v, high) > 0 {
			high, greatest = v, row
		}
	}
	return least, greatest
}

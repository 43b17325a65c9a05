package column

import (
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

// Extents say where each row lies in an array's data or child.
type Extents struct {
	small       []int32
	large       []int64
	first, size int // if all rows have one size
}

// ExtentsOf takes an array of strings, binary, lists or maps.
func ExtentsOf(d arrow.ArrayData) Extents {
	switch l, width := layoutOf(d.DataType()); {
	case l == layoutFixed || l == layoutFixedList:
		return Extents{first: d.Offset() * width, size: width}
	case width == 8:
		return Extents{large: cast[int64](Buffer(d, 1))[d.Offset():]}
	}
	return Extents{small: cast[int32](Buffer(d, 1))[d.Offset():]}
}

// Start returns where a row starts, which is where the one before it ends.
func (x *Extents) Start(row int) int {
	if x.small != nil {
		return int(x.small[row])
	}
	if x.large != nil {
		return int(x.large[row])
	}
	return x.first + row*x.size
}

// Strings views the values of a string or binary array in place.
type Strings struct {
	Extents
	data string
}

// StringsOf returns the view of an array.
func StringsOf(d arrow.ArrayData) Strings {
	data := Buffer(d, len(d.Buffers())-1)
	return Strings{ExtentsOf(d), unsafe.String(unsafe.SliceData(data), len(data))}
}

// At returns one value. It is the array's memory, and lasts no longer.
func (s *Strings) At(row int) string { return s.data[s.Start(row):s.Start(row+1)] }

// A Validity tells which rows of an array are not NULL.
type Validity struct {
	bits   []byte // nil without NULLs
	offset int
	none   bool // the type is NULL
}

// ValidityOf returns that of an array.
func ValidityOf(d arrow.ArrayData) Validity {
	return Validity{validity(d), d.Offset(), d.DataType().ID() == arrow.NULL}
}

// All reports whether no row is NULL.
func (v Validity) All() bool { return v.bits == nil && !v.none }

// Has reports whether a row has a value.
func (v Validity) Has(row int) bool {
	if v.bits == nil {
		return !v.none
	}
	return bit(v.bits, v.offset+row)
}

// Keep appends those of rows that have a value, and for each its entry in tags.
func (v Validity) Keep(keptRows, keptTags, rows, tags []uint32) (_, _ []uint32) {
	if v.bits == nil {
		if v.none {
			return keptRows, keptTags
		}
		return append(keptRows, rows...), append(keptTags, tags...)
	}
	n := len(keptRows)
	keptRows, keptTags = slices.Grow(keptRows, len(rows))[:n+len(rows)], slices.Grow(keptTags, len(rows))[:n+len(rows)]
	for i, row := range rows { // without a branch, which NULLs would mispredict
		at := uint(v.offset) + uint(row)
		keptRows[n], keptTags[n] = row, tags[i]
		n += int(v.bits[at>>3] >> (at & 7) & 1)
	}
	return keptRows[:n], keptTags[:n]
}

package column

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
)

// Equal reports whether row i of a and row j of b, which have one type, are both
// NULL or hold the same bits.
func Equal(a arrow.ArrayData, i int, b arrow.ArrayData, j int) bool {
	l, width := layoutOf(a.DataType())
	atA, atB := a.Offset()+i, b.Offset()+j
	nullA := validity(a) != nil && !bit(validity(a), atA)
	nullB := validity(b) != nil && !bit(validity(b), atB)
	switch {
	case l == layoutNull:
		return true
	case nullA || nullB:
		return nullA == nullB
	case l == layoutBits:
		return bit(Buffer(a, 1), atA) == bit(Buffer(b, 1), atB)
	case l == layoutFixed:
		return bytes.Equal(Buffer(a, 1)[atA*width:][:width], Buffer(b, 1)[atB*width:][:width])
	}
	n := 1 // bytes or child rows, from atA and atB
	switch l {
	case layoutFixedList:
		atA, atB, n = atA*width, atB*width, width
	case layoutBytes, layoutList:
		var endA, endB int
		atA, endA = span(a, width, i, i+1)
		atB, endB = span(b, width, j, j+1)
		if n = endA - atA; n != endB-atB {
			return false
		}
	}
	if l == layoutBytes {
		return bytes.Equal(Buffer(a, 2)[atA:][:n], Buffer(b, 2)[atB:][:n])
	}
	for c, child := range a.Children() {
		for k := range n {
			if !Equal(child, atA+k, b.Children()[c], atB+k) {
				return false
			}
		}
	}
	return true
}

// Data returns the data of each array.
func Data(arrays []arrow.Array) []arrow.ArrayData {
	data := make([]arrow.ArrayData, len(arrays))
	for i, a := range arrays {
		data[i] = a.Data()
	}
	return data
}

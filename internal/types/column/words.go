package column

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
)

// FitsWord reports whether a type has an order, and values of at most eight bytes.
func FitsWord(dt arrow.DataType) bool {
	o := orderOf(dt)
	_, width := layoutOf(dt)
	return o != unordered && o != orderBytes && width <= 8
}

// Words fills dst with the ordered encoding of each of rows, read as an integer. The type FitsWord.
// The word of a NULL is arbitrary.
func Words(dst []uint64, d arrow.ArrayData, rows []uint32) {
	o := orderOf(d.DataType())
	switch _, width := layoutOf(d.DataType()); {
	case o == orderSigned && width == 8:
		flipped(dst, Values[uint64](d), rows, 1<<63)
	case o == orderSigned && width == 4:
		flipped(dst, Values[uint32](d), rows, 1<<31)
	case o == orderUnsigned && width == 8:
		flipped(dst, Values[uint64](d), rows, 0)
	case o == orderUnsigned && width == 4:
		flipped(dst, Values[uint32](d), rows, 0)
	case o == orderFloat && width == 8:
		values := Values[float64](d)
		for i, row := range rows {
			dst[i] = floatKey(values[row])
		}
	default:
		var room [16]byte
		for i, row := range rows {
			key := AppendOrdered(room[:8], d, int(row))
			dst[i] = binary.BigEndian.Uint64(key[len(key)-8:])
		}
	}
}

func flipped[T uint32 | uint64](dst []uint64, values []T, rows []uint32, sign T) {
	dst = dst[:len(rows)]
	for i, row := range rows {
		dst[i] = uint64(values[row] ^ sign)
	}
}

// AppendWord adds the value that has a word.
func (b *Builder) AppendWord(word uint64) {
	var enc [8]byte
	binary.BigEndian.PutUint64(enc[:], word)
	_, _ = b.AppendDecoded(enc[8-OrderedLen(b.dt, enc[:]):]) // it has the right length
}

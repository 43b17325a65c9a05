package column

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
)

// OrderedLen returns the length of the ordered encoding of a type that enc starts with, or
// all of enc if it is cut short.
func OrderedLen(dt arrow.DataType, enc []byte) int {
	_, n := layoutOf(dt)
	switch orderOf(dt) {
	case orderBool:
		n = 1
	case orderFloat:
		n = 8
	case orderBytes: // every other 00 is followed by FF
		if n = bytes.Index(enc, []byte{0x00, 0x01}) + 2; n < 2 {
			n = len(enc)
		}
	}
	return min(n, len(enc))
}

// EncodedAlike reports whether a type and a wider one give each value the same ordered encoding.
func EncodedAlike(from, to arrow.DataType) bool {
	if a, ok := from.(arrow.DecimalType); ok && from.ID() == to.ID() {
		return a.GetScale() == to.(arrow.DecimalType).GetScale()
	}
	return orderOf(from) == orderBytes && orderOf(to) == orderBytes || from.ID() == arrow.TIMESTAMP && to.ID() == arrow.TIMESTAMP
}

// Reencode appends an ordered encoding as that of another type, unless that lacks the value.
// The two are integers, or are encoded alike.
func Reencode(dst, enc []byte, from, to arrow.DataType) ([]byte, bool) {
	if from.ID() == to.ID() || !arrow.IsInteger(from.ID()) {
		return append(dst, enc...), true
	}
	// An encoding counts up from the type's least value. The arithmetic wraps for a uint64 that no other type has.
	least := func(dt arrow.DataType) uint64 {
		if _, width := layoutOf(dt); orderOf(dt) == orderSigned {
			return -(uint64(1) << (8*width - 1))
		}
		return 0
	}
	var word [8]byte
	copy(word[8-len(enc):], enc)
	value := binary.BigEndian.Uint64(word[:]) + least(from)
	count := value - least(to)
	_, width := layoutOf(to)
	fits := count>>(8*width-1)>>1 == 0 && (int64(value) >= 0 || orderOf(from) == orderSigned && orderOf(to) == orderSigned)
	binary.BigEndian.PutUint64(word[:], count)
	return append(dst, word[8-width:]...), fits
}

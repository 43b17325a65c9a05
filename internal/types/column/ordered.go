package column

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// An order is the way that a type's values compare.
type order uint8

const (
	unordered order = iota
	orderBool
	orderSigned
	orderUnsigned
	orderFloat
	orderFixedBytes
	orderBytes
)

func orderOf(dt arrow.DataType) order {
	switch dt.ID() {
	case arrow.BOOL:
		return orderBool
	case arrow.INT8, arrow.INT16, arrow.INT32, arrow.INT64,
		arrow.DECIMAL32, arrow.DECIMAL64, arrow.DECIMAL128, arrow.DECIMAL256,
		arrow.DATE32, arrow.DATE64, arrow.TIME32, arrow.TIME64, arrow.TIMESTAMP, arrow.DURATION:
		return orderSigned
	case arrow.UINT8, arrow.UINT16, arrow.UINT32, arrow.UINT64:
		return orderUnsigned
	case arrow.FLOAT16, arrow.FLOAT32, arrow.FLOAT64:
		return orderFloat
	case arrow.FIXED_SIZE_BINARY:
		return orderFixedBytes
	case arrow.STRING, arrow.BINARY, arrow.LARGE_STRING, arrow.LARGE_BINARY:
		return orderBytes
	default:
		return unordered
	}
}

// Ordered reports whether AppendOrdered takes values of a type.
func Ordered(dt arrow.DataType) bool { return orderOf(dt) != unordered }

// AppendOrdered appends the encoding of one value that is not NULL. Encodings
// compare as bytes the way that the values compare in SQL, and none is a prefix
// of another, so they can be joined into composite keys.
//
// Integers are big-endian with the sign bit flipped. Floats of any width take
// eight bytes. Strings have each 00 written as 00 FF, and end with 00 01.
func AppendOrdered(dst []byte, d arrow.ArrayData, row int) []byte {
	dt, at := d.DataType(), d.Offset()+row
	if _, ok := dt.(*arrow.Int64Type); ok { // the commonest key
		return binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(Buffer(d, 1)[8*at:])^1<<63)
	}
	_, width := layoutOf(dt)
	switch o := orderOf(dt); o {
	case orderBool:
		return append(dst, Buffer(d, 1)[at>>3]>>(at&7)&1)
	case orderSigned, orderUnsigned:
		first := len(dst)
		dst = append(dst, Buffer(d, 1)[at*width:][:width]...)
		slices.Reverse(dst[first:])
		if o == orderSigned {
			dst[first] ^= 0x80
		}
		return dst
	case orderFloat:
		return binary.BigEndian.AppendUint64(dst, floatKey(FloatAt(Buffer(d, 1), dt, at)))
	case orderFixedBytes:
		return append(dst, Buffer(d, 1)[at*width:][:width]...)
	default:
		start, end := span(d, width, row, row+1)
		return AppendOrderedBytes(dst, Buffer(d, 2)[start:end])
	}
}

// AppendOrderedBytes is AppendOrdered for a string or binary value.
func AppendOrderedBytes(dst, value []byte) []byte {
	for {
		i := bytes.IndexByte(value, 0)
		if i < 0 {
			return append(append(dst, value...), 0x00, 0x01)
		}
		dst = append(append(dst, value[:i]...), 0x00, 0xFF)
		value = value[i+1:]
	}
}

func floatKey(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return math.MaxUint64
	case f < 0:
		return ^math.Float64bits(f)
	default:
		return math.Float64bits(f) | 1<<63 // also makes -0 the same as 0
	}
}

// keyFloat undoes floatKey.
func keyFloat(key uint64) float64 {
	if key>>63 == 0 {
		return math.Float64frombits(^key)
	}
	return math.Float64frombits(key &^ (1 << 63))
}

var errEncoding = errors.New("malformed key encoding")

// AppendDecoded adds the value whose ordered encoding starts enc, and returns
// the rest of enc.
func (b *Builder) AppendDecoded(enc []byte) (rest []byte, err error) {
	o := orderOf(b.dt)
	switch {
	case o == orderBytes:
		return b.appendDecodedBytes(enc)
	case o == orderBool && len(enc) > 0:
		b.AppendBool(enc[0]&1 != 0)
		return enc[1:], nil
	case o == orderFloat && len(enc) >= 8:
		return enc[8:], PutFloat(b.AppendFixed(), keyFloat(binary.BigEndian.Uint64(enc)))
	case o == orderBool || o == orderFloat || o == unordered || len(enc) < b.width:
		return nil, errEncoding
	}
	value := b.AppendFixed()
	copy(value, enc)
	if o == orderSigned {
		value[0] ^= 0x80
	}
	if o != orderFixedBytes {
		slices.Reverse(value)
	}
	return enc[b.width:], nil
}

func (b *Builder) appendDecodedBytes(enc []byte) ([]byte, error) {
	start := len(b.values)
	for {
		i := bytes.IndexByte(enc, 0)
		if i < 0 || i+1 == len(enc) || enc[i+1] != 0x01 && enc[i+1] != 0xFF {
			b.values = b.values[:start]
			return nil, errEncoding
		}
		if enc[i+1] == 0xFF {
			b.appendValues(enc[:i+1])
			enc = enc[i+2:]
			continue
		}
		b.AppendBytes(enc[:i]) // the last piece, which ends the row
		return enc[i+2:], nil
	}
}

// Rank returns one value of an integer or timestamp array as an int64 that
// orders as the value does.
func Rank(d arrow.ArrayData, row int) int64 {
	dt := d.DataType()
	rank := IntegerAt(Buffer(d, 1), dt, d.Offset()+row)
	if dt.ID() == arrow.UINT64 {
		//mutant:unsigned-ranked-as-signed
		rank ^= math.MinInt64
	}
	return rank
}

// AppendRank adds the value that has the given Rank. A rank below the type's
// range gives the type's least value.
func (b *Builder) AppendRank(rank int64) {
	switch {
	case b.dt.ID() == arrow.UINT64:
		rank ^= math.MinInt64
	case orderOf(b.dt) == orderUnsigned:
		rank = max(rank, 0)
	default:
		rank = max(rank, -1<<(8*b.width-1))
	}
	PutInteger(b.AppendFixed(), rank)
}

// A Range is the values from Low to High, in their ordered encoding. The bounds may be any bytes.
type Range struct {
	Low, High         []byte // nil is unbounded
	LowOpen, HighOpen bool   // leaves out the bound itself
}

// And returns the values that are in both ranges.
func (r Range) And(other Range) Range {
	if order := bytes.Compare(other.Low, r.Low); other.Low != nil && (r.Low == nil || order > 0 || order == 0 && other.LowOpen) {
		r.Low, r.LowOpen = other.Low, other.LowOpen
	}
	if order := bytes.Compare(other.High, r.High); other.High != nil && (r.High == nil || order < 0 || order == 0 && other.HighOpen) {
		r.High, r.HighOpen = other.High, other.HighOpen
	}
	return r
}

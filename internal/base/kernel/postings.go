package kernel

// PostingRows is the number of values that UnpackRows and SumPlanes give.
const PostingRows = 128

// UnpackRows decodes ascending positions from data, and reports whether it could. That takes a
// processor that is far quicker at it than a loop, and some bytes to spare after the bits and lows.
//
// With a low of zero, position i is base plus the place of the ith one among the bytes
// [bitsAt, bitsEnd). Otherwise it is base + (that place - i) << low, plus the ith low bits from lowsAt.
func UnpackRows(dst *[PostingRows]uint32, data []byte, lowsAt, bitsAt, bitsEnd, low uint, base uint32) bool {
	size := uint(len(data))
	if low > 25 || bitsAt >= bitsEnd || bitsEnd-bitsAt > 1<<13 || bitsEnd+4 > size || lowsAt+16*low+64 > size {
		return false
	}
	return unpackRows(dst, data[bitsAt:bitsEnd], &data[lowsAt], uint32(low), base)
}

// SumPlanes is like UnpackRows for counts. Count i is one more than the number whose bit p is
// bit i of plane p. A plane has 16 bytes.
func SumPlanes(dst *[PostingRows]uint32, planes []byte) bool { return sumPlanes(dst, planes) }

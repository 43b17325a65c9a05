// Package ordindex finds the positions of a source whose value in one column
// lies in given ranges. Values are keys from column.AppendOrdered; NULLs take a
// position and match nothing. A list has a key for each of its elements.
//
// A Builder grows with a memtable, and a Bulk indexes a finished generation, or a part
// of one for an external sort. Both write the form that Load reads in place.
// An index holds dead rows too: the caller applies the live mask, and keeps the bytes.
package ordindex

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
)

// An Index covers the first positions of a source, live or not. It is safe for
// concurrent use.
type Index interface {
	// Covered returns the number of positions indexed.
	Covered() int
	// Lookup returns, ascending, the positions whose key is in any of the ranges,
	// which may overlap. If there are more than limit, it gives up early and
	// returns false. An index that is growing may return positions past an
	// earlier Covered.
	Lookup(ranges []column.Range, limit int, t *sizes.Table) (positions []uint32, ok bool)
	// Walk returns positions in no order, and unless it has reached the range's other end, the last
	// key that it took. It too may give up, and return positions past an earlier Covered.
	Walk(w Walk) (positions []uint32, last []byte, ok bool)
}

// An interval is the keys from low up to, but without, high. A nil high is
// unbounded.
type interval struct{ low, high []byte }

// disjoint returns intervals in order that hold the keys of the ranges once.
func disjoint(ranges []column.Range) []interval {
	successor := func(key []byte) []byte { return append(slices.Clip(key), 0) }
	all := make([]interval, 0, len(ranges))
	for _, r := range ranges {
		if r.Low != nil && r.LowOpen {
			r.Low = successor(r.Low)
		}
		if r.High != nil && !r.HighOpen {
			r.High = successor(r.High)
		}
		if r.High == nil || bytes.Compare(r.Low, r.High) < 0 {
			all = append(all, interval{r.Low, r.High})
		}
	}
	slices.SortFunc(all, func(a, b interval) int { return bytes.Compare(a.low, b.low) })
	merged := all[:min(len(all), 1)]
	for _, next := range all[len(merged):] {
		switch last := &merged[len(merged)-1]; {
		case last.high == nil:
		case bytes.Compare(next.low, last.high) > 0:
			merged = append(merged, next)
		case next.high == nil || bytes.Compare(next.high, last.high) > 0:
			last.high = next.high
		}
	}
	return merged
}

// ascending sorts positions that are below covered, and drops the repeats that lists give.
func ascending(positions []uint32, covered int, t *sizes.Table) []uint32 {
	if len(positions) < covered/t.SortShare || slices.IsSorted(positions) {
		slices.Sort(positions)
		return slices.Compact(positions)
	}
	set := make([]uint64, (covered+63)/64)
	for _, p := range positions {
		set[p/64] |= 1 << (p % 64)
	}
	positions = positions[:0]
	for i, w := range set {
		for ; w != 0; w &= w - 1 {
			positions = append(positions, uint32(i*64+bits.TrailingZeros64(w)))
		}
	}
	return positions
}

// headSize is the bytes of a key that are kept as an integer, which decides
// most comparisons.
const headSize = 8

// head returns the start of a key, padded with zeros.
func head(key []byte) uint64 {
	if len(key) >= headSize {
		return binary.BigEndian.Uint64(key)
	}
	var padded [headSize]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// appendHead undoes head for a key of the given size.
func appendHead(dst []byte, head uint64, size int) []byte {
	return binary.BigEndian.AppendUint64(dst, head)[:len(dst)+min(size, headSize)]
}

func tail(key []byte) []byte { return key[min(len(key), headSize):] }

// keyOf encodes a row over buf. A NULL has an empty key, and no value has.
func keyOf(buf []byte, a arrow.Array, row int) []byte {
	//mutant:early-timestamps-taken-for-null
	if a.IsNull(row) {
		return buf[:0]
	}
	return column.AppendOrdered(buf[:0], a.Data(), row)
}

// elementsOf returns the array that holds the values of a's rows, and the range there of each row's.
func elementsOf(a arrow.Array) (values arrow.Array, extent func(row int) (from, to int)) {
	if _, ok := a.DataType().(arrow.ListLikeType); !ok {
		return a, func(row int) (int, int) { return row, row + 1 }
	}
	extents := column.ExtentsOf(a.Data())
	return array.MakeFromData(a.Data().Children()[0]), func(row int) (int, int) {
		if a.IsNull(row) {
			return 0, 0
		}
		return extents.Start(row), extents.Start(row + 1)
	}
}

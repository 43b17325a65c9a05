package filter

import (
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

// bit returns 1 for true. It compiles to a flag move, not a branch.
func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func isEmpty(sel []uint64) bool {
	for _, w := range sel {
		if w != 0 {
			return false
		}
	}
	return true
}

func andNot(sel, drop []uint64) {
	for i, w := range drop[:len(sel)] {
		sel[i] &^= w
	}
}

// keep asks about each selected row, and clears those that do not pass.
func keep(from int, sel []uint64, pass func(row int) bool) {
	for i, w := range sel {
		var passed uint64
		for ; w != 0; w &= w - 1 {
			passed |= w & -w & -bit(pass(from+i*64+bits.TrailingZeros64(w)))
		}
		sel[i] = passed
	}
}

// keepValid clears the rows that are NULL.
func keepValid(d arrow.ArrayData, from int, sel []uint64) {
	if d.NullN() != 0 {
		if valid := column.Buffer(d, 0); len(valid) > 0 {
			keepBits(valid, d.Offset()+from, sel, 0)
		}
	}
}

// keepBits ands sel with the bits of an Arrow bitmap that start at from, each
// word of them xored with flip.
func keepBits(bitmap []byte, from int, sel []uint64, flip uint64) {
	bitmap = bitmap[from/8:]
	i, shift := 0, uint(from%8)
	if shift == 0 {
		for ; i < len(sel) && len(bitmap) >= 8; i, bitmap = i+1, bitmap[8:] {
			sel[i] &= binary.LittleEndian.Uint64(bitmap) ^ flip
		}
	}
	for ; i < len(sel); i, bitmap = i+1, bitmap[min(8, len(bitmap)):] {
		var b [9]byte
		copy(b[:], bitmap)
		sel[i] &= (binary.LittleEndian.Uint64(b[:])>>shift | uint64(b[8])<<(64-shift)) ^ flip
	}
}

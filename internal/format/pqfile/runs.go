package pqfile

import (
	"encoding/binary"
	"errors"
	"math"
)

// runs is a cursor over Parquet's hybrid of repeated and bit-packed values,
// which holds levels and dictionary indexes. It steps over a run at a time.
type runs struct {
	rest  []byte // after the current run
	width int    // bits per value

	left   int    // values in the current run
	value  uint32 // of a repeated run
	packed []byte // nil in a repeated run
	bit    int
}

// zeros stands for the levels of a column that stores none.
var zeros = runs{left: math.MaxInt}

// available returns how many of the next n values the current run holds, at
// least one.
func (r *runs) available(n int) int {
	for r.left == 0 {
		header, size := binary.Uvarint(r.rest)
		if size <= 0 || header > math.MaxUint32 {
			panic(errors.New("a page has fewer values than it claims"))
		}
		r.rest, r.left, r.value, r.packed, r.bit = r.rest[size:], int(header>>1), 0, nil, 0
		if header&1 == 0 {
			size = (r.width + 7) / 8
			for i := range size {
				r.value |= uint32(r.rest[i]) << (8 * i)
			}
		} else {
			size = min(r.left*r.width, len(r.rest)) // some writers cut the last group short
			r.left *= 8
			if r.width > 0 {
				r.packed = r.rest[:size]
			}
		}
		r.rest = r.rest[size:]
	}
	return min(n, r.left)
}

// peek returns the next value, after available.
func (r *runs) peek() uint32 {
	if r.packed == nil {
		return r.value
	}
	var window uint64
	for i := (r.bit + r.width - 1) / 8; i >= r.bit/8; i-- {
		window = window<<8 | uint64(r.packed[i])
	}
	return uint32(window >> (r.bit % 8) & (1<<r.width - 1))
}

func (r *runs) advance(n int) { r.left, r.bit = r.left-n, r.bit+n*r.width }

func (r *runs) next() uint32 {
	r.available(1)
	v := r.peek()
	r.advance(1)
	return v
}

func (r *runs) skip(n int) {
	for n > 0 {
		step := r.available(n)
		r.advance(step)
		n -= step
	}
}

// stretch returns the next value and for how many of the next n, at least one,
// it is known to hold.
func (r *runs) stretch(n int) (value uint32, length int) {
	length = r.available(n)
	if r.packed != nil {
		length = 1
	}
	return r.peek(), length
}

// count passes n values and returns how many of them equal want.
func (r *runs) count(n int, want uint32) (equal int) {
	for n > 0 {
		v, step := r.stretch(n)
		if v == want {
			equal += step
		}
		r.advance(step)
		n -= step
	}
	return equal
}

// passRows passes the repetition levels of some rows, but at most limit levels,
// and returns how many it passed. A zero starts a row.
func (r *runs) passRows(rows, limit int) (levels int) {
	for levels < limit {
		v, step := r.stretch(limit - levels)
		if v == 0 {
			if rows == 0 {
				break
			}
			step = min(step, rows)
			rows -= step
		}
		r.advance(step)
		levels += step
	}
	return levels
}

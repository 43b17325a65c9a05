package pqfile

import (
	"encoding/binary"
	"errors"
	"slices"
)

// An inflater decompresses a Snappy block as far as it is asked to. A fetch
// spends most of its time here, and on average wants half of a page.
// The library's decoder cannot stop early, which makes a take about 70% slower:
// BenchmarkTake has both sides.
type inflater struct {
	// buffer holds the output, slack, the input, and slack again. With both in
	// one slice, a literal and a copy differ only in an index, so the loop has
	// no branch on which comes next, which no processor could predict.
	buffer       []byte
	size         int // of the whole output
	in, out, end int
}

// slack is how much a short element writes, whatever its length.
const slack = 32

var errSnappy = errors.New("a page is not valid Snappy")

// An element is what the tag byte of a literal or a copy says.
type element struct {
	mask    uint32 // of the bytes after the tag that are a copy's offset, or a long literal's length
	high    uint16 // bits of the offset that are in the tag
	length  uint8  // 0 for a long literal
	advance uint8  // to the next tag, or to a long literal's bytes
	literal int64  // all ones or zero
}

var elements = func() (table [256]element) {
	for tag := range table {
		switch n := uint8(tag >> 2); {
		case tag&3 == 1:
			table[tag] = element{mask: 1<<8 - 1, high: uint16(n>>3) << 8, length: n&7 + 4, advance: 2}
		case tag&3 == 2:
			table[tag] = element{mask: 1<<16 - 1, length: n + 1, advance: 3}
		case tag&3 == 3:
			table[tag] = element{mask: 1<<32 - 1, length: n + 1, advance: 5}
		case n < 60:
			table[tag] = element{length: n + 1, advance: n + 2, literal: -1}
		default:
			table[tag] = element{mask: 1<<(8*(n-59)) - 1, advance: n - 58, literal: -1}
		}
	}
	return table
}()

func newInflater(block []byte, size int, buffer *[]byte) (inflater, error) {
	claimed, n := binary.Uvarint(block)
	if n <= 0 || claimed != uint64(size) {
		return inflater{}, errSnappy
	}
	*buffer = slices.Grow((*buffer)[:0], size+len(block)+2*slack)
	z := inflater{size: size, in: size + slack, end: size + slack + len(block) - n}
	z.buffer = (*buffer)[:z.end+slack+1]
	copy(z.buffer[z.in:], block[n:])
	return z, nil
}

// inflate returns the output so far, having made that n bytes or more, or all.
func (z *inflater) inflate(n int) ([]byte, error) {
	for n = min(n, z.size); z.out < n; {
		z.in, z.out = inflateShort(z.buffer, z.in, z.out, n)
		if z.out < n && !z.inflateOne() {
			return nil, errSnappy
		}
	}
	if z.in > z.end || z.out > z.size {
		return nil, errSnappy
	}
	return z.buffer[:z.out:z.out], nil
}

// inflateShort goes on until out reaches n, or an element is out of the ordinary.
func inflateShort(b []byte, in, out, n int) (int, int) {
	for out < n && in+slack < len(b) {
		word := binary.LittleEndian.Uint64(b[in : in+8])
		e := &elements[byte(word)]
		length, literal := int(e.length), int(e.literal)
		offset := int(uint32(word>>8)&e.mask) | int(e.high)
		from := (in+1)&literal | (out-offset)&^literal
		if from|(length-1)|(slack-length)|(offset-length)&^literal < 0 {
			break
		}
		src, dst := (*[slack]byte)(b[from:from+slack]), (*[slack]byte)(b[out:out+slack])
		*(*[16]byte)(dst[:]) = *(*[16]byte)(src[:])
		*(*[16]byte)(dst[16:]) = *(*[16]byte)(src[16:])
		in, out = in+int(e.advance), out+length
	}
	return in, out
}

// inflateOne takes an element of any kind, and reports whether it was valid.
func (z *inflater) inflateOne() bool {
	if z.in >= z.end {
		return false
	}
	b, e := z.buffer, &elements[z.buffer[z.in]]
	length, operand := int(e.length), int(binary.LittleEndian.Uint32(b[z.in+1:])&e.mask)|int(e.high)
	z.in += int(e.advance)
	from := z.out - operand
	if e.literal != 0 {
		if length == 0 {
			length = operand + 1
			z.in += length
		}
		from = z.in - length
	}
	if z.in > z.end || length > z.size-z.out || from < 0 || from == z.out {
		return false
	}
	if e.literal != 0 {
		z.out += copy(b[z.out:], b[from:z.in])
		return true
	}
	for end := z.out + length; z.out < end; { // a copy may overlap its own output
		z.out += copy(b[z.out:end], b[from:z.out])
	}
	return true
}

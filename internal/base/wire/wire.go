// Package wire reads and writes the varints, byte strings and checksums that
// the binary formats are made of.
package wire

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC32C of p.
func Checksum(p []byte) uint32 { return crc32.Checksum(p, castagnoli) }

// Update returns the CRC32C of what sum covers followed by p.
func Update(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoli, p) }

// AppendInt appends a count, size or offset, which is not negative.
func AppendInt[T ~int | ~int64 | ~uint32 | ~uint64](dst []byte, v T) []byte {
	return binary.AppendUvarint(dst, uint64(v))
}

// AppendBytes appends p after its length.
func AppendBytes[T ~[]byte | ~string](dst []byte, p T) []byte {
	return append(AppendInt(dst, len(p)), p...)
}

// WriteAll writes parts in order, as a WriteTo method does.
func WriteAll(w io.Writer, parts ...[]byte) (total int64, err error) {
	for _, part := range parts {
		n, err := w.Write(part)
		if total += int64(n); err != nil {
			return total, err
		}
	}
	return total, nil
}

var errMalformed = errors.New("a field is cut short or out of range")

// A Reader takes fields off the front of a buffer. After the first fault every
// method returns zero, so a parser need check Err only at its end.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a Reader of p. What it returns aliases p.
func NewReader(p []byte) *Reader { return &Reader{rest: p} }

// Err returns the first fault.
func (r *Reader) Err() error { return r.err }

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

func (r *Reader) fail() { r.rest, r.err = nil, errMalformed }

// Uint64 reads an unsigned varint.
func (r *Reader) Uint64() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int64 reads a signed varint.
func (r *Reader) Int64() int64 {
	u := r.Uint64()
	return int64(u>>1) ^ -int64(u&1)
}

func (r *Reader) upTo(limit uint64) uint64 {
	v := r.Uint64()
	if v > limit {
		r.fail()
		return 0
	}
	return v
}

// Uint32 reads an unsigned varint that fits 32 bits.
func (r *Reader) Uint32() uint32 { return uint32(r.upTo(math.MaxUint32)) }

// Int reads a size or offset, small enough that sums of them cannot overflow.
func (r *Reader) Int() int { return int(r.upTo(math.MaxInt >> 16)) }

// Count reads the number of items that follow, each of a byte or more, so it is
// safe to allocate by.
func (r *Reader) Count() int { return int(r.upTo(uint64(max(len(r.rest)-1, 0)))) }

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte {
	n := r.Int()
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	p := r.rest[:n:n]
	r.rest = r.rest[n:]
	return p
}

// Node reads the row and NULL counts that column.Encode wrote.
func (r *Reader) Node() (rows, nulls int) { return r.Int(), r.Int() }

// Buffer reads a buffer that column.Encode wrote.
func (r *Reader) Buffer() []byte { return r.Bytes() }

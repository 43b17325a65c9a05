package pqfile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/apache/arrow-go/v18/parquet"
)

// Page types.
const (
	dataPageV1     = 0
	dictionaryPage = 2
	dataPageV2     = 3
)

// A pageHeader is what this package needs of Parquet's PageHeader.
type pageHeader struct {
	kind, size, storedSize int
	values                 int
	encoding               parquet.Encoding
	sum                    uint32
	hasSum                 bool

	defEncoding, repEncoding        parquet.Encoding // version 1
	nulls, rows, defBytes, repBytes int              // version 2
	uncompressed                    bool
}

var (
	errHeader = errors.New("a page header is malformed")
	errCut    = errors.New("a column is cut short")
)

// splitPage takes one page off the front of data.
func splitPage(data []byte) (h pageHeader, body, rest []byte, err error) {
	h, length, err := readHeader(data)
	if err != nil {
		return h, nil, nil, err
	}
	if data = data[length:]; h.storedSize > len(data) {
		return h, nil, nil, errCut
	}
	return h, data[:h.storedSize:h.storedSize], data[h.storedSize:], nil
}

// verify compares the stored bytes of a page with their checksum, if they have one.
func (h *pageHeader) verify(body []byte) error {
	if h.hasSum && crc32.ChecksumIEEE(body) != h.sum {
		return errors.New("a page does not match its checksum")
	}
	return nil
}

// readHeader returns the header that starts data and its length, or errCut if
// more bytes might complete it.
func readHeader(data []byte) (h pageHeader, length int, err error) {
	t := thrift{rest: data}
	for id, kind := t.field(0); kind != thriftStop; id, kind = t.field(id) {
		switch id {
		case 1:
			h.kind = t.int()
		case 2:
			h.size = t.int()
		case 3:
			h.storedSize = t.int()
		case 4:
			h.sum, h.hasSum = uint32(t.int()), true
		case 5, 7:
			h.readV1(&t, id == 5)
		case 8:
			h.readV2(&t)
		default:
			t.skip(kind, 0)
		}
	}
	if t.err == nil && !h.plausible() {
		t.err = errHeader
	}
	return h, len(data) - len(t.rest), t.err
}

// plausible reports whether the sizes can be used to slice and to allocate.
func (h *pageHeader) plausible() bool {
	if h.kind == dictionaryPage && h.values/8 > h.size { // each value takes a bit at least
		return false
	}
	return min(h.size, h.storedSize, h.values, h.defBytes, h.repBytes) >= 0 && h.defBytes <= h.storedSize-h.repBytes
}

// readV1 reads a DataPageHeader, or a DictionaryPageHeader, which starts alike.
func (h *pageHeader) readV1(t *thrift, levels bool) {
	for id, kind := t.field(0); kind != thriftStop; id, kind = t.field(id) {
		switch {
		case id == 1:
			h.values = t.int()
		case id == 2:
			h.encoding = parquet.Encoding(t.int())
		case id == 3 && levels:
			h.defEncoding = parquet.Encoding(t.int())
		case id == 4 && levels:
			h.repEncoding = parquet.Encoding(t.int())
		default:
			t.skip(kind, 0)
		}
	}
}

func (h *pageHeader) readV2(t *thrift) {
	for id, kind := t.field(0); kind != thriftStop; id, kind = t.field(id) {
		switch id {
		case 1:
			h.values = t.int()
		case 2:
			h.nulls = t.int()
		case 3:
			h.rows = t.int()
		case 4:
			h.encoding = parquet.Encoding(t.int())
		case 5:
			h.defBytes = t.int()
		case 6:
			h.repBytes = t.int()
		case 7:
			h.uncompressed = kind == thriftFalse
		default:
			t.skip(kind, 0)
		}
	}
}

// uncompressedV2 encodes the header of a version 2 page, marked as not compressed.
func (h *pageHeader) uncompressedV2() (b []byte) {
	// A field starts with its distance from the one before, and its type.
	ints := func(values ...int) {
		for _, v := range values {
			b = binary.AppendVarint(append(b, 1<<4|thriftI32), int64(v))
		}
	}
	ints(h.kind, h.size, h.storedSize)
	b = append(b, (8-3)<<4|thriftStruct)
	ints(h.values, h.nulls, h.rows, int(h.encoding), h.defBytes, h.repBytes)
	return append(b, 1<<4|thriftFalse, thriftStop, thriftStop)
}

// The types of Thrift's compact protocol that Parquet uses.
const (
	thriftStop   = 0
	thriftTrue   = 1
	thriftFalse  = 2
	thriftByte   = 3
	thriftI16    = 4
	thriftI32    = 5
	thriftI64    = 6
	thriftDouble = 7
	thriftBinary = 8
	thriftList   = 9
	thriftStruct = 12
)

// thrift reads the compact protocol without allocating, since a fetch reads a
// header for each value. After an error it gives zeros, which end every struct.
type thrift struct {
	rest []byte
	err  error
}

func (t *thrift) fail(err error) {
	if t.err == nil {
		t.rest, t.err = nil, err
	}
}

func (t *thrift) pass(n uint64) {
	if n > uint64(len(t.rest)) {
		t.fail(errCut)
		return
	}
	t.rest = t.rest[n:]
}

func (t *thrift) byte() (b byte) {
	if len(t.rest) > 0 {
		b = t.rest[0]
	}
	t.pass(1)
	return b
}

func (t *thrift) uint() uint64 {
	v, n := binary.Uvarint(t.rest)
	switch {
	case n == 0:
		t.fail(errCut)
	case n < 0:
		t.fail(errHeader)
	default:
		t.rest = t.rest[n:]
	}
	return v
}

// int reads a number of 32 bits.
func (t *thrift) int() int {
	v := uint32(t.uint())
	return int(v>>1) ^ -int(v&1)
}

// field starts the field after the one numbered last.
func (t *thrift) field(last int) (id int, kind byte) {
	b := t.byte()
	if b>>4 == 0 && b != thriftStop {
		return t.int(), b
	}
	return last + int(b>>4), b & 15
}

func (t *thrift) skip(kind byte, depth int) {
	const maxDepth = 8
	if depth > maxDepth {
		t.fail(errHeader)
		return
	}
	switch kind {
	case thriftTrue, thriftFalse:
	case thriftByte:
		t.pass(1)
	case thriftI16, thriftI32, thriftI64:
		t.uint()
	case thriftDouble:
		t.pass(8)
	case thriftBinary:
		t.pass(t.uint())
	case thriftList:
		b := t.byte()
		n, element := uint64(b>>4), max(b&15, thriftByte) // in a list, a boolean takes a byte
		if n == 15 {
			n = t.uint()
		}
		for ; n > 0 && t.err == nil; n-- {
			t.skip(element, depth+1)
		}
	case thriftStruct:
		for id, kind := t.field(0); kind != thriftStop; id, kind = t.field(id) {
			t.skip(kind, depth+1)
		}
	default:
		t.fail(errHeader)
	}
}

package pqfile

import (
	"encoding/binary"
	"errors"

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

	defEncoding, repEncoding parquet.Encoding // version 1
	rows, defBytes, repBytes int              // version 2
	uncompressed             bool
}

// splitPage takes one page off the front of data.
func splitPage(data []byte) (h pageHeader, body, rest []byte) {
	t := thrift{data}
	for id, kind := t.field(0); kind != thriftStop; id, kind = t.field(id) {
		switch id {
		case 1:
			h.kind = t.int()
		case 2:
			h.size = t.int()
		case 3:
			h.storedSize = t.int()
		case 5, 7:
			h.readV1(&t, id == 5)
		case 8:
			h.readV2(&t)
		default:
			t.skip(kind, 0)
		}
	}
	return h, t.rest[:h.storedSize:h.storedSize], t.rest[h.storedSize:]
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

// The types of Thrift's compact protocol that page headers use.
const (
	thriftStop   = 0
	thriftTrue   = 1
	thriftFalse  = 2
	thriftI32    = 5
	thriftI64    = 6
	thriftBinary = 8
	thriftStruct = 12
)

var errHeader = errors.New("a page header is malformed")

// thrift reads the compact protocol. arrow-go keeps its reader private.
type thrift struct{ rest []byte }

func (t *thrift) uint() uint64 {
	v, n := binary.Uvarint(t.rest)
	if n <= 0 {
		panic(errHeader)
	}
	t.rest = t.rest[n:]
	return v
}

func (t *thrift) int() int {
	v := t.uint()
	return int(v>>1) ^ -int(v&1)
}

// field starts the field after the one numbered last.
func (t *thrift) field(last int) (id int, kind byte) {
	b := t.rest[0]
	t.rest = t.rest[1:]
	if b>>4 == 0 && b != thriftStop {
		return t.int(), b
	}
	return last + int(b>>4), b & 15
}

func (t *thrift) skip(kind byte, depth int) {
	const maxDepth = 8
	switch {
	case kind == thriftTrue || kind == thriftFalse:
	case kind == thriftI32 || kind == thriftI64:
		t.uint()
	case kind == thriftBinary:
		n := t.uint()
		t.rest = t.rest[n:]
	case kind == thriftStruct && depth < maxDepth:
		for id, kind := t.field(0); kind != thriftStop; id, kind = t.field(id) {
			t.skip(kind, depth+1)
		}
	default:
		panic(errHeader)
	}
}

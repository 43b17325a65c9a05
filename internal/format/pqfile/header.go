package pqfile

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/thrift/lib/go/thrift"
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

// A headerReader is Thrift's decoder with its input. It is pooled, since a fetch reads a
// header for each value.
type headerReader struct {
	*thrift.TCompactProtocol
	input *bytes.Buffer
}

var headerReaders = sync.Pool{New: func() any {
	in := thrift.NewTMemoryBuffer()
	return &headerReader{thrift.NewTCompactProtocolConf(in, nil), in.Buffer}
}}

// numbers are the integers and booleans of a Thrift struct, by field id. arrow-go does
// not export the code that is generated for Parquet's structs.
type numbers struct {
	value [9]int
	has   [9]bool
}

// The fields of a PageHeader that hold the header of each type of page.
const v1Field, dictionaryField, v2Field = 5, 7, 8

// readHeader returns the header that starts data and its length, or errCut if
// more bytes might complete it.
func readHeader(data []byte) (h pageHeader, length int, err error) {
	r := headerReaders.Get().(*headerReader)
	*r.input = *bytes.NewBuffer(data)
	var outer, inner numbers
	// After an error the decoder is within a struct, so it does not go back to the pool.
	if err := r.readStruct(&outer, &inner); isCut(err) {
		return h, 0, errCut
	} else if err != nil {
		return h, 0, errHeader
	}
	length = len(data) - r.input.Len()
	*r.input = bytes.Buffer{}
	headerReaders.Put(r)

	o, v := outer.value, inner.value
	h = pageHeader{kind: o[1], size: o[2], storedSize: o[3], sum: uint32(o[4]), hasSum: outer.has[4], values: v[1]}
	if outer.has[v2Field] {
		h.nulls, h.rows, h.encoding = v[2], v[3], parquet.Encoding(v[4])
		h.defBytes, h.repBytes, h.uncompressed = v[5], v[6], inner.has[7] && v[7] == 0
	} else {
		h.encoding, h.defEncoding, h.repEncoding = parquet.Encoding(v[2]), parquet.Encoding(v[3]), parquet.Encoding(v[4])
	}
	if !h.plausible() {
		return h, 0, errHeader
	}
	return h, length, nil
}

// isCut reports whether the decoder ran out of bytes, or saw from a length that it would.
func isCut(err error) bool {
	fault, ok := errors.AsType[thrift.TProtocolException](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || ok && fault.TypeId() == thrift.SIZE_LIMIT
}

// readStruct fills n, and inner, if it is not nil, from the header of the page's type.
func (r *headerReader) readStruct(n, inner *numbers) error {
	ctx := context.Background()
	_, err := r.ReadStructBegin(ctx)
	for err == nil {
		_, kind, id, fieldErr := r.ReadFieldBegin(ctx)
		known := id > 0 && int(id) < len(n.value)
		switch {
		case fieldErr != nil:
			return fieldErr
		case kind == thrift.STOP:
			return r.ReadStructEnd(ctx)
		case known && kind == thrift.I32:
			var v int32
			v, err = r.ReadI32(ctx)
			n.value[id], n.has[id] = int(v), true
		case known && kind == thrift.BOOL:
			var set bool
			set, err = r.ReadBool(ctx)
			n.has[id] = true
			if set {
				n.value[id] = 1
			}
		case inner != nil && kind == thrift.STRUCT && (id == v1Field || id == dictionaryField || id == v2Field):
			n.has[id] = true
			err = r.readStruct(inner, nil)
		default:
			err = r.Skip(ctx, kind)
		}
	}
	return err
}

// plausible reports whether the sizes can be used to slice and to allocate.
func (h *pageHeader) plausible() bool {
	if h.kind == dictionaryPage && h.values/8 > h.size { // each value takes a bit at least
		return false
	}
	return min(h.size, h.storedSize, h.values, h.defBytes, h.repBytes) >= 0 && h.defBytes <= h.storedSize-h.repBytes
}

// uncompressedV2 encodes the header of a version 2 page, marked as not compressed.
func (h *pageHeader) uncompressedV2() (b []byte) {
	// A field starts with its distance from the one before, and its type.
	const thriftStop, thriftFalse, thriftI32, thriftStruct = 0, 2, 5, 12
	ints := func(values ...int) {
		for _, v := range values {
			b = binary.AppendVarint(append(b, 1<<4|thriftI32), int64(v))
		}
	}
	ints(h.kind, h.size, h.storedSize)
	b = append(b, (v2Field-3)<<4|thriftStruct)
	ints(h.values, h.nulls, h.rows, int(h.encoding), h.defBytes, h.repBytes)
	return append(b, 1<<4|thriftFalse, thriftStop, thriftStop)
}

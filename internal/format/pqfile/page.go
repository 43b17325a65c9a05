package pqfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
)

// errUnsupported sends a fetch to arrow-go, which decodes everything.
var errUnsupported = errors.New("not for the page reader")

// A page is a forward cursor over one data page.
type page struct {
	levels   int // not yet passed
	rep, def runs

	encoding   parquet.Encoding
	data       []byte // what is decompressed of the page, from start on
	start      int
	rest       inflater
	at         int  // the next value's index, or its offset among plain byte arrays
	indexes    runs // into the dictionary, or the values of booleans
	dictionary *dictionary
}

// open starts a cursor on a data page. It may point into buffer.
func (c *chunk) open(h pageHeader, body []byte, buffer *[]byte) (p page, err error) {
	if err := h.verify(body); err != nil {
		return p, err
	}
	p = page{levels: h.values, rep: zeros, def: zeros, encoding: h.encoding}
	switch h.kind {
	case dataPageV1:
		if c.maxRep > 0 && h.repEncoding != parquet.Encodings.RLE || c.maxDef > 0 && h.defEncoding != parquet.Encodings.RLE {
			return p, errUnsupported
		}
		if err = p.load(c, body, h.size, buffer); err != nil {
			return p, err
		}
		if c.maxRep > 0 {
			p.rep = levels(p.lengthPrefixed(), c.maxRep)
		}
		if c.maxDef > 0 {
			p.def = levels(p.lengthPrefixed(), c.maxDef)
		}
	case dataPageV2:
		p.rep, p.def = levels(body[:h.repBytes], c.maxRep), levels(body[h.repBytes:][:h.defBytes], c.maxDef)
		p.data = body[h.repBytes+h.defBytes:]
		if !h.uncompressed && len(p.data) > 0 {
			err = p.load(c, p.data, h.size-h.repBytes-h.defBytes, buffer)
		}
	default:
		err = errUnsupported
	}
	return p, err
}

func levels(data []byte, greatest uint32) runs {
	if greatest == 0 {
		return zeros
	}
	return runs{rest: data, width: bits.Len32(greatest)}
}

// lengthPrefixed takes a part that follows its length off the front of the page. Like the
// other methods it panics on damage, which File.guard turns into an error.
func (p *page) lengthPrefixed() []byte {
	end := 4 + int(binary.LittleEndian.Uint32(p.reach(4)))
	part := p.reach(end)[4:end:end]
	p.data, p.start = p.data[end:], p.start+end
	return part
}

// load decompresses a page, or with Snappy leaves that to reach.
func (p *page) load(c *chunk, body []byte, size int, buffer *[]byte) (err error) {
	p.data = nil
	if c.snappy && 0 <= size && int64(size) <= parquet.DefaultMaxUncompressedPageSize {
		p.rest, err = newInflater(body, size, buffer)
	} else {
		p.data, err = c.decompress(body, size, buffer)
	}
	return err
}

// reach returns data, having made it n bytes long if the page is.
func (p *page) reach(n int) []byte {
	const ahead = 256 // spares a call for each short value
	if n > len(p.data) && p.rest.out < p.rest.size {
		data, err := p.rest.inflate(p.start + n + ahead)
		if err != nil {
			panic(err)
		}
		p.data = data[p.start:]
	}
	return p.data
}

func (c *chunk) decompress(body []byte, size int, buffer *[]byte) ([]byte, error) {
	if c.codec == nil {
		return body, nil
	}
	if int64(size) > parquet.DefaultMaxUncompressedPageSize {
		return nil, fmt.Errorf("a page claims %d bytes", size)
	}
	*buffer = slices.Grow((*buffer)[:0], size)
	data, err := compress.Decode(c.codec, (*buffer)[:size], body)
	if err == nil && len(data) != size {
		err = fmt.Errorf("a page of %d bytes claims %d", len(data), size)
	}
	return slices.Clip(data), err
}

// startValues prepares the values of a page of the given physical type.
func (p *page) startValues(physical parquet.Type) error {
	e := parquet.Encodings
	boolean := physical == parquet.Types.Boolean
	if boolean || p.encoding != e.Plain {
		p.reach(p.rest.size)
	}
	switch {
	case p.encoding == e.RLEDict || p.encoding == e.PlainDict:
		p.encoding = e.RLEDict
		if len(p.data) > 0 { // a page of NULLs may have no values at all
			p.indexes = runs{rest: p.data[1:], width: min(int(p.data[0]), 32)}
		}
	case boolean && p.encoding == e.Plain:
		p.encoding, p.indexes = e.RLE, runs{width: 1, left: 8 * len(p.data), packed: p.data}
	case boolean && p.encoding == e.RLE:
		if len(p.data) > 0 {
			p.indexes = runs{rest: p.lengthPrefixed(), width: 1}
		}
	case p.encoding != e.Plain && p.encoding != e.ByteStreamSplit:
		return errUnsupported
	}
	return nil
}

// skipValues passes n values of a width, which is 0 for byte arrays.
func (p *page) skipValues(n, width int) {
	switch {
	case p.encoding == parquet.Encodings.RLEDict || p.encoding == parquet.Encodings.RLE:
		p.indexes.skip(n)
	case width > 0:
		p.at += n
	default:
		data, at := p.data, p.at
		for range n {
			if at+4 > len(data) {
				data = p.reach(at + 4)
			}
			at += 4 + int(binary.LittleEndian.Uint32(data[at:]))
		}
		p.at = at
	}
}

// appendValues appends the next n values to dst, as PLAIN has them but without
// lengths, and with a byte for each boolean.
func (p *page) appendValues(dst []byte, n, width int) []byte {
	if p.encoding == parquet.Encodings.Plain && width > 0 {
		p.at += n
		return append(dst, p.reach(p.at * width)[(p.at-n)*width:p.at*width]...)
	}
	for range n {
		switch p.encoding {
		case parquet.Encodings.RLEDict:
			dst = append(dst, p.dictionary.value(int(p.indexes.next()), width)...)
		case parquet.Encodings.RLE:
			dst = append(dst, byte(p.indexes.next()))
		case parquet.Encodings.ByteStreamSplit:
			for stream := range width {
				dst = append(dst, p.data[stream*(len(p.data)/width)+p.at])
			}
			p.at++
		default:
			from := p.at + 4
			p.skipValues(1, 0)
			dst = append(dst, p.reach(p.at)[from:p.at]...)
		}
	}
	return dst
}

// passRows moves the repetition levels past some rows and returns how many
// levels they have.
func (p *page) passRows(rows int, repeated bool) int {
	n := min(rows, p.levels)
	if repeated {
		n = p.rep.passRows(rows, p.levels)
	}
	p.levels -= n
	return n
}

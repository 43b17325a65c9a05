package partition

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/index/kmeans"
)

// docs/formats.md has both layouts. The caller puts a header of its own first.

var little = binary.LittleEndian

// WriteTo stores the codebook for LoadCodebook.
func (b *Codebook) WriteTo(w io.Writer) (int64, error) {
	head, err := binary.Append(nil, little, &b.facts)
	if err != nil {
		return 0, err
	}
	return wire.WriteAll(w, head, arrow.GetBytes(b.origin), arrow.GetBytes(b.spreads), arrow.GetBytes(b.centres.Rows()))
}

// LoadCodebook returns the one in data, of which it keeps nothing.
func LoadCodebook(data []byte) (*Codebook, error) {
	b := new(Codebook)
	n, err := binary.Decode(data, little, &b.facts)
	if err != nil || b.Planes < 1 || int(b.Planes) >= len(planes) || b.facts.Dim < 1 || b.facts.Dim > MaxDim || b.Centres < 1 || b.Dot > 1 {
		return nil, errors.New("its header is malformed")
	}
	b.shape = shapeOf(b.Dim(), int(b.Planes))
	count := int(b.Centres)
	if b.signs() > kernel.MaxSigns || len(data)-n != 4*(b.Dim()+count+count*b.width) {
		return nil, errors.New("its length is not what its header says")
	}
	values := make([]float32, (len(data)-n)/4)
	copy(arrow.GetBytes(values), data[n:])
	b.origin, b.spreads, b.centres = values[:b.Dim()], values[b.Dim():][:count], kmeans.New(values[b.Dim()+count:], b.width)
	b.rotation = newRotation(b.width)
	b.complete()
	return b, nil
}

// checksum tells the codebook from others, so that no codes are read by the wrong one.
func (b *Codebook) checksum() uint32 {
	return wire.Update(wire.Checksum(arrow.GetBytes(b.origin)), arrow.GetBytes(b.centres.At(b.centres.Len()-1)))
}

// A head starts stored codes. The starts of the partitions follow it, then the
// checksum of all that, and then the body.
type head struct {
	Codebook        uint32 // its checksum
	Covered, Pruned uint32
	Pages           [pageCount]uint32 // the checksum of each
}

// HeadSize returns how many bytes of stored codes come before their body.
func (b *Codebook) HeadSize() int { return binary.Size(head{}) + 4*(b.partitions()+2) }

// WriteTo stores the codes for Load or Open.
func (c *Codes) WriteTo(w io.Writer) (int64, error) {
	v := c.view.Load()
	if err := fetchAll(context.Background(), v.segments); err != nil {
		return 0, err
	}
	s := c.book.merge(v.segments, nil)
	h := head{Codebook: c.book.checksum(), Covered: uint32(v.covered), Pruned: uint32(v.pruned)}
	for i := range h.Pages {
		from, to := s.page(i)
		h.Pages[i] = wire.Checksum(s.body[from:to])
	}
	data, err := binary.Append(nil, little, &h)
	if err != nil {
		return 0, err
	}
	data = append(data, arrow.GetBytes(s.starts)...)
	return wire.WriteAll(w, little.AppendUint32(data, wire.Checksum(data)), s.body[:cap(s.body)])
}

// readHead returns codes of one segment, which has no body yet.
func (b *Codebook) readHead(data []byte) (*Codes, *segment, *head, error) {
	end := b.HeadSize() - 4
	if len(data) < end+4 || wire.Checksum(data[:end]) != little.Uint32(data[end:]) {
		return nil, nil, nil, errors.New("its head fails its checksum, or is for another codebook")
	}
	h, s := new(head), &segment{stride: b.stride(), starts: make([]uint32, b.partitions()+1)}
	if err := binary.Read(bytes.NewReader(data), little, h); err != nil {
		return nil, nil, nil, err
	}
	copy(arrow.GetBytes(s.starts), data[binary.Size(h):])
	switch {
	case h.Codebook != b.checksum():
		return nil, nil, nil, errors.New("it is for another codebook")
	case s.starts[0] != 0 || !slices.IsSorted(s.starts) || s.len() > 2*int(h.Covered) || h.Pruned > h.Covered:
		return nil, nil, nil, errors.New("its partitions are out of order")
	}
	c := &Codes{book: b}
	c.view.Store(&view{[]*segment{s}, int(h.Covered), int(h.Pruned)})
	return c, s, h, nil
}

// Load returns the codes in data, which the caller has checked, and uses it in place.
func (b *Codebook) Load(data []byte) (*Codes, error) {
	c, s, _, err := b.readHead(data)
	if err != nil {
		return nil, err
	}
	body, size := data[b.HeadSize():], s.len()*s.stride
	if len(body) != size+kernel.BlockSpare {
		return nil, fmt.Errorf("its body has %d bytes, not %d", len(body), size+kernel.BlockSpare)
	}
	s.body, s.borrowed = body[:size:len(body)], true
	return c, nil
}

// Open returns the codes that begin with data. Their body is fetched, and checked,
// a page at a time as searches need it.
func (b *Codebook) Open(name string, data []byte, fetch Fetch) (*Codes, error) {
	c, s, h, err := b.readHead(data)
	if err == nil {
		s.pages = &pages{name: name, fetch: fetch, sums: h.Pages}
	}
	return c, err
}

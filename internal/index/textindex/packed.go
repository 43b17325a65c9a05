package textindex

import (
	"bytes"
	"encoding/binary"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/index/extsort"
)

// This file writes and parses version 2. The lists of each group of terms come before its glossary,
// so one pass writes both. A record of its external sort is uvarints: for each row its position,
// its length, its count, and the gaps between its places.

// trailerSize is what follows the skips of a list: its impacts, those of its tail, and the bytes of its blocks.
const trailerSize = 2*impactsSize + 4

// A packedWriter takes the lengths of the rows, and then the terms in order. It holds 16 bytes
// for each group.
type packedWriter struct {
	*sink
	sizes    *sizes.Table
	docs     documents
	starts   []uint64 // of each group's lists, and of its glossary
	terms    int
	last     []byte
	glossary []byte
}

func newPackedWriter(w io.Writer, table *sizes.Table) *packedWriter {
	p := &packedWriter{sink: newSink(w), sizes: table}
	p.put(le.AppendUint32(nil, packedVersion))
	return p
}

func (p *packedWriter) putLengths(some []byte) {
	p.docs.addLengths(some)
	p.put(some)
}

// putTerm writes a list, or what is left of it if its first blocks have been drained.
func (p *packedWriter) putTerm(term []byte, d *draft) error {
	start := p.size
	if f := d.full; f == nil {
		p.put(d.tail)
	} else {
		blocks := f.drained + int64(len(f.blocks))
		if start -= uint64(f.drained); blocks > math.MaxUint32 {
			return errs.Invalid("the word %.80q takes over 4 GiB of one text index", term)
		}
		p.put(f.blocks)
		p.put(d.tail)
		p.put(f.skips)
		p.putUint64(uint64(f.top.with(d.recent)), uint64(d.recent))
		p.put(le.AppendUint32(p.AvailableBuffer(), uint32(blocks)))
	}
	if len(p.glossary) == 0 {
		p.starts, p.last = append(p.starts, start), p.last[:0]
	}
	shared := 0
	for shared < min(len(term), len(p.last)) && term[shared] == p.last[shared] {
		shared++
	}
	p.glossary = wire.AppendBytes(wire.AppendInt(p.glossary, shared), term[shared:])
	p.glossary = wire.AppendInt(wire.AppendInt(p.glossary, d.n), p.size-start)
	p.last = append(p.last[:0], term...)
	if p.terms++; p.terms%p.sizes.TermGroup == 0 {
		p.endGroup()
	}
	return nil
}

func (p *packedWriter) endGroup() {
	if len(p.glossary) > 0 {
		p.starts = append(p.starts, p.size)
		p.put(p.glossary)
		p.glossary = p.glossary[:0]
	}
}

// end writes the table, for which it passes over the terms twice more, and the lengths once.
func (p *packedWriter) end(lengths, terms iter.Seq[[]byte]) (int64, error) {
	p.endGroup()
	p.starts = append(p.starts, p.size)
	p.put(make([]byte, -p.size%8))
	table := p.size
	eachFirst := func(visit func(term []byte)) {
		n := 0
		for term := range terms {
			if n%p.sizes.TermGroup == 0 {
				visit(term)
			}
			n++
		}
	}
	var end uint64
	p.putUint64(p.starts...)
	p.putUint64(end)
	eachFirst(func(term []byte) {
		end += uint64(len(term))
		p.putUint64(end)
	})
	for some := range lengths {
		for length := range slices.Chunk(some, 4) {
			p.put(append(p.AvailableBuffer(), shorten(le.Uint32(length))))
		}
	}
	eachFirst(p.put)
	p.putUint64(uint64(p.docs.covered), uint64(p.docs.rows), uint64(p.docs.words), uint64(len(p.starts)/2), uint64(p.sizes.PostingBlock), table)
	return p.finish()
}

func (b *Builder) writePacked(w io.Writer, terms []namedTerm) (int64, error) {
	p := newPackedWriter(w, b.sizes)
	p.putLengths(arrow.GetBytes(b.rowLengths))
	var term []byte
	for _, t := range terms {
		term = append(term[:0], t.term...)
		if err := p.putTerm(term, &t.draft); err != nil {
			return 0, err
		}
	}
	return p.end(slices.Values([][]byte{arrow.GetBytes(b.rowLengths)}), func(yield func([]byte) bool) {
		for _, t := range terms {
			if term = append(term[:0], t.term...); !yield(term) {
				return
			}
		}
	})
}

func (b *Builder) packedRecords(first uint32, yield func(key, value []byte) bool) {
	var key, value []byte
	var places []uint32
	var c cursor
	more := true
	send := func() { more, value = more && (len(value) == 0 || yield(key, value)), value[:0] }
	for _, t := range b.sorted() {
		key = append(key[:0], t.term...)
		c.walk(t.list(b.sizes.PostingBlock), func() {
			for c.i = range c.rows {
				position := c.rows[c.i]
				places = c.places(places[:0])
				value = wire.AppendInt(wire.AppendInt(value, first+position), b.rowLengths[position])
				if value = appendGaps(binary.AppendUvarint(value, uint64(len(places))), places); len(value) >= recordBytes {
					send()
				}
			}
		})
		if send(); !more {
			return
		}
	}
}

func writeSortedPacked(w io.Writer, table *sizes.Table, records extsort.Run) (_ int64, err error) {
	p, pack := newPackedWriter(w, table), packer{blockRows: table.PostingBlock}
	var term []byte
	var places []uint32
	var d draft
	for key, value := range records {
		if len(key) == 0 {
			p.putLengths(value)
			continue
		}
		if d.n > 0 && !bytes.Equal(key, term) {
			if err := p.putTerm(term, &d); err != nil {
				return 0, err
			}
			d = draft{tail: d.tail[:0]}
		}
		term = append(term[:0], key...)
		for r := wire.NewReader(value); r.Len() > 0; {
			position, length, place := r.Uint32(), r.Uint32(), uint32(0)
			places = places[:0]
			for range r.Count() {
				place += r.Uint32()
				places = append(places, place)
			}
			pack.add(&d, position, length, places)
		}
		if f := d.full; f != nil {
			p.put(f.blocks)
			f.drained, f.blocks = f.drained+int64(len(f.blocks)), f.blocks[:0]
		}
	}
	if d.n > 0 {
		if err := p.putTerm(term, &d); err != nil {
			return 0, err
		}
	}
	return p.end(lengthsIn(records), func(yield func([]byte) bool) {
		term = term[:0]
		for key := range records {
			if !bytes.Equal(key, term) {
				if term = append(term[:0], key...); !yield(term) {
					return
				}
			}
		}
	})
}

// A glossary reads the terms of a group, and where their lists are.
type glossary struct {
	rest       []byte
	rows       uint64 // of the last term read
	start, end uint64 // its list
}

// next returns the term that follows one, in its memory, or nil at the end.
func (g *glossary) next(term []byte) []byte {
	if len(g.rest) == 0 {
		return nil
	}
	shared, at := uvarint(g.rest, 0)
	own, at := uvarint(g.rest, at)
	end := at + int(min(own, uint64(len(g.rest)-at)))
	term = append(term[:min(shared, uint64(len(term)))], g.rest[at:end]...)
	rows, at := uvarint(g.rest, end)
	size, at := uvarint(g.rest, at)
	g.rest, g.rows, g.start, g.end = g.rest[at:], rows, g.end, g.end+size
	return term
}

// parseList returns a list of so many rows, or an empty one if the data cannot be that.
func parseList(data []byte, rows uint64, blockRows int) list {
	l := list{n: int(min(rows, noEnd)), top: unbounded, last: unbounded, blockRows: blockRows, tail: data}
	if l.n < blockRows {
		return l
	}
	trailer := len(data) - trailerSize
	skips := trailer - l.n/blockRows*skipSize
	if skips < 0 {
		return list{}
	}
	tail := min(int(le.Uint32(data[trailer+2*impactsSize:])), skips)
	// The blocks run on into the rest, so that few loads meet the end.
	l.blocks, l.tail, l.skips = data, data[tail:skips], data[skips:trailer]
	l.top, l.last = impacts(le.Uint64(data[trailer:])), impacts(le.Uint64(data[trailer+impactsSize:]))
	return l
}

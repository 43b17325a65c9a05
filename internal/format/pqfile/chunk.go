package pqfile

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// A chunk says where the pages of one column of one row group lie.
type chunk struct {
	*leaf
	codec  compress.Codec // nil if uncompressed
	snappy bool
	start  int64 // of the dictionary, if there is one

	// Both have an entry for each data page and one for the end. They are empty
	// if a page starts within a row, which only files without a page index allow.
	offsets, firstRows []int64

	dictionary atomic.Pointer[dictionary]
}

func (c *chunk) size() int64 { return 16 * int64(len(c.offsets)) }

// chunk finds the pages of a column on first use, and keeps them until Close. Of two callers
// that race, both do the work and one result is kept.
func (f *File) chunk(ctx context.Context, group, field int, l *leaf) (*chunk, error) {
	slot := &f.chunks[group*len(f.Fields)+field]
	if c := slot.Load(); c != nil {
		return c, nil
	}
	meta, err := f.meta.RowGroup(group).ColumnChunk(l.index)
	if err != nil {
		return nil, err
	}
	start, end := chunkBounds(f.meta, group, l.index, f.object.Size)
	c := &chunk{leaf: l, start: start, snappy: meta.Compression() == compress.Codecs.Snappy}
	if meta.Compression() != compress.Codecs.Uncompressed {
		if c.codec, err = compress.GetCodec(meta.Compression()); err != nil {
			return nil, err
		}
	}
	rows := f.Bounds[group+1] - f.Bounds[group]
	if index := meta.GetOffsetIndexLocation(); index != nil {
		err = f.readPageIndex(ctx, c, index, rows)
	} else {
		err = f.walkPages(ctx, c, end, meta.NumValues(), rows)
	}
	if errors.Is(err, errUnsupported) {
		c.offsets, c.firstRows = nil, nil
	} else if err != nil {
		return nil, err
	}
	if slot.CompareAndSwap(nil, c) {
		f.cache.pageLists.Add(c.size())
	}
	return slot.Load(), nil
}

func (f *File) readPageIndex(ctx context.Context, c *chunk, at *metadata.IndexLocation, rows int64) error {
	data, err := f.bytes(ctx, at.Offset, at.Offset+int64(at.Length))
	if err != nil {
		return err
	}
	var end int64
	for _, p := range metadata.NewOffsetIndex(data, nil, nil).GetPageLocations() {
		c.offsets, c.firstRows = append(c.offsets, p.Offset), append(c.firstRows, p.FirstRowIndex)
		end = p.Offset + int64(p.CompressedPageSize)
	}
	c.offsets, c.firstRows = append(c.offsets, end), append(c.firstRows, rows)
	if c.firstRows[0] != 0 || !slices.IsSorted(c.firstRows) || !slices.IsSorted(c.offsets) {
		return errors.New("a page index is out of order")
	}
	return nil
}

// walkPages makes up for a missing page index by reading the chunk once.
func (f *File) walkPages(ctx context.Context, c *chunk, end, values, rows int64) error {
	data, err := f.bytes(ctx, c.start, end)
	if err != nil {
		return err
	}
	var buffer []byte
	at, row := c.start, int64(0)
	for row < rows || values > 0 {
		h, body, rest, err := splitPage(data[at-c.start:])
		if err != nil {
			return err
		}
		if h.kind != dictionaryPage {
			values -= int64(h.values)
			c.offsets, c.firstRows = append(c.offsets, at), append(c.firstRows, row)
			n := h.values
			if c.maxRep > 0 {
				p, err := c.open(h, body, &buffer)
				if err != nil {
					return err
				}
				if first := p.rep; n > 0 && first.next() != 0 {
					return errUnsupported
				}
				n = p.rep.count(n, 0)
			}
			row += int64(n)
		}
		at = c.start + int64(len(data)-len(rest))
	}
	c.offsets, c.firstRows = append(c.offsets, at), append(c.firstRows, row)
	return nil
}

// A dictionary is a decompressed dictionary page.
type dictionary struct {
	data   []byte
	starts []uint32 // of each byte array's length, then the end
}

func (d *dictionary) value(i, width int) []byte {
	if width > 0 {
		return d.data[i*width:][:width]
	}
	return d.data[d.starts[i]+4 : d.starts[i+1]]
}

func (d *dictionary) size() int64 { return int64(len(d.data) + 4*len(d.starts)) }

func (f *File) dictionary(ctx context.Context, c *chunk) (*dictionary, error) {
	if d := c.dictionary.Load(); d != nil {
		return d, nil
	}
	data, err := f.bytes(ctx, c.start, c.offsets[0])
	if err != nil {
		return nil, err
	}
	h, body, _, err := splitPage(data)
	if err != nil {
		return nil, err
	}
	if err := h.verify(body); err != nil {
		return nil, err
	}
	if h.kind != dictionaryPage || h.encoding != parquet.Encodings.Plain && h.encoding != parquet.Encodings.PlainDict {
		return nil, errUnsupported
	}
	d := new(dictionary)
	if d.data, err = c.decompress(body, h.size, new([]byte)); err != nil {
		return nil, err
	}
	if c.width == 0 {
		at := uint32(0)
		for range h.values {
			d.starts = append(d.starts, at)
			at += 4 + uint32(len(d.data[at+4:][:binary.LittleEndian.Uint32(d.data[at:])]))
		}
		d.starts = append(d.starts, at)
	}
	f.cache.keep(c, d)
	return d, nil
}

const (
	maxDictionaryBytes = 64 << 20
	maxMappings        = 8192 // well under what systems allow a process
)

// A Cache bounds and counts what open files keep. The zero value is ready.
type Cache struct {
	mappings  atomic.Int64
	pageLists atomic.Int64

	mu           sync.Mutex
	holders      map[*chunk]struct{}
	dictionaries int64
}

// Size returns the bytes of page locations and dictionaries that are kept.
func (c *Cache) Size() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dictionaries + c.pageLists.Load()
}

func (c *Cache) keep(holder *chunk, d *dictionary) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !holder.dictionary.CompareAndSwap(nil, d) {
		return
	}
	if c.holders == nil {
		c.holders = map[*chunk]struct{}{}
	}
	c.holders[holder] = struct{}{}
	c.dictionaries += d.size()
	for victim := range c.holders { // at random, as fetches are
		if c.dictionaries <= maxDictionaryBytes {
			break
		}
		c.evict(victim)
	}
}

func (c *Cache) forget(holder *chunk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(holder)
	c.pageLists.Add(-holder.size())
}

func (c *Cache) evict(holder *chunk) {
	if d := holder.dictionary.Swap(nil); d != nil {
		c.dictionaries -= d.size()
		delete(c.holders, holder)
	}
}

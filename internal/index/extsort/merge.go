package extsort

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
)

// Head returns the first eight bytes of a key, padded with zeros. Keys with different
// heads compare as those do, which settles most comparisons without a visit to memory.
func Head(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// A cursor is the next record of a run, and what comes after it.
type cursor struct {
	head       uint64
	key, value []byte
	run        int
	frame      wire.Reader
	frames     []blob.Extent
}

func (c *cursor) before(other *cursor) bool {
	if c.head != other.head {
		return c.head < other.head
	}
	return cmp.Or(bytes.Compare(c.key, other.key), c.run-other.run) < 0
}

// merge returns the records of some of the file's runs as one.
func (f *File) merge(ctx context.Context, runs [][]blob.Extent) Run {
	return func(yield func(key, value []byte) bool) {
		var heap []*cursor
		for i, frames := range runs {
			if c := (&cursor{run: i, frames: frames}); f.advance(ctx, c) {
				heap = append(heap, c)
			}
		}
		for i := len(heap)/2 - 1; i >= 0; i-- {
			sink(heap, i)
		}
		for n := 0; len(heap) > 0 && f.err == nil && yield(heap[0].key, heap[0].value); n++ {
			gate.Pace(n)
			if !f.advance(ctx, heap[0]) {
				heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
			}
			sink(heap, 0)
		}
	}
}

// advance moves a cursor to its next record, and reports whether there is one.
func (f *File) advance(ctx context.Context, c *cursor) bool {
	if c.frame.Len() == 0 {
		if len(c.frames) == 0 {
			return false
		}
		data, err := f.medium.read(ctx, c.frames[0])
		if f.err = cmp.Or(f.err, err, ctx.Err()); f.err != nil {
			return false
		}
		c.frame, c.frames = *wire.NewReader(data), c.frames[1:]
	}
	c.key, c.value = c.frame.Bytes(), c.frame.Bytes()
	c.head = Head(c.key)
	return true
}

// sink moves heap[i] down to its place.
func sink(heap []*cursor, i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

// Package pkhash encodes and hashes primary keys, and keeps the block-list: the
// keys written to a source, which hide their older versions in older sources.
//
// A key is the values of its columns, one after another, in an encoding that is
// injective and orders as the values do. A hash only narrows a search: every
// match is confirmed on the key itself. The package does no I/O, and leaves it to
// package scan to decide which rows are live.
package pkhash

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A Hasher hashes encoded keys with xxhash. The zero Hasher has seed zero.
type Hasher struct {
	// Seed differs between databases, so that keys which collide in one do not
	// collide in all.
	Seed uint64 `json:"seed"`
	// Drop is the number of low bits that are cleared, to provoke collisions. It
	// also voids the seed, so that the same keys collide in every run of a test.
	Drop uint8 `json:"drop,omitempty"`
}

// Sum returns the hash of an encoded key.
func (h Hasher) Sum(key []byte) uint32 {
	if h.Drop > 0 {
		h.Seed = 0
	}
	var buf [64]byte
	binary.LittleEndian.PutUint64(buf[:], h.Seed)
	var sum uint64
	if len(key) <= len(buf)-8 {
		sum = xxhash.Sum64(buf[:8+copy(buf[8:], key)])
	} else {
		var d xxhash.Digest
		d.ResetWithSeed(h.Seed)
		_, _ = d.Write(key) // never fails
		sum = d.Sum64()
	}
	return uint32(sum>>32) >> h.Drop << h.Drop
}

// Encode returns the key of each row of the given key columns. It refuses NULLs,
// and by name the types that cannot be keys: floats and nested types.
func Encode(h Hasher, cols ...arrow.Array) (*Keys, error) {
	if len(cols) == 0 {
		return nil, errs.Invalid("a key needs at least one column")
	}
	data := make([]arrow.ArrayData, len(cols))
	for i, col := range cols {
		switch dt := col.DataType(); {
		case !column.Ordered(dt) || arrow.IsFloating(dt.ID()):
			return nil, errs.Invalid("key column %d has type %s, which cannot be a key", i, dt)
		case col.NullN() > 0:
			return nil, errs.Invalid("key column %d holds a NULL", i)
		case col.Len() != cols[0].Len():
			return nil, errs.Invalid("key column %d has %d rows, and column 0 has %d", i, col.Len(), cols[0].Len())
		}
		data[i] = col.Data()
	}
	keys := new(Keys)
	keys.AddRows(h, data)
	return keys, nil
}

// Keys is a list of encoded keys with their hashes. A copy of the value is a
// view that later additions to the original do not disturb.
type Keys struct {
	data  []byte
	items []item
}

type item struct{ end, hash uint32 }

// Len returns the number of keys.
func (k *Keys) Len() int { return len(k.items) }

// Size returns the bytes that the keys take.
func (k *Keys) Size() int { return len(k.data) + 8*len(k.items) }

// Key returns key i, which the caller must not change.
func (k *Keys) Key(i int) []byte {
	start := uint32(0)
	if i > 0 {
		start = k.items[i-1].end
	}
	return k.data[start:k.items[i].end]
}

// Hash returns the hash of key i.
func (k *Keys) Hash(i int) uint32 { return k.items[i].hash }

// Add adds a copy of an encoded key.
func (k *Keys) Add(key []byte, hash uint32) {
	k.data = append(k.data, key...)
	k.items = append(k.items, item{uint32(len(k.data)), hash})
}

// AddRows adds the key of each row of columns that Encode would accept.
func (k *Keys) AddRows(h Hasher, cols []arrow.ArrayData) {
	rows := cols[0].Len()
	k.items = slices.Grow(k.items, rows)
	if len(cols) == 1 && cols[0].DataType().ID() == arrow.INT64 {
		k.data = slices.Grow(k.data, 8*rows)
		for _, v := range column.Values[uint64](cols[0]) {
			k.data = binary.BigEndian.AppendUint64(k.data, v^1<<63)
			k.items = append(k.items, item{uint32(len(k.data)), h.Sum(k.data[len(k.data)-8:])})
		}
		return
	}
	for row := range rows {
		start := len(k.data)
		for _, col := range cols {
			k.data = column.AppendOrdered(k.data, col, row)
		}
		k.items = append(k.items, item{uint32(len(k.data)), h.Sum(k.data[start:])})
	}
}

// Reset empties the list and reuses its memory, which ends all views of it.
func (k *Keys) Reset() { k.data, k.items = k.data[:0], k.items[:0] }

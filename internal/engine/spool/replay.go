package spool

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
)

// Replay calls fn with each operation, in order and cut into pieces. Given keys, it may leave
// out the rows of a divisible operation that have none of them. The rows may lie in a mapped file until Close.
func (s *Spool) Replay(ctx context.Context, only *pkhash.Keys, fn func(settle.Op) error) error {
	var wanted *hashSet
	if only != nil {
		wanted = newHashSet(only)
	}
	for _, p := range s.parts {
		chunks, err := p.holding(ctx, wanted)
		if err != nil {
			return err
		}
		body := p.body
		if p.object != nil && len(chunks) > 1 && s.pool.Remote() { // one request, not one for each
			if body, _, err = p.object.Read(ctx, p.bodyAt); err != nil {
				return err
			}
		}
		for _, c := range chunks {
			var data []byte
			if body != nil {
				data = body[c.Offset:][:c.Size]
			} else if data, _, err = p.object.Read(ctx, c.Extent); err != nil {
				return err
			}
			if err := cmp.Or(ctx.Err(), s.decode(data, c.rows, fn)); err != nil {
				return err
			}
		}
	}
	return nil
}

// A choice is a chunk, and those of its rows that are wanted: in order, or nil for all.
type choice struct {
	blob.Extent
	rows []uint32
}

// holding returns the chunks that may bear on some keys, or for nil all of them.
func (p *part) holding(ctx context.Context, wanted *hashSet) (chosen []choice, _ error) {
	hashes := p.hashes
	if p.object != nil && wanted != nil {
		data, _, err := p.object.Read(ctx, p.hashesAt)
		if err != nil {
			return nil, err
		}
		hashes = arrow.GetData[uint32](data)
	}
	for _, c := range p.chunks {
		var rows []uint32
		if wanted != nil {
			if !c.general {
				rows = wanted.among(hashes[:c.rows])
			}
			hashes = hashes[c.rows:]
		}
		if wanted == nil || c.general || rows != nil {
			chosen = append(chosen, choice{c.Extent, rows})
		}
	}
	return chosen, nil
}

// decode calls fn with each entry of a chunk, cut down to some of the chunk's rows unless those are nil.
func (s *Spool) decode(data []byte, only []uint32, fn func(settle.Op) error) error {
	for r, first := wire.NewReader(data), uint32(0); r.Len() > 0; {
		f := s.forms[r.Int()]
		if f.Keyed() {
			if key := r.Bytes(); len(key) > 0 {
				f.Key = key
			}
			f.Rank = r.Int64()
			cols := make([]arrow.Array, f.schema.NumFields())
			for i := range cols {
				col, err := column.Assemble(f.schema.Field(i).Type, r)
				if err != nil {
					return err
				}
				cols[i] = array.MakeFromData(col)
			}
			if end := first + uint32(cols[0].Len()); only != nil {
				cols, first = take(cols, only, first, end), end
			}
			f.Rows = array.NewRecordBatch(f.schema, cols, int64(cols[0].Len()))
		}
		if err := fn(f.Op); err != nil {
			return err
		}
	}
	return nil
}

// take returns those of some rows that lie in columns which hold the rows [first, end).
func take(cols []arrow.Array, rows []uint32, first, end uint32) []arrow.Array {
	from, _ := slices.BinarySearch(rows, first)
	to, _ := slices.BinarySearch(rows, end)
	rows = slices.Clone(rows[from:to])
	for i := range rows {
		rows[i] -= first
	}
	for i, col := range cols {
		cols[i] = column.Take(col, rows)
	}
	return cols
}

// A hashSet is asked for every row of a spool, and has few of them. So a bitmap that fits in
// the processor's cache answers first.
type hashSet struct {
	likely [1 << 14]uint64
	exact  map[uint32]bool
}

func newHashSet(keys *pkhash.Keys) *hashSet {
	s := &hashSet{exact: make(map[uint32]bool, keys.Len())}
	for i := range keys.Len() {
		hash := keys.Hash(i)
		s.likely[hash>>18] |= 1 << (hash >> 12 % 64)
		s.exact[hash] = true
	}
	return s
}

// among returns the numbers of those of some hashes that the set has, or nil.
func (s *hashSet) among(hashes []uint32) (found []uint32) {
	for i, hash := range hashes {
		if s.likely[hash>>18]>>(hash>>12%64)&1 != 0 && s.exact[hash] {
			found = append(found, uint32(i))
		}
	}
	return found
}

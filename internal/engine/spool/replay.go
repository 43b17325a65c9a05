package spool

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
)

// Replay calls fn with each operation, in order and cut into pieces. Given keys, it may leave
// out the pieces that have none of them. The rows may lie in a mapped file until Close.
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
			if err := cmp.Or(ctx.Err(), s.decode(data, fn)); err != nil {
				return err
			}
		}
	}
	return nil
}

// holding returns the chunks that may bear on some keys, or for nil all of them.
func (p *part) holding(ctx context.Context, wanted *hashSet) (chunks []chunk, _ error) {
	if wanted == nil {
		return p.chunks, nil
	}
	hashes := p.hashes
	if p.object != nil {
		data, _, err := p.object.Read(ctx, p.hashesAt)
		if err != nil {
			return nil, err
		}
		hashes = arrow.GetData[uint32](data)
	}
	for _, c := range p.chunks {
		if c.general || slices.ContainsFunc(hashes[:c.rows], wanted.has) {
			chunks = append(chunks, c)
		}
		hashes = hashes[c.rows:]
	}
	return chunks, nil
}

// decode calls fn with each entry of a chunk.
func (s *Spool) decode(data []byte, fn func(settle.Op) error) error {
	for r := wire.NewReader(data); r.Len() > 0; {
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
			f.Rows = array.NewRecordBatch(f.schema, cols, int64(cols[0].Len()))
		}
		if err := fn(f.Op); err != nil {
			return err
		}
	}
	return nil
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

func (s *hashSet) has(hash uint32) bool {
	return s.likely[hash>>18]>>(hash>>12%64)&1 != 0 && s.exact[hash]
}

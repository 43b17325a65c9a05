package scan

import (
	"context"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/pkhash"
)

// RowIDs returns the row ids of layer i. They are the layer's own, unless those do not lie
// above the ids of the layers below: the stack then moves them up.
func (v View) RowIDs(ctx context.Context, i int) (*RowIDs, error) {
	if err := v.has(i); err != nil {
		return nil, err
	}
	l := &v.stack.layers[i]
	set, err := l.RowIDs(ctx)
	if err != nil || l.shift == 0 {
		return set, err
	}
	return new(rowid.Shift(*set, l.shift)), nil
}

// FindIDs returns an entry for each row id, which is found if that row is live.
func (v View) FindIDs(ctx context.Context, ids []uint64) (_ []Entry, err error) {
	defer parallel.Guard().End(&err)
	entries, masks, sets := make([]Entry, len(ids)), make([]*Mask, v.Layers()), v.stack.idCache()
	for i, id := range ids {
		ref, ok, err := sets.locate(ctx, id)
		if ok && masks[ref.Source] == nil {
			masks[ref.Source], err = v.Mask(ctx, ref.Source)
		}
		if err != nil {
			return nil, err
		}
		if ok && masks[ref.Source].Has(ref.Position) {
			entries[i] = Entry{true, pkhash.RowRef(int(ref.Position)), ref.Source}
		}
	}
	return entries, nil
}

// An idCache keeps the row ids of each layer at hand, for one goroutine.
type idCache struct {
	stack *Stack
	sets  []*RowIDs
}

func (s *Stack) idCache() idCache { return idCache{s, make([]*RowIDs, len(s.layers))} }

func (c idCache) of(ctx context.Context, layer int) (_ *RowIDs, err error) {
	if c.sets[layer] == nil {
		c.sets[layer], err = View{stack: c.stack}.RowIDs(ctx, layer)
	}
	return c.sets[layer], err
}

// locate returns where the row with an id is stored, live or not.
func (c idCache) locate(ctx context.Context, id uint64) (ref Ref, ok bool, err error) {
	ref.Source = c.stack.ids.Source(id)
	if ref.Source < 0 {
		return ref, false, nil
	}
	set, err := c.of(ctx, ref.Source)
	if err != nil {
		return ref, false, err
	}
	ref.Position, ok = set.Position(id)
	return ref, ok, nil
}

// touch prepares for locating an id, and leaves any failure for that to report.
func (c idCache) touch(ctx context.Context, id uint64) {
	if layer := c.stack.ids.Source(id); layer >= 0 {
		if set, err := c.of(ctx, layer); err == nil {
			set.Touch(id)
		}
	}
}

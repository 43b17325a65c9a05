package scan

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
)

// Stacked is one layer as a [View] sees it: a [Source] with the view's live mask. It is
// [KeyIndexed].
type Stacked struct {
	rows
	carrier
	view  View
	layer int
	live  atomic.Pointer[Mask]
}

type (
	rows    = Source
	carrier = sizes.Carrier
)

var _ KeyIndexed = (*Stacked)(nil)

// Source returns layer i. It opens no other.
func (v View) Source(ctx context.Context, i int) (*Stacked, error) {
	if err := v.has(i); err != nil {
		return nil, err
	}
	src, err := v.stack.layers[i].Source(ctx, v.sees(i))
	if err != nil {
		return nil, err
	}
	return &Stacked{rows: src, carrier: sizes.Carry(definition.Sizes(v.stack.def)), view: v, layer: i}, nil
}

// Sources returns every layer, each a [*Stacked], and resolves the view. Remote layers
// and their masks are fetched all at once.
func (v View) Sources(ctx context.Context) ([]Source, error) {
	sources := make([]Source, v.Layers())
	err := parallel.Cancelling(ctx, parallel.Width(v.stack.remote), 2*len(sources), func(ctx context.Context, step int) (err error) {
		switch i := step / 2; {
		case step%2 == 0:
			sources[i], err = v.Source(ctx, i)
		case v.stack.layers[i].fetcher != nil:
			_, _ = v.stack.layers[i].Mask(ctx, All) // a failure is left for the read that needs it
		}
		return err
	})
	if err == nil {
		err = v.Resolve(ctx)
	}
	if err != nil {
		return nil, err
	}
	return sources, nil
}

// Gather copies columns of some rows, as the function [Gather] does. It opens only the
// layers that hold them, and fetches their blocks all at once.
func (v View) Gather(ctx context.Context, cols []int, refs []Ref) ([]arrow.Array, error) {
	if err := v.Prefetch(ctx, cols, refs); err != nil {
		return nil, err
	}
	var sources []Source
	numbers := map[int]int{}
	refs = slices.Clone(refs)
	for i, ref := range refs {
		n, ok := numbers[ref.Source]
		if !ok {
			src, err := v.Source(ctx, ref.Source)
			if err != nil {
				return nil, err
			}
			n, sources = len(sources), append(sources, src)
			numbers[ref.Source] = n
		}
		refs[i].Source = n
	}
	return Gather(ctx, v.stack.def.Schema(), sources, cols, refs)
}

// Prefetch fetches columns of some rows all at once, from the layers where each block is
// a request. A block that fails is left for its read to report.
func (v View) Prefetch(ctx context.Context, cols []int, refs []Ref) error {
	if !v.stack.remote {
		return nil
	}
	positions := map[int][]uint32{}
	for _, ref := range refs {
		if v.has(ref.Source) == nil && v.stack.layers[ref.Source].fetcher != nil {
			positions[ref.Source] = append(positions[ref.Source], ref.Position)
		}
	}
	wanted := slices.Sorted(maps.Keys(positions))
	return parallel.Requests(ctx, len(wanted), func(ctx context.Context, i int) error {
		return v.stack.layers[wanted[i]].fetcher.PrefetchRows(ctx, positions[wanted[i]], cols)
	})
}

// Live returns the live mask.
func (s *Stacked) Live(ctx context.Context) (*Mask, error) {
	if live := s.live.Load(); live != nil {
		return live, nil
	}
	live, err := s.view.Mask(ctx, s.layer)
	if err == nil {
		s.live.Store(live)
	}
	return live, err
}

// KeyColumns implements [KeyIndexed].
func (s *Stacked) KeyColumns() []int { return s.view.stack.def.Key() }

// LookupKeys implements [KeyIndexed].
func (s *Stacked) LookupKeys(ctx context.Context, keys [][]byte) (positions []uint32, err error) {
	l, n := &s.view.stack.layers[s.layer], s.view.sees(s.layer)
	for _, key := range keys {
		ref, ok, err := l.Lookup(ctx, key, s.view.stack.def.Hasher().Sum(key), n)
		if err != nil {
			return nil, err
		}
		if ok && !ref.IsDelete() {
			positions = append(positions, ref.Index())
		}
	}
	slices.Sort(positions)
	return slices.Compact(positions), nil
}

// Prefetch loads columns of a block all at once, where each is a request.
func (s *Stacked) Prefetch(ctx context.Context, block int, cols []int) {
	if p, ok := s.rows.(prefetcher); ok {
		p.Prefetch(ctx, block, cols)
	}
}

// Remote reports whether each block is a request.
func (s *Stacked) Remote() bool { return s.view.stack.layers[s.layer].fetcher != nil }

// InPlace reports whether no block has to be fetched or decompressed.
func (s *Stacked) InPlace() bool {
	l, ok := s.rows.(locator)
	return !ok || l.InPlace()
}

// Locate returns where the rows of a column of a block lie, or nil.
func (s *Stacked) Locate(block, col int) *Locator {
	if l, ok := s.rows.(locator); ok {
		return l.Locate(block, col)
	}
	return nil
}

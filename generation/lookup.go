package generation

import (
	"context"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// Lookup returns the newest write of a key in the generation. A row that is in the deletion
// vector gives [pkhash.Forgotten]: the write that replaced it was in a newer layer, which a
// stack asks first. It reads a mapped file in place, so like [Generation.Column]'s arrays it
// faults if that is truncated, unless it is called through a stack.
func (h *Handle) Lookup(ctx context.Context, key []byte, hash uint32, _ int) (_ pkhash.Ref, _ bool, err error) {
	if !h.mayHold(key, key) {
		return 0, false, nil
	}
	f, err := h.openFile(ctx)
	if err != nil {
		return 0, false, err
	}
	ref, ok, err := h.find(ctx, f, key, hash)
	if !ok || err != nil {
		return 0, false, err
	}
	return h.amend(ctx, ref)
}

// LookupAll is Lookup for many keys. It reads the key index from front to back.
func (h *Handle) LookupAll(ctx context.Context, probes *pkhash.Probes, _ int) (err error) {
	if !h.mayHold(probes.Sort()) {
		return nil
	}
	defer parallel.Guard().End(&err)
	f, err := h.openFile(ctx)
	if err != nil {
		return err
	}
	return h.findAll(ctx, f, probes, func(probe int, ref pkhash.Ref) error {
		ref, ok, err := h.amend(ctx, ref)
		if ok {
			probes.Found(probe, ref)
		}
		return err
	})
}

// findWithinBounds spares the key index the probes that the generation's least and greatest key rule out.
func (h *Handle) findWithinBounds(ctx context.Context, f *file, probes *pkhash.Probes, found func(probe int, ref pkhash.Ref) error) error {
	sample, within := min(probes.Len(), 8), 0 // the first by hash are as good as any
	for j := range sample {
		if h.info.MayHold(probes.Key(j), probes.Key(j)) {
			within++
		}
	}
	if 4*within >= 3*sample { // too few would go to pay for a copy of the others
		return f.findAll(ctx, probes, found)
	}
	some, origins := probes.Between(h.info.MinKey, h.info.MaxKey)
	return f.findAll(ctx, some, func(probe int, ref pkhash.Ref) error { return found(int(origins[probe]), ref) })
}

// BlockList returns a probe for each of the generation's keys. It encodes them again from
// the key columns, which a stack spares the layers that it is told are resolved.
func (h *Handle) BlockList(ctx context.Context, _, _ int) (_ *pkhash.Probes, err error) {
	defer parallel.Guard().End(&err)
	g, err := h.Open(ctx)
	if err != nil {
		return nil, err
	}
	newest, err := g.file.live(ctx) // its own, whatever newer layers have done since
	if err != nil {
		return nil, err
	}
	keys, hasher := new(pkhash.Keys), h.def.Hasher()
	for block := range g.file.blocks {
		if err := g.addKeys(ctx, keys, block); err != nil {
			return nil, err
		}
	}
	for d, err := range h.Deletes(ctx, 0, scan.All) {
		if err != nil {
			return nil, err
		}
		keys.Add(d.Key, hasher.Sum(d.Key))
	}
	probes := pkhash.NewProbes(keys, keys.Len())
	for i := range keys.Len() {
		if i >= h.info.Rows || newest.Has(uint32(i)) {
			probes.Add(i)
		}
	}
	return probes, nil
}

// addKeys encodes the key of each row of a block.
func (g *Generation) addKeys(ctx context.Context, keys *pkhash.Keys, block int) (err error) {
	defer parallel.Guard().End(&err)
	cols, err := column.ReadBlock(ctx, g, block, g.def.Key())
	if err == nil {
		keys.AddRows(g.def.Hasher(), column.Data(cols))
	}
	return err
}

// Remote reports whether reads are requests, and not loads from a mapping.
func (h *Handle) Remote() bool { return h.object.Pool().Remote() }

// Cached reports whether a Lookup can start without a request.
func (h *Handle) Cached(key []byte, hash uint32) bool {
	if !h.mayHold(key, key) {
		return true
	}
	f := h.opened.Peek()
	return f != nil && !h.rekeyed() && (*f).hasKeyPage(hash)
}

// Touch starts to bring the first slot that a Lookup will read into the processor's cache, if it is in memory.
func (h *Handle) Touch(key []byte, hash uint32) {
	if f := h.opened.Peek(); f != nil && h.mayHold(key, key) {
		(*f).touchSlot(hash)
	}
}

// Warm fetches what LookupAll will read for sorted probes, and some columns of the rows that
// it will find, in as few round trips as it can.
func (h *Handle) Warm(ctx context.Context, probes *pkhash.Probes, cols []int) error {
	if !h.mayHold(probes.Sort()) {
		return nil
	}
	steps := 1
	if h.dead() > 0 && h.live.Peek() == nil {
		steps = 2
	}
	return parallel.Requests(ctx, steps, func(ctx context.Context, step int) error {
		if step == 1 {
			_, _ = h.vector(ctx) // a failure is left for the lookup to report
			return nil
		}
		f, err := h.openFile(ctx)
		if err != nil {
			return err
		}
		probes := probes
		if h.rekeyed() {
			probes, _ = h.narrow(f, probes)
		}
		if err := f.prefetchKeys(ctx, probes); err != nil {
			return err
		}
		var positions []uint32
		err = f.match(ctx, probes, func(m match) error {
			if !m.ref.IsDelete() {
				positions = append(positions, m.ref.Index())
			}
			return nil
		})
		if err != nil {
			return err
		}
		return h.PrefetchRows(ctx, positions, cols)
	})
}

// PrefetchRows fetches columns of the blocks that hold some positions, all at once. A block
// that fails is left for its read to report.
func (h *Handle) PrefetchRows(ctx context.Context, positions []uint32, cols []int) error {
	g, err := h.Open(ctx)
	if err != nil {
		return err
	}
	var blocks []int
	seen := make([]bool, len(g.Bounds()))
	for _, pos := range positions {
		if b := column.BlockOf(g.Bounds(), pos); int(pos) < h.info.Rows && !seen[b] {
			seen[b], blocks = true, append(blocks, b)
		}
	}
	return parallel.Requests(ctx, len(blocks), func(ctx context.Context, i int) error {
		g.Prefetch(ctx, blocks[i], cols)
		return nil
	})
}

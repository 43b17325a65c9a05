package generation

import (
	"cmp"
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/pkhash"
)

// This file finds keys in a generation that was written before its table's key was widened. Its
// key index, deletes and bounds keep the narrow encoding until a compaction rewrites it.

func (h *Handle) rekeyed() bool { return h.info.Schema < definition.Table(h.def).Rekeyed }

// mayHold reports whether any key from least to greatest can be in the file.
func (h *Handle) mayHold(least, greatest []byte) bool {
	return h.info.MayHold(least, greatest) || h.rekeyed()
}

// find is that of the file, for a key as the handle's definition encodes it.
func (h *Handle) find(ctx context.Context, f *file, key []byte, hash uint32) (pkhash.Ref, bool, error) {
	if !h.rekeyed() {
		return f.find(ctx, key, hash)
	}
	narrow, ok := definition.Table(h.def).KeyUnder(nil, key, f.Table)
	if !ok {
		return 0, false, nil
	}
	return f.find(ctx, narrow, f.Hasher.Sum(narrow))
}

// findAll is to file.findAll as find is to file.find.
func (h *Handle) findAll(ctx context.Context, f *file, probes *pkhash.Probes, found func(probe int, ref pkhash.Ref) error) error {
	if !h.rekeyed() {
		return h.findWithinBounds(ctx, f, probes, found)
	}
	narrow, origins := h.narrow(f, probes)
	err := f.findAll(ctx, narrow, func(probe int, ref pkhash.Ref) error {
		narrow.Found(probe, ref)
		return nil
	})
	var matches []match
	err = cmp.Or(err, narrow.Take(func(key int, ref pkhash.Ref) error {
		matches = append(matches, match{origins[key], ref})
		return nil
	}))
	slices.SortFunc(matches, func(a, b match) int { return cmp.Compare(a.probe, b.probe) })
	for i := 0; i < len(matches) && err == nil; i++ {
		err = found(matches[i].probe, matches[i].ref)
	}
	return err
}

// narrow returns sorted probes for the keys that the file can have, and for each key the probe that it came from.
func (h *Handle) narrow(f *file, probes *pkhash.Probes) (_ *pkhash.Probes, origins []int) {
	keys := new(pkhash.Keys)
	narrow := pkhash.NewProbes(keys, probes.Len())
	var key []byte
	for j := range probes.Len() {
		var ok bool
		if key, ok = definition.Table(h.def).KeyUnder(key[:0], probes.Key(j), f.Table); ok {
			keys.Add(key, f.Hasher.Sum(key))
			narrow.Add(len(origins))
			origins = append(origins, j)
		}
	}
	narrow.Sort()
	return narrow, origins
}

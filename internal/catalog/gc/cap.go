package gc

import (
	"context"
	"errors"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// fitFloor returns the oldest of the writer's versions, from floor on, that leaves no more than
// the cap to retention alone. What a pin or a snapshot keeps does not count, since no floor
// would free it. A higher floor never leaves more, so it bisects.
func (c *collection) fitFloor(ctx context.Context, head *manifest.Manifest, floor uint64) (uint64, error) {
	if c.cap == 0 || floor >= head.Base {
		return floor, nil
	}
	objects, err := c.chain.Store.List(ctx, string(c.chain.Dir))
	if err != nil {
		return 0, err
	}
	var retained []store.Object
	var total int64
	next := *head // as it will be, since the commit of a floor supersedes the head too
	next.Version++
	err = c.meter.classify(ctx, c.chain, &next, objects, func(o store.Object, use Use) {
		if use == Retained {
			retained, total = append(retained, o), total+o.Size
		}
	})
	if err != nil || total <= c.cap {
		return floor, err
	}
	fit, reader := head.Base, c.chain.Reader()
	for low, high := floor, head.Base; low < high; {
		mid := low + (high-low)/2
		m, err := c.chain.Read(ctx, reader, mid)
		if err == nil && m.Base != mid { // the floor would be its base, which may have other annexes
			m, err = c.chain.Read(ctx, reader, m.Base)
		}
		switch {
		case errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrCorrupt):
			low = mid + 1 // another collector is past it, or it is of no use to anyone
		case err != nil:
			return 0, err
		case leftAt(c.chain, m, retained) > c.cap:
			low = mid + 1
		default:
			high, fit = mid, m.Base
		}
	}
	return max(floor, fit), nil
}

// leftAt returns the bytes of some objects that stay at a floor.
func leftAt(chain *catalog.Chain, floor *manifest.Manifest, objects []store.Object) (bytes int64) {
	used := map[string]bool{}
	for _, f := range slices.AppendSeq(floor.Annexes(), floor.Files()) {
		used[f.Name] = true
	}
	for _, o := range objects {
		if used[o.Name] || !predates(chain.Dir.Parse(o.Name), floor) {
			bytes += o.Size
		}
	}
	return bytes
}

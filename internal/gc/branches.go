package gc

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/blob"
	"github.com/freshet-db/freshet/internal/disk"
	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/manifest"
	"github.com/freshet-db/freshet/wal"
)

// findAbandoned returns the objects of the pins of copies and forks that died
// half way. A fork of main is pinned and named in one commit, so it is never one.
func findAbandoned(ctx context.Context, chain *manifest.Chain, head *manifest.Manifest) (objects []string, err error) {
	var forks []manifest.Pin
	for _, pin := range head.Pins {
		switch {
		case chain.Now().Sub(pin.Time) < manifest.AbandonAfter:
		case pin.Kind == manifest.Copy:
			objects = append(objects, pin.Object)
		case pin.Kind == manifest.Fork && chain.Dir != manifest.Main:
			forks = append(forks, pin)
		}
	}
	if len(forks) == 0 {
		return objects, nil
	}
	// An empty commit takes the version that a stalled fork is about to create.
	// When that tries again, it finds its pin too old.
	unnamed := func(main *manifest.Manifest) []manifest.Pin {
		return slices.DeleteFunc(slices.Clone(forks), func(p manifest.Pin) bool { return main.Has(manifest.Dir(p.Name)) })
	}
	main, err := chain.Of(manifest.Main).Commit(ctx, func(next *manifest.Manifest) error {
		if len(unnamed(next)) == 0 {
			return manifest.ErrUnchanged
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, pin := range unnamed(main) {
		objects = append(objects, pin.Object)
	}
	return objects, nil
}

// sweepDropped empties the folders of deleted branches, and of the deleted
// branches that those had not yet collected.
func sweepDropped(ctx context.Context, parent *manifest.Chain, dirs []manifest.Dir) error {
	for _, dir := range dirs {
		if !strings.HasPrefix(string(dir), "branches/") {
			continue
		}
		chain := parent.Of(dir)
		head, err := chain.Head(ctx)
		if err == nil {
			children := slices.Clone(head.Dropped)
			for _, pin := range head.Pins {
				if pin.Kind == manifest.Fork { // its deletion was cut short
					children = append(children, manifest.Dir(pin.Name))
				}
			}
			if err := sweepDropped(ctx, chain, children); err != nil {
				return err
			}
			err = chain.Evict(ctx, head)
		}
		// A folder that is half swept looks damaged.
		if err != nil && !errors.Is(err, manifest.ErrNoChain) && !errors.Is(err, errs.ErrCorrupt) {
			return err
		}
		if err := empty(ctx, chain); err != nil {
			return err
		}
	}
	return nil
}

// empty deletes all that a branch has made, except the fences of its log, which
// keep a stalled writer from acknowledging a write.
func empty(ctx context.Context, chain *manifest.Chain) error {
	st, dir := chain.Store, chain.Dir
	if err := wal.Trim(ctx, st, dir.Log(), math.MaxUint64); err != nil {
		return err
	}
	objects, err := st.List(ctx, string(dir))
	if err != nil {
		return err
	}
	_, local := st.(*disk.Store)
	return blob.Each(ctx, len(objects), func(ctx context.Context, i int) error {
		name := objects[i].Name
		if dir.Parse(name).Kind != manifest.Unknown || disk.FinalName(name) == dir.Hint() ||
			local && (name == dir.Lock() || strings.HasPrefix(name, dir.Log()+"/")) {
			return st.Delete(ctx, name)
		}
		return nil
	})
}

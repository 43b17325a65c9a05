package gc

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// findAbandoned returns the objects of the pins of copies and forks that died
// half way. A fork of main is pinned and named in one commit, so it is never one.
func findAbandoned(ctx context.Context, chain *catalog.Chain, head *manifest.Manifest) (objects []string, err error) {
	var forks []*manifest.Pin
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
	unnamed := func(main *manifest.Manifest) []*manifest.Pin {
		return slices.DeleteFunc(slices.Clone(forks), func(p *manifest.Pin) bool { return main.Has(manifest.Dir(p.Name)) })
	}
	main, err := chain.Of(manifest.Main).Commit(ctx, func(next *manifest.Manifest) error {
		if len(unnamed(next)) == 0 {
			return catalog.ErrUnchanged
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

// sweepDropped empties the folders of deleted branches, and returns those that it
// has finished. The others must stay listed, for the next collection.
func sweepDropped(ctx context.Context, parent *catalog.Chain, dirs []manifest.Dir) (gone []manifest.Dir, err error) {
	err = parallel.Despite(ctx, 1, len(dirs), func(i int) error {
		err := sweepBranch(ctx, parent.Of(dirs[i]))
		if err == nil {
			gone = append(gone, dirs[i])
		}
		return err
	})
	return gone, err
}

// sweepBranch empties the folder of a deleted branch. Those of the deleted branches
// that it had not yet collected go first, since only its manifest names them.
func sweepBranch(ctx context.Context, chain *catalog.Chain) error {
	if !within(string(chain.Dir), manifest.Forks) {
		return nil
	}
	view := chain.View(manifest.Scope{NoTables: true}) // they may lie in annexes of its parent, which nothing keeps now
	head, err := view.Head(ctx)
	if err == nil {
		children := slices.Clone(head.Dropped)
		for _, pin := range head.Pins {
			if pin.Kind == manifest.Fork { // its deletion was cut short
				children = append(children, manifest.Dir(pin.Name))
			}
		}
		if _, err := sweepDropped(ctx, chain, children); err != nil {
			return err
		}
		err = view.Evict(ctx, head)
	}
	// A folder that is half swept looks damaged.
	if err != nil && !errors.Is(err, catalog.ErrNoChain) && !errors.Is(err, errs.ErrCorrupt) {
		return err
	}
	return empty(ctx, chain)
}

// empty deletes all that a branch has made, except the fences of its log, which
// keep a stalled writer from acknowledging a write.
func empty(ctx context.Context, chain *catalog.Chain) error {
	st, dir := chain.Store, chain.Dir
	trimErr := wal.Trim(ctx, st, dir.Log(), math.MaxUint64)
	objects, err := st.List(ctx, string(dir))
	if err != nil {
		return err
	}
	_, local := st.(store.Disk)
	var made []store.Object
	for _, o := range objects {
		if dir.Parse(o.Name).Kind != manifest.Unknown || disk.FinalName(o.Name) == dir.Hint() ||
			local && (o.Name == dir.Lock() || strings.HasPrefix(o.Name, dir.Log()+"/")) {
			made = append(made, o)
		}
	}
	_, err = deleteAll(ctx, st, made)
	return errors.Join(trimErr, err)
}

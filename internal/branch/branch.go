package branch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-db/freshet/internal/disk"
	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/manifest"
	"github.com/freshet-db/freshet/internal/schema"
)

// MainName is the name of the branch that every database has.
const MainName = string(manifest.Main)

// Find returns the directory's entry for a branch other than main.
func Find(ctx context.Context, main *manifest.Chain, name string) (manifest.Branch, error) {
	head, err := main.Head(ctx)
	if err != nil {
		return manifest.Branch{}, err
	}
	if b := head.Branch(name); b != nil {
		return *b, nil
	}
	return manifest.Branch{}, errNoBranch(name)
}

func errNoBranch(name string) error { return errs.New(errs.ErrNotFound, "there is no branch %q", name) }

// Open returns the chain of a branch. With repair, it finishes a fork that was
// cut short.
func Open(ctx context.Context, main *manifest.Chain, name string, repair bool) (*manifest.Chain, error) {
	if name == "" || name == MainName {
		return main, nil
	}
	b, err := Find(ctx, main, name)
	if err != nil {
		return nil, err
	}
	return open(ctx, main, b, repair)
}

func open(ctx context.Context, from *manifest.Chain, b manifest.Branch, repair bool) (*manifest.Chain, error) {
	chain := from.Of(b.Dir)
	if _, err := chain.Head(ctx); !errors.Is(err, manifest.ErrNoChain) {
		return chain, err
	}
	if !repair {
		return nil, errs.New(errs.ErrNotFound, "branch %q is still being created", b.Name)
	}
	base, err := manifest.Read(ctx, chain.Store, b.Pin)
	if err != nil {
		return nil, err
	}
	return chain, start(ctx, chain, base)
}

// start commits a branch's first version: its base, with a log of its own.
func start(ctx context.Context, chain *manifest.Chain, base *manifest.Manifest) error {
	first := &manifest.Manifest{Content: base.Content}
	first.Lineage, first.Log = manifest.NewID(), 0
	if err := chain.Start(ctx, first); !errors.Is(err, errs.ErrExist) {
		return err
	}
	return chain.Sync()
}

// Fork makes a branch from a state of its parent. It pins the base before it
// names the branch, in one commit if the parent is main, and copies no data.
func Fork(ctx context.Context, parent *manifest.Chain, source Source, name string, check Amend) error {
	if err := schema.CheckName("branch", name); err != nil {
		return err
	}
	if name == MainName {
		return errs.New(errs.ErrConflict, "branch %q already exists", name)
	}
	dir := manifest.NewDir()
	register := func(main *manifest.Manifest, pin manifest.Pin) error {
		switch old := main.Branch(name); {
		case old != nil && old.Dir == dir:
			return manifest.ErrUnchanged
		case old != nil:
			return errs.New(errs.ErrConflict, "branch %q already exists", name)
		case parent.Dir != manifest.Main && !slices.ContainsFunc(main.Branches, func(b manifest.Branch) bool { return b.Dir == parent.Dir }):
			return errs.New(errs.ErrNotFound, "the parent of branch %q has been deleted", name)
		}
		main.Branches = append(main.Branches, manifest.Branch{Name: name, Dir: dir, Parent: parent.Dir, Pin: pin.Object, Time: pin.Time})
		return nil
	}
	base, pin, err := Pin(ctx, parent, source, manifest.Fork, string(dir), func(next *manifest.Manifest, pin manifest.Pin) error {
		if err := check(next, pin); err != nil || parent.Dir != manifest.Main {
			return err
		}
		return register(next, pin)
	})
	if err != nil {
		return err
	}
	if parent.Dir != manifest.Main {
		if _, err := parent.Of(manifest.Main).Commit(ctx, func(main *manifest.Manifest) error { return register(main, pin) }); err != nil {
			if !errors.Is(err, errs.ErrUnknownOutcome) {
				_ = Unpin(ctx, parent, manifest.Fork, string(dir)) // or collection does, in time
			}
			return err
		}
	}
	if err := start(ctx, parent.Of(dir), base.Manifest); err != nil {
		return errs.New(errs.ErrUnknownOutcome, "branch %q is named, and its first writer will finish it: %w", name, err)
	}
	return nil
}

// Delete removes a branch's name and its pin. Its parent's next collection frees
// the data.
func Delete(ctx context.Context, from *manifest.Chain, name string) error {
	if name == MainName {
		return errs.Invalid("branch %q cannot be deleted", name)
	}
	main := from.Of(manifest.Main)
	b, err := Find(ctx, main, name)
	if err != nil {
		return err
	}
	if b.Dir == from.Dir {
		return errs.Invalid("branch %q cannot be deleted through a handle on itself", name)
	}
	if d, ok := main.Store.(*disk.Store); ok {
		unlock, err := d.Lock(b.Dir.Lock())
		if err != nil {
			return fmt.Errorf("branch %q cannot be deleted: %w", name, err)
		}
		defer unlock() //nolint:errcheck // nothing was written under it
	}
	drop := func(parent *manifest.Manifest) error {
		if parent.Pin(manifest.Fork, string(b.Dir)) == nil {
			return manifest.ErrUnchanged
		}
		parent.Pins = slices.DeleteFunc(parent.Pins, func(p manifest.Pin) bool { return p.Object == b.Pin })
		parent.Dropped = append(parent.Dropped, b.Dir)
		return nil
	}
	_, err = main.Commit(ctx, func(next *manifest.Manifest) error {
		if now := next.Branch(name); now == nil || now.Dir != b.Dir {
			return manifest.ErrUnchanged
		}
		if i := slices.IndexFunc(next.Branches, func(c manifest.Branch) bool { return c.Parent == b.Dir }); i >= 0 {
			return errs.New(errs.ErrConflict, "branch %q was forked from %q; delete that first", next.Branches[i].Name, name)
		}
		next.Branches = slices.DeleteFunc(next.Branches, func(c manifest.Branch) bool { return c.Dir == b.Dir })
		if b.Parent != manifest.Main {
			return nil
		}
		return drop(next)
	})
	if err == nil && b.Parent != manifest.Main {
		_, err = from.Of(b.Parent).Commit(ctx, drop)
	}
	return err
}

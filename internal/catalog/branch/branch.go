package branch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/store"
)

// MainName is the name of the branch that every database has.
const MainName = string(manifest.Main)

// directory returns main's head, which may have none of its lists but the entry of one branch.
// So a process that works on one fork does not pay for the others.
func directory(ctx context.Context, from *catalog.Chain, name string) (*manifest.Manifest, error) {
	main := from.Of(manifest.Main)
	if main.Known() != nil {
		return main.Head(ctx)
	}
	return main.View(manifest.Scope{Branch: name}).Head(ctx)
}

// find returns the directory's entry for a branch other than main, and main's format.
func find(ctx context.Context, from *catalog.Chain, name string) (_ *manifest.Branch, format int, _ error) {
	head, err := directory(ctx, from, name)
	if err != nil {
		return nil, 0, err
	}
	if b := head.Branch(name); b != nil {
		return b, head.Format, nil
	}
	return nil, 0, errNoBranch(name)
}

func errNoBranch(name string) error { return errs.New(errs.ErrNotFound, "there is no branch %q", name) }

// Open returns the chain of a branch, and for a fork the format of main. With repair, it
// finishes a fork that was cut short.
func Open(ctx context.Context, main *catalog.Chain, name string, repair bool) (chain *catalog.Chain, format int, err error) {
	if name == "" || name == MainName {
		return main, 0, nil
	}
	b, format, err := find(ctx, main, name)
	if err == nil {
		chain, err = open(ctx, main, b, repair)
	}
	return chain, format, err
}

// open returns a chain that knows its head.
func open(ctx context.Context, from *catalog.Chain, b *manifest.Branch, repair bool) (*catalog.Chain, error) {
	chain := from.Of(b.Dir)
	if _, err := chain.Head(ctx); !errors.Is(err, catalog.ErrNoChain) {
		return chain, err
	}
	if !repair {
		return nil, errs.New(errs.ErrNotFound, "branch %q is still being created", b.Name)
	}
	base, err := chain.Reader().Read(ctx, b.Pin)
	if err != nil {
		return nil, err
	}
	if err = start(ctx, chain, base); err == nil {
		_, err = chain.Head(ctx)
	}
	return chain, err
}

// start commits a branch's first version: its base, with a log of its own.
func start(ctx context.Context, chain *catalog.Chain, base *manifest.Manifest) error {
	first := &manifest.Manifest{Content: base.Content}
	first.Lineage, first.Log = manifest.NewID(), 0
	first.RestOn(base)
	if err := chain.Start(ctx, first); !errors.Is(err, errs.ErrExist) {
		return err
	}
	return chain.Sync()
}

// Fork makes a branch from a state of its parent. It pins the base before it
// names the branch, in one commit if the parent is main, and copies no data.
func Fork(ctx context.Context, parent *catalog.Chain, source Source, name string, check Amend) error {
	if err := schema.CheckName("branch", name); err != nil {
		return err
	}
	if name == MainName {
		return errs.New(errs.ErrConflict, "branch %q already exists", name)
	}
	register := func(main *manifest.Manifest, pin manifest.Pin) error {
		switch old := main.Branch(name); {
		case old != nil && old.Pin == pin.Object:
			return catalog.ErrUnchanged
		case old != nil:
			return errs.New(errs.ErrConflict, "branch %q already exists", name)
		case !main.Has(parent.Dir):
			return errs.New(errs.ErrNotFound, "the parent of branch %q has been deleted", name)
		case parent.Now().Sub(pin.Time) > manifest.AbandonAfter/2:
			return errs.New(errs.ErrExpired, "the fork of branch %q has stalled for days; try it again", name)
		}
		main.Branches = append(main.Branches, &manifest.Branch{Name: name, Dir: manifest.Dir(pin.Name), Parent: parent.Dir, Pin: pin.Object, Time: pin.Time})
		return nil
	}
	base, pin, err := Pin(ctx, parent, source, manifest.Fork, "", func(next *manifest.Manifest, pin *manifest.Pin) error {
		// An earlier attempt may have landed and been deleted, and its folder with it.
		pin.Name = string(manifest.NewDir())
		if err := check(next, pin); err != nil || parent.Dir != manifest.Main {
			return err
		}
		return register(next, *pin)
	})
	if err != nil {
		return err
	}
	if parent.Dir != manifest.Main {
		if _, err := parent.Of(manifest.Main).Commit(ctx, func(main *manifest.Manifest) error { return register(main, pin) }); err != nil {
			if !errors.Is(err, errs.ErrUnknownOutcome) {
				_ = Unpin(ctx, parent, manifest.Fork, pin.Name) // or collection does, in time
			}
			return err
		}
	}
	if err := start(ctx, parent.Of(manifest.Dir(pin.Name)), base.Manifest); err != nil {
		return errs.New(errs.ErrUnknownOutcome, "branch %q is named, and its first writer will finish it: %w", name, err)
	}
	return nil
}

// Check returns errs.ErrNotFound if the branch of a chain has been deleted.
func Check(ctx context.Context, chain *catalog.Chain, name string) error {
	if chain.Dir == manifest.Main {
		return nil
	}
	main, err := directory(ctx, chain, name)
	if err == nil && !main.Has(chain.Dir) {
		return errs.New(errs.ErrNotFound, "branch %q has been deleted", name)
	}
	return err
}

// Delete removes a branch's name and its pin. Its parent's next collection frees
// the data. A branch with a writer is refused, or with takeover loses it.
func Delete(ctx context.Context, from *catalog.Chain, name string, takeover bool) error {
	if name == MainName {
		return errs.Invalid("branch %q cannot be deleted", name)
	}
	main := from.Of(manifest.Main)
	if known := main.Known(); known != nil && known.Branch(name) != nil {
		// Trusting the known head saves a request. If it is stale, the commit finds out.
		if err := remove(ctx, from, main, known.Branch(name), takeover); !errors.Is(err, errs.ErrNotFound) {
			return err
		}
	}
	b, _, err := find(ctx, main, name)
	if err != nil {
		return err
	}
	return remove(ctx, from, main, b, takeover)
}

// remove takes a branch out of main's directory, drops its parent's pin, and fences its writer.
func remove(ctx context.Context, from, main *catalog.Chain, b *manifest.Branch, takeover bool) (err error) {
	name, chain := b.Name, from.Of(b.Dir).View(manifest.Scope{NoTables: true})
	if b.Dir == from.Dir {
		return errs.Invalid("branch %q cannot be deleted through a handle on itself", name)
	}
	var head *manifest.Manifest // of the branch, if it may have a writer
	if d, ok := main.Store.(store.Disk); ok {
		unlock, err := d.Lock(b.Dir.Lock())
		if err != nil {
			return fmt.Errorf("branch %q cannot be deleted: %w", name, err)
		}
		defer unlock() //nolint:errcheck // nothing was written under it
	} else if head, err = chain.Head(ctx); err != nil && !errors.Is(err, catalog.ErrNoChain) && !errors.Is(err, errs.ErrCorrupt) {
		return err
	}
	drop := func(parent *manifest.Manifest) error {
		if parent.Pin(manifest.Fork, string(b.Dir)) == nil {
			return catalog.ErrUnchanged
		}
		parent.Pins = slices.DeleteFunc(parent.Pins, func(p *manifest.Pin) bool { return p.Object == b.Pin })
		parent.Dropped = append(parent.Dropped, b.Dir)
		return nil
	}
	_, err = main.Commit(ctx, func(next *manifest.Manifest) error {
		switch {
		case !next.Has(b.Dir):
			return errNoBranch(name)
		case head != nil && head.Writer.Open && !takeover:
			return errs.New(errs.ErrLocked, "branch %q has a writer, or one that ended without closing it; ask for a takeover to delete it", name)
		}
		if i := slices.IndexFunc(next.Branches, func(c *manifest.Branch) bool { return c.Parent == b.Dir }); i >= 0 {
			return errs.New(errs.ErrConflict, "branch %q was forked from %q; delete that first", next.Branches[i].Name, name)
		}
		next.Branches = slices.DeleteFunc(next.Branches, func(c *manifest.Branch) bool { return c.Dir == b.Dir })
		if b.Parent != manifest.Main {
			return nil
		}
		return drop(next)
	})
	err = unlessRemoved(err)
	if err == nil && b.Parent != manifest.Main {
		if _, err := from.Of(b.Parent).Commit(ctx, drop); err != nil {
			return errs.New(errs.ErrUnknownOutcome, "branch %q is deleted, but its data may stay for a week: %w", name, err)
		}
	}
	if err == nil && head != nil {
		_ = chain.Evict(ctx, head) // or collection does
	}
	return err
}

// Upgrade gives every branch of a chain's database the newest format.
//
// Main goes first. Every way into a database reads main's head, so no older
// release gets in once any branch may hold what it does not know. Those that are in
// already are stopped by their own branch's head. A branch that is missed, by a
// crash or a fork just now, takes main's format from its next writer.
func Upgrade(ctx context.Context, from *catalog.Chain) error {
	main, err := from.Of(manifest.Main).Commit(ctx, raiseFormat)
	if err != nil {
		return err
	}
	for _, b := range main.Branches {
		chain, err := open(ctx, from, b, true)
		if err == nil {
			_, err = chain.Commit(ctx, raiseFormat)
		}
		if err != nil && !errors.Is(Check(ctx, from.Of(b.Dir), b.Name), errs.ErrNotFound) {
			return fmt.Errorf("the database is upgraded, but not yet its branch %q: %w", b.Name, err)
		}
	}
	return nil
}

func raiseFormat(next *manifest.Manifest) error {
	if next.Format == manifest.NewestFormat {
		return catalog.ErrUnchanged
	}
	next.Format, next.Base = manifest.NewestFormat, next.Version
	return nil
}

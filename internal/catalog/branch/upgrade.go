package branch

import (
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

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

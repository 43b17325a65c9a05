package freshettest

import (
	"context"
	"errors"

	"github.com/freshet-db/freshet"
)

// maintained reports whether other handles tag, fork and collect. They would not see
// buffered writes.
func (a *adapter) maintained() bool { return a.opts.Maintenance && !a.buffered }

func (a *adapter) openMaintainer(ctx context.Context) (*freshet.DB, error) {
	opts := append(a.options(), freshet.WithMaintenance(), freshet.WithRefreshInterval(0))
	return freshet.OpenStore(ctx, a.storage.store, opts...)
}

// dismissOthers ends the reads and closes the handles that work beside the writer.
func (a *adapter) dismissOthers() error {
	a.feeds.dismiss()
	db, err := a.maintainer, a.finishReads()
	if a.maintainer = nil; db == nil {
		return err
	}
	return errors.Join(err, db.Close())
}

// maintain runs work on the writer, or on the maintainer. So each meets what the other has done.
func (a *adapter) maintain(ctx context.Context, what string, work func(*freshet.DB) error) (err error) {
	if !a.maintained() || diceFor(a.seed, what).oneIn(3) {
		return work(a.db)
	}
	if a.maintainer == nil {
		if a.maintainer, err = a.openMaintainer(ctx); err != nil {
			return err
		}
	}
	return work(a.maintainer)
}

// GC has a handle of its own, as the command does.
func (a *adapter) GC(ctx context.Context) error {
	var opts []freshet.GCOption
	if diceFor(a.seed, "gc").oneIn(3) {
		opts = append(opts, freshet.Retain(a.Retention()))
	}
	if !a.maintained() {
		return a.db.GC(ctx, opts...)
	}
	db, err := a.openMaintainer(ctx)
	if err != nil {
		return err
	}
	return errors.Join(db.GC(ctx, opts...), db.Close())
}

func (a *adapter) Tag(ctx context.Context, name string) error {
	a.tags[name] = a.branch
	if err := a.maintain(ctx, "create "+name, func(db *freshet.DB) error { return db.CreateTag(ctx, name) }); err != nil {
		return err
	}
	return a.backUp(ctx)
}

func (a *adapter) DeleteTag(ctx context.Context, name string) error {
	delete(a.tags, name)
	return a.maintain(ctx, "delete "+name, func(db *freshet.DB) error { return db.DeleteTag(ctx, name) })
}

func (a *adapter) Fork(ctx context.Context, name string) error {
	a.parents[name] = a.branch
	err := a.maintain(ctx, "create "+name, func(db *freshet.DB) error { return db.CreateBranch(ctx, name) })
	if err == nil && a.sound() && diceFor(a.seed, name).oneIn(3) && a.small() {
		// Only now is neither branch ahead, which would be reason enough to refuse a cursor.
		err = a.checkStrangeCursors(ctx, a.storage.store, name)
	}
	return err
}

func (a *adapter) DeleteBranch(ctx context.Context, name string) error {
	delete(a.parents, name)
	return a.maintain(ctx, "delete "+name, func(db *freshet.DB) error { return db.DeleteBranch(ctx, name) })
}

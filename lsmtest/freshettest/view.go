package freshettest

import (
	"context"
	"errors"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/store"
)

// copies reports whether a view is to be one of a copy of the database. Another handle
// makes it, and must see every write and lose no file to a collection.
func (a *adapter) copies(d dice) bool {
	return d.oneIn(4) && !a.buffered && !a.faulted && !a.opts.Background
}

func (a *adapter) Snapshot(ctx context.Context) (lsmtest.View, error) {
	if d := diceFor(a.seed, "snapshot"); a.copies(d) {
		return a.viewOfCopy(ctx, d, nil, nil)
	}
	return a.viewOf(a.db.Snapshot(ctx))
}

func (a *adapter) At(ctx context.Context, name string) (lsmtest.View, error) {
	d, tag := diceFor(a.seed, name), []freshet.AtOption{freshet.At(name)}
	switch {
	case !a.copies(d):
		return a.viewOf(a.db.Snapshot(ctx, tag...))
	case d.oneIn(2):
		return a.viewOfCopy(ctx, d, tag, nil)
	}
	return a.viewOfCopy(ctx, d, nil, tag)
}

// viewOfCopy copies one point of the branch, and reads one point of the copy.
func (a *adapter) viewOfCopy(ctx context.Context, d dice, copied, read []freshet.AtOption) (lsmtest.View, error) {
	mode := pick(d, freshet.WithReadOnly(), freshet.WithMaintenance())
	source, err := freshet.OpenStore(ctx, a.storage.store, append(a.options(), mode, freshet.WithRefreshInterval(0))...)
	if err != nil {
		return nil, err
	}
	to := store.NewMemory()
	if err := errors.Join(source.CopyTo(ctx, to, copied...), source.Close()); err != nil {
		return nil, err
	}
	db, err := freshet.OpenStore(ctx, to, a.opts.configure, a.storage.clock.configure)
	if err != nil {
		return nil, err
	}
	s, err := db.Snapshot(ctx, read...)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return view{a.of(s), s, func() error { return errors.Join(s.Close(), db.Close()) }}, nil
}

type view struct {
	reader
	lsmtest.OffsetKeeper
	close func() error
}

func (v view) Close() error { return v.close() }

func (r reader) viewOf(s *freshet.Snapshot, err error) (lsmtest.View, error) {
	return view{r.of(s), s, s.Close}, kindOf(err)
}

package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/store"
)

// A backup is one copy of a branch that is brought up to date again and again as a script goes
// on. So its updates meet whatever the steps between them have made, replaced and dropped.
type backup struct {
	branch   string
	store    store.Store
	follower *freshet.DB // of the copy, since it was first whole
	holds    image
}

// An image is the contents of a branch, under "", and of each of its tags.
type image map[string]*contents

func imageOf(ctx context.Context, db *freshet.DB) (image, error) {
	tags, err := db.Tags(ctx)
	if err != nil {
		return nil, err
	}
	all := image{}
	if all[""], err = contentsOf(ctx, db); err != nil {
		return nil, err
	}
	for _, tag := range tags {
		s, err := db.Snapshot(ctx, freshet.At(tag.Name))
		if err != nil {
			return nil, err
		}
		all[tag.Name], err = contentsOf(ctx, s)
		if err = errors.Join(err, s.Close()); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// checkIn requires that a handle, once it has caught up, has just this image.
func (want image) checkIn(ctx context.Context, db *freshet.DB) error {
	if err := db.Refresh(ctx); err != nil {
		return err
	}
	got, err := imageOf(ctx, db)
	if err != nil {
		return err
	}
	names, wanted := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))
	if !slices.Equal(names, wanted) {
		return fmt.Errorf("the tags are %q, want %q", names[1:], wanted[1:])
	}
	for _, name := range names {
		if err := got[name].compare(want[name], nil); err != nil {
			return fmt.Errorf("at %q: %w", name, err)
		}
	}
	return nil
}

// backsUp reports whether the script has a backup, which can be compared with the writer now.
func (a *adapter) backsUp() bool {
	return a.seed%5 == 4 && !a.armed && a.sound() && !a.buffered && !a.opts.Background && !a.expiring() && a.brief()
}

// backUp updates the backup through a follower, which flushes nothing, and so disturbs no layout.
func (a *adapter) backUp(ctx context.Context) error {
	if !a.backsUp() {
		return nil
	}
	source, err := a.openReadOnly(ctx, a.storage.store, a.branch)
	if err != nil {
		return err
	}
	if err = errors.Join(a.updateBackup(ctx, source), source.Close()); err != nil {
		// No kind of error may pass for an answer to the script's step.
		return errors.New("a backup: " + err.Error())
	}
	return nil
}

func (a *adapter) updateBackup(ctx context.Context, source *freshet.DB) error {
	b := &a.backup
	if b.store != nil && b.branch != a.branch {
		if err := errors.Join(refused("an update from another branch", source.UpdateCopy(ctx, b.store), freshet.ErrConflict), b.close()); err != nil {
			return err
		}
	}
	if b.store == nil {
		b.branch, b.store = a.branch, store.NewMemory()
	}
	want, err := imageOf(ctx, a.db)
	if err != nil {
		return err
	}
	to := NewFaultyStore(b.store, a.seed)
	to.Inject(Fault{Ops: OpUpload | OpCreate, Nth: 1 + diceFor(a.seed, fmt.Sprint("backup", a.db.Stats().Version)).IntN(8), Times: -1})
	if err = source.UpdateCopy(retry.Hurry(ctx), to); errors.Is(err, ErrInjected) {
		// It has the new image if only the collection after the commit was cut short.
		if b.follower != nil && want.checkIn(ctx, b.follower) != nil {
			if err := b.holds.checkIn(ctx, b.follower); err != nil {
				return fmt.Errorf("after an update that was cut short: %w", err)
			}
		}
		err = source.UpdateCopy(ctx, b.store)
	}
	if err == nil && b.follower == nil {
		b.follower, err = a.openReadOnly(ctx, b.store, mainBranch)
	}
	if err != nil {
		return err
	}
	b.holds = want
	_, err = freshet.Verify(ctx, b.store)
	return cmp.Or(err, want.checkIn(ctx, b.follower))
}

func (b *backup) close() error {
	follower := b.follower
	if *b = (backup{}); follower == nil {
		return nil
	}
	return follower.Close()
}

package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// A harm is what has been done to one stored file, and what the database held before.
type harm struct {
	object  string
	inLog   bool
	needed  bool // no reader of all that is kept can miss it
	want    *contents
	quiz    quiz
	flushed int64 // live rows
}

// closeAndDamage reads a snapshot after the close, and then spoils one stored file. A read must
// fail or be right, and so must a salvage and a compaction.
func (a *adapter) closeAndDamage(ctx context.Context) (err error) {
	var names []string
	for f := range a.core.Peek().Manifest.Files() {
		names = append(names, f.Name)
	}
	var h harm
	for _, t := range a.db.Stats().Tables {
		h.flushed += t.Rows - t.DeadRows - t.MemtableRows
	}
	d := diceFor(a.seed, "damage")
	if h.quiz, err = a.newQuiz(ctx, d); err != nil {
		return errors.Join(err, a.db.Close())
	}
	s, err := a.db.Snapshot(ctx)
	if err != nil {
		return errors.Join(err, a.db.Close())
	}
	closed := a.db.Close()
	h.want, err = contentsOf(ctx, s)
	if err := errors.Join(closed, err, s.Close()); err != nil {
		return err
	}
	if h.inLog = a.branch == mainBranch && (names == nil || d.oneIn(4)); h.inLog {
		if names, err = a.newestLogFiles(ctx); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	// The log has bytes that nothing needs, and the background may have let go of any file.
	h.object, h.needed = pick(d, names...), !h.inLog && !a.opts.Background
	how, err := a.spoil(ctx, h, d)
	if a.opts.Background && errors.Is(err, store.ErrNotFound) {
		return nil // a compaction has replaced it meanwhile
	}
	if err = cmp.Or(err, a.checkDamaged(ctx, h), a.checkSalvaged(ctx, h), a.checkNotLaundered(ctx, h)); err != nil {
		return fmt.Errorf("with %s %s: %w", h.object, how, err)
	}
	return nil
}

// spoil changes a bit of a file, cuts it short or removes it. Nothing vouches for the end of the log.
func (a *adapter) spoil(ctx context.Context, h harm, d dice) (how string, _ error) {
	data, err := a.storage.store.Get(ctx, h.object)
	if err != nil {
		return "", err
	}
	switch at := d.IntN(len(data)); {
	case !h.inLog && d.oneIn(6):
		return "removed", a.storage.store.Delete(ctx, h.object)
	case !h.inLog && d.oneIn(6):
		return fmt.Sprintf("cut to %d bytes", at), a.storage.store.Put(ctx, h.object, data[:at])
	default:
		data = slices.Clone(data)
		data[at] ^= 1 << d.IntN(8)
		return fmt.Sprintf("changed in byte %d", at), a.storage.store.Put(ctx, h.object, data)
	}
}

func (a *adapter) newestLogFiles(ctx context.Context) (names []string, _ error) {
	objects, err := a.storage.store.List(ctx, manifest.Main.Log())
	for _, o := range objects {
		if o.Size > 0 {
			names = append(names, o.Name)
		}
	}
	slices.Sort(names)
	return names[max(len(names)-2, 0):], err
}

func (a *adapter) contentsIn(ctx context.Context, st store.Store, branch string) (*contents, error) {
	db, err := a.openReadOnly(ctx, st, branch)
	if err != nil {
		return nil, err
	}
	found, err := contentsOf(ctx, db)
	return found, errors.Join(err, db.Close())
}

// checkRead requires that each read of a handle is right or finds damage, and reports whether a
// scan of it all did.
func (a *adapter) checkRead(ctx context.Context, db *freshet.DB, h harm) (found bool, _ error) {
	if err := h.quiz.set(ctx, a.of(db), freshet.ErrCorrupt); err != nil {
		return false, err
	}
	got, err := contentsOf(ctx, db)
	if err != nil {
		return true, refused("a read", err, freshet.ErrCorrupt)
	}
	return false, got.compare(h.want, nil)
}

// checkDamaged requires that Verify names what a read finds, and any damage to a file that is needed.
func (a *adapter) checkDamaged(ctx context.Context, h harm) error {
	found := true
	db, err := a.openReadOnly(ctx, a.storage.store, a.branch)
	if err != nil {
		err = refused("opening a follower", err, freshet.ErrCorrupt)
	} else {
		found, err = a.checkRead(ctx, db, h)
		err = errors.Join(err, db.Close())
	}
	if err != nil || !found && !h.needed {
		return err
	}
	report, err := freshet.Verify(ctx, a.storage.store)
	if !h.inLog && (len(report.Damage) != 1 || report.Damage[0].Object != h.object) {
		return fmt.Errorf("the damage that Verify lists is %v, with the error %q", report.Damage, fmt.Sprint(err))
	}
	return refused("Verify", err, freshet.ErrCorrupt)
}

// checkNotLaundered requires that a compaction does not make wrong rows, with good checksums, of damaged ones.
func (a *adapter) checkNotLaundered(ctx context.Context, h harm) error {
	db, err := freshet.OpenStore(ctx, a.storage.store, append(a.options(), func(c *engine.Config) { c.Manual = true })...)
	if err != nil {
		return refused("opening a writer", err, freshet.ErrCorrupt)
	}
	if err = db.Compact(ctx); err != nil {
		err = refused("a compaction", err, freshet.ErrCorrupt)
	}
	if err == nil {
		_, err = a.checkRead(ctx, db, h)
	}
	return errors.Join(err, db.Close())
}

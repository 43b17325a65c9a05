package freshettest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// closeAndDamage reads a snapshot after the close, and then changes one stored bit. A read must
// fail or be right, and so must a salvage.
func (a *adapter) closeAndDamage(ctx context.Context) error {
	var names []string
	for f := range a.core.Peek().Manifest.Files() {
		names = append(names, f.Name)
	}
	s, err := a.db.Snapshot(ctx)
	if err != nil {
		return errors.Join(err, a.db.Close())
	}
	closed := a.db.Close()
	want, err := contentsOf(ctx, s)
	if err := errors.Join(closed, err, s.Close()); err != nil {
		return err
	}
	d := diceFor(a.seed, "damage")
	inLog := a.branch == mainBranch && (names == nil || d.oneIn(3))
	if inLog {
		if names, err = a.newestLogFiles(ctx); err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	name := pick(d, names...)
	data, err := a.storage.store.Get(ctx, name)
	if a.opts.Background && errors.Is(err, store.ErrNotFound) {
		return nil // a compaction has replaced it meanwhile
	} else if err != nil {
		return err
	}
	data, at := slices.Clone(data), d.IntN(len(data))
	data[at] ^= 1 << d.IntN(8)
	if err := a.storage.store.Put(ctx, name, data); err != nil {
		return err
	}
	// The log has bytes that nothing needs, and the background may have let go of any file.
	needed := !inLog && !a.opts.Background
	if err := errors.Join(a.checkDamaged(ctx, want, needed), a.checkSalvaged(ctx, want, inLog || strings.HasSuffix(name, manifest.ExtTail))); err != nil {
		return fmt.Errorf("with byte %d of %s changed: %w", at, name, err)
	}
	return nil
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

// checkDamaged requires that Verify finds what a read does, and any damage to a file that is needed.
func (a *adapter) checkDamaged(ctx context.Context, want *contents, needed bool) error {
	got, err := a.contentsIn(ctx, a.storage.store, a.branch)
	if err == nil {
		err = got.compare(want, nil)
	} else {
		err, needed = refused("a read", err, freshet.ErrCorrupt), true
	}
	if err != nil || !needed {
		return err
	}
	_, err = freshet.Verify(ctx, a.storage.store)
	return refused("Verify", err, freshet.ErrCorrupt)
}

// checkSalvaged requires that a salvage has no row but the live ones, and owns up to those that it lacks.
// With hasWrites, the damaged file is one of unflushed writes.
func (a *adapter) checkSalvaged(ctx context.Context, want *contents, hasWrites bool) error {
	to := store.NewMemory()
	report, err := freshet.Salvage(ctx, a.storage.store, to, freshet.WithBranch(a.branch))
	if err != nil {
		return err
	}
	got, err := a.contentsIn(ctx, to, mainBranch)
	if err != nil {
		return err
	}
	allowed := map[string]int{}
	for _, loss := range report.Lost {
		if loss.Table == "" && hasWrites {
			return nil // writes are lost, which turns time back
		}
		if allowed[loss.Table] += loss.Rows; loss.Rows > 0 {
			want.offsets = nil
		}
	}
	for name, t := range got.tables {
		maps.DeleteFunc(want.tables[name].rows, func(key string, _ storedRow) bool {
			if _, kept := t.rows[key]; kept {
				return false
			}
			allowed[name]--
			return allowed[name] >= 0
		})
	}
	if err := got.compare(want, nil); err != nil {
		return fmt.Errorf("after a salvage that lost %+v: %w", report.Lost, err)
	}
	return nil
}

package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/store"
)

// A read that the storage fails must say so. It may not take that for damage or for a file
// that is absent, nor remember it.

func (a *adapter) checkFailedReads(ctx context.Context, d dice) error {
	s, err := a.goOn(ctx, d, neverLarge)
	if err != nil {
		return err
	}
	tag := s.newName()
	if err := cmp.Or(a.db.Flush(ctx), s.write(ctx, s.batch(2, keyedOps...)), a.db.CreateTag(ctx, tag), a.db.WaitForIndexes(ctx)); err != nil {
		return err
	}
	tagged := s.model
	if err := s.write(ctx, s.advancing(s.batch(2, keyedOps...), 1)); err != nil {
		return err
	}
	q, err := a.newQuiz(ctx, d)
	if err = cmp.Or(err, a.Reopen(ctx)); err != nil {
		return err
	}
	ctx = retry.Hurry(ctx)
	flaky := a.storage.Inject(Fault{Ops: opReads, Times: -1, Rate: 0.3})
	err = cmp.Or(q.set(ctx, a.reader, ErrInjected), q.set(ctx, a.reader, ErrInjected))
	flaky.Release()
	if err = cmp.Or(err, q.set(ctx, a.reader, nil)); err != nil {
		return fmt.Errorf("with reads that fail at times: %w", err)
	}

	made := func(to store.Store, branch string) error {
		db, err := a.openReadOnly(ctx, to, branch)
		if err != nil {
			return err
		}
		return errors.Join(s.holds(ctx, db, s.model), db.Close())
	}
	return cmp.Or(
		s.despiteFailure("a follower", func() error { return made(a.storage.store, a.branch) }),
		s.despiteFailure("a tag", func() error {
			past, err := a.db.Snapshot(ctx, freshet.At(tag))
			if err != nil {
				return err
			}
			return errors.Join(s.holds(ctx, past, tagged), past.Close())
		}),
		s.despiteFailure("Verify", func() error {
			_, err := freshet.Verify(ctx, a.storage.store)
			return err
		}),
		s.despiteFailure("a salvage", func() error {
			to := store.NewMemory()
			report, err := freshet.Salvage(ctx, a.storage.store, to, freshet.WithBranch(a.branch))
			if err == nil && len(report.Lost)+len(report.Damage) > 0 {
				return fmt.Errorf("it reports %+v", report)
			} else if err != nil {
				return err
			}
			return made(to, mainBranch)
		}),
		s.despiteFailure("a copy", func() error {
			to := store.NewMemory()
			if err := a.db.CopyTo(ctx, to); err != nil {
				return err
			}
			return made(to, mainBranch)
		}))
}

// despiteFailure fails one read of some work, which may give that error and no other.
func (s *sequel) despiteFailure(what string, work func() error) error {
	n := 1 + s.d.IntN(1+s.d.IntN(60))
	defer s.storage.Inject(Fault{Ops: opReads, Nth: n}).Release()
	if err := work(); err != nil && (!errors.Is(err, ErrInjected) || errors.Is(err, freshet.ErrCorrupt)) {
		return fmt.Errorf("%s, with its read %d failed: %w", what, n, err)
	}
	return nil
}

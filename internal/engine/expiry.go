package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/snapshot"
)

// DeleteExpired deletes the rows that have expired. Reads do not depend on it: it is what frees
// their space, and tells mirrors and merges. It spares those that have expired since a merge
// began, which would take their deletion for a user's.
func (w *Writer) DeleteExpired(ctx context.Context) (failures error) {
	until := w.Config.Now() // read first, so that a merge which begins unseen has a later time
	if began := w.mergeBegan.Load(); began != nil {
		until = *began
	}
	for _, t := range w.Peek().Tables {
		if t.Def.ExpiresBy() < 0 {
			continue
		}
		ref := snapshot.TableRef{ID: t.ID, Name: t.Def.Name}
		rows, err := w.countExpired(ctx, ref, until)
		if rows > 0 && err == nil {
			if _, err = w.Write(ctx, []settle.Op{{Kind: settle.Expire, Table: ref, Until: until}}, nil); err == nil {
				w.Config.Logger.Debug("freshet: deleted expired rows", "table", ref.Name, "rows", rows)
			}
		}
		if !errors.Is(err, errs.ErrNotFound) { // the table may have been dropped meanwhile
			failures = errors.Join(failures, errs.Without(err, errs.ErrUnknownOutcome))
		}
	}
	return failures
}

func (w *Writer) countExpired(ctx context.Context, ref snapshot.TableRef, until time.Time) (int64, error) {
	s, err := w.Acquire()
	if err != nil {
		return 0, err
	}
	defer s.Release()
	at, err := ref.In(s.Layout)
	if err != nil {
		return 0, err
	}
	v := s.View(at)
	newest, err := v.Live.Count(ctx)
	live, liveErr := v.AsOf(until).Live.Count(ctx)
	return newest - live, cmp.Or(err, liveErr)
}

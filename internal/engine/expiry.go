package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/snapshot"
)

// DeleteExpired deletes the rows that have expired. Reads do not depend on it: it is what frees
// their space, and tells mirrors and merges.
func (w *Writer) DeleteExpired(ctx context.Context) (failures error) {
	for _, t := range w.Peek().Tables {
		if t.Def.ExpiresBy() < 0 {
			continue
		}
		ref := snapshot.TableRef{ID: t.ID, Name: t.Def.Name}
		rows, err := w.countExpired(ctx, ref)
		if rows > 0 && err == nil {
			if _, err = w.Write(ctx, []settle.Op{{Kind: settle.Expire, Table: ref}}, nil); err == nil {
				w.Config.Logger.Debug("freshet: deleted expired rows", "table", ref.Name, "rows", rows)
			}
		}
		if !errors.Is(err, errs.ErrNotFound) { // the table may have been dropped meanwhile
			failures = errors.Join(failures, errs.Without(err, errs.ErrUnknownOutcome))
		}
	}
	return failures
}

func (w *Writer) countExpired(ctx context.Context, ref snapshot.TableRef) (int64, error) {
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
	live, liveErr := v.AsOf(w.Config.Now()).Live.Count(ctx)
	return newest - live, cmp.Or(err, liveErr)
}

package freshettest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// checkSalvaged requires that a salvage is whole, has no row but the live ones, and owns up to
// those that it lacks.
func (a *adapter) checkSalvaged(ctx context.Context, h harm) error {
	to := store.NewMemory()
	report, err := freshet.Salvage(ctx, a.storage.store, to, freshet.WithBranch(a.branch))
	if err != nil {
		return err
	}
	got, err := a.contentsIn(ctx, to, mainBranch)
	if err == nil {
		_, err = freshet.Verify(ctx, to)
	}
	if err == nil {
		err = h.checkLosses(report, got)
	}
	if err != nil {
		return fmt.Errorf("after the salvage %+v: %w", report, err)
	}
	return nil
}

func (h harm) checkLosses(report freshet.SalvageReport, got *contents) error {
	if !maps.Equal(report.Offsets, got.offsets) {
		return fmt.Errorf("the offsets are %v", got.offsets)
	}
	allowed, lost := map[string]int{}, int64(0)
	for _, loss := range report.Lost {
		if loss.Table == "" && (h.inLog || path.Ext(h.object) == manifest.ExtTail) {
			return nil // writes are lost, which turns time back
		}
		allowed[loss.Table], lost = allowed[loss.Table]+loss.Rows, lost+int64(loss.Rows)
	}
	want := &contents{tables: map[string]*tableContents{}, offsets: h.want.offsets}
	switch {
	case h.needed && (report.Rows+lost != h.flushed || len(report.Damage) != 1 || report.Damage[0].Object != h.object):
		return fmt.Errorf("that is not an account of this damage, and of %d flushed rows", h.flushed)
	case lost > 0 && (h.inLog || path.Ext(h.object) == manifest.ExtIndex):
		return errors.New("that file had no rows to lose")
	case lost > 0:
		if want.offsets = nil; !maps.Equal(report.ClearedOffsets, h.want.offsets) {
			return fmt.Errorf("the offsets were %v", h.want.offsets)
		}
	}
	for name, t := range h.want.tables {
		kept := &tableContents{t.spec, t.key, maps.Clone(t.rows)}
		maps.DeleteFunc(kept.rows, func(key string, _ storedRow) bool {
			if got.tables[name] == nil || got.tables[name].rows[key].columns != nil {
				return false
			}
			allowed[name]--
			return allowed[name] >= 0
		})
		want.tables[name] = kept
	}
	return got.compare(want, nil)
}

package freshet

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/temporal"
	"github.com/freshet-db/freshet/scan"
)

// A Stack is a table at one moment, as package scan sees it: its generations and memtables,
// each with its live mask and row ids. It is for a program that keeps a copy of the table
// source by source, as package lake does.
//
// Its columns are borrowed, and may lie in mapped files. Nothing of it may be used after Close.
type Stack struct {
	scan.View
	// History names the run of writes that the table has had. It differs between branches,
	// copies, and tables of one name. Within it a row id always means the same row.
	History string
	// Writes counts the rows and deletes of that history so far.
	Writes uint64
	// Version is that of the manifest which lists the generations.
	Version uint64
	// Cutoff is the time up to which rows have expired, by the table's [Expiry] column. It is zero without one.
	Cutoff time.Time

	release func()
}

// Stack returns the table as of its snapshot, or else with every write that was acknowledged
// before the call, on a follower too. The caller must close it.
func (t *Table) Stack(ctx context.Context) (*Stack, error) {
	if t != nil && t.snap == nil {
		if err := t.db.engine.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	v, s, err := t.view(ctx, snapshot.RowID)
	if err != nil {
		return nil, err
	}
	stack := &Stack{
		View: v.Live, History: fmt.Sprintf("%s/%016x", s.Manifest.Lineage, v.ID),
		Writes: v.Mark.Writes(), Version: s.Manifest.Version, release: sync.OnceFunc(s.Release),
	}
	if col := v.Def.ExpiresBy(); col >= 0 {
		stack.Cutoff = temporal.Instant(v.Cutoff.Ticks, temporal.Tick(v.Def.Fields[col].Type))
	}
	return stack, nil
}

// Close lets go of the table's files. It never fails.
func (s *Stack) Close() error {
	s.release()
	return nil
}

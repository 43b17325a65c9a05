package settle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// ErrStale says that work which was done ahead is missing, or no longer fits the tables.
var ErrStale = errors.New("the tables have changed")

// A Batch is the steps of one write, on their way to the log.
//
// They are settled in their turn, while other writers wait, so that must read memory alone.
// A scan, or a lookup that may be a request, is therefore rehearsed beforehand. What the
// rehearsal has read stands in for the generations, and the memtables have all that came after.
type Batch struct {
	Steps []Step
	// Patient settles everything in its turn, with no bounds.
	Patient bool

	rehearsed map[uint64]*rehearsal // by table
}

// A rehearsal is what a batch needs of a table, as of a mark.
type rehearsal struct {
	def     *schema.Table
	mark    manifest.Mark
	excerpt snapshot.View    // for the keyed steps
	found   map[int]*finding // by step, for the filters
}

// A need is what a batch does to a table that may be slow.
type need struct{ scan, truncation bool }

func (b *Batch) needs() map[uint64]need {
	needs := map[uint64]need{}
	for i := range b.Steps {
		if step := &b.Steps[i]; !step.Independent() {
			n := needs[step.Table.ID]
			needs[step.Table.ID] = need{n.scan || step.scans(), n.truncation || step.Kind == Truncate}
		}
	}
	return needs
}

// slow reports whether a table calls for a rehearsal. One that is truncated is small, or
// else the write is large.
func (n need) slow(v snapshot.View) bool { return !n.truncation && (n.scan || v.Remote()) }

// Rehearse reads what the batch needs of a state, against which its steps are prepared. It
// returns ErrLarge if that is too much.
func (b *Batch) Rehearse(ctx context.Context, s *snapshot.State, now time.Time) error {
	b.rehearsed = map[uint64]*rehearsal{}
	settler := Settler{Now: now, Bounds: BoundsOf(s.Sizes())}
	for table, n := range b.needs() {
		if v := s.ViewOf(table); n.slow(v) {
			r, err := b.rehearse(ctx, &settler, v)
			if err != nil {
				return err
			}
			b.rehearsed[table] = r
		}
	}
	return nil
}

func (b *Batch) rehearse(ctx context.Context, s *Settler, v snapshot.View) (_ *rehearsal, err error) {
	r := &rehearsal{def: v.Def, mark: v.Mark, found: map[int]*finding{}}
	var keys pkhash.Keys
	var cols []int
	for i := range b.Steps {
		step := &b.Steps[i]
		if step.Table.ID != v.ID {
			continue
		}
		needed, err := step.reads(v.Hasher, &keys)
		if step.ahead = nil; err == nil && step.scans() {
			r.found[i] = &finding{below: v.Mark.Rows}
			r.found[i].rows, err = s.find(ctx, v, step)
		}
		if err != nil {
			return nil, err
		}
		cols = slices.Compact(slices.Sorted(slices.Values(append(cols, needed...))))
	}
	r.excerpt, err = s.Excerpt(ctx, v, &keys, cols)
	return r, err
}

// Settle returns the changes that the batch makes to a state, which is that of the latest write
// and stays so. Unless the batch is patient, it may return ErrStale or ErrLarge.
func (b *Batch) Settle(ctx context.Context, s *snapshot.State, now time.Time) ([]record.Change, Result, error) {
	for i := range b.Steps {
		if step := &b.Steps[i]; step.Kind == DeleteWhere && strings.TrimSpace(step.Where) == "" {
			return nil, Result{}, step.CheckFilter()
		}
	}
	trial := &Trial{Base: s.ViewOf}
	settler := Settler{Space: trial, Now: now, Bounds: Unbounded}
	var standIns map[uint64]snapshot.View
	if !b.Patient {
		var err error
		if standIns, err = b.standIns(s); err != nil {
			return nil, Result{}, err
		}
		settler.Bounds = BoundsOf(s.Sizes())
		trial.Base = func(table uint64) snapshot.View {
			if v, ok := standIns[table]; ok {
				return v
			}
			return s.ViewOf(table)
		}
	}
	for i := range b.Steps {
		step := &b.Steps[i]
		if step.ahead = nil; standIns[step.Table.ID].Table != nil {
			step.ahead = b.rehearsed[step.Table.ID].found[i]
		}
		if err := settler.Apply(ctx, step); err != nil {
			return nil, Result{}, err
		}
	}
	return trial.Changes, settler.Result, nil
}

// standIns returns, for each table that is slow to read, its memtables on top of its excerpt.
func (b *Batch) standIns(s *snapshot.State) (map[uint64]snapshot.View, error) {
	views := map[uint64]snapshot.View{}
	for table, n := range b.needs() {
		switch v, r := s.ViewOf(table), b.rehearsed[table]; {
		case n.truncation && (v.Remote() || v.Stored() > s.Sizes().LargeKeys):
			return nil, ErrLarge
		case !n.slow(v):
		case r == nil || r.def != v.Def || r.mark.Writes() < v.Next.Writes():
			return nil, ErrStale
		default:
			views[table] = v.Over(r.excerpt)
		}
	}
	return views, nil
}

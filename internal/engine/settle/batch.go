package settle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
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
	excerpt snapshot.View           // for the keyed steps
	found   map[int][]record.Change // by step, for the filters
}

// A need is what a batch does to a table that may be slow.
type need struct{ lookups, filters, truncation bool }

func (b *Batch) needs() map[uint64]need {
	needs := map[uint64]need{}
	for i := range b.Steps {
		if step := &b.Steps[i]; !step.Independent() {
			n := needs[step.Table.ID]
			needs[step.Table.ID] = need{n.lookups || step.Keyed(), n.filters || step.Kind == DeleteWhere, n.truncation || step.Kind == Truncate}
		}
	}
	return needs
}

// slow reports whether a table calls for a rehearsal. One that is truncated is small, or
// else the write is large.
func (n need) slow(v snapshot.View) bool { return !n.truncation && (n.filters || v.Remote()) }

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
	r := &rehearsal{def: v.Def, mark: v.Mark, found: map[int][]record.Change{}}
	var keys pkhash.Keys
	var cols []int
	if v.Def.OrderBy >= 0 {
		cols = append(cols, v.Def.OrderBy)
	}
	for i := range b.Steps {
		switch step := &b.Steps[i]; {
		case step.Table.ID != v.ID || step.Independent():
		case step.Keyed():
			for k := range step.Change.Keys.Len() {
				keys.Add(step.Change.Keys.Key(k), step.Change.Keys.Hash(k))
			}
			if step.Kind == Patch {
				cols = slices.Compact(slices.Sorted(slices.Values(append(cols, absent(&step.Change)...))))
			}
		default:
			if r.found[i], err = s.find(ctx, v, step.Op); err != nil {
				return nil, err
			}
		}
	}
	r.excerpt, err = s.Excerpt(ctx, v, &keys, cols)
	return r, err
}

// Settle returns the changes that the batch makes to a state, which is that of the latest write
// and stays so. Unless the batch is patient, it may return ErrStale or ErrLarge.
func (b *Batch) Settle(ctx context.Context, s *snapshot.State, now time.Time) ([]record.Change, Result, error) {
	for i := range b.Steps {
		if err := CheckFilter(b.Steps[i].Op, i); err != nil {
			return nil, Result{}, err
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
		var err error
		if step := &b.Steps[i]; step.Kind == DeleteWhere && standIns[step.Table.ID].Table != nil {
			r := b.rehearsed[step.Table.ID]
			err = settler.confirm(ctx, trial.View(step.Table.ID), step.Op, r.found[i], r.mark.Rows)
		} else {
			err = settler.Apply(ctx, step)
		}
		if err != nil {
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

// confirm is deleteWhere for a stand-in, given what the filter found among the rows below an id.
func (s *Settler) confirm(ctx context.Context, v snapshot.View, op Op, found []record.Change, since uint64) (err error) {
	defer parallel.Guard().End(&err)
	var deletes []record.Change
	keep := func(c record.Change, live func(i int, newest scan.Entry) bool) error {
		entries, err := v.Live.FindAll(ctx, &c.Keys, nil)
		var kept []uint32
		for i, e := range entries {
			if live(i, e) {
				kept = append(kept, uint32(i))
			}
		}
		c = c.Take(kept)
		c.Time = s.Now.UnixMilli()
		deletes = append(deletes, c)
		return errors.Join(err, s.count(&c))
	}
	for _, c := range found {
		err := keep(c, func(_ int, e scan.Entry) bool {
			inMemtable := e.Found && e.Source > 0
			return !inMemtable || e.IsRow() && v.Mems[e.Source].First.Rows+uint64(e.Ref.Index()) < since
		})
		if err != nil {
			return err
		}
	}
	refs, err := read.Recent(ctx, v, 1, since, read.Query{Where: op.Where, Args: op.Args})
	if err != nil {
		return err
	}
	if len(refs) > s.Bounds.Keys {
		return ErrLarge
	}
	identity, err := v.Gather(ctx, Identity(v.Def), refs)
	if err != nil {
		return err
	}
	if err := keep(DeletesOf(v.Table, identity, s.Now), func(i int, e scan.Entry) bool { return e.Row() == refs[i] }); err != nil {
		return err
	}
	s.remove(deletes)
	return nil
}

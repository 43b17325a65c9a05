package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/engine/compact"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
)

// errDropped ends work on a table that is gone, or has been truncated.
var errDropped = errors.New("the table was dropped")

// bytesPerEntry gives the key index of a compaction, which takes 16 bytes for each while it is sorted, an eighth of the budget.
const bytesPerEntry = 8 * 16

// A Chooser picks the next run of a table to compact, if there is one.
type Chooser func(compact.Policy, *manifest.Table) (compact.Run, bool)

// The Compactor merges generations, one run at a time. Package compact chooses the runs, and
// package flush copies them.
type Compactor struct {
	*handle
	sequencer *Sequencer
	committer *committer
	lock      gate.Lock
	// keepDeletes is set during a large change, which learns from them what others have written.
	keepDeletes atomic.Bool
}

// compactAll merges every table as far as the size cap allows.
func (c *Compactor) compactAll(ctx context.Context) error {
	for _, t := range c.Peek().Manifest.Tables {
		// Rows that are flushed from now on are left out, or this might never end.
		// The background may merge meanwhile; it only leaves less to do.
		end, budget := t.Next, 2*len(t.Generations)
		choose := func(p compact.Policy, t *manifest.Table) (compact.Run, bool) {
			n := slices.IndexFunc(t.Generations, func(g *manifest.Generation) bool {
				return g.IDs.First >= end.Rows && (g.Rows > 0 || g.DeleteEnd > end.Deletes)
			})
			if n < 0 {
				n = len(t.Generations)
			}
			run, ok := p.Whole(t, n)
			budget--
			return run, ok && budget >= 0
		}
		for more := true; more; {
			var err error
			if more, err = c.CompactOnce(ctx, t.ID, choose, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// CompactDue runs the compactions that the policy calls for.
func (c *Compactor) CompactDue(ctx context.Context) (failures error) {
	failed := map[uint64]bool{} // one damaged table must not hold up the rest
	for more := true; more; {
		more = false
		for _, id := range c.dueTables() {
			if failed[id] || c.sequencer.brake.Load() != nil { // whoever brakes would have to catch up with it too
				continue
			}
			did, err := c.CompactOnce(ctx, id, compact.Policy.Next, nil)
			more, failed[id], failures = more || did, err != nil, errors.Join(failures, err)
		}
	}
	return failures
}

// dueTables returns the ids of those for which the policy has a run.
func (c *Compactor) dueTables() (ids []uint64) {
	s := c.Peek()
	for _, t := range s.Tables {
		if len(t.Gens) == 0 {
			continue
		}
		if _, due := c.policy(s.Manifest, t).Next(t.Table); due {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// CompactOnce compacts the chosen run of a table, and reports whether there was
// one. Hold, if set, is called between the merge and its commit.
func (c *Compactor) CompactOnce(ctx context.Context, table uint64, choose Chooser, hold func()) (did bool, err error) {
	if err := c.sequencer.writable(); err != nil {
		return false, err
	}
	err = c.do(ctx, func(ctx context.Context) error {
		if err := c.lock.Lock(ctx); err != nil {
			return err
		}
		defer c.lock.Unlock()
		if err := c.committer.catchUp(ctx); err != nil {
			return err
		}
		s, err := c.Acquire()
		if err != nil {
			return err
		}
		defer func() { s.Release() }()
		at, ok := s.Index(table)
		if !ok {
			return errDropped
		}
		policy := c.policy(s.Manifest, s.Tables[at])
		run, ok := choose(policy, s.Manifest.Tables[at])
		if !ok {
			return nil
		}
		did, s = true, s.WithoutMemtables(table)
		return c.compact(ctx, s.Tables[0], run, policy.Expiry, hold)
	})
	if errors.Is(err, errDropped) {
		return false, nil
	}
	return did && err == nil, err
}

func (c *Compactor) policy(m *manifest.Manifest, t *snapshot.Table) compact.Policy {
	expiry := c.Config.Now().Add(-max(m.Retention, t.Def.KeepDeletes)).UnixMilli()
	if c.keepDeletes.Load() {
		expiry = 0
	}
	return compact.Policy{
		MaxEntries: min(c.Config.Sizes.MergeEntries, int(c.Budget.Total()/bytesPerEntry)),
		Sizes:      c.Config.Sizes,
		Recipes:    t.Recipes,
		MaxBytes:   c.Config.GenerationSize,
		IndexBytes: c.Budget.IndexLimit() / 2, // the indexer may be building another
		Expiry:     expiry,
	}
}

// compact merges a run of t, which has no memtable rows, and commits the output in its place.
func (c *Compactor) compact(ctx context.Context, t *snapshot.Table, run compact.Run, expiry int64, hold func()) error {
	j, began := c.committer.begin(), time.Now()
	defer j.end(ctx)
	merged, err := c.merge(ctx, j, t, run, expiry)
	if err != nil {
		return err
	}
	var output []*manifest.Generation
	if merged.Info.Rows+merged.Info.Deletes > 0 {
		g := &manifest.Generation{Info: merged.Info}
		if g.Indexes, err = c.indexOutput(ctx, j, t, run, g.Info); err != nil {
			return err
		}
		output = append(output, g)
	}
	if hold != nil {
		hold()
	}
	return c.committer.commit(ctx, j, func(s *snapshot.State, ed *edit) error {
		at, ok := s.Index(t.ID)
		if !ok {
			return errDropped
		}
		now, inputs := s.Tables[at], t.Gens[run.From:run.To]
		from := now.Find(inputs[0].Name)
		run := compact.Run{From: from, To: from + len(inputs)}
		if from < 0 || run.To > len(now.Gens) || now.Gens[run.To-1].Name != inputs[len(inputs)-1].Name {
			return errs.New(errs.ErrConflict, "the generations of table %q changed during their compaction", now.Def.Name)
		}
		if !slices.EqualFunc(now.Gens[run.From:run.To], inputs, func(a, b *snapshot.Generation) bool { return a.Truncated == b.Truncated }) {
			return errDropped // the output lacks the deletes that its rows have become
		}
		edited := ed.Edit(t.ID)
		edited.Generations = slices.Replace(edited.Generations, run.From, run.To, output...)
		edited.DeleteFloor = max(edited.DeleteFloor, merged.FirstDelete)
		if edited.Def != t.Def {
			edited.Redefine(edited.Def) // an index may have been dropped meanwhile
		}
		ed.installed = func() {
			c.Metrics.Compactions.Add(1)
			if output != nil {
				c.Metrics.BytesCompacted.Add(merged.Info.Size)
			}
			c.Config.Logger.Debug("freshet: compacted", "table", t.Def.Name, "generations", len(inputs),
				"rows", merged.Info.Rows, "deletes", merged.Info.Deletes, "bytes", merged.Info.Size, "took", time.Since(began))
		}
		if output == nil {
			return nil
		}
		// Flushes may have killed some of the rows meanwhile.
		live, err := merged.Mask(ctx, now.At(now.Next).Live, from)
		if err != nil || live.Count() == live.Len() {
			return err
		}
		ed.Live[output[0].Name] = live
		return j.attachDeletions(ctx, edited, append(make([]*scan.Mask, from), live))
	})
}

// merge copies the rows of a run that are live as far as flushed writes go. Unflushed
// writes find the rows that they replace by id, wherever those are. It writes no file if
// the manifest shows that nothing is left.
func (c *Compactor) merge(ctx context.Context, j *job, t *snapshot.Table, run compact.Run, expiry int64) (*flush.Merged, error) {
	firstDelete, empty := t.DeleteFloor, true
	for _, g := range t.Gens[run.From:run.To] {
		empty = empty && g.Rows == g.Dead() && g.DeleteTime <= expiry
		if g.DeleteTime <= expiry {
			firstDelete = max(firstDelete, g.DeleteEnd)
		}
	}
	if empty {
		return &flush.Merged{FirstDelete: firstDelete}, nil
	}
	return flush.Merge(ctx, c.store, j.name(manifest.ExtGeneration), t.At(t.Next).Live,
		flush.Run{From: run.From, To: run.To, FirstDelete: firstDelete, Expiry: time.UnixMilli(expiry)})
}

// indexOutput indexes the output of a compaction before readers see it: with codes if there
// is a codebook, and with each other index that is worth rebuilding. The indexer does the rest later.
func (c *Compactor) indexOutput(ctx context.Context, j *job, t *snapshot.Table, run compact.Run, info generation.Info) (map[uint32]manifest.Index, error) {
	handle := generation.NewHandle(c.pool, t.Definition, info, generation.Options{})
	defer handle.Close()
	files := map[uint32]manifest.Index{}
	for x, recipe := range t.Recipes {
		if info.Rows == 0 || !recipe.Ready() || !recipe.Partitioned && !worthRebuilding(t, run, x) {
			continue
		}
		output, err := handle.Open(ctx)
		if err != nil {
			return nil, err
		}
		release := func() {} // the other kinds claim their memory as they take it
		if recipe.Spec.Kind == schema.Vector {
			release = c.reserve(int64(info.Rows * recipe.BytesPerRow(t.Def, int(info.Bytes)/info.Rows)))
		}
		files[recipe.Spec.ID], err = c.indexMerged(ctx, j, t, run, x, output)
		release()
		if err != nil && recipe.Codebook.Damaged() {
			delete(files, recipe.Spec.ID) // the output is coded once the trainer has made another
		} else if err != nil {
			return nil, fmt.Errorf("indexing a compaction of table %q: %w", t.Def.Name, err)
		}
	}
	return files, nil
}

// worthRebuilding reports whether index x is stored for some of the run, and for a third of
// the table's rows: compaction must not fall behind with a graph that cannot keep up with the writes.
func worthRebuilding(t *snapshot.Table, run compact.Run, x int) bool {
	had, balance := false, 0
	for i, g := range t.Gens {
		if g.Indexes[x].Serving(g.Rows).Stored() {
			had, balance = had || run.From <= i && i < run.To, balance+2*(g.Rows-g.Dead())
		} else {
			balance -= g.Rows - g.Dead()
		}
	}
	return had && balance >= 0
}

// indexMerged stores index x of a run's output. Codes are carried over from the run.
func (c *Compactor) indexMerged(ctx context.Context, j *job, t *snapshot.Table, run compact.Run, x int, output scan.Source) (manifest.Index, error) {
	merged, col := index.New(t.Def, t.Recipes[x]), t.Def.ColumnOf(t.Recipes[x].Spec)
	for i := run.From; i < run.To && merged.Partitioned; i++ {
		live, err := t.At(t.Next).Live.Mask(ctx, i)
		if err == nil && live.Count() > 0 {
			err = merged.Adopt(ctx, t.Gens[i].Indexes[x], live, output, col, c.Config.Workers)
		}
		if err != nil {
			return manifest.Index{}, err
		}
	}
	return merged.Store(ctx, output, col, c.Config.Workers, c.pool, j.indexName)
}

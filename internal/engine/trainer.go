package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/index/partition"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/snapshot/search"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/vecsearch"
)

// The trainer gives each partitioned index its first codebook, and a new one when
// the table has outgrown the last or drifted from it, or it is damaged. Training takes
// seconds, so it runs beside the coder, which meanwhile codes new rows by the old one.
type trainer struct {
	*handle
	committer *committer
	lock      gate.Lock // guards the Checked of each codebook
	// replacing is the codebook whose successor is being made, if any.
	replacing atomic.Pointer[index.Codebook]
}

// An indexRef names one index of one table.
type indexRef struct {
	table uint64
	spec  schema.Index
}

// trainDue trains what is due. With eager, a table gets its first codebook however
// few its rows, and no check is put off.
func (tr *trainer) trainDue(ctx context.Context, eager bool) (failures error) {
	if err := tr.lock.Lock(ctx); err != nil {
		return err
	}
	defer tr.lock.Unlock()
	var refs []indexRef // and not the tables, which would keep their memtables meanwhile
	for _, t := range tr.Peek().Tables {
		for _, r := range t.Recipes {
			if r.Partitioned {
				refs = append(refs, indexRef{t.ID, r.Spec})
			}
		}
	}
	for _, ref := range refs { // one damaged table must not hold up the rest
		if err := tr.train(ctx, ref, eager); err != nil && !errors.Is(err, errDropped) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func (tr *trainer) train(ctx context.Context, ref indexRef, eager bool) error {
	var due bool
	err := tr.withIndex(ref, func(v snapshot.View, x int) (err error) {
		due, err = tr.needsCodebook(ctx, v, x, eager)
		if due {
			tr.replacing.Store(v.Recipes[x].Codebook)
		}
		return err
	})
	if !due || err != nil {
		return err
	}
	defer tr.wake(indexing)
	defer tr.replacing.Store(nil)
	if !eager && tr.replacing.Load() != nil {
		if err := tr.awaitLull(ctx, ref); err != nil {
			return err
		}
	}
	sample, book, err := tr.sample(ctx, ref)
	if err != nil {
		return err
	}
	defer tr.reserve(sample.Size())()
	trained, err := sample.Train(ctx)
	if err != nil {
		return err
	}
	j := tr.committer.begin()
	defer j.end(ctx)
	book.Partitions = trained.Partitions()
	book.File, err = blob.UploadFrom(ctx, tr.store, j.name(manifest.ExtIndex), trained)
	if err != nil {
		return err
	}
	return tr.committer.commit(ctx, j, func(_ *snapshot.State, ed *edit) error {
		t := ed.Edit(ref.table)
		if t == nil || !slices.Contains(t.Def.Indexes, ref.spec) {
			return errDropped
		}
		books := map[uint32]manifest.Codebook{}
		maps.Copy(books, t.Codebooks)
		books[ref.spec.ID], t.Codebooks = book, books
		ed.installed = func() {
			tr.Config.Logger.Debug("freshet: trained a codebook", "table", t.Def.Name, "rows", book.Rows, "partitions", book.Partitions)
		}
		return ed.Require(manifest.Format2, "a codebook")
	})
}

// withIndex calls fn with the table as it is now, and the number of the index in it.
func (tr *trainer) withIndex(ref indexRef, fn func(v snapshot.View, x int) error) error {
	s, err := tr.Acquire()
	if err != nil {
		return err
	}
	defer s.Release()
	at, ok := s.Index(ref.table)
	if !ok || !slices.Contains(s.Tables[at].Def.Indexes, ref.spec) {
		return errDropped
	}
	v := s.View(at)
	if err := fn(v, slices.Index(v.Def.Indexes, ref.spec)); err != nil {
		return fmt.Errorf("the vector index of table %q: %w", v.Def.Name, err)
	}
	return nil
}

// awaitLull waits a few seconds at most, while the table grows so fast that it would
// outgrow a new codebook as soon as that was ready.
func (tr *trainer) awaitLull(ctx context.Context, ref indexRef) error {
	const pause, patience = 50 * time.Millisecond, 60
	var before, now int64
	for range patience {
		err := tr.withIndex(ref, func(v snapshot.View, _ int) (err error) {
			now, err = v.Live.Count(ctx)
			return err
		})
		if err != nil || now-before <= now/64 {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		before = now
	}
	return nil
}

// sample returns a copy of some rows, so that no source is held while they are
// trained on, and the manifest's entry for their codebook.
func (tr *trainer) sample(ctx context.Context, ref indexRef) (sample *vecsearch.Sample, book manifest.Codebook, err error) {
	err = tr.withIndex(ref, func(v snapshot.View, _ int) error {
		sources, err := v.Sources(ctx)
		if err != nil {
			return err
		}
		book.Writes = v.Mark.Writes()
		if book.Rows, err = v.Live.Count(ctx); err != nil {
			return err
		}
		sample, err = vecsearch.NewSample(ctx, sources, vecsearch.Training{
			Column: v.Def.ColumnOf(ref.spec), Metric: index.Metric(ref.spec), Dim: index.Dim(v.Def, ref.spec),
			Memory: tr.Budget.IndexLimit(), Workers: tr.Config.Workers,
		})
		return err
	})
	return sample, book, err
}

func (tr *trainer) needsCodebook(ctx context.Context, v snapshot.View, x int, eager bool) (bool, error) {
	lag := uint64(tr.env.Lag())
	book, ok := v.Codebooks[v.Def.Indexes[x].ID]
	if !ok {
		unflushed := v.Mark.Rows - v.Next.Rows
		flushed := slices.ContainsFunc(v.Gens, func(g *snapshot.Generation) bool { return g.Rows > 0 })
		return flushed || unflushed > lag || eager && unflushed > 0, nil
	}
	inUse := v.Recipes[x].Codebook
	if inUse.Damaged() {
		return true, nil
	}
	// However the data moves, each codebook lasts for an eighth as many writes as it
	// had rows. That bounds the work for each write.
	least, writes := max(uint64(book.Rows)/8, lag), v.Mark.Writes()
	if writes <= book.Writes+least || !eager && writes <= inUse.Checked+least/2 {
		return false, nil
	}
	if rows, err := v.Live.Count(ctx); err != nil || rows > partition.Growth*book.Rows {
		return err == nil, err
	}
	outdated, judged, err := search.Outdated(ctx, v, x)
	if errors.Is(err, errs.ErrCorrupt) {
		return true, nil // a new codebook replaces all the codes, the damaged ones too
	}
	if judged && !outdated {
		inUse.Checked = writes
	}
	return outdated, err
}

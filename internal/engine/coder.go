package engine

import (
	"context"
	"errors"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/scan"
)

// The coder keeps partitioned indexes up with the log. It is apart from the indexer
// so that new rows never wait behind a graph, an upload or a commit: until they are
// coded, every search scans their vectors.
type coder struct{ *handle }

// codeDue codes the rows that searches would have to scan.
func (c coder) codeDue(ctx context.Context) error {
	for {
		more, err := c.codeOnce(ctx)
		c.wake(training)
		if !more || ctx.Err() != nil {
			return err
		}
	}
}

// codeOnce takes a step in each source that is behind, and reports whether it could.
func (c coder) codeOnce(ctx context.Context) (more bool, failures error) {
	s, err := c.Acquire()
	if err != nil {
		return false, err
	}
	defer s.Release()
	for i, t := range s.Tables {
		for x, recipe := range t.Recipes {
			for source := 0; recipe.Codebook != nil && source < len(t.Gens)+len(t.Mems); source++ {
				did, err := c.code(ctx, s.View(i), source, x)
				more = more || did
				// Damage is the indexer's to report. Backing off for it would starve other tables.
				if !errors.Is(err, errs.ErrCorrupt) {
					failures = errors.Join(failures, err)
				}
			}
			if more && recipe.Codebook != nil {
				_ = s.View(i).Live.Resolve(ctx) // it spares the next search, which reports any failure
			}
		}
	}
	if more {
		c.accountIndexes()
		c.wake(indexing) // where a rough index serves, the indexer makes the real one
	}
	return more, failures
}

// code takes one step for index x of a source, and reports whether it coded rows.
func (c coder) code(ctx context.Context, v snapshot.View, source, x int) (did bool, err error) {
	own, rows, lag := v.IndexesOf(source)[x], v.Live.Span(source).Rows, c.env.Lag()
	flushed := source < len(v.Gens)
	if flushed {
		if own.Stored() || v.Gens[source].Bytes > 2*c.Config.MemtableSize {
			return false, nil // these are not new rows, though their index may be new
		}
		lag = 0
	}
	src, err := v.Source(ctx, source)
	if err != nil {
		return false, err
	}
	col := v.Def.ColumnOf(own.Spec)
	if flushed && src.InPlace() {
		warm(ctx, src, col)
	}

	target, codeStep := own.Serving(rows), c.Config.Sizes.CodeStep
	behind := rows - target.Covered(rows)
	switch {
	case behind <= lag:
		return false, nil
	case behind > codeStep && !target.IsRough():
		target = own.Rough()
	case !target.Partitioned:
		target = own
	}
	workers := 1 // the other cores are left to searches and writes
	if behind > codeStep/4 {
		workers = c.Config.Workers
	}
	err = target.Extend(ctx, src, col, min(target.Covered(rows)+codeStep, rows), workers)
	return err == nil, err
}

// warm checks and maps each block of a new generation that has vectors. A search scores rows
// from all over it, and would otherwise pay for that. A failure is left for it to report.
func warm(ctx context.Context, src scan.Source, col int) {
	bounds := src.Bounds()
	for block := 0; ctx.Err() == nil && block+1 < len(bounds); block++ {
		if stats := src.Stats(block, col); stats != nil && stats.Nulls < bounds[block+1]-bounds[block] {
			_, _ = src.Column(ctx, block, col)
		}
	}
}

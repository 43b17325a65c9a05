package engine

import (
	"context"
	"fmt"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/engine/compact"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/scan"
)

// indexOutput indexes the output of a compaction before readers see it, so that
// searches never lose an index that they had.
func (c *Compactor) indexOutput(ctx context.Context, j *job, t *snapshot.Table, run compact.Run, info generation.Info) (map[uint32]manifest.Index, error) {
	handle := generation.NewHandle(c.pool, t.Definition(), info, generation.Options{})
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
		release := c.reserve(int64(info.Rows * recipe.BytesPerRow(t.Def, int(info.Bytes)/info.Rows)))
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

// worthRebuilding reports whether the run had index x, and a third of the table
// does: compaction must not fall behind with a graph that cannot keep up with the writes.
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
	merged := index.New(t.Def, t.Recipes[x])
	col, _ := t.Def.ByID(merged.Spec.Field)
	for i := run.From; i < run.To && merged.Partitioned; i++ {
		live, err := t.At(t.Next).Live.Mask(ctx, i)
		if err == nil && live.Count() > 0 {
			err = merged.Adopt(ctx, t.Gens[i].Indexes[x], live, output, col, c.Config.Workers)
		}
		if err != nil {
			return manifest.Index{}, err
		}
	}
	file, err := merged.Store(ctx, output, col, c.Config.Workers, c.store, j.name(manifest.ExtIndex))
	return stored(merged, file), err
}

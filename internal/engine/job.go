package engine

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/scan"
)

// A job makes files for one commit. Until it ends, no collector takes them.
type job struct {
	c         *committer
	first     uint64 // no file of the job has a lower serial
	files     []string
	committed bool // a manifest names its files, or may
}

func (c *committer) begin() *job {
	c.mu.Lock()
	defer c.mu.Unlock()
	j := &job{c: c, first: c.serial}
	c.jobs = append(c.jobs, j)
	return j
}

// name returns a name for a new file.
func (j *job) name(ext string) string {
	c := j.c
	c.mu.Lock()
	defer c.mu.Unlock()
	j.files = append(j.files, c.chain.Dir.Data(c.epoch, c.serial, ext))
	c.serial++
	return j.files[len(j.files)-1]
}

// end removes the files of a job that failed, or leaves them to collection.
func (j *job) end(ctx context.Context) {
	if !j.committed {
		_ = j.c.pool.Each(ctx, len(j.files), func(ctx context.Context, i int) error { return j.c.store.Delete(ctx, j.files[i]) })
	}
	c := j.c
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs = slices.DeleteFunc(c.jobs, func(other *job) bool { return other == j })
}

// finished returns the serial below which every file is committed or abandoned, counting
// those of j, which may be nil, as committed.
func (c *committer) finished(j *job) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.jobs {
		if other != j {
			return other.first
		}
	}
	return c.serial
}

// attachDeletions stores the live masks of some generations of an edited table, in one
// object. There is a mask, or nil, for each of its first generations.
func (j *job) attachDeletions(ctx context.Context, t *manifest.Table, masks []*scan.Mask) error {
	if !slices.ContainsFunc(masks, func(live *scan.Mask) bool { return live != nil }) {
		return nil // and take no name for it
	}
	stored, err := flush.Deletions(ctx, j.c.store, j.name(manifest.ExtDeletions), masks)
	for i, d := range stored {
		if d != nil {
			t.Edit(i).Deletions = d
		}
	}
	return err
}

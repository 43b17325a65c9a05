package engine

import (
	"bytes"
	"context"
	"slices"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/blob"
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

// keep notes that the job is committed. It is over at once, or the next commit would take back the finished serial.
func (j *job) keep() {
	j.committed = true
	j.retire()
}

// end removes the files of a job that failed, or leaves them to collection.
func (j *job) end(ctx context.Context) {
	if !j.committed {
		_ = j.c.pool.Each(ctx, len(j.files), func(ctx context.Context, i int) error { return j.c.store.Delete(ctx, j.files[i]) })
		j.retire()
	}
}

func (j *job) retire() {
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

// renewCodebooks gives an edited content a copy of each codebook that the job has coded rows by and
// that has left the manifest meanwhile, since collection relies on no file ever coming back.
func (j *job) renewCodebooks(ctx context.Context, next, now *manifest.Content) error {
	books := map[blob.File]blob.File{} // what stands for each
	for book := range now.Without(next).Codebooks() {
		books[book] = book
	}
	for _, t := range next.Without(now).Tables {
		for i, g := range t.Generations {
			for id, x := range g.Indexes {
				if x.Codebook == nil || books[*x.Codebook] == *x.Codebook {
					continue
				}
				gone := *x.Codebook
				if _, copied := books[gone]; !copied {
					data, err := j.c.pool.Fetch(ctx, gone)
					if err != nil {
						return err
					}
					if books[gone], err = blob.UploadFrom(ctx, j.c.store, j.indexName(), bytes.NewReader(data)); err != nil {
						return err
					}
				}
				x.Codebook = new(books[gone])
				next.Edit(t.ID).Edit(i).Indexes[id] = x
			}
		}
	}
	return nil
}

package lake

import (
	"context"
	"errors"
	"io"
	"runtime"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/lake/internal/delta"
)

// maxWriters bounds the memory of a publish: each holds one row group.
const maxWriters = 4

// writeFiles stores the pending files, and completes their actions.
func (u *update) writeFiles(ctx context.Context) error {
	err := parallel.Limit(ctx, min(maxWriters, runtime.GOMAXPROCS(0)), len(u.pending), func(i int) error {
		f := u.pending[i]
		upload := func(out io.Writer) error { return u.encode(ctx, f, out) }
		err := u.store.Upload(ctx, f.add.Path, upload)
		if errors.Is(err, errs.ErrInvalid) && f.tag.held > f.tag.live {
			// The value that Delta cannot hold may be in a dead row.
			f.tag.held = f.tag.live
			f.add.Tags, f.add.DeletionVector = f.tag.encode(), nil
			err = u.store.Upload(ctx, f.add.Path, upload)
		}
		return err
	})
	for _, f := range u.pending {
		u.result.FilesWritten++
		u.result.BytesWritten += f.add.Size
	}
	for _, a := range u.commit.Actions {
		if a.Add != nil && a.Add.DeletionVector != nil {
			u.result.DeletionVectors++
		}
	}
	return err
}

// encode writes a file block by block.
func (u *update) encode(ctx context.Context, f pendingFile, out io.Writer) (err error) {
	defer parallel.Guard().End(&err) // here, so that the upload ends in order
	source, err := u.view.Source(ctx, f.source)
	if err != nil {
		return err
	}
	w, err := pqfile.NewWriter(out, u.schema.Arrow)
	if err != nil {
		return err
	}
	held := f.live
	if f.tag.held == f.tag.stored {
		held = mask.Full(held.Len())
	}
	var stats delta.Stats
	var rows []uint32
	bounds := source.Bounds()
	for block := column.BlockOf(bounds, uint32(f.from)); bounds[block] < f.to; block++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		from := max(f.from, bounds[block])
		if rows = held.AppendLive(rows[:0], from, min(f.to, bounds[block+1])); len(rows) == 0 {
			continue
		}
		for i := range rows {
			rows[i] += uint32(from - bounds[block])
		}
		source.Prefetch(ctx, block, u.def.All)
		columns, err := column.ReadBlock(ctx, source, block, u.def.All)
		if err != nil {
			return err
		}
		for col, stored := range columns {
			if columns[col], err = u.schema.Convert(col, column.Take(stored, rows)); err != nil {
				return err
			}
		}
		stats.Add(columns)
		if err := w.Write(columns); err != nil {
			return err
		}
	}
	if f.add.Size, err = w.Close(); err != nil {
		return err
	}
	f.add.ModificationTime = time.Now().UnixMilli()
	f.add.Stats, err = stats.Encode(u.schema)
	return err
}

// discard deletes the files of a commit that was not made, as far as it can.
// Upkeep gets the rest.
func (u *update) discard(ctx context.Context) {
	_ = parallel.Limit(ctx, 16, len(u.pending), func(i int) error { return u.store.Delete(ctx, u.pending[i].add.Path) })
}

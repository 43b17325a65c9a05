// Package backup copies, checks and salvages whole databases.
package backup

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet/internal/blob"
	"github.com/freshet-db/freshet/internal/branch"
	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/manifest"
)

// copyParallelism bounds the files in flight, each with buffers of some megabytes.
const copyParallelism = 8

// CheckEmpty refuses a destination that holds a database.
func CheckEmpty(ctx context.Context, dst *manifest.Chain) error {
	switch _, err := dst.Head(ctx); {
	case errors.Is(err, manifest.ErrNoChain):
		return nil
	case err != nil:
		return err
	default:
		return errs.New(errs.ErrConflict, "the destination already holds a database")
	}
}

// Copy makes dst a new database with a state and some tags. The manifest goes
// last, so a copy that is cut short is no database, and each file's name follows
// from its source, so the next attempt skips what is there.
func Copy(ctx context.Context, src *blob.Pool, state branch.State, tags []manifest.Pin, dst *manifest.Chain) (err error) {
	c := copier{src: src, dst: dst, present: map[string]int64{}}
	objects, err := dst.Store.List(ctx, string(dst.Dir))
	if err != nil {
		return err
	}
	for _, o := range objects {
		c.present[o.Name] = o.Size
	}
	first := new(manifest.Manifest)
	if first.Content, err = c.copyState(ctx, state); err != nil {
		return err
	}
	for _, tag := range tags {
		tagged, err := branch.Load(ctx, src, tag.Object)
		pinned := &manifest.Manifest{ID: manifest.NewID(), Version: 1, Time: tag.Time}
		if err == nil {
			pinned.Content, err = c.copyState(ctx, tagged)
		}
		if err != nil {
			return fmt.Errorf("copying tag %q: %w", tag.Name, err)
		}
		tag.Object, tag.Version = dst.Dir.Pinned(0, manifest.ExtPin), 1
		if err := branch.Write(ctx, dst, tag.Object, pinned); err != nil {
			return err
		}
		first.Pins = append(first.Pins, tag)
	}
	if err := dst.Adopt(ctx); err != nil {
		return err
	}
	if err = dst.Start(ctx, first); errors.Is(err, errs.ErrExist) {
		return errs.New(errs.ErrConflict, "a database appeared at the destination during the copy")
	}
	return err
}

type copier struct {
	src     *blob.Pool
	dst     *manifest.Chain
	present map[string]int64 // sizes, by name at the destination
}

// renamed returns a file as the destination has it.
func (c *copier) renamed(f blob.File) blob.File {
	f.Name = c.dst.Dir.Data(0, xxhash.Sum64String(fmt.Sprint(f)), path.Ext(f.Name))
	return f
}

func (c *copier) copyState(ctx context.Context, s branch.State) (content manifest.Content, err error) {
	content = s.Clone().Content
	content.Lineage, content.Log, content.Tail = manifest.NewID(), 0, nil
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(copyParallelism)
	for f := range content.Files() {
		to := c.renamed(f)
		if size, ok := c.present[to.Name]; ok && size == f.Size {
			continue
		}
		c.present[to.Name] = f.Size
		group.Go(func() error {
			_, err := blob.Upload(groupCtx, c.dst.Store, to.Name, func(w *blob.Writer) error { return c.src.Stream(groupCtx, f, w) })
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return content, err
	}
	for _, t := range content.Tables {
		t := content.Edit(t.ID)
		for i := range t.Generations {
			g := t.Edit(i)
			g.File = c.renamed(g.File)
			if d := g.Deletions; d != nil {
				g.Deletions = &manifest.Deletions{File: c.renamed(d.File), At: d.At, Rows: d.Rows}
			}
			for id, index := range g.Indexes {
				g.Indexes[id] = c.renamed(index)
			}
		}
	}
	content.Tail, err = manifest.WriteTail(ctx, c.dst.Store, c.dst.Dir.Data(0, manifest.NewNumber(), manifest.ExtTail), s.Records)
	return content, err
}

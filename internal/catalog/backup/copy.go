// Package backup copies, checks and salvages whole databases. It only reads its source,
// and writes only to a destination that holds no database, or an untouched copy of that source.
package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/probe"
	"github.com/freshet-db/freshet/store"
)

// copyParallelism bounds the files in flight, each with buffers of some megabytes.
const copyParallelism = 8

// Copy gives a destination a state and some tags. The manifest goes last, so a copy that is
// cut short is no database, or the one that it was. Each file's name follows from its source,
// so the next attempt skips what is there.
func Copy(ctx context.Context, src *blob.Pool, state branch.State, tags []*manifest.Pin, dst Destination) error {
	c, err := newCopier(ctx, src, dst.chain)
	if err != nil {
		return err
	}
	if dst.earlier != nil {
		return c.update(ctx, dst, state, tags)
	}
	first := new(manifest.Manifest)
	if first.Content, err = c.copyState(ctx, state); err != nil {
		return err
	}
	first.Lineage = lineageOf(dst.origin, manifest.NewID())
	if err := c.copyTags(ctx, first, tags, nil); err != nil {
		return err
	}
	return c.commit(ctx, first)
}

type copier struct {
	src *blob.Pool
	dst *catalog.Chain

	// New objects are named so that no collection of the destination takes them before the
	// commit: data files for an epoch, pins for a base, and annexes for a version.
	epoch, base, version uint64
	epochs               map[uint64]uint64 // of the files that it has from earlier ones, by serial

	// Tags share most of their tables, and so do their copies.
	reader  *manifest.Reader
	copies  map[*manifest.Table]*manifest.Table
	lastTag *manifest.Manifest

	mu      sync.Mutex
	present map[string]int64 // sizes, by name at the destination
}

func newCopier(ctx context.Context, src *blob.Pool, dst *catalog.Chain) (*copier, error) {
	if err := probe.Check(ctx, dst.Store, string(dst.Dir)); err != nil {
		return nil, fmt.Errorf("the destination: %w", err)
	}
	c := &copier{
		src: src, dst: dst, version: 1, epochs: map[uint64]uint64{}, present: map[string]int64{},
		reader: &manifest.Reader{Store: src.Store}, copies: map[*manifest.Table]*manifest.Table{}, lastTag: new(manifest.Manifest),
	}
	objects, err := dst.Store.List(ctx, string(dst.Dir))
	for _, o := range objects {
		c.present[o.Name] = o.Size
	}
	return c, err
}

// syncFiles makes durable the files of an attempt that was cut short before it did.
func (c *copier) syncFiles() error {
	if d, ok := c.dst.Store.(store.Disk); ok {
		return d.SyncDir(path.Dir(c.newName("")))
	}
	return nil
}

// commit makes the destination a database.
func (c *copier) commit(ctx context.Context, first *manifest.Manifest) error {
	if err := c.syncFiles(); err != nil {
		return err
	}
	err := c.dst.Start(ctx, first)
	if errors.Is(err, errs.ErrExist) {
		return errs.New(errs.ErrConflict, "a database appeared at the destination during the copy")
	}
	return err
}

// copyTags adds tags to a manifest, and copies those that the destination does not have already.
func (c *copier) copyTags(ctx context.Context, m *manifest.Manifest, tags []*manifest.Pin, have map[string]*manifest.Pin) error {
	for _, tag := range tags {
		if there := have[tag.Name]; there != nil && there.Time.Equal(tag.Time) && c.present[there.Object] > 0 {
			m.Pins = append(m.Pins, there)
		} else if err := c.copyTag(ctx, m, *tag); err != nil {
			return fmt.Errorf("copying tag %q: %w", tag.Name, err)
		}
	}
	return nil
}

// copyTag copies what a tag holds, and adds the tag to first.
func (c *copier) copyTag(ctx context.Context, first *manifest.Manifest, tag manifest.Pin) error {
	tagged, err := branch.Load(ctx, c.src, c.reader, tag.Object)
	if err != nil {
		return err
	}
	pinned := &manifest.Manifest{ID: manifest.NewID(), Version: c.version, Time: tag.Time}
	if pinned.Content, err = c.copyState(ctx, tagged); err != nil {
		return err
	}
	pinned.RestOn(c.lastTag)
	pinned.Annex(ctx, c.dst.Store, c.dst.Dir, sizes.Of(c.dst))
	tag.Object, tag.Version = c.dst.Dir.Pinned(c.base, manifest.ExtPin), c.version
	if err := branch.Write(ctx, c.dst, tag.Object, pinned); err != nil {
		return err
	}
	first.Pins, c.lastTag = append(first.Pins, &tag), pinned
	first.Format = max(first.Format, pinned.Format) // the tag may be from after an upgrade
	return nil
}

// renamed returns a file as the destination has it.
func (c *copier) renamed(f blob.File) blob.File {
	serial := xxhash.Sum64String(fmt.Sprint(f))
	epoch, ok := c.epochs[serial]
	if !ok {
		epoch = c.epoch
	}
	f.Name = c.dst.Dir.Data(epoch, serial, path.Ext(f.Name))
	return f
}

func (c *copier) renamedIndex(x manifest.Index) manifest.Index {
	x.File = c.renamed(x.File)
	if x.Codebook != nil {
		x.Codebook = new(c.renamed(*x.Codebook))
	}
	return x
}

// newName returns a name for a file that the source does not have.
func (c *copier) newName(ext string) string {
	return c.dst.Dir.Data(c.epoch, manifest.NewNumber(), ext)
}

// has reports whether the destination has one of its files.
func (c *copier) has(f blob.File) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	size, ok := c.present[f.Name]
	return ok && size == f.Size
}

// copyFile copies a file, unless that is done. Of a damaged one it stores nothing.
func (c *copier) copyFile(ctx context.Context, f blob.File) error {
	to := c.renamed(f)
	if c.has(to) {
		return nil
	}
	if _, err := blob.Upload(ctx, c.dst.Store, to.Name, func(w *blob.Writer) error { return c.src.Stream(ctx, f, w) }); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.present[to.Name] = f.Size
	return nil
}

// copyState returns a state's content as the destination has it, with a lineage of its own.
func (c *copier) copyState(ctx context.Context, s branch.State) (content manifest.Content, err error) {
	if content, err = c.copyTables(ctx, s); err != nil {
		return content, err
	}
	content.Lineage = manifest.NewID()
	content.Tail, err = manifest.WriteTail(ctx, c.dst.Store, c.newName(manifest.ExtTail), s.Records)
	return content, err
}

// copyTables is copyState but for the lineage and the tail, which are left to the caller.
func (c *copier) copyTables(ctx context.Context, s branch.State) (content manifest.Content, err error) {
	uncopied := manifest.Content{Tables: slices.DeleteFunc(slices.Clone(s.Tables), func(t *manifest.Table) bool { return c.copies[t] != nil })}
	var files []blob.File
	listed := map[string]bool{}
	for f := range uncopied.Files() {
		if !listed[f.Name] {
			listed[f.Name], files = true, append(files, f)
		}
	}
	err = parallel.Cancelling(ctx, copyParallelism, len(files), func(ctx context.Context, i int) error { return c.copyFile(ctx, files[i]) })
	if err != nil {
		return content, err
	}
	for _, t := range uncopied.Tables {
		c.copies[t] = c.renamedTable(*t)
	}
	content = s.Clone().Content
	for i, t := range content.Tables {
		content.Tables[i] = c.copies[t]
	}
	content.Log = 0
	return content, nil
}

// renamedTable returns a table as the destination has it.
func (c *copier) renamedTable(t manifest.Table) *manifest.Table {
	t.Generations, t.Codebooks = slices.Clone(t.Generations), maps.Clone(t.Codebooks)
	for i := range t.Generations {
		g := t.Edit(i)
		c.rename(g)
		for id, index := range g.Indexes {
			g.Indexes[id] = c.renamedIndex(index)
		}
	}
	for id, book := range t.Codebooks {
		book.File = c.renamed(book.File)
		t.Codebooks[id] = book
	}
	return &t
}

// rename points an edited generation at the copies of its file and vectors.
func (c *copier) rename(g *manifest.Generation) {
	g.File = c.renamed(g.File)
	for _, vector := range []**generation.Deletions{&g.Deletions, &g.Withdrawn} {
		if d := *vector; d != nil {
			*vector = &generation.Deletions{File: c.renamed(d.File), At: d.At, Rows: d.Rows}
		}
	}
}

package snapshot

import (
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/blob"
)

// files keeps open those that one entry of a manifest names. Each layout with that entry has
// a reference, so a new layout pays for the files of the tables that have changed, and no others.
type files struct {
	gate.Refs
	objects   map[string]*blob.Object
	codebooks map[string]*index.Codebook
	handles   []*generation.Handle
}

// openFiles returns those of a table, with one reference and no handles yet. Its codebooks
// are old's, if that is not nil, where it has them.
func openFiles(pool *blob.Pool, meta *manifest.Table, old *Table) *files {
	f := &files{objects: map[string]*blob.Object{}, codebooks: map[string]*index.Codebook{}}
	content := manifest.Content{Tables: []*manifest.Table{meta}}
	for file := range content.Files() {
		if f.objects[file.Name] == nil {
			f.objects[file.Name] = pool.Acquire(file)
		}
	}
	for book := range content.Codebooks() {
		if old != nil && old.files.codebooks[book.Name] != nil {
			f.codebooks[book.Name] = old.files.codebooks[book.Name]
		} else if f.codebooks[book.Name] == nil {
			f.codebooks[book.Name] = index.OpenCodebook(f.objects[book.Name])
		}
	}
	return f
}

func (f *files) release() {
	if !f.Drop() {
		return
	}
	for _, h := range f.handles {
		_ = h.Close() // it only frees
	}
	for _, object := range f.objects {
		object.Release()
	}
}

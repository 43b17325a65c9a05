package snapshot

import (
	"slices"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// This file gives each source its indexes.
//
// A table has one recipe for each index of its definition, and every source has an
// index of that recipe. The recipe changes with the index's options, with a new
// codebook, and with an upgrade. Each source then gets an empty index, behind which
// the former one serves until that has caught up.

// recipes returns those of a table's indexes.
func (l *Layout) recipes(meta *manifest.Table, f *files) (recipes []index.Recipe) {
	specs := meta.Def.Indexes
	if l.Manifest.Format >= manifest.Format2 {
		specs = meta.Def.AllIndexes()
	}
	for _, spec := range specs {
		r := index.Recipe{Spec: spec, Sizes: sizes.Carry(l.env.Sizes)}
		if book, ok := meta.Codebooks[spec.ID]; ok {
			r.Partitioned, r.Codebook = true, f.codebooks[book.Name]
		} else if l.Manifest.Format >= manifest.Format2 {
			r.Partitioned = index.Partitions(meta.Def, spec, l.env.Sizes.Partition)
		}
		recipes = append(recipes, r)
	}
	return recipes
}

// CodebookBytes returns the memory that the table's codebooks hold.
func (t *Table) CodebookBytes() (size int64) {
	for _, book := range t.files.codebooks {
		size += book.Size()
	}
	return size
}

// inMemory returns an unstored index of a recipe: the one among earlier, or else
// one that succeeds the best of them.
func inMemory(def *schema.Table, r index.Recipe, earlier []*index.Index) *index.Index {
	x := index.New(def, r)
	for _, old := range earlier {
		switch {
		case old.Stored():
		case old.Former() != nil && old.Former().Stored():
			// This layout does not hold that file, and may have rows that it leaves out.
		case old.Recipe == r:
			return old
		case old.Spec == r.Spec || x.CanSucceed(old):
			x.Succeed(old.InMemory())
		}
	}
	return x
}

// generationIndex returns a generation's index of a recipe. It takes what it can
// from those that the generation had in an earlier layout, or as a memtable.
func (f *files) generationIndex(def *schema.Table, r index.Recipe, g *manifest.Generation, earlier []*index.Index) *index.Index {
	file, ok := g.Indexes[r.Spec.ID]
	if !ok {
		return inMemory(def, r, earlier)
	}
	built := index.Recipe{Spec: r.Spec, Sizes: r.Sizes}
	if file.Former != nil {
		built.Spec = *file.Former
	}
	if file.Codebook != nil {
		built.Partitioned, built.Codebook = true, f.codebooks[file.Codebook.Name]
	}
	stored := index.Open(def, built, f.objects[file.Name])
	for _, old := range earlier {
		if old.Recipe == r && old.Former().Same(stored) {
			return old
		}
		if old.Same(stored) {
			stored = old
		} else if old.Former().Same(stored) {
			stored = old.Former()
		}
	}
	if built == r {
		return stored
	}
	x := index.New(def, r)
	x.Succeed(stored)
	return x
}

// under returns the memtable with indexes of some recipes.
func (m *Memtable) under(def *schema.Table, recipes []index.Recipe) *Memtable {
	if slices.EqualFunc(m.Indexes, recipes, func(x *index.Index, r index.Recipe) bool { return x.Recipe == r }) {
		return m
	}
	next := *m
	next.Indexes = nil
	for _, r := range recipes {
		next.Indexes = append(next.Indexes, inMemory(def, r, m.Indexes))
	}
	return &next
}

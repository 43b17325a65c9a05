package manifest

import (
	"iter"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// An Index is a stored index of one generation. All but its File needs format 2.
type Index struct {
	blob.File
	// Codebook is the one that its codes are by, if it has codes.
	Codebook *blob.File `json:"codebook,omitempty"`
	// Pruned is how many of the generation's dead rows its codes leave out.
	Pruned int `json:"pruned,omitempty"`
	// Former is the index that it was built for, if that has been replaced. It serves
	// until one is built for the replacement.
	Former *schema.Index `json:"former,omitempty"`
}

// A Codebook is the partitions of a vector index.
type Codebook struct {
	blob.File
	Partitions int `json:"partitions"`
	// The table had this many live rows, and had taken this many writes, when the
	// sample was drawn.
	Rows   int64  `json:"rows"`
	Writes uint64 `json:"writes"`
}

// Codebooks yields those that the content refers to, some more than once.
func (c *Content) Codebooks() iter.Seq[blob.File] {
	return func(yield func(blob.File) bool) {
		for _, t := range c.Tables {
			for _, book := range t.Codebooks {
				if !yield(book.File) {
					return
				}
			}
			for _, g := range t.Generations {
				for _, index := range g.Indexes {
					if index.Codebook != nil && !yield(*index.Codebook) {
						return
					}
				}
			}
		}
	}
}

// Alter redefines an edited table. If the format allows, a vector index that def
// replaces serves until its successor is ready.
func (c *Content) Alter(t *Table, def *schema.Table) {
	if c.Format >= Format2 {
		t.handOver(def)
	}
	t.Redefine(def)
}

// Define creates or alters a table of a clone, or for nil drops it.
func (c *Content) Define(id uint64, def *schema.Table) {
	switch t := c.Edit(id); {
	case def == nil:
		c.Tables = slices.DeleteFunc(c.Tables, func(t *Table) bool { return t.ID == id })
	case t == nil:
		c.Tables = append(c.Tables, &Table{ID: id, Origin: id, Def: def})
	default:
		c.Alter(t, def)
	}
}

// handOver gives each vector index that is new in def the files of the one that it
// replaces.
func (t *Table) handOver(def *schema.Table) {
	for _, next := range def.Indexes {
		at := slices.IndexFunc(t.Def.Indexes, next.Succeeds)
		if at < 0 || t.Def.Indexes[at].ID == next.ID || !arrow.TypeEqual(t.Def.TypeOf(next), def.TypeOf(next)) {
			continue
		}
		old := t.Def.Indexes[at]
		for i, g := range t.Generations {
			if file, ok := g.Indexes[old.ID]; ok {
				if file.Former == nil {
					file.Former = &old
				}
				t.Edit(i).Indexes[next.ID] = file
			}
		}
	}
}

// Redefine gives an edited table a later definition, and detaches the indexes
// that this no longer has.
func (t *Table) Redefine(def *schema.Table) {
	if def != t.Def {
		t.Def, t.Earlier = def, append(slices.Clip(t.Earlier), hashOf(t.Def))
	}
	dropped := func(id uint32) bool {
		return !slices.ContainsFunc(def.AllIndexes(), func(x schema.Index) bool { return x.ID == id })
	}
	for i := range t.Generations {
		maps.DeleteFunc(t.Edit(i).Indexes, func(id uint32, _ Index) bool { return dropped(id) })
	}
	t.Codebooks = maps.Clone(t.Codebooks)
	maps.DeleteFunc(t.Codebooks, func(id uint32, _ Codebook) bool { return dropped(id) })
}

// indexesFit reports whether only vector indexes have codebooks and former ones.
func (t *Table) indexesFit() bool {
	for _, x := range t.Def.Indexes {
		if _, ok := t.Codebooks[x.ID]; ok && x.Kind != schema.Vector {
			return false
		}
		for _, g := range t.Generations {
			if file := g.Indexes[x.ID]; file.Codebook != nil && x.Kind != schema.Vector || file.Former != nil && !x.Succeeds(*file.Former) {
				return false
			}
		}
	}
	return true
}

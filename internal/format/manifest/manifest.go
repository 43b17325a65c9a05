// Package manifest defines the stored description of a branch: its tables, their
// generations and indexes, the replay mark, and the names of all its objects.
//
// It owns the bytes and their checks, and how long lists are spread over annexes. Finding
// and committing a version is the catalog's job.
package manifest

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/wal"
)

// A Manifest is one version. It is immutable once committed: change a Clone.
type Manifest struct {
	Version uint64    `json:"version"`
	ID      string    `json:"-"`      // of this attempt to commit; it is in the header
	Parent  string    `json:"parent"` // the ID of the version before
	Time    time.Time `json:"time"`

	// Content and Writer are the writer's to change, and Base is the last version
	// that a writer or an upgrade committed.
	Content
	Writer Writer `json:"writer"`
	Base   uint64 `json:"base"`

	// The rest is for any process to change.
	Floor    uint64    `json:"floor"` // versions below it may have been collected
	Pins     []*Pin    `json:"pins,omitempty"`
	Holds    []Hold    `json:"holds,omitempty"`
	Branches []*Branch `json:"branches,omitempty"` // all of them, in main's manifest
	Dropped  []Dir     `json:"dropped,omitempty"`  // deleted children, until they are collected

	annexed annexed
}

// Content is the data of a branch, up to a position in its log.
type Content struct {
	// Format says what the content may hold: see Require. It is stored in the
	// header. Unlike the rest, any process may raise it; none may lower it.
	Format int `json:"-"`
	// Lineage changes with each fork and copy, whose histories part from here.
	Lineage   string           `json:"lineage"`
	Hasher    pkhash.Hasher    `json:"hasher"`
	Retention time.Duration    `json:"retention"`
	Tables    []*Table         `json:"tables"`
	Offsets   map[string]int64 `json:"offsets,omitempty"`
	// RetentionCap, unless zero, bounds the bytes that only superseded versions keep. It needs format 2.
	RetentionCap int64 `json:"retentionCap,omitempty"`
	// Tail, if set, holds records to replay before the log.
	Tail *Tail `json:"tail,omitempty"`
	// Log is the replay mark: the records before it are in the generations.
	Log wal.Position `json:"log"`
	// Spliced counts the large changes, which come in at the mark with no record in the
	// log. It needs format 2.
	Spliced uint64 `json:"spliced,omitempty"`
}

// Writer describes the process that last opened the branch for writing.
type Writer struct {
	Epoch   uint64 `json:"epoch"`
	ID      string `json:"id,omitempty"`
	Open    bool   `json:"open,omitempty"` // it has not closed; on a disk, the lock tells
	Commits uint64 `json:"commits"`
	// Finished is a serial number: its files below that are either committed or abandoned.
	Finished uint64 `json:"settled"`
	// Held lists the files that its snapshots use and the tables no longer do.
	Held []string `json:"held,omitempty"`
}

// A Mark is a point in a table's history: the ids of its next row and delete.
type Mark struct {
	Rows    uint64 `json:"rows"`
	Deletes uint64 `json:"deletes"`
}

// Writes returns the number of rows and deletes before the mark.
func (m Mark) Writes() uint64 { return m.Rows + m.Deletes }

// Plus returns the mark after so many more rows and deletes.
func (m Mark) Plus(n Mark) Mark { return Mark{m.Rows + n.Rows, m.Deletes + n.Deletes} }

// Minus is the inverse of Plus.
func (m Mark) Minus(n Mark) Mark { return Mark{m.Rows - n.Rows, m.Deletes - n.Deletes} }

// A Table is the flushed part of a table.
type Table struct {
	ID uint64 `json:"id"` // random, so never reused
	// Origin is the ID under which the table was first made, on any branch.
	Origin uint64        `json:"origin"`
	Def    *schema.Table `json:"def"`
	// Earlier has a hash of each definition that Def was made from.
	Earlier []uint64 `json:"earlier,omitempty"`
	Next    Mark     `json:"next"`
	// Deletes with an id below DeleteFloor have expired, and may be gone.
	DeleteFloor uint64        `json:"deleteFloor,omitempty"`
	Generations []*Generation `json:"generations,omitempty"` // oldest first
	// Codebooks has, by index id, the one by which new rows are coded. The map is
	// shared between versions: replace it, and do not change it.
	Codebooks map[uint32]Codebook `json:"codebooks,omitempty"`
}

// A Generation is a file of rows and what is attached to it.
type Generation struct {
	genfile.Info
	// Deletions, if set, replaces the file's own deletion vector: it also has
	// the rows that newer generations block.
	Deletions *genfile.Deletions `json:"deletions,omitempty"`
	Indexes   map[uint32]Index   `json:"indexes,omitempty"` // by index id
}

// Dead returns the number of rows that flushed writes have replaced or deleted.
func (g *Generation) Dead() int {
	switch {
	case g.Truncated != nil:
		return g.Rows
	case g.Deletions != nil:
		return g.Deletions.Rows
	default:
		return g.Replaced
	}
}

// Vectors yields the stored deletion vector and withdrawals, where it has them.
func (g *Generation) Vectors() iter.Seq[*genfile.Deletions] {
	return func(yield func(*genfile.Deletions) bool) {
		_ = (g.Deletions == nil || yield(g.Deletions)) && (g.Withdrawn == nil || yield(g.Withdrawn))
	}
}

// A PinKind says what a pin is for.
type PinKind string

// The kinds of pin.
const (
	Tag   PinKind = "tag"   // named by the user
	Fork  PinKind = "fork"  // the base of a child, named by its Dir
	Merge PinKind = "merge" // this branch as it was merged, named by a number
	Copy  PinKind = "copy"  // a copy under way
)

// AbandonAfter is when a copy or a fork that has not finished loses its pin.
const AbandonAfter = 7 * 24 * time.Hour

// A Pin keeps a state of the branch from collection. Its object is a manifest
// outside the chain, so the chain has no holes.
type Pin struct {
	Kind    PinKind   `json:"kind"`
	Name    string    `json:"name"`
	Object  string    `json:"object"`
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	Epoch   uint64    `json:"epoch,omitempty"` // of the parent's writer, for a merge
}

// A Hold asks collectors to keep the floor at or below a version for a while, so
// that a pin is not overtaken for ever. Nothing is lost if it lapses.
type Hold struct {
	ID    string    `json:"id"`
	Base  uint64    `json:"base"`
	Until time.Time `json:"until"`
}

// A Branch is an entry in the directory of branches.
type Branch struct {
	Name   string    `json:"name"`
	Dir    Dir       `json:"dir"`
	Parent Dir       `json:"parent"`
	Pin    string    `json:"pin"` // the object of its base
	Time   time.Time `json:"time"`
}

// NewID returns 32 random hexadecimal digits.
func NewID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// NewNumber returns 63 random bits.
func NewNumber() uint64 {
	var n [8]byte
	_, _ = rand.Read(n[:]) // never fails
	return binary.LittleEndian.Uint64(n[:]) >> 1
}

// Clone returns a copy whose lists may be changed. Their entries are shared: for a table, use Edit.
func (m *Manifest) Clone() *Manifest {
	c := *m
	c.Tables, c.Pins, c.Holds = slices.Clone(m.Tables), slices.Clone(m.Pins), slices.Clone(m.Holds)
	c.Branches, c.Dropped = slices.Clone(m.Branches), slices.Clone(m.Dropped)
	return &c
}

// SameLog reports whether two contents replay the same records.
func (c *Content) SameLog(other *Content) bool {
	//mutant:follower-ignores-new-tail
	return c.Lineage == other.Lineage && c.Log == other.Log && c.Spliced == other.Spliced &&
		(c.Tail == nil) == (other.Tail == nil) && (c.Tail == nil || c.Tail.File == other.Tail.File)
}

// Def returns the definition of the table with an id, or nil.
func (c *Content) Def(id uint64) *schema.Table {
	if i := slices.IndexFunc(c.Tables, func(t *Table) bool { return t.ID == id }); i >= 0 {
		return c.Tables[i].Def
	}
	return nil
}

// Edit replaces a table of a clone with a copy that may be changed, and returns
// that, or nil if there is no such table.
func (c *Content) Edit(id uint64) *Table {
	i := slices.IndexFunc(c.Tables, func(t *Table) bool { return t.ID == id })
	if i < 0 {
		return nil
	}
	t := *c.Tables[i]
	t.Generations = slices.Clone(t.Generations)
	c.Tables[i] = &t
	return &t
}

// Edit replaces a generation of an edited table with a copy that may be changed.
func (t *Table) Edit(i int) *Generation {
	g := *t.Generations[i]
	g.Indexes = maps.Clone(g.Indexes)
	t.Generations[i] = &g
	return &g
}

// Truncate deletes every row of an edited table, and forgets its ordering values. It needs format 2.
func (t *Table) Truncate(now time.Time) {
	for i, g := range t.Generations {
		if g.Truncated != nil {
			continue
		}
		live := g.Rows - g.Dead()
		t.Edit(i).Info = g.Truncate(genfile.Truncation{Rows: live, FirstDelete: t.Next.Deletes, Time: now.UnixMilli()})
		if live > 0 {
			t.Next.Deletes += uint64(g.Rows)
		}
	}
}

// Find returns the number of the generation with a file name, or -1.
func (t *Table) Find(name string) int {
	return slices.IndexFunc(t.Generations, func(g *Generation) bool { return g.Name == name })
}

// Descends reports whether the table's definition is def or was made from it, so
// that a field id means the same column in both.
func (t *Table) Descends(def *schema.Table) bool {
	//mutant:only-last-definition-known
	return t.Def.Equal(def) || slices.Contains(t.Earlier, hashOf(def))
}

func hashOf(def *schema.Table) uint64 {
	data, _ := def.MarshalJSON() // fails for no table that package schema makes
	return xxhash.Sum64(data)
}

// Files yields the objects that the content refers to, some more than once.
func (c *Content) Files() iter.Seq[blob.File] {
	return func(yield func(blob.File) bool) {
		for _, part := range c.Tail.Parts() {
			if !yield(part) {
				return
			}
		}
		for _, t := range c.Tables {
			for _, g := range t.Generations {
				if !yield(g.File) {
					return
				}
				for d := range g.Vectors() {
					if !yield(d.File) {
						return
					}
				}
				for _, index := range g.Indexes {
					if !yield(index.File) {
						return
					}
				}
			}
		}
		c.Codebooks()(yield)
	}
}

// Without returns the part of the content that other may lack, at a cost that follows what
// differs between them. A table that both have is in both c.Without(other) and
// other.Without(c), or in neither.
func (c *Content) Without(other *Content) *Content {
	ours, theirs := c.Tables, other.Tables
	for len(ours) > 0 && len(theirs) > 0 && ours[len(ours)-1] == theirs[len(theirs)-1] {
		ours, theirs = ours[:len(ours)-1], theirs[:len(theirs)-1]
	}
	rest := *c
	rest.Tables = nil
	for i, t := range ours {
		if i >= len(theirs) || t != theirs[i] {
			rest.Tables = append(rest.Tables, t)
		}
	}
	return &rest
}

// Pin returns the pin of a kind and name, or nil.
func (m *Manifest) Pin(kind PinKind, name string) *Pin {
	if i := slices.IndexFunc(m.Pins, func(p *Pin) bool { return p.Name == name && p.Kind == kind }); i >= 0 {
		return m.Pins[i]
	}
	return nil
}

// Has reports whether main's manifest lists the branch in a folder.
func (m *Manifest) Has(dir Dir) bool {
	return dir == Main || slices.ContainsFunc(m.Branches, func(b *Branch) bool { return b.Dir == dir })
}

// Branch returns the branch with a name, or nil.
func (m *Manifest) Branch(name string) *Branch {
	if i := slices.IndexFunc(m.Branches, func(b *Branch) bool { return b.Name == name }); i >= 0 {
		return m.Branches[i]
	}
	return nil
}

// Package compact chooses generations to merge, from the manifest alone. It reads no
// file: package flush does the merging.
//
// Only neighbours are merged, so generations stay in order of age and cover
// disjoint ranges of row ids. A generation is rewritten for one of two reasons,
// each of which bounds how often a row is copied:
//
//   - Half of it is garbage. A row is then copied once for each row that dies,
//     and the disk holds at most twice the live rows.
//   - It is one of several small neighbours of like size. A row then lands in a
//     generation at least twice as large as the one it left.
//
// A search pays for each graph that it walks. So a table whose graphs are all
// built, and which therefore has time to spare, also merges large pairs, as long
// as a row lands in a generation a quarter larger.
package compact

import (
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/schema"
)

const (
	// fanIn is the fewest small generations that are merged for being small.
	fanIn = 4
	// A generation over 1/smallShare of the cap is small only in a crowded table.
	smallShare = 8
)

// A Policy sets the bounds of a compaction's output.
type Policy struct {
	Sizes      *sizes.Table
	MaxEntries int            // rows and deletes
	MaxBytes   int64          // of its rows, uncompressed
	IndexBytes int64          // of memory, for building one of its indexes with no temporary file
	Recipes    []index.Recipe // of those indexes
	// Expiry is a time in Unix milliseconds. Deletes from then or before are dropped.
	Expiry int64
}

// A Run is the generations [From, To) of a table.
type Run struct{ From, To int }

// A load is what generations would bring to a compaction.
type load struct {
	entries     int   // rows and deletes that stay
	bytes, dead int64 // that stay, and that go
}

// loadOf estimates a generation's load. It takes all rows to be of one size, plus that of
// the columns that the table has gained since.
func (p Policy) loadOf(g *manifest.Generation, width int) (l load) {
	if g.Rows > 0 {
		size := max(float64(g.Bytes)/float64(g.Rows), 1) + float64(max(width-g.Width, 0))
		l = load{g.Rows - g.Dead(), int64(size * float64(g.Rows-g.Dead())), int64(size * float64(g.Dead()))}
	}
	if g.DeleteTime <= p.Expiry {
		return l.plus(load{dead: g.DeleteBytes})
	}
	if g.Truncated != nil {
		l.entries += g.Truncated.Rows
	}
	return l.plus(load{entries: g.Deletes, bytes: g.DeleteBytes})
}

func (l load) plus(m load) load {
	return load{l.entries + m.entries, l.bytes + m.bytes, l.dead + m.dead}
}

func (l load) wasteful() bool { return l.dead >= l.bytes }

type planner struct {
	Policy
	table *manifest.Table
	loads []load
}

func (p Policy) planner(t *manifest.Table) *planner {
	pl, width := &planner{Policy: p, table: t}, genfile.Width(t.Def)
	for _, g := range t.Generations {
		pl.loads = append(pl.loads, p.loadOf(g, width))
	}
	return pl
}

// fits reports whether a run with the given load makes one generation.
func (p *planner) fits(r Run, l load) bool {
	gens := p.table.Generations
	var indexBytes int64
	for _, recipe := range p.Recipes {
		indexBytes = max(indexBytes, int64(l.entries)*int64(recipe.BytesPerRow(p.table.Def, int(l.bytes/int64(max(l.entries, 1))))))
	}
	return l.bytes <= p.MaxBytes && l.entries <= p.MaxEntries && indexBytes <= p.IndexBytes &&
		gens[r.To-1].IDs.End-gens[r.From].IDs.First <= rowid.MaxSpan
}

// Next returns the run that is most worth compacting in the background.
func (p Policy) Next(t *manifest.Table) (Run, bool) {
	pl := p.planner(t)
	if r, ok := pl.mostWasteful(); ok {
		return r, true
	}
	return pl.smallest()
}

// mostWasteful returns a run around the generation whose garbage most exceeds what stays.
func (p *planner) mostWasteful() (Run, bool) {
	best := -1
	for i, l := range p.loads {
		if l.wasteful() && (best < 0 || l.dead-l.bytes > p.loads[best].dead-p.loads[best].bytes) {
			best = i
		}
	}
	if best < 0 {
		return Run{}, false
	}
	// Take in neighbours for as long as about half of the whole is garbage.
	r, sum := Run{best, best + 1}, p.loads[best]
	grow := func(wider Run, added int) bool {
		if wider.From < 0 || wider.To > len(p.loads) {
			return false
		}
		l := sum.plus(p.loads[added])
		if !p.fits(wider, l) || l.dead < l.bytes/4*3 || l.bytes+l.dead > p.MaxBytes {
			return false
		}
		r, sum = wider, l
		return true
	}
	for grow(Run{r.From - 1, r.To}, r.From-1) || grow(Run{r.From, r.To + 1}, r.To) {
	}
	return r, true
}

// smallest returns the run that removes the most generations for each byte copied.
func (p *planner) smallest() (best Run, ok bool) {
	const longest = 32
	small, fewest, growth := p.MaxBytes/smallShare, fanIn, 2.0
	if len(p.loads) > p.Sizes.Crowded {
		small, fewest = p.MaxBytes, 3
	}
	if p.graphsBuilt() {
		small, fewest, growth = p.MaxBytes, 2, 1.25
	}
	var bestCost int64
	for from := range p.loads {
		var sum load
		var largest int64
		for to := from + 1; to <= min(from+longest, len(p.loads)); to++ {
			size := max(p.loads[to-1].bytes, p.Sizes.LeastMerge)
			sum, largest = sum.plus(p.loads[to-1]), max(largest, size)
			if p.loads[to-1].bytes > small || !p.fits(Run{from, to}, sum) {
				break
			}
			total := max(sum.bytes, p.Sizes.LeastMerge*int64(to-from))
			if cost := total / int64(max(to-from-1, 1)); to-from >= fewest && growth*float64(largest) <= float64(total) && (!ok || cost < bestCost) {
				best, bestCost, ok = Run{from, to}, cost, true
			}
		}
	}
	return best, ok
}

// graphsBuilt reports whether the table has a vector index, stored for every row.
func (p *planner) graphsBuilt() (built bool) {
	for _, x := range p.table.Def.Indexes {
		if x.Kind != schema.Vector {
			continue
		}
		for _, g := range p.table.Generations {
			if _, stored := g.Indexes[x.ID]; !stored && g.Rows > 0 {
				return false
			}
		}
		built = true
	}
	return built
}

// Whole returns the next run of a full compaction of the first end generations:
// as many as fit, unless that is one with nothing to gain from a rewrite.
func (p Policy) Whole(t *manifest.Table, end int) (Run, bool) {
	pl := p.planner(t)
	for from := range end {
		r, sum := Run{from, from + 1}, pl.loads[from]
		for r.To < end && pl.fits(Run{from, r.To + 1}, sum.plus(pl.loads[r.To])) {
			sum = sum.plus(pl.loads[r.To])
			r.To++
		}
		if r.To > from+1 || sum.dead > 0 || t.Generations[from].Schema != t.Def.Version {
			return r, true
		}
	}
	return Run{}, false
}

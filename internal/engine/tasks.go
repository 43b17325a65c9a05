package engine

import (
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A task is one index of one source that has work left.
type task struct {
	view   snapshot.View
	source int
	index  *index.Index
	rows   int // that it should cover
}

// flushed reports whether its source is a generation.
func (t task) flushed() bool { return t.source < len(t.view.Gens) }

// urgency orders tasks. Cheap indexes go before graphs, and an index that has
// been begun goes before one that would take more memory.
func (t task) urgency() (u int) {
	if t.index.Spec.Kind != schema.Vector || t.index.Partitioned {
		u += 4
	}
	if t.flushed() {
		u += 2
	}
	if t.index.Covered(t.rows) > 0 {
		u++
	}
	return u
}

// A pass is the rounds that the indexer makes until it finds no work.
type pass struct {
	// before has, by table, the id below which to index rows. If it is nil, the pass does whatever is due in the background.
	before map[uint64]uint64
	failed map[*index.Index]bool // left out, as one damaged generation must not hold up the rest
	steps  int                   // taken so far
}

// nextRound returns the first of the most urgent tasks, and as many more of them as there
// is room for. So many small tables share a search for work, and a commit.
func (ix *Indexer) nextRound(s *snapshot.State, p *pass) (round []task) {
	before, urgency, taken := p.before, -1, 0
	consider := func(t task) {
		// Codes by a codebook that is about to be replaced would be work wasted.
		doomed := before == nil && t.index.Codebook != nil && t.index.Codebook == ix.trainer.replacing.Load()
		if !t.index.Ready() || doomed || p.failed[t.index] {
			return
		}
		rows := max(t.rows, ix.Config.Sizes.IndexLag) // a file costs something, however few its rows
		switch u := t.urgency(); {
		case u > urgency:
			round, urgency, taken = []task{t}, u, rows
		case u == urgency && ix.mayJoin(p, t, taken+rows):
			round, taken = append(round, t), taken+rows
		}
	}
	for i, table := range s.Tables {
		if len(table.Recipes) == 0 {
			continue
		}
		v := s.View(i)
		end, lag := v.Mark.Rows, ix.env.Lag()
		if before != nil {
			end, lag = min(end, before[table.ID]), 0
		}
		for source, g := range v.Gens {
			for _, x := range g.Indexes {
				if (!x.Stored() || ix.littered(g, x)) && g.Rows > 0 && g.IDs.First < end {
					consider(task{view: v, source: source, index: x, rows: g.Rows})
				}
			}
		}
		if before == nil && ix.Budget.Indexes.Load() > ix.Budget.IndexLimit() {
			continue // the memtables' indexes wait for their generation
		}
		for m, mem := range v.Mems {
			rows := min(v.Live.Span(len(v.Gens)+m).Rows, int(end-min(end, mem.First.Rows)))
			for _, x := range mem.Indexes {
				if before == nil && !v.KeptUp(x.Recipe) {
					continue
				}
				lag := lag
				if x.Partitioned && x.Overshadowed() {
					lag = 0 // or it would never overtake its stand-in
				} else if x.Partitioned && before == nil {
					continue // the coder keeps this one up
				}
				if rows-x.Covered(rows) > lag && (before != nil || !x.Cramped(ix.pool)) {
					consider(task{view: v, source: len(v.Gens) + m, index: x, rows: rows})
				}
			}
		}
	}
	return round
}

// mayJoin reports whether a task may bring a round to some rows. A round is one step, or more as memory allows
// if the table has many generations: a commit takes time for each, so small rounds would take quadratic time.
// Such rounds grow with their pass, since one that is interrupted is lost.
func (ix *Indexer) mayJoin(p *pass, t task, rows int) bool {
	if rows <= ix.Config.Sizes.IndexStep {
		return true
	}
	return rows <= min(len(t.view.Gens)/4, p.steps)*ix.Config.Sizes.IndexLag &&
		int64(rows)*int64(t.index.BytesPerRow(t.view.Def, 0)) <= ix.Budget.IndexLimit()/4
}

// littered reports whether an eighth of the rows in a stored index are dead. Codes
// are so small that they are worth storing again long before the generation is.
func (ix *Indexer) littered(g *snapshot.Generation, x *index.Index) bool {
	pruned := g.Generation.Indexes[x.Spec.ID].Pruned
	return x.Partitioned && g.Dead()-pruned > max((g.Rows-pruned)/8, 4*ix.env.Lag())
}

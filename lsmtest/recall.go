package lsmtest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
)

const (
	// defaultFloor is for an engine that promises no recall, so it fails only what is
	// plainly wrong. A judged search has 2k eligible rows or more, of which a blind
	// choice finds at most half of the nearest.
	defaultFloor = 0.5
	// leastSample is the number of nearest rows that searches must have been asked
	// for, before their recall says anything.
	leastSample = 100
)

// A recall is how well one approximate search did.
type recall struct {
	kind          string
	found, wanted int
	step          int // counting from 1
}

// kindOfSearch keeps apart what an engine is likely to do by different routes, so
// that a good one cannot make up for a bad one.
func kindOfSearch(q Nearest) string {
	kind := string(cmp.Or(q.Metric, "l2"))
	if q.Where != nil {
		return kind + ", filtered"
	}
	return kind
}

// A tally adds up the searches of one kind.
type tally struct {
	found, wanted int
	worst         recall
	script        Script // that ends with the worst
}

// tallies holds a tally for each kind of search.
type tallies map[string]*tally

func (ts tallies) add(s Script, out outcome, suffix string) {
	for _, r := range out.searches {
		t := ts[r.kind+suffix]
		if t == nil {
			t = new(tally)
			ts[r.kind+suffix] = t
		}
		t.found, t.wanted = t.found+r.found, t.wanted+r.wanted
		if t.worst.wanted == 0 || r.found*t.worst.wanted < t.worst.found*r.wanted {
			t.worst, t.script = r, Script{s.seed, s.tables, out.taken[:r.step]}
		}
	}
}

// judgeRecall holds each kind of search to the floor.
func (c *checker) judgeRecall(ctx context.Context, ts tallies) error {
	floor := c.floor
	if floor < 0 {
		floor = defaultFloor
	}
	for _, kind := range sortedKeys(ts) {
		t := ts[kind]
		share := float64(t.found) / float64(t.wanted)
		c.report.Recall[kind] = share
		switch {
		case floor == 0:
			c.report.Weakened["recall was not judged: the engine's floor is zero"]++
		case t.wanted < leastSample:
			c.report.Weakened[fmt.Sprintf("recall was not judged: too few searches (%s)", kind)]++
		case share < floor:
			f := c.showWorst(ctx, t, floor)
			f.Detail = fmt.Sprintf("searches (%s) found %d of %d nearest rows, and the floor is %g; %s", kind, t.found, t.wanted, floor, f.Detail)
			return f
		}
	}
	return nil
}

// showWorst returns a failure whose script holds the worst search alone to the floor.
func (ss session) showWorst(ctx context.Context, t *tally, floor float64) *Failure {
	s := t.script
	s.steps = slices.Clone(s.steps)
	last := &s.steps[len(s.steps)-1]
	last.finds, last.source = int(math.Ceil(floor*float64(last.n))), ""
	detail := fmt.Sprintf("the worst is the last step, which found %d of %d", t.worst.found, t.worst.wanted)
	return ss.shrinkFailure(ctx, &Failure{Rule: ruleRecall, Detail: detail, Script: s})
}

// recallHistories returns a history for each metric of the engine. An index has more
// to miss in eight dimensions, but only an Approximator has agreed to more than two.
func (g *generator) recallHistories(approximator bool) []Script {
	if !g.caps[Search] {
		return nil
	}
	dim := 2
	if approximator {
		dim = 8
	}
	var all []Script
	for _, metric := range g.metrics() {
		all = append(all, g.recallHistory(metric, dim))
	}
	return all
}

// recallHistory returns a history with enough rows for an index to miss some, and
// enough searches to measure that. Between its rounds the rows nearest to the next
// queries move away or are deleted, so an index that still holds them is misled.
func (g *generator) recallHistory(metric Metric, dim int) Script {
	const rows, k, queries = 300, 10, 4
	t := Table{
		Name: "t", Key: []string{"id"}, Indexes: []Index{{IndexVector, "vec", metric}},
		Columns: []Column{{Name: "id", Type: Int64}, {Name: "v", Type: Int64}, {Name: "vec", Type: Vector, Dim: dim}},
	}
	// Fewer dimensions need more values each, or ties would pass for found rows.
	values := 160 / dim
	point := func() []float32 {
		v := make([]float32, dim)
		for i := range v {
			v[i] = float32(2*g.intN(values) - values + 1) // odd, so never the zero vector
		}
		return v
	}
	s := Script{seed: uint64(g.intN(1000)), tables: []Table{t}}
	m, _ := NewModel(t) // it is valid
	write := func(kind OpKind, rows []Row) {
		b := Batch{Ops: []Op{{Kind: kind, Table: t.Name, Rows: rows}}}
		m, _, _ = m.Apply(b) // so is this
		s.steps = append(s.steps, step{verb: doWrite, batch: b})
	}
	all := make([]Row, rows)
	for id := range all {
		all[id] = Row{"id": int64(id), "v": int64(g.intN(4)), "vec": point()}
	}
	write(OpUpsert, all)

	for round, upkeep := range []verb{doFlush, doIndex, doFlush, doCompact} {
		var searches []step
		for n := range queries {
			search := step{verb: doSearch, table: t.Name, column: "vec", vector: point(), n: k, graph: true}
			if round > 0 && n < 2 {
				write(disturb(m, search, point, n == 0))
			}
			filtered := search
			filtered.where = &Filter{Op: pick(g, Eq, Ne, Le), Column: "v", Values: []any{int64(g.intN(3))}}
			searches = append(searches, search, filtered)
		}
		if g.caps[verbs[upkeep].needs] {
			s.steps = append(s.steps, step{verb: upkeep})
		}
		s.steps = append(s.steps, searches...)
	}
	return s
}

// disturb returns a write that moves or deletes the rows that a search would find,
// and as many again.
func disturb(m *Model, search step, point func() []float32, move bool) (OpKind, []Row) {
	q := search.nearest(m.table(search.table).Table)
	q.K *= 2
	rows := rowsOf(m.Search(q))
	for i, r := range rows {
		if rows[i] = (Row{"id": r["id"]}); move {
			rows[i]["v"], rows[i]["vec"] = r["v"], point()
		}
	}
	if move {
		return OpUpsert, rows
	}
	return OpDelete, rows
}

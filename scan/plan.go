package scan

import (
	"cmp"
	"context"
	"math"

	"github.com/freshet-db/freshet/internal/query/filter"
)

// A Report says what a scan has done with one source. Once the source is
// finished, Blocks is Pruned plus Read.
type Report struct {
	Source  string // its name
	Rows    int    // stored, live or not
	Blocked int    // rows that are not live: replaced or deleted
	Blocks  int
	Pruned  int    // blocks skipped by statistics, by an index, or for having no live row
	Read    int    // blocks whose rows were tested or taken
	Matched int    // live rows that passed
	Index   string // "key", "ordered(COLUMN)", "walk(COLUMN)" for one that gave a sort its order, or empty
}

func (r *Report) count(out outcome) {
	if out.read {
		r.Read++
	} else {
		r.Pruned++
	}
	r.Matched += out.matched
}

// A target is a source that a scan has reached. Only the scan's own goroutine
// touches its report.
type target struct {
	Source
	locator locator // the source, or nil
	inPlace bool    // reading a few rows of a block costs less than reading it all
	bounds  []int
	live    *Mask
	report  Report
	proven  bool // its candidates need no test
}

// A step is one block to visit.
type step struct {
	*target
	block      int
	candidates []uint32 // positions from an index; nil stands for the whole block
}

// scatteredCost is the weight, in rows, of one of a few candidates that are read in
// place. It is low, since waking another core takes as long as fetching hundreds.
const scatteredCost = 32

// cost estimates the work of a step, as the number of rows that a scan covers in that time.
func (s step) cost() int {
	if s.candidates != nil && s.inPlace {
		return min(len(s.candidates)*scatteredCost, s.bounds[s.block+1]-s.bounds[s.block])
	}
	return s.bounds[s.block+1] - s.bounds[s.block]
}

// A planner lists the steps of a scan in order. It touches no source before the
// steps of the earlier ones are taken.
type planner struct {
	filter     *Filter
	waiting    []Source
	reached    []*target
	block      int // the next one of the last source reached
	candidates candidates
	// mostCandidates, unless zero, is the most that are worth taking from an ordered index.
	mostCandidates int
}

// all returns the steps that are left.
func (p *planner) all(ctx context.Context) (steps []step, _ error) {
	for {
		s, ok, err := p.next(ctx)
		if !ok {
			return steps, err
		}
		steps = append(steps, s)
	}
}

// stepsLike estimates the steps from the latest on, if the sources that wait are like its own.
func (p *planner) stepsLike(s step) int {
	steps := s.report.Blocks
	if s.candidates != nil {
		steps = min(steps, len(p.candidates.positions)+1)
	}
	return steps * (len(p.waiting) + 1)
}

func (p *planner) reports() []Report {
	reports := make([]Report, len(p.reached))
	for i, t := range p.reached {
		reports[i] = t.report
	}
	return reports
}

// next returns false after the last step.
func (p *planner) next(ctx context.Context) (step, bool, error) {
	for {
		if len(p.reached) > 0 {
			t := p.reached[len(p.reached)-1]
			for p.block < t.report.Blocks {
				s := step{target: t, block: p.block}
				p.block++
				if end := t.bounds[p.block]; end <= p.candidates.covered {
					s.candidates = p.candidates.cut(end)
					if len(s.candidates) == 0 {
						t.report.Pruned++
						continue
					}
				}
				return s, true, nil
			}
		}
		if len(p.waiting) == 0 {
			return step{}, false, nil
		}
		if err := p.open(ctx); err != nil {
			return step{}, false, err
		}
	}
}

// open moves on to the next source, and asks its statistics and indexes what to skip.
func (p *planner) open(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	t := &target{Source: p.waiting[0], bounds: p.waiting[0].Bounds()}
	t.locator, _ = t.Source.(locator)
	t.inPlace = t.locator != nil && t.locator.InPlace()
	if t.live, err = t.Live(ctx); err != nil {
		return err
	}
	t.report = Report{Source: t.Name(), Rows: rowsOf(t.bounds), Blocks: max(len(t.bounds)-1, 0)}
	t.report.Blocked = t.report.Rows - t.live.Count()
	p.waiting, p.reached, p.candidates = p.waiting[1:], append(p.reached, t), candidates{}

	// An index may have to be fetched, so statistics get the first word.
	p.block = p.firstHopeful(t)
	t.report.Pruned = p.block
	if p.filter == nil || p.block == t.report.Blocks {
		return nil
	}
	p.candidates, err = lookup(ctx, t.Source, t.report.Rows, p.filter.bound, cmp.Or(p.mostCandidates, math.MaxInt))
	p.candidates.cut(t.bounds[p.block])
	t.report.Index, t.proven = p.candidates.index, p.candidates.proven
	return err
}

// firstHopeful returns the first block that may have a row to return, or the
// number of blocks.
func (p *planner) firstHopeful(t *target) int {
	if t.live.Count() == 0 {
		return t.report.Blocks
	}
	b := block{step: step{target: t}}
	for b.block < t.report.Blocks && p.filter.judge(&b) == filter.None {
		b.block++
	}
	return b.block
}

func rowsOf(bounds []int) int {
	if len(bounds) == 0 {
		return 0
	}
	return bounds[len(bounds)-1]
}

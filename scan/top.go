package scan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/storage/budget"
)

// A top finds the first rows of a sort. The worst of those that it has is a bar, which becomes
// a condition on the first term of the order. So the filter's kernels turn most rows away, and its
// statistics most blocks, and only the few that are left get a sort key.
type top struct {
	*sorter
	k     int // one more than the limit, which tells whether there is another page
	lease *budget.Lease
	bar   atomic.Pointer[bar]
	steps []step // scratch for the walks

	mu      sync.Mutex // guards the rest, and changes of the bar
	hits    []hit
	settled int // so many hits are in order
}

type hit struct {
	key string
	ref Ref
}

type bar struct {
	worst string // the sort key to beat, or empty
	span  filter.Span
	// The query's filter within the span, that for the span's NULLs, and the span alone.
	all, nulls, alone *Filter
}

// A part is what a top knows of one source.
type part struct {
	*target
	number  int
	read    []atomic.Bool // for each block
	matched atomic.Int64
	walk    *walk
}

// A visit is a step of a part. The first term's values in it start at bound, if that is known.
type visit struct {
	step
	part      *part
	bound     []byte
	nullsOnly bool // an index has given the rest
}

func newTop(s *sorter, lease *budget.Lease) *top {
	return &top{sorter: s, k: s.limit + 1, lease: lease}
}

func (t *top) run(ctx context.Context, e *explanation, yield func(piece) bool) error {
	e.plan = fmt.Sprintf("top %d by %s", t.limit, t.order)
	if err := t.raise(""); err != nil {
		return err
	}
	parts, visits := make([]*part, len(t.sources)), []*visit(nil)
	for i := range parts {
		p, steps, err := t.plan(ctx, i)
		if err != nil {
			return err
		}
		parts[i], visits = p, slices.Grow(visits, len(steps))
		for _, s := range steps {
			visits = append(visits, &visit{step: s, part: p})
		}
	}
	passedOver, err := t.walkAll(ctx, parts)
	if err == nil {
		err = t.visitAll(ctx, append(visits, passedOver...))
	}
	if err := cmp.Or(err, t.settle()); err != nil {
		return err
	}
	for _, p := range parts {
		e.reports = append(e.reports, p.finalReport())
	}
	return t.emit(ctx, yield)
}

// plan returns a source, and those of its steps that no walk is to cover.
func (t *top) plan(ctx context.Context, number int) (*part, []step, error) {
	src := t.sources[number]
	w, err := t.newWalk(ctx, src)
	if err != nil {
		return nil, nil, err
	}
	plan := planner{filter: t.filter, waiting: []Source{src}}
	if w != nil { // to test n rows from the filter's index beats a walk, which meets k of them in k/n of its length
		plan.mostCandidates = int(math.Sqrt(float64(t.k) * float64(w.covered)))
	}
	if err := plan.open(ctx); err != nil {
		return nil, nil, err
	}
	p := &part{target: plan.reached[0], number: number}
	p.read = make([]atomic.Bool, p.report.Blocks)
	if w != nil && p.report.Index == "" && plan.block < p.report.Blocks {
		p.walk, p.report.Index = w, "walk("+t.order[0].Field.Name+")"
		w.first, w.end = plan.block, max(plan.block, sort.SearchInts(p.bounds, w.covered+1)-1)
		plan.block = w.end
	}
	steps, err := plan.all(ctx)
	return p, steps, err
}

func (p *part) finalReport() Report {
	r := p.report
	for i := range p.read {
		if p.read[i].Load() {
			r.Read++
		}
	}
	r.Pruned, r.Matched = r.Blocks-r.Read, int(p.matched.Load())
	return r
}

// visitAll takes the most promising blocks first, so that the bar rises early.
func (t *top) visitAll(ctx context.Context, visits []*visit) error {
	lead, cost := t.order[0], 0
	for _, v := range visits {
		cost += v.cost()
		if stats := v.Stats(v.block, lead.Column); stats != nil && lead.Path == "" {
			if v.bound = stats.Min; lead.descending {
				v.bound = stats.Max
			}
		}
	}
	slices.SortFunc(visits, func(a, b *visit) int {
		if lead.descending && a.bound != nil && b.bound != nil {
			a, b = b, a
		}
		return bytes.Compare(a.bound, b.bound)
	})
	return parallel.Crew(workersFor(cost, t.workers, t.sizes), len(visits), func(_, i int) error {
		s := newSelector(ctx)
		defer s.release()
		v, b := visits[i], t.bar.Load()
		switch {
		case !v.nullsOnly:
			return t.take(s, v.part, v.step, b.all)
		case b.span.Nulls:
			return t.take(s, v.part, v.step, b.nulls)
		}
		return nil
	})
}

// take offers the rows of a step that pass a filter. If they are many, it starts with a few, from the
// end at which rows in order of arrival have their best, and tests the rest against the bar that those set.
func (t *top) take(s *selector, p *part, at step, f *Filter) error {
	out, err := s.visit(at, f)
	if out.read {
		p.read[at.block].Store(true)
	}
	for left, n := out.matched, 2*t.k; left > 0 && err == nil; n *= 2 {
		rows := s.found(left)
		if left <= n || at.candidates != nil {
			return t.offer(s, p, rows)
		}
		if t.order[0].descending {
			rows = rows[left-n:]
		}
		for _, row := range rows[:n] {
			s.words[row/64] &^= 1 << (row % 64)
		}
		if err = t.offer(s, p, rows[:n]); err == nil && t.bar.Load().alone != nil {
			err = s.evaluator.Narrow(t.bar.Load().alone.bound, &s.block, 0, s.words)
		}
		left = popcount(s.words)
	}
	return err
}

// offer keeps those of some rows that beat the bar. A row may be offered twice.
func (t *top) offer(s *selector, p *part, rows []uint32) error {
	p.matched.Add(int64(len(rows)))
	var hits []hit
	worst := t.bar.Load().worst
	err := t.order.keys(s.Column, rows, func(i int, key []byte) error {
		if string(key) > t.after && (worst == "" || string(key) < worst) {
			hits = append(hits, hit{string(key), Ref{p.number, uint32(s.first()) + rows[i]}})
		}
		return nil
	})
	if err != nil || len(hits) == 0 {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hits = append(t.hits, hits...); len(t.hits)-t.settled <= t.k/4 {
		return nil
	}
	return t.settle()
}

// settle keeps the best k hits, in order.
func (t *top) settle() error {
	if t.settled == len(t.hits) {
		return nil
	}
	slices.SortFunc(t.hits, func(a, b hit) int { return strings.Compare(a.key, b.key) })
	t.hits = slices.Compact(t.hits)
	t.hits = slices.Delete(t.hits, min(len(t.hits), t.k), len(t.hits))
	t.settled = len(t.hits)
	const hitBytes = 32
	size := int64(0)
	for _, h := range t.hits {
		size += int64(len(h.key) + hitBytes)
	}
	if more := size - t.lease.Size(); more > 0 && !t.lease.Take(more) {
		return errCramped
	}
	if len(t.hits) < t.k {
		return nil
	}
	return t.raise(t.hits[t.k-1].key)
}

func (t *top) raise(worst string) (err error) {
	lead := t.order[0]
	b := &bar{worst: worst, span: t.order.between(t.after, worst), all: t.filter}
	if b.span.Nulls {
		b.nulls, err = t.filter.within(lead, filter.Span{NoValues: true, Nulls: true})
	}
	if err == nil && (worst != "" || t.after != "") {
		if b.alone, err = (*Filter)(nil).within(lead, b.span); err == nil {
			b.all, err = t.filter.within(lead, b.span)
		}
	}
	t.bar.Store(b)
	return err
}

func (t *top) emit(ctx context.Context, yield func(piece) bool) error {
	const rowsAtOnce = 1024 // the size of the rows is not known beforehand
	for from, end := 0, min(len(t.hits), t.limit); from < end; {
		refs := make([]Ref, min(end-from, rowsAtOnce, t.sizes.BatchRows))
		for i := range refs {
			refs[i] = t.hits[from+i].ref
		}
		prefetchRows(ctx, t.sources, t.columns, refs)
		columns, err := Gather(ctx, t.table, t.sources, t.columns, refs)
		if err != nil {
			return err
		}
		p := piece{columns: columns, rows: len(refs)}
		if from += len(refs); from < len(t.hits) {
			p.cursor = t.id.cursor(t.hits[from-1].key)
		}
		if !yield(p) {
			break
		}
	}
	return nil
}

package scan

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/query/group"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// A Measure is one figure of each group. It leaves out NULLs.
type Measure struct {
	// Func is "count", "count distinct", "sum", "avg", "min" or "max".
	Func string
	// Of is a column or a value in one, as [Order.By] is. For a count of rows it is empty.
	Of string
	// Name is that of its column in the result. Empty means SQL for it, such as sum(price).
	Name string
}

// As returns the measure under a name.
func (m Measure) As(name string) Measure {
	m.Name = name
	return m
}

// A Summary says what [Aggregate] returns: a row for each group, with the values of By and then of Of.
type Summary struct {
	// Filter chooses among the live rows.
	Filter *Filter
	// By are columns, or values in them. With none there is one group, even of no rows.
	By []string
	Of []Measure
	// Having is a condition on the columns of the result, with HavingArgs for its ?s.
	Having     string
	HavingArgs []any
	// Sort and Limit are of the result, whose ties go by the values of By. Workers and Done are as in [Options].
	Sort           []Order
	Limit, Workers int
	Done           func()
}

// Aggregate starts to summarise the live rows of sources, as [New] starts a scan. The groups are held in
// memory, and if they outgrow the budget the error matches freshet.ErrInvalid.
func Aggregate(ctx context.Context, schema *arrow.Schema, sources []Source, s Summary) *Reader {
	a := &aggregator{sources: slices.Clone(sources), filter: s.Filter, workers: s.Workers}
	a.result = &result{Carrier: sizes.Carry(sizesOf(sources)), keys: len(s.By)}
	_, a.result.budget = hostOf(sources)
	err := a.bind(schema, s)
	out := arrow.NewSchema(a.plan.Fields, nil)
	opts := Options{Columns: numbers(len(a.plan.Fields)), Sort: s.Sort, Limit: s.Limit, Workers: s.Workers}
	if err == nil {
		if opts.Filter, err = Compile(out, s.Having, s.HavingArgs...); err != nil {
			err = fmt.Errorf("having: %w", err)
		}
	}
	if err == nil {
		_, a.finish, err = newProducer(ctx, out, []Source{a.result}, opts)
	}
	if err != nil {
		return newReader(out, nil, s.Done, err)
	}
	return newReader(out, &job{ctx: ctx, work: a.run}, s.Done, nil)
}

func numbers(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

type aggregator struct {
	sources []Source
	filter  *Filter
	workers int
	plan    group.Plan
	result  *result
	finish  producer // scans the result
}

func (a *aggregator) bind(schema *arrow.Schema, s Summary) error {
	if len(s.By)+len(s.Of) == 0 {
		return errs.Invalid("an aggregate needs something to group by, or to measure")
	}
	for _, text := range s.By {
		v, err := filter.Value(schema, text)
		if err == nil {
			err = a.plan.By(v)
		}
		if err != nil {
			return errs.Invalid("%w", err)
		}
	}
	for _, m := range s.Of {
		var of *derive.Value
		var err error
		if m.Of != "" {
			of, err = filter.Value(schema, m.Of)
		}
		if err == nil {
			err = a.plan.Measure(m.Func, of, m.Name)
		}
		if err != nil {
			return errs.Invalid("%w", err)
		}
	}
	return nil
}

func (a *aggregator) run(ctx context.Context, e *explanation, yield func(piece) bool) error {
	lease := a.result.budget.Lease()
	defer lease.Release()
	defer a.finish.stop()
	plan := planner{filter: a.filter, waiting: a.sources}
	steps, err := plan.all(ctx)
	if err != nil {
		return err
	}
	cost := 0
	for _, s := range steps {
		cost += s.cost()
	}
	outcomes, workers := make([]outcome, len(steps)), workersFor(cost, a.workers, sizes.Of(a.result))
	table, err := a.group(ctx, steps, outcomes, workers, lease)
	if errors.Is(err, errCramped) && workers > 1 { // each worker has had a copy of most groups
		lease.Release()
		table, err = a.group(ctx, steps, outcomes, 1, lease)
	}
	if errors.Is(err, errCramped) {
		return errs.Invalid("there are too many groups or distinct values for the %d bytes that queries share, a third of the memory budget; "+
			"narrow the filter, or raise the budget", min(a.result.budget.QueryLimit(), math.MaxInt32))
	}
	if err != nil {
		return err
	}
	for i, out := range outcomes {
		steps[i].report.count(out)
	}
	e.plan, e.reports = fmt.Sprintf("aggregate into %d groups", table.Len()), plan.reports()
	if err := a.result.fill(table); err != nil {
		return errs.Invalid("%w", err)
	}
	for first := e.plan; ; {
		p, err := a.finish.produce()
		if then := a.finish.explain().plan; then != "" {
			e.plan = first + ", then " + then
		}
		if p.cursor = ""; p.rows == 0 || !yield(p) {
			return err
		}
	}
}

// group gives each worker a table of its own, and merges them.
func (a *aggregator) group(ctx context.Context, steps []step, outcomes []outcome, workers int, lease *budget.Lease) (*group.Table, error) {
	tables := make([]*group.Table, workers)
	for i := range tables {
		tables[i] = a.plan.NewTable(sizes.Of(a.result))
	}
	// Beyond 2 GiB a column of the result could outgrow Arrow's offsets.
	charged := func(t *group.Table, add func()) error {
		before := t.Size()
		if add(); t.Size() > math.MaxInt32 || t.Size() > before && !lease.Take(t.Size()-before) {
			return errCramped
		}
		return nil
	}
	err := parallel.Crew(workers, len(steps), func(worker, i int) (err error) {
		s := newSelector(ctx)
		defer s.release()
		if outcomes[i], err = s.visit(steps[i], a.filter); outcomes[i].matched == 0 {
			return err
		}
		prefetch(ctx, s.Source, s.step.block, a.plan.Columns)
		arrays := make([]arrow.ArrayData, len(a.plan.Columns))
		for k, col := range a.plan.Columns {
			if arrays[k], err = s.Column(col); err != nil {
				return err
			}
		}
		return charged(tables[worker], func() { tables[worker].Add(arrays, s.found(outcomes[i].matched), a.plan.OneGroup(s.Stats)) })
	})
	//mutant:last-worker-not-merged
	for i := 1; i < workers && err == nil; i++ {
		err = charged(tables[0], func() { tables[0].Merge(tables[i]) })
	}
	return tables[0], err
}

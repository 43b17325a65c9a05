package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/extsort"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A sorter runs a sorted scan. It is immutable.
type sorter struct {
	query
	table   *arrow.Schema
	sources []Source
	limit   int
	workers int

	order  ordering
	id     identity
	after  string  // the sort key that the rows come after, or empty
	beyond *Filter // the query's, without most of the rows up to that
	budget *budget.Budget
}

func newSorter(schema *arrow.Schema, sources []Source, q query, opts Options) (s *sorter, err error) {
	if len(opts.Sort) == 0 {
		return nil, errs.Invalid("a cursor needs the sort that it came from")
	}
	s = &sorter{query: q, table: schema, sources: sources, limit: opts.Limit, workers: opts.Workers, beyond: q.filter}
	if s.order, err = newOrdering(schema, sources, opts.Sort); err != nil {
		return nil, err
	}
	var table string
	table, s.budget = hostOf(sources)
	if s.id = identify(table, s.order, q.filter); opts.After == "" {
		return s, nil
	}
	if s.after, err = s.id.key(opts.After); err != nil {
		return nil, err
	}
	//mutant:cursor-skips-ties
	if s.beyond, err = q.filter.within(s.order[0], s.order.between(s.after, "")); err != nil {
		return nil, errDamagedCursor
	}
	return s, nil
}

func (s *sorter) run(ctx context.Context, e *explanation, yield func(piece) bool) error {
	lease := s.budget.Lease()
	defer lease.Release()
	if 0 < s.limit && s.limit <= s.sizes.TopRows {
		if err := newTop(s, lease).run(ctx, e, yield); !errors.Is(err, errCramped) {
			return err
		}
		lease.Release()
	}
	return s.sortAll(ctx, e, lease, yield)
}

// errCramped says that a lease could not grow.
var errCramped = errors.New("the budget has no room")

// sortAll sorts whole rows, since to fetch them afterwards would read each block again and again.
func (s *sorter) sortAll(ctx context.Context, e *explanation, lease *budget.Lease, yield func(piece) bool) error {
	e.plan = "sort by " + s.order.String()
	in := s.newInput(ctx)
	defer func() { in.stop(); e.reports = in.planner.reports() }()
	var held extsort.Batch
	most := min(s.budget.QueryLimit()/2, s.sizes.SortBytes)
	hasRoom := func() bool {
		size, leased := held.Size(), lease.Size()
		return size <= leased || size <= most && lease.Take(size-leased)
	}
	more, err := in.fill(&held, hasRoom)
	e.reports = in.planner.reports()
	if err != nil {
		return err
	}
	if !more {
		return s.emit(held.Run(), ctx.Err, yield)
	}
	runs, space := 0, extsort.Space{Carrier: sizes.Carry(s.sizes), Memory: max(lease.Size(), s.budget.LeastCache()/4) / 2}
	file, err := space.Sort(ctx, func(add func(extsort.Run) error) (err error) {
		for ; err == nil; more, err = in.fill(&held, hasRoom) {
			if runs, err = runs+1, add(held.Run()); !more || err != nil {
				break
			}
			held.Reset(lease.Size())
		}
		held = extsort.Batch{} // the merge takes over the lease
		return err
	})
	if err != nil {
		return err
	}
	defer file.Remove(ctx)
	e.plan, e.reports = fmt.Sprintf("%s, in %d runs on disk", e.plan, runs), in.planner.reports()
	return s.emit(file.Records(ctx), file.Err, yield)
}

// emit makes batches of the sorted records. It sees the record after each, to know whether there is one.
func (s *sorter) emit(records extsort.Run, failure func() error, yield func(piece) bool) error {
	out, size, total := newBatch(&s.query), 0, 0
	var last []byte
	for key, row := range records {
		done := total == s.limit && s.limit > 0
		if done || out.rows == s.sizes.BatchRows || size >= s.sizes.BatchBytes {
			if !yield(piece{out.finish(), out.rows, s.id.cursor(string(last))}) || done {
				return nil
			}
			out.rows, size = 0, 0
		}
		last, size = append(last[:0], key...), size+len(row)
		for _, c := range out.columns {
			row = c.AppendRow(row)
		}
		out.rows, total = out.rows+1, total+1
	}
	if err := failure(); err != nil || out.rows == 0 {
		return err
	}
	yield(piece{out.finish(), out.rows, ""})
	return nil
}

// An input turns the rows of a scan into records: a sort key, and the columns of the result.
type input struct {
	*pipeline
	sorter *sorter
	arrays []arrow.ArrayData // of the batch at hand: the result's columns, then the others to sort by
	left   []uint32          // its rows that have not been taken
	row    []byte
}

func (s *sorter) newInput(ctx context.Context) *input {
	q := query{filter: s.beyond, columns: slices.Clone(s.columns), sizes: s.sizes}
	for _, t := range s.order {
		if !slices.Contains(q.columns, t.Column) {
			q.columns = append(q.columns, t.Column)
		}
	}
	fields, _ := project(s.table, q.columns) // they have been checked
	q.schema = arrow.NewSchema(fields, nil)
	return &input{pipeline: newPipeline(ctx, q, s.sources, 0, s.workers), sorter: s}
}

// fill adds records, at least one, for as long as there is room. It reports whether any may be left.
func (in *input) fill(b *extsort.Batch, hasRoom func() bool) (more bool, err error) {
	s := in.sorter
	columnOf := func(col int) (arrow.ArrayData, error) { return in.arrays[slices.Index(in.query.columns, col)], nil }
	for {
		if len(in.left) == 0 {
			next, err := in.next()
			if next == nil {
				return false, err
			}
			in.arrays, in.left = column.Data(next.finish()), column.Count(nil, 0, next.rows)
		}
		rows := in.left[:min(len(in.left), s.sizes.SortStretch)]
		err := s.order.keys(columnOf, rows, func(i int, key []byte) error {
			//mutant:spilled-sort-ignores-cursor
			if in.left = in.left[1:]; string(key) <= s.after {
				return nil
			}
			in.row = in.row[:0]
			for _, d := range in.arrays[:len(s.columns)] {
				in.row = column.AppendRow(in.row, d, int(rows[i]))
			}
			if b.Add(key, in.row); !hasRoom() {
				return errCramped
			}
			return nil
		})
		if errors.Is(err, errCramped) { // nothing else can fail
			return true, nil
		}
	}
}

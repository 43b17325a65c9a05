// Package read answers scans, counts, gets and change feeds over one view of a table. It
// turns users' names and values into columns and keys, and leaves it to the view to say
// which rows are live. It changes nothing.
package read

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/scan"
)

// A Query chooses rows and columns. freshet.Query documents the fields.
type Query struct {
	Where   string
	Args    []any
	Columns []string
	Sort    []scan.Order
	After   string
	Limit   int
	Parts   []int
	Workers int
}

// columns returns the numbers of the named columns. No names means all of them.
func columns(v snapshot.View, names []string) ([]int, error) {
	if len(names) == 0 {
		return v.Def.All, nil
	}
	cols := make([]int, len(names))
	for i, name := range names {
		col, ok := v.Def.Lookup(name)
		if name == snapshot.RowID {
			col, ok = len(v.Def.Fields), true
		}
		if !ok {
			return nil, NoColumn(v, name)
		}
		if slices.Contains(cols[:i], col) {
			return nil, errs.Invalid("column %q is asked for twice", name)
		}
		cols[i] = col
	}
	return cols, nil
}

// NoColumn returns the error for a name that is not a column of a table.
func NoColumn(v snapshot.View, name string) error {
	var names []string
	for _, f := range v.Def.Fields[:min(len(v.Def.Fields), 30)] {
		names = append(names, f.Name)
	}
	if len(names) < len(v.Def.Fields) {
		names = append(names, "…")
	}
	return errs.Invalid("table %q has no column %q (it has %s)", v.Def.Name, name, strings.Join(names, ", "))
}

// Plan checks a query and returns what it reads.
func Plan(ctx context.Context, v snapshot.View, q Query) (sources []scan.Source, opts scan.Options, err error) {
	if q.Limit < 0 || q.Workers < 0 {
		return nil, opts, errs.Invalid("a limit (%d) or a number of workers (%d) is negative", q.Limit, q.Workers)
	}
	opts = scan.Options{Sort: q.Sort, After: q.After, Limit: q.Limit, Workers: q.Workers}
	if opts.Columns, err = columns(v, q.Columns); err != nil {
		return nil, opts, err
	}
	if opts.Filter, err = scan.Compile(v.Schema, q.Where, q.Args...); err != nil {
		return nil, opts, err
	}
	if len(q.Parts) > 0 {
		sources, err = parts(ctx, v, q.Parts)
	} else {
		sources, err = v.Sources(ctx)
	}
	//mutant:filter-before-dedup
	return sources, opts, err
}

// parts returns some of the sources, and opens no others for that.
func parts(ctx context.Context, v snapshot.View, numbers []int) (sources []scan.Source, err error) {
	for _, i := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		if n := v.Live.Layers(); i < 0 || i >= n {
			return nil, errs.Invalid("table %q has parts 0 to %d, and no part %d", v.Def.Name, n-1, i)
		}
		s, err := v.Source(ctx, i)
		if err != nil {
			return nil, err
		}
		sources = append(sources, s)
	}
	return sources, v.Live.Resolve(ctx)
}

// Scan starts a scan. Done is called when it has no more need of the view, or fails to start.
func Scan(ctx context.Context, v snapshot.View, q Query, done func()) (*scan.Reader, error) {
	sources, opts, err := Plan(ctx, v, q)
	if err != nil {
		done()
		return nil, err
	}
	opts.Done = done
	return started(scan.New(ctx, v.Schema, sources, opts))
}

// Aggregate is Scan for a summary, which takes from q all that the two share.
func Aggregate(ctx context.Context, v snapshot.View, q Query, s scan.Summary) (*scan.Reader, error) {
	sources, opts, err := Plan(ctx, v, q)
	if err != nil {
		s.Done()
		return nil, err
	}
	s.Filter, s.Sort, s.Limit, s.Workers = opts.Filter, opts.Sort, opts.Limit, opts.Workers
	return started(scan.Aggregate(ctx, v.Schema, sources, s))
}

func started(r *scan.Reader) (*scan.Reader, error) {
	if err := r.Err(); err != nil {
		return nil, err
	}
	return r, nil
}

// Count returns the number of rows that Scan would.
func Count(ctx context.Context, v snapshot.View, q Query) (n int64, err error) {
	if q.Where+q.After == "" && len(q.Args)+len(q.Columns)+len(q.Parts)+len(q.Sort) == 0 && q.Limit == 0 {
		return v.Live.Count(ctx)
	}
	sources, opts, err := Plan(ctx, v, q)
	if err != nil {
		return 0, err
	}
	opts.Columns = nil
	r := scan.New(ctx, v.Schema, sources, opts) // which checks a sort, though only a cursor makes that matter
	defer r.Release()
	if q.After != "" || r.Err() != nil {
		for r.Next() {
			n += r.RecordBatch().NumRows()
		}
		return n, r.Err()
	}
	n, err = scan.Count(ctx, sources, opts.Filter, q.Workers)
	if q.Limit > 0 {
		n = min(n, int64(q.Limit))
	}
	return n, err
}

// An Extra is a computed column of a result.
type Extra struct {
	Name   string
	Values arrow.Array
}

// Result returns columns of some rows as a batch, with extra columns last.
func Result(ctx context.Context, v snapshot.View, cols []int, refs []scan.Ref, extras ...Extra) (arrow.RecordBatch, error) {
	arrays, err := v.Gather(ctx, cols, refs)
	if err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, 0, len(cols)+len(extras))
	for _, col := range cols {
		fields = append(fields, v.Schema.Field(col))
	}
	for _, x := range extras {
		fields, arrays = append(fields, arrow.Field{Name: x.Name, Type: x.Values.DataType()}), append(arrays, x.Values)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(refs))), nil
}

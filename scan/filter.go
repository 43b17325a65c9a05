package scan

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/query/filter"
)

// A Filter is a condition on the rows of one schema. It is immutable and safe
// for concurrent use. A nil Filter passes every row.
type Filter struct{ bound *filter.Filter }

// Compile binds a SQL WHERE clause to a schema, with one argument for each ? in
// it. An argument is a value and is never read as SQL. Blank text gives a nil
// Filter. An error matches freshet.ErrInvalid and names the position and cause.
//
// The parse is cached, so compiling for each query is cheap.
func Compile(schema *arrow.Schema, where string, args ...any) (*Filter, error) {
	bound, err := filter.Compile(schema, where, args)
	if bound == nil {
		return nil, err
	}
	return &Filter{bound}, nil
}

// Columns returns the numbers of those that the filter reads. The caller must not change the slice.
func (f *Filter) Columns() []int {
	if f == nil {
		return nil
	}
	return f.bound.Columns()
}

func (f *Filter) judge(b *block) filter.Verdict {
	if f == nil {
		return filter.All
	}
	return f.bound.Judge(b)
}

func (f *Filter) unwrap() *filter.Filter {
	if f == nil {
		return nil
	}
	return f.bound
}

// within returns a filter for the rows that pass f and have a term's value in a span.
func (f *Filter) within(t term, s filter.Span) (*Filter, error) {
	bound, err := f.unwrap().Within(t.Value, s)
	return &Filter{bound}, err
}

package lsmtest

import (
	"cmp"
	"context"
	"errors"
)

// An Order is one column to sort by, which is no list or vector. Values compare as in a [Filter].
type Order struct {
	Column     string
	Descending bool
	NullsFirst bool // otherwise NULL comes last, in either direction
}

// A SortedQuery asks for rows in the order of By, and where they tie in that of the key's
// columns, ascending. Its Limit needs no capability, and leaves the first rows.
type SortedQuery struct {
	Query
	By []Order // one or more; a column may come twice
}

// A Sorter returns rows in order.
type Sorter interface {
	Sort(ctx context.Context, q SortedQuery) ([]Row, error)
}

// A Pager returns the rows of a sort a few at a time.
type Pager interface {
	// Page returns the first q.Limit rows that now come after a cursor, or with "" the first of
	// all. The next cursor is the place of the last of them in the order, or "" if no row follows it.
	//
	// A cursor outlasts writes, upkeep and restarts, and serves on every view. It comes back with
	// the same Table, Where and By, on the same branch, and never across an alteration of the table.
	Page(ctx context.Context, q SortedQuery, cursor string) (rows []Row, next string, err error)
}

// A Function is what a Measure computes. Each leaves out NULLs, and all but the counts
// are NULL if nothing is left.
type Function string

// The functions, with the Go type of their results. FuncSum and FuncAvg take integers, floats,
// and decimals of more than one digit. For floats, and in a mean, the error may be one part in
// 10^9 of what the absolute values would give.
const (
	FuncCount    Function = "count"    // int64; of any column, or with none of rows
	FuncDistinct Function = "distinct" // int64: the number of different values
	FuncMin      Function = "min"      // the column's
	FuncMax      Function = "max"      // the column's
	FuncSum      Function = "sum"      // float64 for floats, and otherwise an exact int64 or *big.Rat
	FuncAvg      Function = "avg"      // float64
)

// A Measure is one figure of each group.
type Measure struct {
	Func   Function
	Column string
}

// Name returns that of the measure in a group's Row, such as sum(v) or count(*).
func (m Measure) Name() string { return string(m.Func) + "(" + cmp.Or(m.Column, "*") + ")" }

// A Summary asks for one Row for each group of the live rows that pass Where, with the
// columns By and the measures Of. NULL is a group and so is NaN, and -0 goes with 0.
type Summary struct {
	Table string
	Where *Filter
	By    []string  // with none there is one group, even of no rows
	Of    []Measure // one or more
}

// An Aggregator returns groups, in any order.
type Aggregator interface {
	Aggregate(ctx context.Context, s Summary) ([]Row, error)
}

// Errors that an [Aggregator] may wrap in place of an answer.
var (
	// ErrOverflow is accepted only if a group's whole sum does not fit an int64 or, for
	// decimals, 38 digits at the column's scale.
	ErrOverflow = errors.New("overflow")
	// ErrTooManyGroups is for an engine that is short of memory. It is accepted only if the
	// groups and the distinct values to be counted are more than four in all.
	ErrTooManyGroups = errors.New("too many groups")
)

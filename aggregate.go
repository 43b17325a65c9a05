package freshet

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/query/group"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/scan"
)

// A Summary asks for a row for each group of rows, with the values of By and then of Of.
// docs/queries.md has the types of the results.
type Summary struct {
	// Where, Args and Parts are as in [Query].
	Where string
	Args  []any
	Parts []int
	// By are columns, or values in them, such as date_trunc('day', created). NULL is a group too.
	// With none there is one group, even of no rows.
	By []string
	Of []Measure
	// Having is a filter on the columns of the result, with one of HavingArgs for each ? in it.
	Having     string
	HavingArgs []any
	// Sort and Limit apply to the result. Without a sort the groups come in any order.
	Sort  []Order
	Limit int
}

// A Measure is one figure of each group. It is of a column or a value in one, and leaves out NULLs.
// Its column is named as in SQL, such as sum(price), unless [scan.Measure.As] names it.
type Measure = scan.Measure

// CountRows counts the rows.
func CountRows() Measure { return Measure{Func: group.Count} }

// Count counts the values that are not NULL.
func Count(of string) Measure { return Measure{Func: group.Count, Of: of} }

// CountDistinct counts the different values, exactly.
func CountDistinct(of string) Measure { return Measure{Func: group.CountDistinct, Of: of} }

// Sum adds numbers or durations. That of integers or decimals is exact, or else an error.
func Sum(of string) Measure { return Measure{Func: group.Sum, Of: of} }

// Avg is the mean of numbers, as a float64.
func Avg(of string) Measure { return Measure{Func: group.Avg, Of: of} }

// Min is the least value.
func Min(of string) Measure { return Measure{Func: group.Min, Of: of} }

// Max is the greatest value.
func Max(of string) Measure { return Measure{Func: group.Max, Of: of} }

// Aggregate summarises the live rows, as they are at the call. Read and release the result as that of
// [Table.Scan]. The groups are held in memory: if they outgrow a third of the budget, its Err is [ErrInvalid].
func (t *Table) Aggregate(ctx context.Context, s Summary) (*scan.Reader, error) {
	named := slices.Clone(s.By)
	for _, m := range s.Of {
		named = append(named, m.Of)
	}
	return t.stream(ctx, named, func(v snapshot.View, done func()) (*scan.Reader, error) {
		return read.Aggregate(ctx, v, t.query(Query{Where: s.Where, Args: s.Args, Parts: s.Parts, Sort: s.Sort, Limit: s.Limit}),
			scan.Summary{By: s.By, Of: s.Of, Having: s.Having, HavingArgs: s.HavingArgs, Done: done})
	})
}

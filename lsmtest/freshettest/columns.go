package freshettest

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// The kit's rows are maps, so they show neither the order of a result's columns nor their types.

// checkColumns requires those of a table that were asked for, or all, and then some of the result's own.
func checkColumns(got, table *arrow.Schema, asked []string, own ...arrow.Field) error {
	want := table.Fields()
	if len(asked) > 0 {
		want = nil
	}
	for _, name := range asked {
		f := arrow.Field{Name: rowID, Type: numbers.Uint64}
		if name != rowID {
			f = fieldNamed(table, kitName(name))
		}
		want = append(want, f)
	}
	want = append(want, own...)
	if !slices.EqualFunc(got.Fields(), want, func(a, b arrow.Field) bool { return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) }) {
		return fmt.Errorf("a result has the columns %v, want %v", got.Fields(), want)
	}
	return nil
}

var (
	distanceField = arrow.Field{Name: "_distance", Type: numbers.Float32}
	queryField    = arrow.Field{Name: "_query", Type: numbers.Int64}
	scoreField    = arrow.Field{Name: "_score", Type: numbers.Float64}
	opField       = arrow.Field{Name: "_op", Type: arrow.BinaryTypes.String}
)

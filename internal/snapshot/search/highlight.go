package search

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/index/textindex"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/scan"
)

var highlightType = arrow.StructOf(
	arrow.Field{Name: "column", Type: arrow.BinaryTypes.String},
	arrow.Field{Name: "start", Type: arrow.PrimitiveTypes.Int32},
	arrow.Field{Name: "end", Type: arrow.PrimitiveTypes.Int32},
)

// highlights returns, for each of some rows, the list of its matches.
func (q textQuery) highlights(ctx context.Context, v snapshot.View, refs []scan.Ref) (arrow.Array, error) {
	texts, err := v.Gather(ctx, q.cols, refs)
	if err != nil {
		return nil, err
	}
	locators := make([]*textindex.Locator, len(texts))
	for field := range locators {
		locators[field] = q.Locator(field)
	}
	lists := array.NewListBuilder(memory.NewGoAllocator(), highlightType)
	ranges := lists.ValueBuilder().(*array.StructBuilder)
	for row := range refs {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		lists.Append(true)
		for field, a := range texts {
			if a.IsNull(row) {
				continue
			}
			for _, r := range locators[field].Ranges(a.(interface{ Value(int) string }).Value(row)) {
				ranges.Append(true)
				ranges.FieldBuilder(0).(*array.StringBuilder).Append(v.Def.Fields[q.cols[field]].Name)
				ranges.FieldBuilder(1).(*array.Int32Builder).Append(int32(r.Start))
				ranges.FieldBuilder(2).(*array.Int32Builder).Append(int32(r.End))
			}
		}
	}
	return lists.NewArray(), nil
}
